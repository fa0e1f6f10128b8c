//! The properties of each kind of client. The user's override weir's defaults (`suggest`), and
//! weir's rules (`require`) override both.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaConfRes;
use weir_kafka::ProducerSpec;

use crate::login::Login;
use crate::native::{Owned, text};
use crate::oauth::{self, TokenProvider};

/// librdkafka's bookkeeping for one fetched message, roughly.
const MESSAGE_OVERHEAD_BYTES: usize = 512;
/// librdkafka's default `batch.size`.
const DEFAULT_BATCH_BYTES: u64 = 1_000_000;
/// The most that librdkafka takes for `message.max.bytes`.
const LARGEST_MESSAGE_BYTES: u64 = 1_000_000_000;

/// A client's librdkafka properties, and the login that it shares with the other clients.
#[derive(Clone)]
pub struct Properties {
    values: BTreeMap<String, String>,
    login: Arc<Login>,
    /// Whether the pipeline has asked for librdkafka's debug log.
    pub shows_debug: bool,
}

impl Properties {
    /// Checks the pipeline's `kafka` section. An error never shows a value, which may be a secret.
    pub fn new(application: &str, user: &BTreeMap<String, String>) -> Result<Self, String> {
        if !user.contains_key("bootstrap.servers") && !user.contains_key("metadata.broker.list") {
            return Err("`kafka` needs `bootstrap.servers`, such as 127.0.0.1:9092".into());
        }
        let tokens = TokenProvider::new(user).map_err(|invalid| invalid.to_string())?;
        let mut values = user.clone();
        values.retain(|name, _| !oauth::PROPERTIES.contains(&name.as_str()));
        let login = Arc::new(Login::new(user, tokens));
        let properties = Self { values, login, shows_debug: user.contains_key("debug") }
            // OpenSSL's own default is a directory of the machine that built it.
            .suggest_unless("ssl.ca.pem", "ssl.ca.location", "probe")
            .suggest("client.id", format_args!("weir-{application}"))
            .suggest("reconnect.backoff.max.ms", 1000)
            // A frozen broker takes connections and answers nothing. Kafka replaces it within ten
            // seconds, and a client looks for its successor only when a request has timed out.
            .suggest("socket.timeout.ms", 10_000)
            .suggest("socket.connection.setup.timeout.ms", 5000)
            .suggest("api.version.request.timeout.ms", 5000)
            .suggest("retry.backoff.ms", 10)
            .suggest("topic.metadata.refresh.fast.interval.ms", 20)
            .suggest("enable.metrics.push", false)
            .require("allow.auto.create.topics", false);
        properties.native()?;
        Ok(properties)
    }

    pub fn login(&self) -> &Arc<Login> {
        &self.login
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.get(name)?.parse().ok()
    }

    pub fn admin(&self) -> Self {
        // Watermarks follow the isolation level, and restores need the true end.
        self.consumer().require("isolation.level", "read_uncommitted").replaced_on_failure()
    }

    /// Returns the properties of a [`crate::admin::CoordinatorClient`], which has the group's id
    /// but never subscribes, and so never joins.
    pub fn coordinator_client(&self, group: &str) -> Self {
        self.admin().require("group.id", group)
    }

    pub fn fetcher(&self, queue_bytes: usize) -> Self {
        // One fetch may overshoot the queue, and it swells when decompressed.
        let fetch_bytes = (queue_bytes / 8).clamp(16 << 10, 1 << 20);
        let largest = self.number("message.max.bytes").unwrap_or(0).max(8 << 20);
        self.consumer()
            .suggest("queued.max.messages.kbytes", (queue_bytes / 2048).max(1))
            .suggest("queued.min.messages", (queue_bytes / 2 / MESSAGE_OVERHEAD_BYTES).max(1))
            .suggest_unless("fetch.message.max.bytes", "max.partition.fetch.bytes", fetch_bytes)
            .suggest("fetch.max.bytes", largest)
            .suggest("check.crcs", true)
            .suggest("fetch.queue.backoff.ms", 5)
            .suggest("fetch.error.backoff.ms", 100)
            // A broker serves one fetch at a time. While busy partitions' queues are full, a fetch
            // has only quiet ones, and it must be back before those queues run dry.
            .suggest("fetch.wait.max.ms", 10)
            .require("isolation.level", "read_committed")
            .require("enable.partition.eof", true)
    }

    /// Returns the properties of a fetcher for one partition. Its fetches may wait longer, since
    /// nothing else queues behind them.
    pub fn lone_fetcher(&self, queue_bytes: usize) -> Self {
        self.clone().suggest("fetch.wait.max.ms", 500).fetcher(queue_bytes)
    }

    pub fn member(&self, group: &str, session: Duration, id: &str) -> Self {
        let session_ms = session.as_millis();
        // A member hears of a rebalance only in the answer to a heartbeat.
        let wished_ms = self.number("heartbeat.interval.ms").map_or(100, u128::from);
        // A lease is renewed only by the heartbeat after next.
        let heartbeat_ms = wished_ms.min(session_ms / 6).max(2);
        self.consumer()
            .require("heartbeat.interval.ms", heartbeat_ms)
            // `crate::heartbeats` reads the group's debug log.
            .require(
                "debug",
                Vec::from_iter(self.get("debug").into_iter().chain(["cgrp"])).join(","),
            )
            .require("log_level", 7)
            .require("log.queue", false)
            // Heartbeats wait for the client's thread to wake, which is once a second without this.
            .suggest("statistics.interval.ms", heartbeat_ms / 2)
            .suggest("max.poll.interval.ms", session_ms.max(300_000))
            .require("group.id", group)
            .require("group.protocol", "classic")
            .require("partition.assignment.strategy", "cooperative-sticky")
            .require("session.timeout.ms", session_ms)
            .require("group.instance.id", id)
    }

