//! Tracks a stage's stream time.

use weir_pipeline::topology::{Op, StageId, StoreSpec, Topology};

use crate::input::{Inputs, Special};
use crate::progress::Progress;
use crate::time::{END_OF_TIME, NO_TIME, stream_time_of};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct StreamTime {
    pub direct: i64,
    /// The time of the operators behind a cycle, whose records come later. See
    /// [`crate::operator::detour`].
    pub delayed: i64,
}

impl StreamTime {
    pub fn restore(topology: &Topology, stage: StageId, progress: &Progress) -> Self {
        let topics =
            || topology.inputs(&topology.stages[stage]).map(|it| &topology.topics[it.1].name);
        let of_topics = topics().filter_map(|topic| progress.stream_times.get(topic));
        let of_stores = timed_stores(topology, stage).filter_map(|it| progress.store_times.get(it));
        let direct = of_topics.chain(of_stores).copied().fold(NO_TIME, i64::max);
        let delayed = topics().filter_map(|topic| progress.delayed_times.get(topic)).min();
        Self { direct, delayed: delayed.copied().unwrap_or(direct) }
    }

    pub fn save(self, topology: &Topology, stage: StageId, progress: &mut Progress) {
        for (_, topic) in topology.inputs(&topology.stages[stage]) {
            let name = &topology.topics[topic].name;
            progress.stream_times.insert(name.clone(), self.direct);
            if self.delayed != self.direct {
                progress.delayed_times.insert(name.clone(), self.delayed);
            }
        }
        for store in timed_stores(topology, stage) {
            progress.store_times.insert(store.clone(), self.direct);
        }
    }

    /// The direct time before a step, and then after each of its inputs.
    pub fn direct_times(self, inputs: Inputs<'_>, advance_to: Option<i64>, now: i64) -> Vec<i64> {
        let time_of = |input| inputs.get(input).map_or(NO_TIME, |(arrival, row)| arrival.time(row));
        running_times(self.direct, inputs, advance_to, |input| stream_time_of(time_of(input), now))
    }

    /// Like [`Self::direct_times`], for the delayed time, which only inputs of at least that depth
    /// move.
    pub fn delayed_times(
        self,
        depth: u32,
        inputs: Inputs<'_>,
        advance_to: Option<i64>,
        now: i64,
    ) -> Vec<i64> {
        running_times(self.delayed, inputs, advance_to, |input| {
            let deep = inputs.get(input).filter(|_| inputs.depth(input) >= depth);
            let time = deep.map_or(NO_TIME, |(arrival, row)| match arrival.specials.get(&row) {
                Some(&Special::Time(time)) => time,
                // A mark with the stream time follows such a row.
                Some(Special::Detoured(_)) => arrival.rows.timestamps[row].min(arrival.turns[row]),
                _ => arrival.time(row),
            });
            stream_time_of(time, now)
        })
    }
}

fn running_times(
    before: i64,
    inputs: Inputs<'_>,
    advance_to: Option<i64>,
    time_of: impl Fn(u32) -> i64,
) -> Vec<i64> {
    let mut times = Vec::with_capacity(inputs.picks.len() + 2);
    times.push(before);
    if inputs.picks.is_empty() {
        // Draining closes windows, but must not fire every timer there could ever be.
        times.push(before.max(advance_to.filter(|&time| time != END_OF_TIME).unwrap_or(before)));
    }
    times.extend((0..inputs.picks.len() as u32).scan(before, |time, input| {
        *time = time_of(input).max(*time);
        Some(*time)
    }));
    times
}

/// The names of the stage's stores that go by its stream time: for a `ttl`, or for timers.
fn timed_stores(topology: &Topology, stage: StageId) -> impl Iterator<Item = &String> {
    let is_timed = move |store: &&StoreSpec| {
        let has_timers = matches!(topology.operators[store.owner].op, Op::Process(_));
        store.stage == stage && (store.ttl.is_some() || has_timers)
    };
    topology.stores.iter().filter(is_timed).map(|store| &store.name)
}
