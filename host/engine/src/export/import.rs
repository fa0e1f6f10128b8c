//! Turns an export's lines into each task's entries and record, for any number of partitions.

use std::collections::BTreeMap;

use weir_pipeline::topology::{
    Candidates, KeyGroup, Layout, Op, Partitioner, StoreId, StoreKind, Topology,
};

use super::line::Line;
use super::manifest::Manifest;
use super::times::{self, Reach};
use crate::aggregates::{self, Accumulator, SetId};
use crate::batch::Window;
use crate::call::accumulator;
use crate::changelog::StoreChanges;
use crate::column::Column;
use crate::guest::Guest;
use crate::pack::{Malformed, Unpack, packed};
use crate::placement::stored::{changes, partitions};
use crate::progress::Progress;
use crate::state::entry_key::key_of_entry;
use crate::state::table;
use crate::state::windows::{self, Segments};
use crate::store::{KeyRange, Store, StoreError, Write};
use crate::stored::Stored;
use crate::view::{self, Entries};

/// How many lines, or bytes of them, are placed at a time.
const BATCH_LINES: usize = 4096;
const BATCH_BYTES: usize = 2 << 20;
const DAMAGED: &str = "it is not an entry of this store";

/// A callback that takes some of one task's entries. Its error ends the import.
pub type OnRows<'a> = dyn FnMut(u32, &StoreChanges) -> Result<(), String> + 'a;

/// Which partitioner places the keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placing {
    /// The one that placed them before, since the sources' producers use that.
    AsExported,
    /// The one that the pipeline file names, as in a run over files.
    AsFile,
}

/// An import under way. Give it the stores in the order of [`Self::stores`].
pub struct Importer<'a> {
    topology: &'a Topology,
    layout: &'a Layout,
    manifest: &'a Manifest,
    placing: Placing,
    /// Holds the indexes of windows until they are whole.
    scratch: &'a dyn Store,
    guest: &'a mut dyn Guest,
    /// The lines that are read and not yet placed, which are of one store.
    batch: (StoreId, Vec<Line>, usize),
    reaches: BTreeMap<(StoreId, u32), Reach>,
    /// The task of each large set of a built-in aggregate, by the set's store and its new name.
    sets: BTreeMap<(StoreId, SetId), u32>,
}

impl<'a> Importer<'a> {
    /// Starts an import. `scratch` must be empty.
    pub fn new(
        (topology, layout): (&'a Topology, &'a Layout),
        manifest: &'a Manifest,
        placing: Placing,
        scratch: &'a dyn Store,
        guest: &'a mut dyn Guest,
    ) -> Self {
        let (batch, reaches, sets) = Default::default();
        Self { topology, layout, manifest, placing, scratch, guest, batch, reaches, sets }
    }

    /// Lists the stores that can take rows. A table comes before its bookkeeping.
    pub fn stores(topology: &Topology) -> Vec<StoreId> {
        let mut stores: Vec<_> = (0..topology.stores.len()).collect();
        stores.retain(|&store| topology.stores[store].changelog.is_some());
        stores.sort_by_key(|&store| topology.is_bookkeeping(store));
        stores
    }

    /// Returns the partitioners that fit a group's imported keys, if that is known.
    pub fn candidates(&self, group: &KeyGroup) -> Option<Candidates> {
        let summaries = group.stores.iter().filter_map(|&it| self.summary_of(it));
        let (exported, count) =
            summaries.filter_map(|it| Some((it.candidates()?, it.stream_times.len()))).next()?;
        let fitting = exported.and(group.allowed());
        let stays = count == self.layout.stages[group.stage] as usize;
        Some(match () {
            () if exported.is_empty() || stays && !fitting.is_empty() => fitting,
            () if fitting.is_empty() => group.choose(group.allowed()),
            () => group.choose(fitting),
        })
    }

