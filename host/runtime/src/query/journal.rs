//! The keys that a task's latest commits have changed, for subscriptions.
//!
//! It is only a hint of what to read again. A reader that it cannot serve reads everything, so it
//! may forget at any time, and a commit never waits for a reader.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_engine::Commit;
use weir_engine::query::ChangedKeys;
use weir_pipeline::topology::Topology;

use crate::sys::{self, Mutex};

const KEPT_COMMITS: usize = 64;
/// The most that one store's keys may take, in one task.
const KEPT_BYTES: usize = 2 << 20;
/// A store that no one has asked about for this long costs nothing again.
const UNREAD_FOR: Duration = Duration::from_secs(5);

/// One task's recent changes, to those stores that someone follows.
#[derive(Default)]
pub struct Journal(Mutex<BTreeMap<String, StoreJournal>>);

/// The latest commits' changes to one store.
struct StoreJournal {
    asked_at: Instant,
    /// The keys of each commit, under its number, oldest first.
    commits: VecDeque<(u64, Arc<ChangedKeys>)>,
}

impl Journal {
    /// Returns the keys that the commits after `since` and up to `until` have changed in the store
    /// with that label, if all are known. Asking is what makes the journal keep them.
    pub fn between(&self, label: &str, since: u64, until: u64) -> Option<Vec<Arc<ChangedKeys>>> {
        let mut stores = self.0.lock();
        let asked_at = sys::now();
        let store = (stores.entry(label.to_owned()))
            .or_insert_with(|| StoreJournal { asked_at, commits: VecDeque::new() });
        store.asked_at = asked_at;
        let wanted = store.commits.iter().filter(|(number, _)| *number > since && *number <= until);
        let found: Vec<_> = wanted.map(|(_, keys)| Arc::clone(keys)).collect();
        (until.checked_sub(since) == Some(found.len() as u64)).then_some(found)
    }

    /// Notes a commit that Kafka has confirmed. Call it before queries see the commit.
    pub(crate) fn record(&self, commit: &Commit, topology: &Topology) {
        let labels: Vec<_> = {
            let mut stores = self.0.lock();
            stores.retain(|_, store| sys::now() < store.asked_at + UNREAD_FOR);
            stores.keys().cloned().collect()
        };
        for label in labels {
            let keys = (topology.stores.iter().position(|spec| spec.label == label))
                .and_then(|store| ChangedKeys::by(commit, topology, store, KEPT_BYTES));
            if let Some((keys, store)) = keys.zip(self.0.lock().get_mut(&label)) {
                store.add(commit.progress.commit_number(), keys);
            }
        }
    }
}

impl StoreJournal {
    fn add(&mut self, number: u64, keys: ChangedKeys) {
        self.commits.retain(|(earlier, _)| *earlier < number);
        self.commits.push_back((number, Arc::new(keys)));
        while self.commits.len() > KEPT_COMMITS
            || self.commits.iter().map(|(_, keys)| keys.bytes()).sum::<usize>() > KEPT_BYTES
        {
            self.commits.pop_front();
        }
    }
}
