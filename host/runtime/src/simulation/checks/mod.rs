//! What must hold. Each check goes by what the broker has committed, and not by the runtime's word.

mod assignment;
mod outcome;
mod promised;
mod queries;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use weir_engine::column::Column;
use weir_engine::store::{KeyRange, MemoryStore, Store, Write};
use weir_engine::{Progress, changelog, query};

use super::kafka::log::Entry;
use super::world::World;
use crate::state::checkpoint::Checkpoint;

pub use self::assignment::assignment_is_settled;
pub use self::outcome::{all_input_is_done, commits, outcome, unread_input};
pub use self::promised::WRONG_RESULT;
pub use self::queries::{every_task_answers, keep_querying};

type Verdict = Result<(), String>;
type Table = BTreeMap<Vec<u8>, Vec<u8>>;

/// A space of a task's store holds what its changelog had committed before its checkpoint.
pub fn is_committed_prefix(world: &World, task: u32, space: &str, store: &dyn Store) -> Verdict {
    let spec = world.scenario.topology().stores.iter().find(|spec| spec.name == space);
    let Some((spec, changelog)) = spec.and_then(|spec| Some((spec, spec.changelog.as_ref()?)))
    else {
        return Ok(());
    };
    let broker = world.broker.lock();
    let log = broker.log(changelog, task).unwrap();
    let offset = Checkpoint::read(store, space).unwrap().map_or(0, |checkpoint| checkpoint.offset);
    let before = log.history_before(offset);
    let found = rows(store, space);
    let committed = rows(&replay(space, before), space);
    if found == committed {
        return Ok(());
    }
    // A restore from a compacted log skips the values that it will overwrite further on.
    let ahead = log.history_before(log.cleaned_to).iter().skip(before.len());
    let skipped: BTreeSet<_> = ahead.filter_map(|entry| entry.message.key.as_ref()).collect();
    // Windows expire without a tombstone. Queries show whether those that should be there are.
    let expected_keys = committed.keys().filter(|_| !spec.kind.is_trimmed());
    let mut keys = found.keys().chain(expected_keys).filter(|key| !skipped.contains(key));
    keys.find(|key| found.get(*key) != committed.get(*key)).map_or(Ok(()), |key| {
        let [found, committed] =
            [&found, &committed].map(|rows| rows.get(key).map(|row| show(row)));
        Err(format!(
            "store `{space}` of task {task} is no committed prefix: at offset {offset}, key {} is \
             {found:?} and not {committed:?}",
            show(key)
        ))
    })
}

fn replay(space: &str, changelog: &[Entry]) -> MemoryStore {
    let mut keys = Column::default();
    let mut values = Column::default();
    for entry in changelog {
        changelog::restore(entry.message.record(), &mut keys, &mut values).unwrap();
    }
    let store = MemoryStore::default();
    store.write(&[Write::Put { space, keys: &keys, values: &values }]).unwrap();
    store
}

fn rows(store: &dyn Store, space: &str) -> Table {
    let mut rows = Table::new();
    let mut visit = |key: &[u8], value: &[u8]| {
        rows.insert(key.to_vec(), value.to_vec());
        ControlFlow::Continue(())
    };
    store.scan(space, KeyRange::default(), &mut visit).unwrap();
    rows
}

/// A join's buffered rows expire without a tombstone, and no [`Reader`](weir_engine::query::Reader)
/// hides them.
fn drop_expired(rows: &mut Vec<query::Entry>, store: &str, progress: &Progress) {
    let end = progress.expired_keys_end(store).unwrap_or_default();
    rows.retain(|row| row.key[..] >= end[..]);
}

fn show(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}

fn same<T: PartialEq + std::fmt::Debug>(what: &str, found: T, expected: T) -> Verdict {
    if found == expected {
        return Ok(());
    }
    Err(format!("{what}\n     found {found:?}\n  expected {expected:?}"))
}
