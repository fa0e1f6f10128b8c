//! Does all the slow parts of a switch beforehand, and finds out whether it can be live.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use weir_engine::{query, sample_keys};
use weir_kafka::{Cluster, KafkaError, Partition};
use weir_pipeline::plan::JoinTerms;
use weir_pipeline::topology::{Op, Partitioner};

use super::joined::Joined;
use crate::deployment::current::CurrentDeployment;
use crate::deployment::{Deployment, InputStart, LoadedDeployment};
use crate::error::RuntimeError;
use crate::sys::CancelToken;
use crate::topics::plan::TopicPlan;

/// How many keys are tried from each task's part of each store.
const SAMPLED_KEYS: usize = 32;

/// How an instance can move to a deployment.
pub(super) enum Fit {
    /// Its tasks can switch while they run.
    Live(Offer),
    /// The instance must join its group again, for this reason.
    Rejoin(String),
}

/// A deployment that tasks can switch to. Its global tables are kept up for as long as this lives.
pub(super) struct Offer {
    pub deployment: Arc<Deployment>,
    current: Weak<CurrentDeployment>,
}

impl Drop for Offer {
    fn drop(&mut self) {
        if let Some(current) = self.current.upgrade() {
            current.withdraw(&self.deployment);
        }
    }
}

pub(super) fn fit(
    joined: &Joined,
    cluster: &dyn Cluster,
    next: LoadedDeployment,
    cancel: &CancelToken,
) -> Result<Fit, RuntimeError> {
    let running = joined.current.get();
    let pipeline = next.application.pipeline();
    let preview = TopicPlan::preview(pipeline, &running.plan.routes, cluster, cancel)?;
    check_partitioners(joined, &running, &next)?;
    let rejoin = |terms: JoinTerms| {
        let reason = *running.plan.join_terms().rejoin_for(&terms).first()?;
        Some(Fit::Rejoin(format!("with deployment {}, {reason}", next.number)))
    };
    if let Some(rejoin) = rejoin(preview.join_terms()) {
        return Ok(rejoin);
    }
    let mut plan = TopicPlan::make(pipeline, &running.plan.routes, cluster, cancel)?;
    // A topic may have grown since the preview.
    if let Some(rejoin) = rejoin(plan.join_terms()) {
        return Ok(rejoin);
    }
    // The producers were made with this limit.
    plan.max_message_bytes = running.plan.max_message_bytes;
    let mut deployment = Deployment::new(next, plan);
    deployment.starts = starts(cluster, &running, &deployment, cancel)?;
    drop(running);
    deployment.start_guests(joined.settings.workers)?;

    let offer =
        Offer { deployment: Arc::new(deployment), current: Arc::downgrade(&joined.current) };
    joined.current.offer(&offer.deployment, cancel)?;
    let loaded = || offer.deployment.global.get().cloned();
    cancel.wait_for(joined.current.changes(), loaded)?.map_err(RuntimeError::FixPipeline)?;
    Ok(Fit::Live(offer))
}

fn starts(
    cluster: &dyn Cluster,
    running: &Deployment,
    next: &Deployment,
    cancel: &CancelToken,
) -> Result<BTreeMap<Partition, InputStart>, RuntimeError> {
    let topology = next.topology();
    let mut starts = BTreeMap::new();
    for (reader, topic) in topology.readers(false) {
        let name = &topology.topics[topic].name;
        if running.reads(name) {
            continue;
        }
        let op = &topology.operators[reader].op;
        let from_end = matches!(op, Op::Source(source) if source.start_at_latest);
        let numbers = 0..next.plan.layout.topics[topic];
        let partitions: Vec<_> = numbers.map(|number| Partition::new(name, number)).collect();
        let unstable = || KafkaError::Retriable(format!("a transaction is open on topic `{name}`"));
        let group = cancel.retry(|| cluster.stable_offsets(&partitions)?.ok_or_else(unstable))?;
        for partition in partitions {
            let held = cancel.retry(|| cluster.watermarks(&partition))?;
            let offset = match group.get(&partition) {
                _ if next.reloads(reader) || topology.appeared_later(topic) => held.start,
                Some(&offset) => offset.clamp(held.start, held.end.max(held.start)),
                None if from_end => held.end,
                None => held.start,
            };
            let is_doubtful = offset > held.start && !from_end && topology.feeds_state(reader);
            starts.insert(partition, InputStart { first: held.start, offset, is_doubtful });
        }
    }
    Ok(starts)
}

/// Fails if the new code would place a stored key elsewhere. A partitioner function is code like
/// any other, so only trying it shows whether it has changed.
fn check_partitioners(
    joined: &Joined,
    running: &Deployment,
    next: &LoadedDeployment,
) -> Result<(), RuntimeError> {
    let old = running.topology();
    let new = &*next.application.pipeline().topology;
    let is_function = |partitioner| matches!(partitioner, Some(Partitioner::Function(_)));
    let kept = new.stores.iter().enumerate().filter_map(|(new_id, spec)| {
        let old_id = old.stores.iter().position(|old| old.name == spec.name)?;
        let partitioners = [old.stores[old_id].partitioner, spec.partitioner];
        (partitioners.into_iter().any(is_function) && spec.changelog.is_some())
            .then_some((old_id, new_id))
    });
    let kept: Vec<_> = kept.collect();
    if kept.is_empty() {
        return Ok(());
    }
    let mut old_guest = running.guest()?;
    let mut new_guest =
        next.application.guest().map_err(|error| RuntimeError::FixPipeline(error.to_string()))?;
    for (old_id, new_id) in kept {
        let spec = &old.stores[old_id];
        let partitions = running.plan.layout.stages[spec.stage];
        for task in 0..partitions {
            let sample = joined.view.read(Some(task), false, |reading| {
                sample_keys(spec, &**reading.stores.holding(spec), SAMPLED_KEYS)
            });
            // Other instances check the tasks that they have.
            for key in sample.unwrap_or(Ok(Vec::new()))? {
                let before = query::partition_of(old, old_id, &key, partitions, &mut old_guest);
                let after = query::partition_of(new, new_id, &key, partitions, &mut new_guest);
                let place = match after {
                    // A key that its producer misplaced says nothing about the new code.
                    _ if !matches!(before, Ok(Some(before)) if before == task) => continue,
                    Ok(None) => continue,
                    Ok(Some(after)) if after == task => continue,
                    Ok(Some(after)) => format!("puts it in partition {after}"),
                    Err(error) => format!("fails on it: {error}"),
                };
                let label = &new.stores[new_id].label;
                return Err(RuntimeError::FixPipeline(format!(
                    "`{label}` has a key in partition {task}, but the new partitioner {place}. \
                     Keep the placement, or start again with `--discard-state {label}`"
                )));
            }
        }
    }
    Ok(())
}
