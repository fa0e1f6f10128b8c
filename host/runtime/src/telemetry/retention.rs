//! Notices results that are older than their topic's retention as they are written.
//!
//! A result has its event's time, and Kafka's retention goes by that. So the results of a backlog
//! can be deleted minutes after they were committed.

use weir_common::duration::spell;
use weir_engine::record::Output;
use weir_kafka::Cluster;

use super::status::{Expiring, Status};
use crate::deployment::Deployment;
use crate::topics::retention::retention_ms;

/// Notes the topics to which a task has just committed results that are too old for them.
/// It costs one comparison for each record.
pub(crate) fn check(status: &Status, deployment: &Deployment, outputs: &[Output], now_ms: i64) {
    let topics = &deployment.topology().topics;
    let mut oldest = vec![now_ms; topics.len()];
    for (topic, timestamp) in outputs.iter().flat_map(Output::timestamps) {
        oldest[topic] = oldest[topic].min(timestamp);
    }
    for (id, (topic, oldest)) in topics.iter().zip(oldest).enumerate() {
        let retention_ms = deployment.retentions.get(id);
        let age_ms = now_ms.saturating_sub(oldest);
        if age_ms > retention_ms {
            note(status, Expiring { topic: topic.name.clone(), retention_ms, age_ms });
        }
    }
}

fn note(status: &Status, found: Expiring) {
    status.update_notes(|notes| {
        let topics = notes.expiring.get_or_insert_default();
        match topics.binary_search_by(|known| known.topic.cmp(&found.topic)) {
            Ok(index) if topics[index].age_ms >= found.age_ms => {}
            Ok(index) => topics[index] = found,
            Err(index) => {
                tracing::warn!("{}", describe(&found.topic, found.retention_ms, found.age_ms));
                topics.insert(index, found);
            }
        }
    });
}

/// Reads the settings of the topics noted again, and forgets those that someone has put right.
pub(crate) fn review(status: &Status, deployment: &Deployment, cluster: &dyn Cluster) {
    let id = |name: &str| deployment.topology().topics.iter().position(|it| it.name == name);
    let noted = status.notes().expiring.unwrap_or_default();
    if noted.is_empty() {
        return;
    }
    let in_use: Vec<_> = noted.iter().map(|it| &*it.topic).filter(|it| id(it).is_some()).collect();
    // The next review tries again.
    let Ok(settings) = cluster.settings(&in_use) else { return };
    status.update_notes(|notes| {
        notes.expiring.get_or_insert_default().retain_mut(|known| {
            if noted.iter().any(|it| it.topic == known.topic) {
                known.retention_ms = retention_ms(settings.get(&known.topic));
                if let Some(topic) = id(&known.topic) {
                    deployment.retentions.set(topic, known.retention_ms);
                }
            }
            known.age_ms > known.retention_ms
        });
    });
}

/// Words the warning about such a topic, for the log and for `weir status`.
pub fn describe(topic: &str, retention_ms: i64, age_ms: i64) -> String {
    format!(
        "Kafka may delete results in topic `{topic}` within minutes: some were {} old when written, \
         and it has retention.ms={retention_ms}. Raise that, or set message.timestamp.type=LogAppendTime.",
        spell(age_ms - age_ms % 1000)
    )
}
