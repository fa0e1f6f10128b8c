//! Notices records whose own timestamps seem to count seconds.

use weir_pipeline::topology::{Op, OperatorId};

use super::Task;
use crate::format::timestamp::LIKELY_SECONDS;

impl Task {
    /// Returns a warning if records' own timestamps look like seconds. Unlike a selected one they
    /// are not refused, since Kafka defines them as milliseconds and no `unit` could say otherwise.
    pub fn time_unit_warning(&self) -> Option<String> {
        let topology = &*self.config.topology;
        self.stages.iter().find_map(|stage| {
            let time = Some(stage.stream_time.direct).filter(|time| LIKELY_SECONDS.contains(time))?;
            let inputs = || topology.inputs(&topology.stages[stage.id]);
            let has_own_times = |(reader, _): (OperatorId, _)| {
                matches!(&topology.operators[reader].op, Op::Source(it) if it.timestamp.is_none())
            };
            inputs().all(has_own_times).then(|| {
                let topics = inputs().map(|(_, topic)| &*topology.topics[topic].name);
                format!(
                    "the latest timestamp in `{}`, {time}, is in 1970. If it counts seconds, give \
                     the records milliseconds, or the source `timestamp: {{ field: ..., unit: s }}`",
                    topics.collect::<Vec<_>>().join("` and `")
                )
            })
        })
    }
}
