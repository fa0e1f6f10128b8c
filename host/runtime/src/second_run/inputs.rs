//! The feeds of a second run's sources, each of which reads as far as it is told.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_engine::record::Input;
use weir_kafka::{Cluster, Feed, Fetcher, KafkaError, Offsets, Partition};

use super::run::Run;
use crate::error::RuntimeError;
use crate::sys::this_thread;

/// The feeds, which all runs share so that they get the very same batches.
pub struct Inputs {
    sources: BTreeMap<Partition, Source>,
    fetcher: Arc<dyn Fetcher>,
    /// How many records the runs have been given.
    pub records: u64,
}

struct Source {
    feed: Box<dyn Feed>,
    /// The last batch that was read, if some of it lies beyond the limit.
    held: Option<Input>,
    start: i64,
    /// The runs have all before this offset.
    given: i64,
    limit: i64,
}

impl Inputs {
    /// Opens a feed at each of `starts`. They keep about `memory` bytes at hand.
    pub fn open(
        starts: Offsets,
        memory: usize,
        cluster: &dyn Cluster,
    ) -> Result<Self, RuntimeError> {
        let fetcher = cluster.fetcher((memory / starts.len().max(1)).clamp(64 << 10, 8 << 20))?;
        let open = |(partition, start): (Partition, i64)| {
            let feed = fetcher.open(&partition, start, this_thread())?;
            Ok((partition, Source { feed, held: None, start, given: start, limit: start }))
        };
        let sources = starts.into_iter().map(open).collect::<Result<_, KafkaError>>()?;
        Ok(Self { sources, fetcher, records: 0 })
    }

    pub fn partitions(&self) -> Vec<Partition> {
        self.sources.keys().cloned().collect()
    }

    /// Lets each partition be read up to its offset in `limits`. Where that is its offset in `ends` too,
    /// or all that was read lies beyond that, the runs learn that nothing follows.
    pub fn limit(&mut self, limits: &Offsets, ends: &Offsets, runs: &mut [Run]) {
        for (partition, source) in &mut self.sources {
            source.limit =
                limits.get(partition).map_or(source.limit, |&limit| limit.max(source.limit));
            let end =
                ends.get(partition).is_some_and(|&end| end <= source.limit).then_some(source.limit);
            runs.iter_mut().for_each(|run| run.set_end(partition, end));
        }
    }

    /// Has every partition end with what the runs have been given.
    pub fn end_here(&mut self, runs: &mut [Run]) {
        for (partition, source) in &mut self.sources {
            source.limit = source.given;
            runs.iter_mut().for_each(|run| run.set_end(partition, Some(source.given)));
        }
    }

    /// Returns how many offsets have been given, and how many lie between the starts and `ends`.
    pub fn extent(&self, ends: &Offsets) -> (u64, u64) {
        let sum = |of: &dyn Fn(&Partition, &Source) -> i64| {
            self.sources
                .iter()
                .map(|(partition, it)| (of(partition, it) - it.start).max(0) as u64)
                .sum()
        };
        (
            sum(&|_, it| it.given),
            sum(&|partition, it| ends.get(partition).copied().unwrap_or(it.limit)),
        )
    }

    /// Finds a partition that a run wants more of, and that has more.
    pub(super) fn awaited(&self, runs: &[Run]) -> Option<&Partition> {
        let mut open = self.sources.iter().filter(|(_, source)| source.given < source.limit);
        open.find(|(partition, _)| runs.iter().any(|run| run.wants(partition) == Some(true)))
            .map(|it| it.0)
    }

    /// Gives the runs the next batch of each partition that they want. Returns whether there was any.
    pub(super) fn pump(&mut self, runs: &mut [Run]) -> Result<bool, RuntimeError> {
        self.fetcher.serve();
        // One run gets ahead of another only if it must, since the other then keeps those records.
        let may_lead = runs.iter().all(|run| run.shadow.is_at_rest());
        let mut has_given = false;
        for (partition, source) in self.sources.iter_mut().filter(|(_, it)| it.given < it.limit) {
            let mut wishes = runs.iter().filter_map(|run| run.wants(partition));
            if !if may_lead { wishes.any(|it| it) } else { wishes.all(|it| it) } {
                continue;
            }
            let input =
                match source.held.take().map_or_else(|| source.feed.read(), |it| Ok(Some(it))) {
                    Err(KafkaError::OutOfRange) => {
                        return Err(RuntimeError::Fatal(format!(
                            "{partition} no longer has offset {}",
                            source.given
                        )));
                    }
                    outcome => outcome?.unwrap_or_default(),
                };
            let next = source.feed.position().min(source.limit);
            runs.iter_mut().for_each(|run| run.append(partition, &input, next));
            self.records +=
                input.offsets().iter().filter(|it| (source.given..next).contains(it)).count()
                    as u64;
            has_given |= next > source.given;
            source.given = next.max(source.given);
            source.held = Some(input).filter(|it| it.offsets().last() >= Some(&next));
        }
        Ok(has_given)
    }
}
