//! Creates the topics named on the command line.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaErrorCode;

const LONGEST_NAME: usize = 249;
const METADATA_TIMEOUT: Duration = Duration::from_secs(1);

/// A topic to create, written `NAME` or `NAME:PARTITIONS`.
#[derive(Clone, Debug)]
pub struct Topic {
    name: String,
    partitions: Option<u16>,
}

impl FromStr for Topic {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, count) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
        let legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if matches!(name, "" | "." | "..") || name.len() > LONGEST_NAME || !name.chars().all(legal)
        {
            return Err(format!("a name is 1 to {LONGEST_NAME} letters, digits, `.`, `_` or `-`"));
        }
        let partitions = match count.map(str::parse) {
            None => None,
            Some(Ok(count @ 1..)) => Some(count),
            Some(_) => return Err("expected 1 to 65535 partitions, as in orders:4".into()),
        };
        Ok(Self { name: name.into(), partitions })
    }
}

/// The client that waits for the brokers and creates topics.
pub struct Admin {
    client: AdminClient<DefaultClientContext>,
    brokers: usize,
}

impl Admin {
    pub fn connect(bootstrap: &str, brokers: usize) -> Result<Self> {
        let client = ClientConfig::new().set("bootstrap.servers", bootstrap).create();
        Ok(Self { client: client.context("cannot create a Kafka client")?, brokers })
    }

    /// Whether every broker has joined, and every partition of `topics` has a leader.
    pub fn serves(&self, topics: &[Topic]) -> bool {
        let Ok(metadata) = self.client.inner().fetch_metadata(None, METADATA_TIMEOUT) else {
            return false;
        };
        let is_led = |topic: &Topic| {
            let found = metadata.topics().iter().find(|found| found.name() == topic.name);
            found.is_some_and(|found| found.partitions().iter().all(|part| part.leader() >= 0))
        };
        metadata.brokers().len() >= self.brokers && topics.iter().all(is_led)
    }

    /// Leaves a topic that already exists as it is.
    pub fn create(&self, topic: &Topic) -> Result<()> {
        let Topic { name, partitions } = topic;
        let broker_default = -1;
        let count = partitions.map_or(broker_default, i32::from);
        let replicas = if self.brokers == 1 { 1 } else { broker_default };
        let new = NewTopic::new(name, count, TopicReplication::Fixed(replicas));
        let request = self.client.create_topics([&new], &AdminOptions::new());
        let results = tokio::runtime::Builder::new_current_thread().build()?.block_on(request);
        for result in results.with_context(|| format!("cannot create the topic `{name}`"))? {
            match result {
                Ok(_) => {}
                Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => self.warn_if_different(topic),
                Err((_, code)) => bail!("cannot create the topic `{name}`: {code}"),
            }
        }
        Ok(())
    }

    fn warn_if_different(&self, Topic { name, partitions }: &Topic) {
        let metadata = self.client.inner().fetch_metadata(Some(name), METADATA_TIMEOUT).ok();
        let actual = metadata.and_then(|found| Some(found.topics().first()?.partitions().len()));
        if let (Some(actual), Some(wanted)) = (actual, *partitions)
            && actual != usize::from(wanted)
        {
            tracing::warn!("the topic `{name}` exists and keeps its {actual} partitions");
        }
    }
}
