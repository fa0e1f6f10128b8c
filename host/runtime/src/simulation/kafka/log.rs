//! One partition: what it holds now, and all that was ever committed to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use weir_engine::record::Record;

/// Numbers all transactions of all producers.
pub type TransactionId = u64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<u8>,
    pub timestamp: i64,
}

impl Message {
    pub fn new(record: Record<'_>) -> Self {
        let Record { key, value, headers, timestamp } = record;
        let key = key.map(<[u8]>::to_vec);
        let value = value.map(<[u8]>::to_vec);
        Self { key, value, headers: headers.to_vec(), timestamp }
    }

    pub fn record(&self) -> Record<'_> {
        let key = self.key.as_deref();
        let value = self.value.as_deref();
        Record { key, value, headers: &self.headers, timestamp: self.timestamp }
    }
}

#[derive(Clone)]
pub struct Entry {
    pub offset: i64,
    pub message: Arc<Message>,
    transaction: Option<TransactionId>,
    /// Set on a tombstone when the cleaner first passes it.
    removable_at: Option<Duration>,
}

pub struct Subscriber {
    pub has_news: AtomicBool,
    pub waker: Waker,
}

#[derive(Default)]
pub struct Log {
    pub start: i64,
    /// The high watermark. Markers take up offsets too.
    pub end: i64,
    /// The cleaner may have removed any superseded record before this offset.
    pub cleaned_to: i64,
    /// Every record from the moment of its commit, markers or not. Only the checks read it.
    pub history: Vec<Entry>,
    /// Without aborted records, which no reader here would see.
    entries: Vec<Entry>,
    /// The first offset of each transaction that has no marker yet.
    open: BTreeMap<TransactionId, i64>,
    subscribers: Vec<Weak<Subscriber>>,
}

impl Log {
    /// Returns the record's offset.
    pub fn append(&mut self, message: Arc<Message>, transaction: Option<TransactionId>) -> i64 {
        let offset = self.end;
        let removable_at = None;
        let entry = Entry { offset, message, transaction, removable_at };
        self.end += 1;
        match transaction {
            Some(transaction) => _ = self.open.entry(transaction).or_insert(offset),
            None => {
                self.history.push(entry.clone());
                self.announce();
            }
        }
        self.entries.push(entry);
        offset
    }

    /// The coordinator has decided to commit. Readers hear of it only with the marker.
    pub fn note_commit(&mut self, transaction: TransactionId) {
        let Some(&first) = self.open.get(&transaction) else { return };
        for entry in &self.entries[position(&self.entries, first)..] {
            if entry.transaction == Some(transaction) {
                self.history.insert(position(&self.history, entry.offset), entry.clone());
            }
        }
    }

    pub fn write_marker(&mut self, transaction: TransactionId, committed: bool) {
        if !committed {
            self.entries.retain(|entry| entry.transaction != Some(transaction));
        }
        self.open.remove(&transaction);
        self.end += 1;
        self.announce();
    }

    pub fn last_stable_offset(&self) -> i64 {
        self.open.values().copied().min().unwrap_or(self.end)
    }

    /// What a `read_committed` reader gets from `offset` on.
    pub fn readable(&self, offset: i64) -> &[Entry] {
        let stable = &self.entries[..position(&self.entries, self.last_stable_offset())];
        &stable[position(stable, offset)..]
    }

    pub fn history_before(&self, offset: i64) -> &[Entry] {
        &self.history[..position(&self.history, offset)]
    }

    /// The offset after the last committed record.
    pub fn committed_end(&self) -> i64 {
        self.history.last().map_or(0, |entry| entry.offset + 1)
    }

    pub fn delete_before(&mut self, offset: i64) {
        self.start = self.start.max(offset.min(self.end));
        self.entries.drain(..position(&self.entries, self.start));
    }

    /// Keeps each key's last stable record, and a tombstone for `retention` after it first saw it.
    /// Returns whether it removed a tombstone for its age.
    pub fn compact(&mut self, now: Duration, retention: Duration) -> bool {
        self.cleaned_to = self.last_stable_offset();
        let unstable = self.entries.split_off(position(&self.entries, self.cleaned_to));
        let mut keys = BTreeSet::new();
        let mut removed_tombstone = false;
        self.entries.reverse();
        self.entries.retain_mut(|entry| {
            if !keys.insert(entry.message.key.clone()) {
                return false;
            }
            let is_old = entry.message.value.is_none()
                && *entry.removable_at.get_or_insert(now + retention) <= now;
            removed_tombstone |= is_old;
            !is_old
        });
        self.entries.reverse();
        self.entries.extend(unstable);
        removed_tombstone
    }

    pub fn subscribe(&mut self, subscriber: &Arc<Subscriber>) {
        self.subscribers.retain(|subscriber| subscriber.strong_count() > 0);
        self.subscribers.push(Arc::downgrade(subscriber));
    }

    fn announce(&self) {
        self.subscribers.iter().filter_map(Weak::upgrade).for_each(|reader| reader.notify());
    }
}

impl Subscriber {
    pub fn notify(&self) {
        self.has_news.store(true, Ordering::Relaxed);
        self.waker.wake_by_ref();
    }
}

/// Of the first entry at or after `offset`.
fn position(entries: &[Entry], offset: i64) -> usize {
    entries.partition_point(|entry| entry.offset < offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn append(log: &mut Log, key: &str, value: Option<&str>, transaction: Option<TransactionId>) {
        let key = Some(key.as_bytes());
        let value = value.map(str::as_bytes);
        let message = Message::new(Record { key, value, headers: &[], timestamp: 1 });
        log.append(Arc::new(message), transaction);
    }

    fn readable(log: &Log) -> Vec<i64> {
        log.readable(0).iter().map(|entry| entry.offset).collect()
    }

    #[test]
    fn an_open_transaction_hides_the_commits_behind_it() {
        let mut log = Log::default();
        append(&mut log, "a", Some("1"), Some(1));
        append(&mut log, "b", Some("1"), Some(2));
        log.note_commit(2);
        log.write_marker(2, true);
        assert_eq!((readable(&log), log.committed_end()), (vec![], 2));
        log.write_marker(1, false);
        assert_eq!((readable(&log), log.last_stable_offset()), (vec![1], 4));
    }

    #[test]
    fn compaction_stops_at_an_open_transaction_and_keeps_a_tombstone_for_a_while() {
        let mut log = Log::default();
        let second = Duration::from_secs(1);
        for (key, value) in [("a", Some("1")), ("b", Some("1")), ("a", None)] {
            append(&mut log, key, value, None);
        }
        append(&mut log, "b", Some("2"), Some(1));
        assert!(!log.compact(second, second));
        assert_eq!(readable(&log), [1, 2]);
        assert!(log.compact(2 * second, second));
        assert_eq!(readable(&log), [1]);
    }
}
