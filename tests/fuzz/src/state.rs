//! What a task reads back: its stores, changelogs, internal topics and progress.
//!
//! Each input changes one thing in the state that a pipeline has after half of its input. The task
//! is then queried and given the rest, so that the operator which owns that thing must read it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use weir_engine::column::Column;
use weir_engine::record::Record;
use weir_engine::store::{MemoryStore, Store, Write};
use weir_engine::{Commit, Progress, TaskError, changelog, headers};
use weir_pipeline::topology::{TopicId, TopicRole, Topology};

use crate::guest::Scripted;
use crate::rig::{Rig, TOPOLOGIES, internal_records};
use crate::{Bytes, Parser, part};

const HALF_TIME: i64 = 36;

/// A pipeline, and its commits after half of its input.
struct Halfway {
    topology: Arc<Topology>,
    commits: Vec<Commit>,
}

static HALFWAY: LazyLock<Vec<Halfway>> = LazyLock::new(|| {
    let run = |topology: &Arc<Topology>| {
        let mut rig = Rig::open(topology, MemoryStore::default(), Progress::default()).unwrap();
        rig.run(0..HALF_TIME, &mut Scripted::new(&[])).unwrap();
        Halfway { topology: Arc::clone(topology), commits: rig.commits }
    };
    TOPOLOGIES.iter().filter(|topology| !topology.stores.is_empty()).map(run).collect()
});

/// A key and a value in a store.
pub const ENTRY: Parser = Parser {
    name: "entry",
    samples: || {
        samples(|halfway, add| {
            for ((store, key), record) in halfway.last_changes() {
                let mut keys = Column::default();
                let mut values = Column::default();
                changelog::restore(record, &mut keys, &mut values).expect("weir wrote it");
                values.get(0).into_iter().for_each(|value| add(&[&[store], &part(key), value]));
            }
        })
    },
    read: |bytes| {
        let mut bytes = Bytes(bytes);
        let halfway = bytes.pick(&HALFWAY);
        let space = &bytes.pick(&halfway.topology.stores).name;
        let [keys, values] = [bytes.part(), bytes.0].map(|cell| Column::from_iter([Some(cell)]));
        let write = Write::Put { space, keys: &keys, values: &values };
        halfway.go_on(&[write], halfway.progress(), None).is_ok()
    },
};

pub const CHANGELOG: Parser = Parser {
    name: "changelog",
    samples: || {
        samples(|halfway, add| {
            for ((store, _), record) in halfway.last_changes() {
                add(&[&[store], &pack(record)]);
            }
        })
    },
    read: |bytes| {
        let mut bytes = Bytes(bytes);
        let halfway = bytes.pick(&HALFWAY);
        let space = &bytes.pick(&halfway.topology.stores).name;
        let record = unpack(bytes);
        check_headers(record.headers);
        let mut keys = Column::default();
        let mut values = Column::default();
        changelog::restore(record, &mut keys, &mut values).is_ok() && {
            assert_eq!((keys.get(0), values.is_null(0)), (record.key, record.value.is_none()));
            let write = Write::Put { space, keys: &keys, values: &values };
            halfway.go_on(&[write], halfway.progress(), None).is_ok()
        }
    },
};

/// A record in a repartition topic, or in one of a foreign-key join's.
pub const ENVELOPE: Parser = Parser {
    name: "envelope",
    samples: || {
        samples(|Halfway { topology, commits }, add| {
            let records = commits.iter().flat_map(|commit| internal_records(topology, commit));
            records.for_each(|(topic, record)| add(&[&[topic as u8], &pack(record)]));
        })
    },
    read: |bytes| {
        let mut bytes = Bytes(bytes);
        let halfway = bytes.pick(&HALFWAY);
        let topic = bytes.below(halfway.topology.topics.len());
        let record = unpack(bytes);
        halfway.topology.topics[topic].role != TopicRole::External
            && headers::is_well_formed(record.headers)
            && halfway.go_on(&[], halfway.progress(), Some((topic, record))).is_ok()
    },
};

pub const PROGRESS: Parser = Parser {
    name: "progress",
    samples: || samples(|halfway, add| add(&[&halfway.progress().encode()])),
    read: |bytes| {
        let mut bytes = Bytes(bytes);
        let halfway = bytes.pick(&HALFWAY);
        Progress::decode(bytes.0).is_ok_and(|progress| {
            assert_eq!(Progress::decode(&progress.encode()).as_ref(), Ok(&progress));
            halfway.go_on(&[], progress, None).is_ok()
        })
    },
};

impl Halfway {
    /// The last changelog record of each key, by store and key.
    fn last_changes(&self) -> BTreeMap<(u8, &[u8]), Record<'_>> {
        let changes = self.commits.iter().flat_map(|commit| &commit.stores);
        let records = changes.flat_map(|changes| {
            changes.changelog().map(|one| ((changes.store as u8, one.key.unwrap_or_default()), one))
        });
        records.collect()
    }

    fn progress(&self) -> Progress {
        self.commits.last().map(|commit| commit.progress.clone()).unwrap_or_default()
    }

    fn go_on(
        &self,
        writes: &[Write<'_>],
        progress: Progress,
        record: Option<(TopicId, Record<'_>)>,
    ) -> Result<(), TaskError> {
        let store = MemoryStore::default();
        let guest = &mut Scripted::new(&[]);
        for changes in self.commits.iter().flat_map(|commit| &commit.stores) {
            store.write(&changes.writes(&self.topology.stores[changes.store].name))?;
        }
        store.write(writes)?;
        let mut rig = Rig::open(&self.topology, store, progress.clone())?;
        let queried = rig.query(&progress, guest);
        record.into_iter().try_for_each(|(topic, record)| rig.push(topic, record, guest))?;
        // It starts a little late, and runs until all that was waiting has fallen due.
        rig.run(HALF_TIME - 6..2 * HALF_TIME, guest).and(queried)
    }
}

/// `list` gives the parts of each sample, which come after the number of its pipeline.
fn samples(list: impl Fn(&Halfway, &mut dyn FnMut(&[&[u8]]))) -> Vec<Vec<u8>> {
    let mut samples = Vec::new();
    for (number, halfway) in (0..).zip(&*HALFWAY) {
        list(halfway, &mut |parts| samples.push([&[number], &parts.concat()[..]].concat()));
    }
    samples
}

fn pack(record: Record<'_>) -> Vec<u8> {
    let nulls = u8::from(record.key.is_none()) | u8::from(record.value.is_none()) << 1;
    let key = part(record.key.unwrap_or_default());
    let headers = part(record.headers);
    let value = record.value.unwrap_or_default();
    [&[nulls][..], &record.timestamp.to_le_bytes(), &key, &headers, value].concat()
}

fn unpack(mut bytes: Bytes<'_>) -> Record<'_> {
    let nulls = bytes.byte();
    let timestamp = bytes.number();
    let key = bytes.part();
    let headers = bytes.part();
    let key = (nulls & 1 == 0).then_some(key);
    let value = (nulls & 2 == 0).then_some(bytes.0);
    Record { key, value, headers, timestamp }
}

/// The headers that a cell yields make up its start, and all of it if it is well formed.
fn check_headers(cell: &[u8]) {
    let mut rewritten = Vec::new();
    headers::iter(cell).for_each(|(name, value)| headers::append(&mut rewritten, name, value));
    assert!(cell.starts_with(&rewritten));
    assert_eq!(headers::is_well_formed(cell), cell == rewritten);
}
