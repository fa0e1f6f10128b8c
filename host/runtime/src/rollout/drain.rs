//! Tells when repartition topics are empty, and will stay so.

use std::ops::ControlFlow;

use weir_engine::record::Record;
use weir_engine::survey;
use weir_kafka::{Cluster, KafkaError, Partition};

use crate::deployment::Deployment;
use crate::deployment::drain::{drained_topics, drains};
use crate::deployment_log::message::{Drain, Message, Proposal};
use crate::error::RuntimeError;
use crate::sys::CancelToken;
use crate::task_record::Quiet;
use crate::task_record::reader::TaskRecords;
use crate::topics::reading;

const QUEUE_BYTES: usize = 256 << 10;

/// Returns the verdict on a proposal that is draining.
///
/// A quiet task writes nothing more until a record comes in a draining topic, or until a writer
/// has sent a later one than it has stopped for. So if every task has committed as quiet at the
/// latest time sent, and each had then read as far as those topics reach now, none ever will.
pub fn watch(
    deployment: &Deployment,
    cluster: &dyn Cluster,
    proposal: &Proposal,
    cancel: &CancelToken,
) -> Result<Message, RuntimeError> {
    let topology = deployment.topology();
    let layout = &deployment.plan.layout;
    let drained = drained_topics(proposal, topology);
    let mut records =
        TaskRecords::open(&deployment.pipeline().application, layout.tasks(), cluster, cancel)?;
    loop {
        // Each commit wakes this thread.
        cancel.park()?;
        records.follow()?;
        let progress = records.last().flatten().map(|record| &record.progress);
        let time = survey::drain_time(topology, &drained, progress);
        let quiet = records.last().map(|record| {
            let quiet = record?.metadata.quiet.as_ref().filter(|it| it.proposal == proposal.id)?;
            Some((&record?.progress.offsets, quiet))
        });
        let quiet: Vec<_> = quiet.collect();
        let is_stuck =
            |it: &Option<(_, &Quiet)>| it.is_some_and(|(_, it)| it.halted && it.until < time);
        if let Some(task) = quiet.iter().position(is_stuck) {
            let problem = format!("task {task} has halted, and cannot catch up with");
            return Ok(match drains(proposal, topology).find(|it| topology.is_ordered(it.1)) {
                Some((drain, _)) => abandon(proposal, drain, &problem),
                None => Message::Abandoned {
                    proposal: proposal.id.clone(),
                    reason: format!("{problem} the others"),
                },
            });
        }
        let stopped = quiet.into_iter().map(|it| it.filter(|(_, quiet)| quiet.until >= time));
        let Some(stopped) = stopped.collect::<Option<Vec<_>>>() else { continue };
        let mut is_drained = true;
        for (drain, topic) in drains(proposal, topology) {
            for (task, (offsets, quiet)) in (0..layout.topics[topic]).zip(&stopped) {
                let partition = Partition::new(&drain.topic, task);
                let end = cancel.retry(|| cluster.watermarks(&partition))?.end;
                if offsets.get(&drain.topic).is_none_or(|&offset| offset >= end) {
                    continue;
                }
                if quiet.halted && !drain.optional {
                    let problem = format!("task {task} has halted, and cannot drain");
                    return Ok(abandon(proposal, drain, &problem));
                }
                is_drained &= quiet.halted;
            }
        }
        if is_drained {
            return Ok(Message::Activated { proposal: proposal.id.clone() });
        }
    }
}

/// The verdict while no task runs. `has_instances` tells whether any would start in order to drain.
pub fn look_for_backlog(
    proposal: &Proposal,
    has_instances: bool,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<Message, RuntimeError> {
    let fetcher = cluster.fetcher(QUEUE_BYTES)?;
    let unstable =
        || KafkaError::Retriable("a stopped instance's transaction is still open".into());
    for (drain, partition) in partitions(proposal, cluster, cancel)? {
        let asked = std::slice::from_ref(&partition);
        let committed = cancel.retry(|| cluster.stable_offsets(asked)?.ok_or_else(unstable))?;
        let held = cancel.retry(|| cluster.watermarks(&partition))?;
        let unread =
            committed.get(&partition).map_or(held.start, |&at| at.max(held.start))..held.end;
        let any = |_, _: Record<'_>| Ok(ControlFlow::Break(()));
        match reading::read_with_offsets(&*fetcher, &partition, unread, cancel, any) {
            Ok(false) => continue,
            // A task has taken records and deleted them meanwhile, so more may follow.
            Ok(true) | Err(RuntimeError::Retry(_)) => {}
            Err(error) => return Err(error),
        }
        if has_instances {
            return Ok(Message::Draining { proposal: proposal.id.clone() });
        }
        if !drain.optional {
            return Ok(abandon(proposal, drain, "no instance is running to drain"));
        }
    }
    Ok(Message::Activated { proposal: proposal.id.clone() })
}

fn abandon(proposal: &Proposal, drain: &Drain, problem: &str) -> Message {
    let reason = format!("{problem} the records that wait in the topic of `{}`", drain.node);
    Message::Abandoned { proposal: proposal.id.clone(), reason }
}

fn partitions<'a>(
    proposal: &'a Proposal,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<Vec<(&'a Drain, Partition)>, RuntimeError> {
    let names: Vec<_> = proposal.drains.iter().map(|drain| &*drain.topic).collect();
    let found = cancel.retry(|| cluster.describe(&names))?;
    let all = proposal.drains.iter().flat_map(|drain| {
        let count = found.get(&drain.topic).map_or(0, |topic| topic.partitions);
        (0..count).map(move |number| (drain, Partition::new(&drain.topic, number)))
    });
    Ok(all.collect())
}