    pub fn producer(&self, spec: &ProducerSpec) -> Self {
        let producer = (self.clone())
            .suggest_unless("compression.codec", "compression.type", "lz4")
            // Every commit flushes, so lingering only makes batches fuller.
            .suggest_unless("queue.buffering.max.ms", "linger.ms", 100)
            .suggest("queue.buffering.max.messages", 32_768)
            .suggest("batch.num.messages", 32_768)
            // A batch must fit every topic. A dead letter need only fit its own, and goes alone.
            .require("batch.size", self.batch_bytes().min(spec.max_message_bytes as u64))
            .require("message.max.bytes", LARGEST_MESSAGE_BYTES)
            .require("enable.idempotence", true)
            .replaced_on_failure();
        match &spec.transactional_id {
            Some(id) => producer.transactional(id),
            None => producer,
        }
    }

    /// Returns the properties of an appender, whose transaction timeout bounds one append. An
    /// idempotent producer would wait up to a second for its id, so an appender avoids duplicates
    /// by never retrying.
    pub fn appender(&self) -> Self {
        (self.clone())
            .require("enable.idempotence", false)
            .require("enable.gapless.guarantee", false)
            .require("acks", "all")
            .require("request.required.acks", "all")
            .require("retries", 0)
            .require("message.send.max.retries", 0)
            .require("transaction.timeout.ms", 5000)
            .replaced_on_failure()
    }

    pub fn transactional(&self, id: &str) -> Self {
        let timeout_ms = self.transaction_timeout().as_millis();
        self.clone().require("transactional.id", id).require("transaction.timeout.ms", timeout_ms)
    }

    pub fn batch_bytes(&self) -> u64 {
        self.number("batch.size").unwrap_or(DEFAULT_BATCH_BYTES)
    }

    pub fn transaction_timeout(&self) -> Duration {
        Duration::from_millis(self.number("transaction.timeout.ms").unwrap_or(10_000))
    }

    /// Builds librdkafka's configuration object. An error never shows a value.
    pub fn native(&self) -> Result<Owned<sys::rd_kafka_conf_t>, String> {
        // SAFETY: the configuration is new.
        let conf = unsafe {
            Owned::required(sys::rd_kafka_conf_new(), sys::rd_kafka_conf_destroy, "its properties")
        };
        let conf = conf.map_err(|error| error.to_string())?;
        for (name, value) in &self.values {
            set(&conf, name, value).map_err(|reason| {
                let reason = reason.replace(&format!("\"{value}\" "), "");
                format!("the Kafka property `{name}` is refused: {reason}")
            })?;
        }
        Ok(conf)
    }

    /// Turns off bootstrapping again, for a client that weir replaces after a failure anyway. When
    /// librdkafka 2.16 bootstraps again, it goes on waiting for the coordinator that it has just
    /// retired.
    fn replaced_on_failure(self) -> Self {
        self.suggest("metadata.recovery.strategy", "none")
    }

    fn consumer(&self) -> Self {
        (self.clone())
            .require("enable.auto.commit", false)
            .require("auto.commit.enable", false)
            .require("enable.auto.offset.store", false)
            .require("auto.offset.reset", "error")
    }

    fn suggest(mut self, name: &str, value: impl ToString) -> Self {
        self.values.entry(name.to_owned()).or_insert_with(|| value.to_string());
        self
    }

    fn suggest_unless(self, alias: &str, name: &str, value: impl ToString) -> Self {
        if self.values.contains_key(alias) { self } else { self.suggest(name, value) }
    }

    fn require(mut self, name: &str, value: impl ToString) -> Self {
        self.values.insert(name.to_owned(), value.to_string());
        self
    }
}

fn set(conf: &Owned<sys::rd_kafka_conf_t>, name: &str, value: &str) -> Result<(), String> {
    let (Ok(name), Ok(value)) = (CString::new(name), CString::new(value)) else {
        return Err("it contains a zero byte".into());
    };
    let mut reason = [0; 512];
    // SAFETY: both strings are copied, and the buffer stays terminated.
    unsafe {
        let buffer = reason.as_mut_ptr();
        let size = reason.len();
        match sys::rd_kafka_conf_set(conf.get(), name.as_ptr(), value.as_ptr(), buffer, size) {
            RDKafkaConfRes::RD_KAFKA_CONF_OK => Ok(()),
            _ => Err(text(buffer)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Properties, String> {
        let user = [("bootstrap.servers", "never-contacted"), (name, value)];
        Properties::new("app", &user.map(|(name, value)| (name.into(), value.into())).into())
    }

    #[test]
    fn compression_is_lz4_unless_the_pipeline_says_otherwise() {
        let spec = ProducerSpec { transactional_id: None, max_message_bytes: 1000 };
        let codecs = |name, value| {
            let all = with(name, value).unwrap().producer(&spec).values;
            let codecs = all.into_iter().filter(|(name, _)| name.starts_with("compression."));
            codecs.map(|(_, codec)| codec).collect::<Vec<_>>()
        };
        assert_eq!(codecs("client.id", "x"), ["lz4"]);
        assert_eq!(codecs("compression.type", "zstd"), ["zstd"]);
        assert_eq!(codecs("compression.codec", "none"), ["none"]);
    }

    #[test]
    fn a_refused_property_is_named_without_its_value() {
        for name in ["security.protocol", "no.such.property"] {
            let error = with(name, "s3cret").err().unwrap();
            assert!(error.contains(name) && !error.contains("s3cret"), "{error}");
        }
    }
}
