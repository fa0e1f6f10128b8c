//! Tells when repartition topics are empty, and will stay so.

use std::ops::ControlFlow;
use std::time::Duration;

use super::message::{Drain, Message, Proposal};
use crate::runtime::patience::{Patience, Setback, this_thread};
use crate::runtime::ports::{Cluster, Fault, Feed, Partition};
use crate::runtime::reading;
use crate::runtime::session::Session;
use crate::runtime::task_record::TaskRecord;

const QUEUE_BYTES: usize = 256 << 10;
const GLANCE: Duration = Duration::from_millis(10);

/// Returns the verdict on a proposal that is draining.
///
/// A quiet task writes nothing more until a record comes in a draining topic. So if every task has
/// committed as quiet, and each had then read as far as those topics reach now, none ever will.
pub fn watch(
    session: &Session,
    proposal: &Proposal,
    patience: &Patience,
) -> Result<Message, Setback> {
    let cluster = &*session.cluster;
    let (fetcher, inputs) =
        (cluster.fetcher(QUEUE_BYTES)?, partitions(proposal, cluster, patience)?);
    let mut tasks = Vec::new();
    for task in 0..session.tasks {
        let partition = Partition::new(&session.task_records, task);
        let start = reading::tail(patience.retry(|| cluster.watermarks(&partition))?).start;
        tasks.push((fetcher.open(&partition, start, this_thread())?, None));
    }
    loop {
        patience.sleep(GLANCE)?;
        fetcher.serve();
        tasks.iter_mut().try_for_each(|(feed, last)| follow(&mut **feed, last))?;
        let quiet = tasks.iter().map(|(_, last)| {
            let record = last.as_ref()?;
            let quiet = record.owner.quiet.as_ref().filter(|it| it.proposal == proposal.id)?;
            Some((&record.progress.offsets, quiet.halted))
        });
        let Some(quiet) = quiet.collect::<Option<Vec<_>>>() else { continue };
        let mut is_drained = true;
        for (drain, partition) in &inputs {
            let Some((offsets, halted)) = quiet.get(partition.number as usize) else { continue };
            let end = patience.retry(|| cluster.watermarks(partition))?.end;
            if offsets.get(&partition.topic).is_none_or(|&offset| offset >= end) {
                continue;
            }
            if *halted && !drain.optional {
                let problem = format!("task {} has halted, and cannot drain", partition.number);
                return Ok(abandon(proposal, drain, &problem));
            }
            is_drained &= *halted;
        }
        if is_drained {
            return Ok(Message::Activated { proposal: proposal.id.clone() });
        }
    }
}

fn follow(feed: &mut dyn Feed, last: &mut Option<TaskRecord>) -> Result<(), Fault> {
    while let Some(input) = feed.read()? {
        let records = input.records();
        *last = TaskRecord::decode(records.get(records.len() - 1)).ok();
    }
    Ok(())
}

/// The verdict while no task runs. `has_instances` tells whether any would start in order to drain.
pub fn look_for_backlog(
    proposal: &Proposal,
    has_instances: bool,
    cluster: &dyn Cluster,
    patience: &Patience,
) -> Result<Message, Setback> {
    let fetcher = cluster.fetcher(QUEUE_BYTES)?;
    let unstable = || Fault::Transient("a stopped instance's transaction is still open".into());
    for (drain, partition) in partitions(proposal, cluster, patience)? {
        let asked = std::slice::from_ref(&partition);
        let committed = patience.retry(|| cluster.stable_offsets(asked)?.ok_or_else(unstable))?;
        let held = patience.retry(|| cluster.watermarks(&partition))?;
        let unread =
            committed.get(&partition).map_or(held.start, |&at| at.max(held.start))..held.end;
        if !reading::read(&*fetcher, &partition, unread, patience, |_| ControlFlow::Break(()))? {
            continue;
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
    patience: &Patience,
) -> Result<Vec<(&'a Drain, Partition)>, Setback> {
    let names: Vec<_> = proposal.drains.iter().map(|drain| &*drain.topic).collect();
    let found = patience.retry(|| cluster.describe(&names))?;
    let all = proposal.drains.iter().flat_map(|drain| {
        let count = found.get(&drain.topic).map_or(0, |topic| topic.partitions);
        (0..count).map(move |number| (drain, Partition::new(&drain.topic, number)))
    });
    Ok(all.collect())
}
