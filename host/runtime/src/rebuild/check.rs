//! Refuses a rebuild that could not give the right state.

use std::ops::ControlFlow;

use weir_kafka::{Cluster, Partition};
use weir_pipeline::plan::Rebuild;

use crate::deployment_log::history::History;
use crate::error::RuntimeError;
use crate::sys::CancelToken;
use crate::topics::plan::Preview;
use crate::topics::reading;

/// `rejoin` is a reason why instances would have to join their group again.
pub fn check(
    rebuild: &Rebuild,
    preview: &Preview,
    rejoin: Option<&String>,
    history: &History,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<(), RuntimeError> {
    let refuse =
        |reason: &str| Err(RuntimeError::FixPipeline(format!("the rebuild is refused: {reason}")));
    if history.number() == 0 {
        return refuse("the application has no deployment, and its first reads the history anyway");
    }
    if history.controls.is_paused {
        return refuse(
            "the application is paused, and must run for its tasks to come to one position",
        );
    }
    if let Some(change) = rejoin {
        return refuse(&format!("another change is not live ({change}). Deploy that first"));
    }
    let topology = &*preview.pipeline.topology;
    let needed = rebuild.needed(topology);
    let sources =
        topology.readers(false).filter(|&(id, it)| needed[id] && topology.sender(it).is_none());
    for (source, topic) in sources.filter(|_| rebuild.since.is_none()) {
        let name = &topology.topics[topic].name;
        let settings = cancel.retry(|| cluster.settings(&[name]))?;
        let policy = settings.get(name).and_then(|it| it.get("cleanup.policy"));
        let may_compact = policy.is_none_or(|policy| policy.contains("compact"));
        for partition in
            (0..preview.layout.topics[topic]).map(|number| Partition::new(name, number))
        {
            let held = cancel.retry(|| cluster.watermarks(&partition))?;
            let needs_all = !topology.needs_only_latest(source, &needed);
            let loss = match held.start {
                1.. if needs_all || policy.is_none_or(|policy| policy.contains("delete")) => {
                    format!("{partition} has lost its first {} offsets", held.start)
                }
                _ if may_compact && needs_all => {
                    match first_gap(&partition, held.end, cluster, cancel)? {
                        Some(offset) => format!(
                            "compaction may have removed records from {partition}, which has none at offset {offset}"
                        ),
                        None => continue,
                    }
                }
                _ => continue,
            };
            return refuse(&format!(
                "{loss}, so the state would lack them. `--since TIME` rebuilds it from that time on"
            ));
        }
    }
    Ok(())
}

/// Finds the first offset without a record, before the last record. A transaction's marker is one too,
/// since a reader cannot tell it from a record that is gone.
fn first_gap(
    partition: &Partition,
    end: i64,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<Option<i64>, RuntimeError> {
    let fetcher = cluster.fetcher(reading::QUEUE_BYTES)?;
    let mut next = 0;
    let has_gap = reading::read_with_offsets(&*fetcher, partition, 0..end, cancel, |offset, _| {
        if offset > next {
            return Ok(ControlFlow::Break(()));
        }
        next += 1;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(has_gap.then_some(next))
}
