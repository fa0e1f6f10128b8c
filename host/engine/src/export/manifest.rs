//! What an export says besides its rows: the input positions and the times that they reflect.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_pipeline::plan::Ledger;
use weir_pipeline::topology::{Candidates, Layout, Op, StoreId, Topology};

use crate::column::Column;
use crate::progress::{Clock, Progress};
use crate::query;
use crate::state::{table, windows};
use crate::store::StoreError;
use crate::stored::Stored;
use crate::time::NO_TIME;
use crate::view::StoreView;

const FORMAT: u32 = 1;
/// The names of the bits of [`Candidates`].
const PARTITIONERS: [&str; 4] = ["murmur2", "crc32", "fnv1a", "function"];

/// The contents of `export.json`. Each list in it has an item for each partition.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    format: u32,
    /// The application that it was taken from.
    pub application: String,
    /// The deployment that ran there.
    pub deployment: u64,
    /// When it was taken, in RFC 3339.
    pub time: String,
    /// The id of the cluster in which its offsets hold.
    pub cluster: Option<String>,
    /// How far the state reflects each source, by the topic's name.
    pub sources: BTreeMap<String, SourcePositions>,
    /// The stores, by their labels.
    pub stores: BTreeMap<String, StoreSummary>,
    /// How many results no one has written yet.
    pub unsent: u64,
    /// Each operator's clocks, by its [role](Topology::role).
    pub(super) clocks: BTreeMap<String, Vec<Clock>>,
    /// What each store's rows mean.
    pub ledger: Option<Ledger>,
}

/// How far one topic was read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourcePositions {
    /// The topic's id, which tells it from a later one of the same name.
    pub id: Option<String>,
    /// The offset of the first record that the state does not reflect.
    pub offsets: Vec<i64>,
    /// The latest time among the records before that, or -1.
    pub times: Vec<i64>,
}

/// One exported store.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreSummary {
    /// How many lines its file has.
    pub rows: u64,
    /// The partitioners that put its keys where they are, if that is known.
    pub partitioners: Option<Vec<String>>,
    /// The stream time, by which a `ttl` and timers go.
    pub stream_times: Vec<i64>,
    /// Windows that end before this have expired.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) expired_before: Vec<i64>,
    /// A versioned table's own time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) table_times: Vec<i64>,
}

impl StoreSummary {
    pub(super) fn candidates(&self) -> Option<Candidates> {
        let bit =
            |name: &String| PARTITIONERS.iter().position(|it| it == name).map_or(0, |it| 1 << it);
        Some(Candidates(self.partitioners.as_ref()?.iter().map(bit).fold(0, |all, it| all | it)))
    }
}

impl Manifest {
    /// Starts a manifest in this version's format.
    pub fn new() -> Self {
        Self { format: FORMAT, ..Self::default() }
    }

    /// Reads the file. The error says what is wrong with it.
    pub fn decode(text: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Versioned { format } = serde_json::from_slice(text).map_err(|it| it.to_string())?;
        if format != FORMAT {
            return Err(format!(
                "it has format {format}, but this weir reads only format {FORMAT}"
            ));
        }
        serde_json::from_slice(text).map_err(|error| error.to_string())
    }

    /// Notes the positions and clocks in each task's record.
    pub fn add_progress(&mut self, topology: &Topology, layout: &Layout, tasks: &[&Progress]) {
        for (reader, topic) in topology.readers(false) {
            let name = &topology.topics[topic].name;
            let tasks = || tasks.iter().take(layout.topics[topic] as usize);
            if let Op::Source(_) = topology.operators[reader].op {
                let offsets =
                    tasks().map(|it| it.offsets.get(name).copied().unwrap_or(0)).collect();
                let times = tasks().map(|it| it.latest_turn_in(name)).collect();
                self.sources.insert(name.clone(), SourcePositions { id: None, offsets, times });
            }
        }
        for (id, stage) in topology.stage_of_operators().into_iter().enumerate() {
            let key = &topology.operators[id].key;
            let clocks =
                tasks.iter().take(layout.stages[stage] as usize).map(|it| it.clocks.get(key));
            if clocks.clone().any(|clock| clock.is_some()) {
                self.clocks.insert(
                    topology.role(id),
                    clocks.map(|it| it.cloned().unwrap_or_default()).collect(),
                );
            }
        }
    }

    /// Notes a store, of which `views` has each task's part.
    pub fn add_store(
        &mut self,
        views: &[StoreView<'_>],
        rows: u64,
        candidates: Option<Candidates>,
    ) -> Result<(), StoreError> {
        let names = |candidates: Candidates| {
            let bits =
                PARTITIONERS.iter().enumerate().filter(|(bit, _)| candidates.0 >> bit & 1 == 1);
            bits.map(|(_, name)| (*name).to_owned()).collect()
        };
        let mut summary =
            StoreSummary { rows, partitioners: candidates.map(names), ..Default::default() };
        for view in views {
            let spec = view.spec();
            let stream_time = query::stream_time(view.topology, spec, view.progress);
            summary.stream_times.push(stream_time.unwrap_or(NO_TIME));
            if spec.kind.is_trimmed() {
                let trim = view.progress.trims.get(&spec.name);
                summary.expired_before.push(trim.map_or(0, |trim| trim.expired_before));
            }
            if table::rows_end(spec).is_some() {
                let found =
                    view.store.get(&spec.name, &Column::from_iter([Some(table::OBSERVED)]))?;
                let observed = found.get(0).map(Stored::read).transpose()?;
                summary.table_times.push(observed.map_or(NO_TIME, |it| it.timestamp));
            }
        }
        self.stores.extend(views.first().map(|view| (view.spec().label.clone(), summary)));
        Ok(())
    }

    /// Notes a store from elsewhere, in whose partitions time has come as far as `stream_times`. Its
    /// windows that have closed by then count as emitted.
    pub fn add_foreign_store(
        &mut self,
        topology: &Topology,
        store: StoreId,
        rows: u64,
        stream_times: Vec<i64>,
    ) {
        let spec = &topology.stores[store];
        if let Op::Aggregate(aggregate) = &topology.operators[spec.owner].op
            && let Some(windowing) = aggregate.window
        {
            let clock = |&time: &i64| {
                let mut clock = Clock::default();
                (0..aggregate.folds.len()).for_each(|side| clock.set_time(side, time));
                clock.closed_before = windows::closed_before(windowing, time).max(0);
                clock
            };
            self.clocks.insert(topology.role(spec.owner), stream_times.iter().map(clock).collect());
        }
        self.stores
            .insert(spec.label.clone(), StoreSummary { rows, stream_times, ..Default::default() });
    }
}