    fn summary_of(&self, store: StoreId) -> Option<&'a super::StoreSummary> {
        self.manifest.stores.get(&self.topology.stores[store].label)
    }

    /// How many partitions the store was exported from.
    fn count_before(&self, store: StoreId) -> Option<u32> {
        Some(self.summary_of(store)?.stream_times.len() as u32).filter(|&count| count > 0)
    }

    /// Takes one line of a store's file. The error says what is wrong with that line.
    pub fn read(&mut self, store: StoreId, text: &[u8]) -> Result<(), String> {
        let topology = self.topology;
        let function = match &topology.operators[topology.stores[store].owner].op {
            Op::Process(process) => Some(process.function),
            _ => accumulator::owner(topology, store),
        };
        let version = function.map_or(0, |function| self.guest.info(function).state_version);
        let line = Line::read(topology, store, (version, self.manifest.ledger.is_none()), text)?;
        key_of_entry(topology, store, &line.store_key).map_err(|Malformed| DAMAGED)?;
        if line.partition.zip(self.count_before(store)).is_some_and(|(it, count)| it >= count) {
            return Err("its `partition` is not among those of the export".into());
        }
        self.batch.0 = store;
        self.batch.1.push(line);
        self.batch.2 += text.len();
        Ok(())
    }

    /// Whether [`Self::place`] is due. It is also due at the end of each store.
    pub fn is_full(&self) -> bool {
        self.batch.1.len() >= BATCH_LINES || self.batch.2 >= BATCH_BYTES
    }

    /// Hands the lines that were read to their tasks.
    pub fn place(&mut self, on_rows: &mut OnRows<'_>) -> Result<(), String> {
        let (store, mut lines, _) = std::mem::take(&mut self.batch);
        if lines.is_empty() {
            return Ok(());
        }
        let owner = &self.topology.operators[self.topology.stores[store].owner];
        let tasks = match &owner.op {
            Op::Aggregate(aggregate) if aggregate.spill == Some(store) => {
                self.follow_sets(store, &mut lines)
            }
            _ => Ok(self.tasks_of(store, &lines)?.into_iter().map(Some).collect()),
        };
        let mut parts = BTreeMap::<u32, Entries>::new();
        for (mut line, task) in lines.into_iter().zip(tasks.map_err(|Malformed| DAMAGED)?) {
            let Some(task) = task else { continue };
            self.note(store, task, &mut line).map_err(|Malformed| DAMAGED)?;
            let part = parts.entry(task).or_default();
            part.keys.push(Some(&line.store_key));
            part.values.push(Some(&line.stored));
        }
        for (task, Entries { keys, values }) in parts {
            self.index(store, task, &keys).map_err(|error| error.0)?;
            on_rows(task, &changes(store, keys, values))?;
        }
        Ok(())
    }

    /// Returns each line's task.
    fn tasks_of(&mut self, store: StoreId, lines: &[Line]) -> Result<Vec<u32>, String> {
        let topology = self.topology;
        let spec = &topology.stores[store];
        let count = self.layout.stages[spec.stage];
        let before = self.count_before(store).unwrap_or(count);
        let stay = || lines.iter().map(|line| line.partition.unwrap_or(0) % count).collect();
        let Some(group) = topology.key_groups.iter().find(|it| it.stores.contains(&store)) else {
            return Ok(stay());
        };
        let exported = self.candidates(group);
        let chosen = |candidates| group.partitioners(candidates).next();
        let as_file = chosen(group.allowed()).unwrap_or(Partitioner::Murmur2);
        let as_exported = exported.map_or(Some(as_file), chosen);
        let partitioner = if self.placing == Placing::AsFile { Some(as_file) } else { as_exported };
        let Some(partitioner) = partitioner else {
            let why =
                "its keys lie where their producers chose, so it cannot take fewer partitions";
            return if count < before { Err(why.into()) } else { Ok(stay()) };
        };
        let stays = count == before && self.placing == Placing::AsExported;
        if stays && lines.iter().all(|line| line.partition.is_some()) {
            return Ok(stay());
        }
        let keys: Vec<_> = lines
            .iter()
            .map(|it| key_of_entry(topology, store, &it.store_key).ok().flatten())
            .collect();
        let keys: Column = keys.iter().map(Option::as_deref).collect();
        let mut place = |partitioner, count| {
            partitions(topology, (group, partitioner), &keys, count, self.guest)
                .map_err(|it| it.to_string())
        };
        let mut tasks = place(partitioner, count)?;
        let is_processor = matches!(topology.operators[spec.owner].op, Op::Process(_));
        let homes =
            is_processor.then(|| place(as_exported.unwrap_or(partitioner), before)).transpose()?;
        for (row, line) in lines.iter().enumerate() {
            let Some(partition) = line.partition else { continue };
            let is_astray = homes.as_ref().is_some_and(|homes| homes[row] != partition);
            if is_astray && count != before {
                return Err(format!(
                    "its processor has keys of its own, such as `{}`, so no row says which records \
                     it belongs to. It can only have {before} partitions again",
                    crate::excerpt(keys.get(row).unwrap_or_default())
                ));
            }
            if stays || is_astray {
                tasks[row] = partition % count;
            }
        }
        Ok(tasks)
    }

    /// Returns a serial number that no set from another partition has.
    fn renumber(&self, store: StoreId, partition: Option<u32>, id: &mut SetId) {
        let count = self.count_before(store).unwrap_or(1);
        id.serial =
            id.serial.saturating_mul(count.into()).saturating_add(partition.unwrap_or(0).into());
    }

    /// Returns the task of each entry's set. A set that no accumulator has is garbage.
    fn follow_sets(
        &self,
        store: StoreId,
        lines: &mut [Line],
    ) -> Result<Vec<Option<u32>>, Malformed> {
        let follow = |line: &mut Line| {
            let renumbered = aggregates::renumber_entry(&line.store_key, |id| {
                self.renumber(store, line.partition, id);
                self.sets.get(&(store, *id)).copied()
            })?;
            let Some((store_key, task)) = renumbered else { return Ok(None) };
            line.store_key = store_key;
            Ok(task)
        };
        lines.iter_mut().map(follow).collect()
    }

    /// Notes a line's times, and gives its sets their new names.
    fn note(&mut self, store: StoreId, task: u32, line: &mut Line) -> Result<(), Malformed> {
        let kind = self.topology.stores[store].kind;
        let reach = self.reaches.entry((store, task)).or_default();
        reach.latest_timestamp = reach.latest_timestamp.max(line.timestamp);
        if let (true, Ok(time)) = (kind.is_trimmed(), Unpack(&line.store_key).ordered_time()) {
            reach.latest_key = reach.latest_key.max(time);
        }
        if let StoreKind::Windowed(_) = kind
            && let (Some(window), _) = windows::read_key(&line.store_key)?
        {
            reach.longest_window = reach.longest_window.max(window.end - window.start);
        }
        if let Some((members, spill)) = aggregates::with_sets(self.topology, store) {
            let stored = Stored::read(&line.stored)?;
            let of_table = self.topology.built_in_aggregate(store).is_some_and(|it| it.1.of_table);
            let value = Accumulator::read(members, of_table, stored.bytes())?.with_sets(|id| {
                self.renumber(store, line.partition, id);
                self.sets.insert((spill, *id), task);
            })?;
            line.stored = packed(|out| Stored { value: Some(&value), ..stored }.write(out));
        }
        Ok(())
    }

    fn segments_of(&self, store: StoreId) -> Option<Segments> {
        match &self.topology.operators[self.topology.stores[store].owner].op {
            Op::Aggregate(aggregate) if aggregate.store == store => Segments::of(aggregate.window?),
            _ => None,
        }
    }

    /// Adds windows to their keys' index entries, where the store has an index.
    fn index(&self, store: StoreId, task: u32, store_keys: &Column) -> Result<(), StoreError> {
        let Some(segments) = self.segments_of(store) else { return Ok(()) };
        let mut lists = BTreeMap::<Vec<u8>, Vec<Window>>::new();
        for store_key in store_keys.iter().flatten() {
            if let (Some(window), key) = windows::read_key(store_key)? {
                let entry = packed(|out| {
                    windows::write_index_key(out, segments.containing(window.end), key)
                });
                lists.entry(entry).or_default().push(window);
            }
        }
        let space = &format!("{store}/{task}");
        let keys: Column = lists.keys().map(|key| Some(&key[..])).collect();
        let mut values = Column::default();
        for (mut list, known) in lists.into_values().zip(self.scratch.get(space, &keys)?.iter()) {
            let known = known.map(Stored::read).transpose()?;
            list.extend(windows::read_index(known.map_or(&[], |it| it.bytes()))?);
            list.sort_unstable();
            list.dedup();
            values.push_with(|out| Stored::new(0, &windows::write_index(&list)).write(out));
        }
        self.scratch.write(&[Write::Put { space, keys: &keys, values: &values }])
    }

    /// Hands over the entries that follow from all lines together. Returns each task's record, without
    /// its offsets.
    pub fn finish(mut self, on_rows: &mut OnRows<'_>) -> Result<Vec<Progress>, String> {
        let mut put = |store, task, key: &[u8], value: Stored<'_>| {
            let value = packed(|out| value.write(out));
            on_rows(
                task,
                &changes(
                    store,
                    Column::from_iter([Some(key)]),
                    Column::from_iter([Some(&value[..])]),
                ),
            )
        };
        let serials = self.sets.iter().map(|(&(store, id), &task)| ((store, task), id.serial));
        let mut next_serials = BTreeMap::new();
        for (part, serial) in serials {
            next_serials
                .entry(part)
                .and_modify(|it: &mut u64| *it = serial.max(*it))
                .or_insert(serial);
        }
        for ((store, task), last) in next_serials {
            let (key, value) = aggregates::header_entry(last.saturating_add(1));
            put(store, task, key, Stored::new(0, &value))?;
        }
        for (store, spec) in self.topology.stores.iter().enumerate() {
            let tasks = self.layout.stages[spec.stage];
            let times = self.summary_of(store).map_or(&[][..], |summary| &summary.table_times);
            for task in (0..tasks).filter(|_| table::rows_end(spec).is_some()) {
                if let Some(&time @ 0..) =
                    times::inherited(self.topology, times, (task, tasks)).min()
                {
                    put(store, task, table::OBSERVED, Stored::new(time, &[]))?;
                }
            }
        }
        let indexed: Vec<_> =
            self.reaches.keys().copied().filter(|it| self.segments_of(it.0).is_some()).collect();
        for (store, task) in indexed {
            let space = format!("{store}/{task}");
            let copied = view::for_each_page(self.scratch, &space, KeyRange::default(), |page| {
                let segments = page.keys.iter().flatten().map(|key| Unpack(key).ordered_time());
                let reach = self.reaches.entry((store, task)).or_default();
                reach.latest_key = segments.flatten().fold(reach.latest_key, i64::max);
                on_rows(task, &changes(store, page.keys, page.values)).map_err(StoreError)
            });
            copied.map_err(|error| error.0)?;
        }
        let progress_of = |task| {
            let reach = |store| self.reaches.get(&(store, task)).copied();
            times::progress_of((self.topology, self.layout), self.manifest, task, reach)
        };
        (0..self.layout.tasks()).map(progress_of).collect()
    }
}
