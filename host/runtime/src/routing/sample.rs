//! Looks at some of a source's keys in every partition, ahead of the tasks.
//!
//! Tasks check every key, but each only in its own partition. Without this, one could look up a
//! table's row that another has yet to find misplaced.

use std::sync::Arc;
use std::time::Duration;

use weir_engine::column::Column;
use weir_engine::placement;
use weir_kafka::{Fetcher, Partition};
use weir_pipeline::topology::{Candidates, KeyGroup, Op, TopicId};

use super::inquiry::Inquiry;
use crate::error::RuntimeError;
use crate::sys::{self, this_thread};
use crate::topics::reading;

const QUEUE_BYTES: usize = 64 << 10;
/// A partition that does not answer must not keep the others from running.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

impl Inquiry<'_> {
    /// The candidates that fit the latest keys, and if the source `is_new` also the earliest.
    pub(super) fn sample(
        &self,
        group: &KeyGroup,
        source: TopicId,
        is_new: bool,
    ) -> Result<Candidates, RuntimeError> {
        let topology = &self.pipeline.topology;
        let count = self.layout.topics[source];
        let name = &topology.topics[source].name;
        let all: Vec<_> = (0..count).map(|number| Partition::new(name, number)).collect();
        let ends = self.cluster.ends(&all).unwrap_or_default();
        let starts = self.cluster.starts(&all).unwrap_or_default();
        let skips_history = topology
            .operators
            .iter()
            .any(|it| matches!(&it.op, Op::Source(it) if it.topic == source && it.start_at_latest));
        let mut latest = Vec::new();
        let mut earliest = Vec::new();
        for (partition, &end) in ends.iter().filter(|&(_, &end)| end > 0 && count > 1) {
            let Some(held) = starts.get(partition).map(|&start| start..end) else { continue };
            let tail = reading::tail(held.clone());
            earliest.extend(
                (is_new && !skips_history && held != tail).then_some((partition, held.start)),
            );
            latest.extend((!tail.is_empty()).then_some((partition, tail.start)));
        }
        let mut fits = group.allowed();
        if latest.is_empty() {
            return Ok(fits);
        }
        let fetcher = self.cluster.fetcher(QUEUE_BYTES)?;
        let mut guest = self.guest()?;
        for starts in [latest, earliest] {
            for (number, keys) in self.first_keys(&*fetcher, &starts)? {
                let keys = placement::canonical_or_same(group.key_format, &Arc::new(keys));
                let each = placement::fitting(topology, group, &keys, (number, count), &mut guest)?;
                fits = each.into_iter().fold(fits, Candidates::and);
            }
        }
        Ok(fits)
    }

    /// Returns the keys of the first batch from each of `starts`, with its partition's number.
    fn first_keys(
        &self,
        fetcher: &dyn Fetcher,
        starts: &[(&Partition, i64)],
    ) -> Result<Vec<(u32, Column)>, RuntimeError> {
        let open = |&(partition, offset): &(&Partition, i64)| {
            Some((partition.number, fetcher.open(partition, offset, this_thread()).ok()?))
        };
        let mut feeds = Vec::from_iter(starts.iter().filter_map(open));
        let mut found = Vec::new();
        let deadline = sys::now() + LONGEST_WAIT;
        loop {
            feeds.retain_mut(|(number, feed)| match feed.read() {
                Ok(Some(input)) => {
                    let records = input.records();
                    found.push((
                        *number,
                        (0..records.len()).map(|it| records.get(it).key).collect(),
                    ));
                    false
                }
                Ok(None) => !feed.is_caught_up(),
                Err(_) => false,
            });
            if feeds.is_empty() || sys::now() >= deadline {
                return Ok(found);
            }
            self.cancel.park()?;
        }
    }
}
