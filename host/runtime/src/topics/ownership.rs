//! `APP.topics`, the record of which topics are the application's own, of unfinished resets,
//! and of what state cannot be read without.
//!
//! | Key | Value |
//! |---|---|
//! | `topic/NAME` | `{"format":1,"id":ID}`, written before anything is written to that topic |
//! | `reset/ID` | `{"format":1,"id":ID}`, from before a reset's first change until its last |
//! | `deployment` | `{"format":1,"backup":..}`, from which a lost deployment log is begun again |

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_engine::record::Record;
use weir_kafka::{Appender, Cluster, KafkaError, Partition, TopicInfo};

use super::internal::{Role, first_partition};
use crate::error::RuntimeError;
use crate::sys::{self, CancelToken, this_thread};

const FORMAT: u32 = 1;
const TOPIC_PREFIX: &str = "topic/";
const RESET_PREFIX: &str = "reset/";
const BACKUP_KEY: &str = "deployment";
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const QUEUE_BYTES: usize = 1 << 20;

/// The contents of `APP.topics`.
pub struct Ownership {
    pub partition: Partition,
    /// The id of each topic, by name. A topic that was made again under a recorded name has another
    /// id.
    pub topics: BTreeMap<String, String>,
    pub resets: BTreeSet<String>,
    pub backup: Option<Value>,
}

/// The value of one record of `APP.topics`.
#[derive(Default, Serialize, Deserialize)]
struct OwnershipRecord {
    format: u32,
    #[serde(default)]
    id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    backup: Option<Value>,
}

impl Ownership {
    pub fn empty(application: &str) -> Self {
        let partition = first_partition(application, Role::Ownership);
        Self { partition, topics: BTreeMap::new(), resets: BTreeSet::new(), backup: None }
    }

    /// Reads the record of ownership, which is empty if its topic does not exist.
    pub fn read(
        application: &str,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        cancel.retry(|| {
            let mut ownership = Self::empty(application);
            if !cluster.describe(&[&ownership.partition.topic])?.is_empty() {
                ownership.load(cluster, cancel)?;
            }
            Ok(ownership)
        })
    }

    pub fn owns(&self, name: &str, topic: &TopicInfo) -> bool {
        self.topics.get(name) == Some(&topic.id)
    }

