//! Gives each task of an import its times, from those of the exported tasks whose keys it gets.

use weir_pipeline::topology::{Layout, Op, Partitioner, StoreId, Topology};

use super::manifest::Manifest;
use crate::changelog::Trim;
use crate::operator;
use crate::pack::checked_time;
use crate::progress::{InputProgress, Progress};
use crate::time::NO_TIME;

/// How far the times in one task's part of a store reach.
#[derive(Clone, Copy, Default)]
pub(super) struct Reach {
    /// The latest time that starts a key, in a store that expires by those.
    pub latest_key: i64,
    pub latest_timestamp: i64,
    pub longest_window: i64,
}

/// Returns those of the exported partitions' `items` that concern `task` of `tasks`.
pub(super) fn inherited<'a, T>(
    topology: &Topology,
    items: &'a [T],
    (task, tasks): (u32, u32),
) -> impl Iterator<Item = &'a T> {
    // The built-in partitioners take a hash modulo the count.
    let has_function =
        topology.key_groups.iter().any(|it| matches!(it.partitioner, Partitioner::Function(_)));
    let step = match items.len() {
        count if has_function && count != tasks as usize => 1,
        count => greatest_common_divisor(count, tasks as usize).max(1),
    };
    items.iter().skip(task as usize % step).step_by(step)
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// Makes a task's record, without its offsets. `reach` tells of the rows that it has.
pub(super) fn progress_of(
    (topology, layout): (&Topology, &Layout),
    manifest: &Manifest,
    task: u32,
    reach: impl Fn(StoreId) -> Option<Reach>,
) -> Result<Progress, String> {
    let mut progress = Progress { deployment: topology.deployment, ..Progress::default() };
    for (id, stage) in topology.stage_of_operators().into_iter().enumerate() {
        let tasks = layout.stages[stage];
        let Some(clocks) = manifest.clocks.get(&topology.role(id)) else { continue };
        let operator = &topology.operators[id];
        // A receiver's times are by writer, and it hears them again.
        if task >= tasks
            || clocks.len() != tasks as usize && matches!(operator.op, Op::Receive { .. })
        {
            continue;
        }
        let merged =
            inherited(topology, clocks, (task, tasks)).cloned().reduce(|mut all, clock| {
                all.merge(&clock);
                all
            });
        progress.clocks.extend(merged.map(|clock| (operator.key.clone(), clock)));
    }
    for (id, spec) in
        topology.stores.iter().enumerate().filter(|it| task < layout.stages[it.1.stage])
    {
        let summary = manifest.stores.get(&spec.label).cloned().unwrap_or_default();
        let least = |times: &[i64]| {
            inherited(topology, times, (task, layout.stages[spec.stage])).min().copied()
        };
        if let Some(time) = least(&summary.stream_times) {
            for (_, topic) in topology.inputs(&topology.stages[spec.stage]) {
                let known = progress.stream_times.entry(topology.topics[topic].name.clone());
                known.and_modify(|it| *it = time.min(*it)).or_insert(time);
            }
        }
        let Some(reach) = reach(id).filter(|_| spec.kind.is_trimmed()) else { continue };
        let expired_before = least(&summary.expired_before).unwrap_or(0);
        progress.trims.insert(
            spec.name.clone(),
            Trim { written_until: reach.latest_key + 1, expired_before },
        );
        let owner = &topology.operators[spec.owner];
        let clock = progress.clocks.entry(owner.key.clone()).or_default();
        match owner.op {
            Op::StreamJoin(_) => operator::cover_records(clock, reach.latest_timestamp),
            _ => {
                clock.longest_session = clock.longest_session.max(reach.longest_window);
                clock.furthest_session = clock.furthest_session.max(reach.latest_key);
            }
        }
    }
    for (name, source) in &manifest.sources {
        let time = source.times.get(task as usize).copied().unwrap_or(NO_TIME);
        if time != NO_TIME {
            let input = InputProgress { time, next_turn: time, ..InputProgress::NONE.clone() };
            progress.inputs.insert(name.clone(), input);
        }
    }
    let bad_time = progress.times().find(|&time| checked_time(time).is_err());
    bad_time.map_or(Ok(progress), |time| Err(format!("the manifest has {time} for a time")))
}
