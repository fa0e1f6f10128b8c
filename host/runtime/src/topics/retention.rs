//! How long topics keep their records.

use std::sync::atomic::{AtomicI64, Ordering};

use weir_kafka::TopicSettings;
use weir_pipeline::topology::{TopicId, Topology};

use super::plan::TopicPlan;

const FOREVER: i64 = i64::MAX;

/// The age in milliseconds at which Kafka deletes a record, for each of a topology's topics.
pub struct Retentions(Vec<AtomicI64>);

impl Retentions {
    pub fn new(topology: &Topology, plan: &TopicPlan) -> Self {
        let retentions =
            topology.topics.iter().map(|topic| retention_ms(plan.settings(&topic.name)));
        Self(retentions.map(AtomicI64::new).collect())
    }

    pub fn get(&self, topic: TopicId) -> i64 {
        self.0[topic].load(Ordering::Relaxed)
    }

    pub fn set(&self, topic: TopicId, retention_ms: i64) {
        self.0[topic].store(retention_ms, Ordering::Relaxed);
    }
}

/// Returns the age at which Kafka deletes a topic's records. Settings that may not be read count as
/// for ever, so that they cause no warning.
pub fn retention_ms(settings: Option<&TopicSettings>) -> i64 {
    let get = |name: &str| settings.and_then(|it| it.get(name)).map_or("", String::as_str);
    let deletes = get("cleanup.policy").split(',').any(|policy| policy.trim() == "delete");
    let applies = deletes && get("message.timestamp.type") == "CreateTime";
    get("retention.ms").parse().ok().filter(|&ms| applies && ms >= 0).unwrap_or(FOREVER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_topic_that_deletes_by_its_records_own_times_has_a_retention() {
        for (policy, times, ms, expected) in [
            ("delete", "CreateTime", "5000", 5000),
            ("compact, delete", "CreateTime", "0", 0),
            ("compact", "CreateTime", "5000", FOREVER),
            ("delete", "LogAppendTime", "5000", FOREVER),
            ("delete", "CreateTime", "-1", FOREVER),
        ] {
            let settings = [
                ("cleanup.policy", policy),
                ("message.timestamp.type", times),
                ("retention.ms", ms),
            ];
            let settings = settings.map(|(name, value)| (name.into(), value.into())).into();
            assert_eq!(retention_ms(Some(&settings)), expected, "{settings:?}");
        }
        assert_eq!(retention_ms(None), FOREVER);
    }
}
