//! Notices results that are older than their topic's retention as they are written.
//!
//! A result has its event's time, and Kafka's retention goes by that. So the results of a backlog
//! can be deleted minutes after they were committed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};

use serde_json::json;
use weir_engine::record::Output;
use weir_pipeline::topology::Topology;

use super::deployment::Deployment;
use super::plan::Plan;
use super::ports::TopicSettings;
use super::session::Session;
use crate::duration::spell;

const FOREVER: i64 = i64::MAX;

/// By `TopicId`: the age at which Kafka deletes a record.
pub struct Retentions(Vec<AtomicI64>);

/// A topic that has been sent results beyond its retention.
pub struct Expiring {
    retention_ms: i64,
    /// Of the oldest, when it was written.
    age_ms: i64,
}

impl Retentions {
    pub fn new(topology: &Topology, plan: &Plan) -> Self {
        let retentions = topology.topics.iter().map(|topic| retention(plan.settings(&topic.name)));
        Self(retentions.map(AtomicI64::new).collect())
    }
}

/// Settings that may not be read give no cause for a warning.
fn retention(settings: Option<&TopicSettings>) -> i64 {
    let get = |name: &str| settings.and_then(|it| it.get(name)).map_or("", String::as_str);
    let deletes = get("cleanup.policy").split(',').any(|policy| policy.trim() == "delete");
    let applies = deletes && get("message.timestamp.type") == "CreateTime";
    get("retention.ms").parse().ok().filter(|&ms| applies && ms >= 0).unwrap_or(FOREVER)
}

/// Call with what a task has committed. It costs one comparison for each record.
pub fn check(session: &Session, deployment: &Deployment, outputs: &[Output], now: i64) {
    let (topics, retentions) = (&deployment.topology().topics, &deployment.retentions.0);
    let mut oldest = vec![now; topics.len()];
    for (topic, timestamp) in outputs.iter().flat_map(Output::timestamps) {
        oldest[topic] = oldest[topic].min(timestamp);
    }
    for ((topic, retention), oldest) in topics.iter().zip(retentions).zip(oldest) {
        let (retention_ms, age_ms) =
            (retention.load(Ordering::Relaxed), now.saturating_sub(oldest));
        if age_ms > retention_ms {
            note(session, &topic.name, Expiring { retention_ms, age_ms });
        }
    }
}

fn note(session: &Session, topic: &str, found: Expiring) {
    let mut topics = session.meters.expiring.lock();
    match topics.get(topic) {
        Some(known) if known.age_ms >= found.age_ms => return,
        Some(_) => {}
        None => tracing::warn!("{}", describe(topic, found.retention_ms, found.age_ms)),
    }
    topics.insert(topic.to_owned(), found);
    show(session, &topics);
}

/// Reads the settings of the topics noted again, and forgets those that someone has put right.
pub fn review(session: &Session) {
    let deployment = session.deployment();
    let id = |name: &str| deployment.topology().topics.iter().position(|it| it.name == name);
    let noted: Vec<String> = session.meters.expiring.lock().keys().cloned().collect();
    if noted.is_empty() {
        return;
    }
    let in_use: Vec<_> = noted.iter().map(String::as_str).filter(|it| id(it).is_some()).collect();
    // The next review tries again.
    let Ok(settings) = session.cluster.settings(&in_use) else { return };
    let mut topics = session.meters.expiring.lock();
    for name in &noted {
        let retention_ms = retention(settings.get(name));
        if let Some(topic) = id(name) {
            deployment.retentions.0[topic].store(retention_ms, Ordering::Relaxed);
        }
        topics.entry(name.clone()).and_modify(|known| known.retention_ms = retention_ms);
    }
    topics.retain(|_, known| known.age_ms > known.retention_ms);
    show(session, &topics);
}

fn show(session: &Session, topics: &BTreeMap<String, Expiring>) {
    let entries = topics.iter().map(|(topic, Expiring { retention_ms, age_ms })| {
        json!({ "topic": topic, "retention_ms": retention_ms, "age_ms": age_ms })
    });
    session.status.set_part("expiring", entries.collect());
}

/// For the log and for `weir status`.
pub fn describe(topic: &str, retention_ms: i64, age_ms: i64) -> String {
    format!(
        "Kafka may delete results in topic `{topic}` within minutes: some were {} old when written, \
         and it has retention.ms={retention_ms}. Raise that, or set message.timestamp.type=LogAppendTime.",
        spell(age_ms - age_ms % 1000)
    )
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
            assert_eq!(retention(Some(&settings)), expected, "{settings:?}");
        }
        assert_eq!(retention(None), FOREVER);
    }
}