    /// Returns the names in `found` of the topics that hold records and are not recorded.
    pub fn unowned_in_use(
        &self,
        found: &BTreeMap<String, TopicInfo>,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Vec<String>, RuntimeError> {
        let mut in_use = Vec::new();
        for (name, topic) in found {
            if *name == self.partition.topic || self.owns(name, topic) {
                continue;
            }
            let all: Vec<_> = (0..topic.partitions).map(|it| Partition::new(name, it)).collect();
            // One request settles a new topic, however many partitions it has.
            let ends = cluster.ends(&all).unwrap_or_default();
            for partition in all.iter().filter(|&it| ends.get(it) != Some(&0)) {
                if !cancel.retry(|| cluster.watermarks(partition))?.is_empty() {
                    in_use.push(name.clone());
                    break;
                }
            }
        }
        Ok(in_use)
    }

    pub fn check_no_reset(&self) -> Result<(), RuntimeError> {
        if self.resets.is_empty() {
            return Ok(());
        }
        Err(RuntimeError::Fatal(
            "the application is being reset, and its state may be half gone. If no `weir reset` is \
             running, the last one did not finish: run it again"
                .into(),
        ))
    }

    pub fn record(
        &self,
        topics: &BTreeMap<String, TopicInfo>,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<(), RuntimeError> {
        let entries =
            topics.iter().map(|(name, it)| (format!("{TOPIC_PREFIX}{name}"), Some(&*it.id)));
        self.write(&entries.collect::<Vec<_>>(), cluster, cancel)
    }

    /// Makes one attempt to write the backup of the deployment log.
    pub fn write_backup(
        application: &str,
        backup: Value,
        appender: &mut dyn Appender,
    ) -> Result<(), KafkaError> {
        let entry =
            OwnershipRecord { format: FORMAT, backup: Some(backup), ..OwnershipRecord::default() };
        let partition = first_partition(application, Role::Ownership);
        let value = serde_json::to_vec(&entry).ok();
        appender.append(&partition, BACKUP_KEY.as_bytes(), value.as_deref()).map(drop)
    }

    /// Sets or clears the mark of a reset. Each reset has its own, so one that backs out cannot
    /// unmark another.
    pub fn mark_reset(
        &self,
        id: &str,
        marked: bool,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<(), RuntimeError> {
        self.write(&[(format!("{RESET_PREFIX}{id}"), marked.then_some(id))], cluster, cancel)
    }

    fn write(
        &self,
        entries: &[(String, Option<&str>)],
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<(), RuntimeError> {
        let mut appender = cluster.appender();
        for (key, id) in entries {
            let entry =
                id.map(|id| OwnershipRecord { format: FORMAT, id: id.into(), backup: None });
            let value = entry.and_then(|entry| serde_json::to_vec(&entry).ok());
            cancel.retry(|| appender.append(&self.partition, key.as_bytes(), value.as_deref()))?;
        }
        Ok(())
    }

    fn load(&mut self, cluster: &dyn Cluster, cancel: &CancelToken) -> Result<(), KafkaError> {
        let offsets = cluster.watermarks(&self.partition)?;
        if offsets.is_empty() {
            return Ok(());
        }
        let unfinished =
            KafkaError::Retriable(format!("cannot read {} to its end", self.partition));
        let fetcher = cluster.fetcher(QUEUE_BYTES)?;
        let deadline = sys::now() + READ_TIMEOUT;
        let mut feed = fetcher.open(&self.partition, offsets.start, this_thread())?;
        while feed.position() < offsets.end {
            match feed.read() {
                Ok(Some(input)) => {
                    let records = input.records();
                    (0..records.len()).try_for_each(|row| self.apply(records.get(row)))?;
                }
                Ok(None) if feed.position() >= offsets.end => {}
                Ok(None) if sys::now() < deadline && cancel.park().is_ok() => {}
                Ok(None) | Err(KafkaError::OutOfRange) => return Err(unfinished),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn apply(&mut self, record: Record<'_>) -> Result<(), KafkaError> {
        let name = &self.partition.topic;
        let foreign = || {
            KafkaError::Fatal(format!(
                "topic `{name}` holds a record that weir did not write; choose another \
                 `application` name"
            ))
        };
        let key = record.key.and_then(|key| str::from_utf8(key).ok()).ok_or_else(foreign)?;
        let entry = record.value.map(serde_json::from_slice::<OwnershipRecord>).transpose();
        let entry = entry.map_err(|_| foreign())?;
        if entry.as_ref().is_some_and(|entry| entry.format != FORMAT) {
            return Err(KafkaError::Fatal(format!("a newer weir wrote topic `{name}`; upgrade")));
        }
        match (key.strip_prefix(TOPIC_PREFIX), key.strip_prefix(RESET_PREFIX), entry) {
            (Some(topic), _, Some(entry)) => drop(self.topics.insert(topic.into(), entry.id)),
            (Some(topic), _, None) => drop(self.topics.remove(topic)),
            (_, Some(reset), Some(_)) => drop(self.resets.insert(reset.into())),
            (_, Some(reset), None) => drop(self.resets.remove(reset)),
            (None, None, entry) if key == BACKUP_KEY => {
                self.backup = entry.and_then(|it| it.backup)
            }
            (None, None, _) => return Err(foreign()),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(ownership: &mut Ownership, key: &str, value: Option<&str>) -> Result<(), String> {
        let key = Some(key.as_bytes());
        let value = value.map(str::as_bytes);
        ownership
            .apply(Record { key, value, headers: &[], timestamp: 0 })
            .map_err(|it| it.to_string())
    }

    #[test]
    fn a_reset_stands_until_its_own_mark_is_taken_back() {
        let mut ownership = Ownership::empty("a");
        for reset in ["reset/1", "reset/2"] {
            apply(&mut ownership, reset, Some(r#"{"format":1}"#)).unwrap();
        }
        apply(&mut ownership, "reset/2", None).unwrap();
        assert!(ownership.check_no_reset().is_err());
        apply(&mut ownership, "reset/1", None).unwrap();
        assert!(ownership.check_no_reset().is_ok());
    }

    #[test]
    fn foreign_and_newer_records_are_refused() {
        let refusal = |key, value| apply(&mut Ownership::empty("a"), key, value).unwrap_err();
        assert!(refusal("topic/x", Some(r#"{"format":2}"#)).contains("a newer weir"));
        for (key, value) in [("topic/x", Some("[")), ("x", Some(r#"{"format":1}"#)), ("x", None)] {
            assert!(refusal(key, value).contains("weir did not write"));
        }
    }
}
