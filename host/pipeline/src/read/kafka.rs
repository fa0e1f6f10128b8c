//! Reads Kafka client properties and topic settings, and refuses those that weir must own.

use std::collections::BTreeMap;

use super::item::Item;
use crate::diagnostic::Span;

/// Settings that the user may not change.
struct Reserved {
    keys: &'static [&'static str],
    /// Values that agree with weir's own, as copied from another client's settings.
    harmless: &'static [&'static str],
    reason: &'static str,
}

const fn reserved(
    keys: &'static [&'static str],
    harmless: &'static [&'static str],
    reason: &'static str,
) -> Reserved {
    Reserved { keys, harmless, reason }
}

const LOG_IS_READ: &str =
    "weir reads the client's log to learn whether a commit was disrupted; set WEIR_LOG instead";

/// The properties that are paths. They start from the pipeline file's directory, as all paths do.
const PATHS: [&str; 6] = [
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.keystore.location",
    "ssl.crl.location",
    "https.ca.location",
];

const CLIENT: &[Reserved] = &[
    reserved(&["group.id", "application.id"], &[], "`application` names the consumer group"),
    reserved(&["group.instance.id"], &[], "give each instance its own `--instance-id` instead"),
    reserved(&["transactional.id"], &[], "each worker needs an id of its own, which weir chooses"),
    reserved(&["isolation.level"], &["read_committed"], "aborted records must never be read"),
    reserved(
        &["enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"],
        &["false"],
        "offsets must be committed together with their results",
    ),
    reserved(
        &["auto.commit.interval.ms", "commit.interval.ms"],
        &[],
        "set `commit_interval` instead",
    ),
    reserved(&["offset.store.method"], &["broker"], "offsets must be committed to Kafka"),
    reserved(&["enable.idempotence"], &["true"], "a retry could repeat or reorder records"),
    reserved(
        &["acks", "request.required.acks"],
        &["all", "-1"],
        "fewer than `all` can lose records",
    ),
    reserved(&["queuing.strategy"], &["fifo"], "records must be sent in order"),
    reserved(&["auto.offset.reset"], &[], "set `start: earliest` or `start: latest` on a stream"),
    reserved(
        &[
            "partition.assignment.strategy",
            "group.protocol",
            "group.protocol.type",
            "group.remote.assignor",
        ],
        &[],
        "tasks must be assigned so that they stay with their state",
    ),
    reserved(&["session.timeout.ms"], &[], "set `failover_timeout` instead"),
    reserved(&["partitioner"], &[], "set `partitioner` on a source or in `to` instead"),
    reserved(&["enable.partition.eof"], &[], "weir uses it to learn that it has caught up"),
    reserved(
        &["delivery.report.only.error"],
        &["false"],
        "weir needs each changelog record's offset",
    ),
    reserved(
        &["allow.auto.create.topics"],
        &["false"],
        "a topic made that way has the wrong settings",
    ),
    reserved(&["log_level", "log.queue", "log.connection.close"], &[], LOG_IS_READ),
    reserved(&["processing.guarantee"], &[], "set `guarantee` instead"),
    reserved(&["num.standby.replicas"], &[], "set `standbys` instead"),
    reserved(&["sasl.jaas.config"], &[], "set `sasl.username` and `sasl.password` instead"),
];

const TOPIC: &[Reserved] = &[
    reserved(
        &["cleanup.policy", "retention.ms", "retention.bytes"],
        &[],
        "Kafka could delete state, or records that are still unread",
    ),
    reserved(
        &["message.timestamp.type"],
        &["CreateTime"],
        "records must keep their own timestamps",
    ),
];

pub(super) fn client(
    item: Item<'_>,
    spans: &mut Vec<(String, Span)>,
) -> Option<BTreeMap<String, String>> {
    let entries = item.entries("librdkafka properties, such as `bootstrap.servers: HOST:PORT`")?;
    spans.extend(entries.iter().map(|entry| (entry.key.to_owned(), entry.key_span)));
    let located = |(name, value): (String, String)| {
        if !PATHS.contains(&name.as_str()) || matches!(value.as_str(), "" | "probe") {
            return (name, value);
        }
        (name, item.reader.directory.join(value).to_string_lossy().into_owned())
    };
    Some(entries.into_iter().filter_map(|entry| property(entry, CLIENT)).map(located).collect())
}

pub(super) fn topic_config(item: Item<'_>) -> Option<BTreeMap<String, String>> {
    let entries = item.entries("topic settings, such as `min.insync.replicas: 2`")?;
    Some(entries.into_iter().filter_map(|entry| property(entry, TOPIC)).collect())
}

/// Reads one property. It gives `None` after a mistake, and also for a harmless value of a setting
/// that weir makes itself.
fn property(entry: Item<'_>, reserved: &[Reserved]) -> Option<(String, String)> {
    let expected = "text, a number or a boolean; write nested names with dots, as `sasl.username`";
    // Kafka spells a list with commas. Numbers and booleans keep their spelling.
    let value = entry.one_or_more(|item| item.text(expected))?.join(",");
    if value.contains('\0') || entry.key.contains('\0') {
        return entry.expected("text without a NUL character");
    }
    // librdkafka also takes its per-topic properties with this prefix.
    let key = entry.key.strip_prefix("topic.").unwrap_or(entry.key);
    let Some(rule) = reserved.iter().find(|rule| rule.keys.contains(&key)) else {
        return Some((entry.key.to_owned(), value));
    };
    if !rule.harmless.iter().any(|harmless| harmless.eq_ignore_ascii_case(&value)) {
        let message = format!("`{}` cannot be set here", entry.key);
        entry.refuse_key(message, format!("remove it: {}", rule.reason));
    }
    None
}
