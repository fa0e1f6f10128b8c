//! The traits of `weir-kafka`, behaving as they do in `weir-librdkafka`.

mod fetcher;
mod member;
mod producer;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Read};
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use weir_kafka::{
    Appender, Cluster, Fetcher, Group, KafkaError, NewTopic, Offsets, Partition, TopicHealth,
    TopicInfo, TopicSettings,
};

use self::fetcher::SimulatedFetcher;
use self::member::Membership;
use self::producer::{SimulatedAppender, init_producer};
use super::coverage::{Event, note};
use super::host::Host;
use super::kafka::Topic;
use super::kafka::coordinator::SESSION_TIMEOUT;
use super::mishap::Step;
use crate::roster::{Member, Peers};
use crate::state::snapshot::Snapshot;
use crate::sys::simulated::{one_in, random, random_millis};
use crate::sys::thread;

pub struct Client(pub Arc<Host>);

impl Client {
    fn each_topic<T>(
        &self,
        names: &[&str],
        describe: impl Fn(&Topic) -> T,
    ) -> Result<BTreeMap<String, T>, KafkaError> {
        self.0.ask(Step::Administer, |broker| {
            let found = names.iter().filter_map(|&name| broker.topics.get_key_value(name));
            Ok(found.map(|(name, topic)| (name.clone(), describe(topic))).collect())
        })
    }
}

impl Peers for Client {
    fn get(&self, member: &Member, path: &str) -> Result<Box<dyn Read + Send>, KafkaError> {
        let failed = || KafkaError::Retriable("the peer cannot be reached".into());
        self.0.ask(Step::Copy, |_| Ok(()))?;
        let peer =
            self.0.world.hosts.lock().get(&member.address.clone().unwrap()).and_then(Weak::upgrade);
        let peer =
            peer.filter(|it| it.is_alive() && it.cut_off_for().is_zero()).ok_or_else(failed)?;
        let task = path.split('/').find_map(|part| part.parse().ok()).unwrap();
        let snapshot = Snapshot::take(&*peer.handle.pool().ok_or_else(failed)?, task);
        let mut body = Vec::new();
        snapshot.ok().flatten().ok_or_else(failed)?.send(&mut body).unwrap();
        // It is out of date when it arrives, and may have been cut short.
        thread::sleep(random_millis(0..400));
        if !peer.is_alive() || one_in(8) {
            body.truncate(random(0..body.len()));
        }
        Ok(Box::new(Cursor::new(body)))
    }
}

impl Cluster for Client {
    fn id(&self) -> Result<String, KafkaError> {
        self.0.ask(Step::Administer, |_| Ok("simulated".into()))
    }

    fn topic_names(&self) -> Result<BTreeSet<String>, KafkaError> {
        self.0.ask(Step::Administer, |broker| Ok(broker.topics.keys().cloned().collect()))
    }

    fn describe(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>, KafkaError> {
        self.each_topic(topics, |Topic { logs, .. }| TopicInfo {
            id: logs[0].to_string(),
            partitions: logs.len() as u32,
        })
    }

    fn settings(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicSettings>, KafkaError> {
        self.each_topic(topics, |topic| topic.settings.clone())
    }

    fn health(&self, _: &[&str]) -> Result<TopicHealth, KafkaError> {
        self.0.ask(Step::Administer, |_| Ok(TopicHealth { brokers: 1, ..TopicHealth::default() }))
    }

    fn delete(&self, topic: &str) -> Result<(), KafkaError> {
        self.0.ask(Step::Administer, |broker| {
            broker.topics.remove(topic);
            Ok(())
        })
    }

    fn create(&self, topic: &NewTopic) -> Result<(), KafkaError> {
        self.0.ask(Step::Administer, |broker| {
            broker.create(topic);
            Ok(())
        })
    }

    fn grow(&self, topic: &str, partitions: u32) -> Result<(), KafkaError> {
        self.0.ask(Step::Administer, |broker| {
            broker.grow(topic, partitions);
            Ok(())
        })
    }

    fn delete_before(&self, offsets: &Offsets) -> Result<(), KafkaError> {
        self.0.ask(Step::Administer, |broker| {
            note(Event::RecordsDeleted);
            offsets.iter().try_for_each(|(partition, &offset)| {
                let log = broker.find(&partition.topic, partition.number)?;
                broker.logs[log].delete_before(offset);
                Ok(())
            })
        })
    }

    fn watermarks(&self, partition: &Partition) -> Result<Range<i64>, KafkaError> {
        self.0.ask(Step::Watermarks, |broker| {
            broker.log(&partition.topic, partition.number).map(|log| log.start..log.end)
        })
    }

    fn ends(&self, partitions: &[Partition]) -> Result<Offsets, KafkaError> {
        self.0.ask(Step::Watermarks, |broker| {
            let end =
                |it: &Partition| Some((it.clone(), broker.log(&it.topic, it.number).ok()?.end));
            Ok(partitions.iter().filter_map(end).collect())
        })
    }

    fn starts(&self, partitions: &[Partition]) -> Result<Offsets, KafkaError> {
        self.0.ask(Step::Watermarks, |broker| {
            let start =
                |it: &Partition| Some((it.clone(), broker.log(&it.topic, it.number).ok()?.start));
            Ok(partitions.iter().filter_map(start).collect())
        })
    }

    fn stable_offsets(&self, partitions: &[Partition]) -> Result<Option<Offsets>, KafkaError> {
        self.0.ask(Step::StableOffsets, |broker| Ok(broker.stable_offsets(partitions)))
    }

    fn fence(&self, transactional_id: &str) -> Result<(), KafkaError> {
        // A locked-down cluster may forbid it, and results must not rest on it.
        if self.0.world.scenario.forbids_fencing {
            return Err(KafkaError::Fatal("not authorized".into()));
        }
        init_producer(&self.0, transactional_id).map(drop)
    }

    fn max_message_bytes(&self) -> usize {
        1_000_000
    }

    fn fetcher(&self, _: usize) -> Result<Arc<dyn Fetcher>, KafkaError> {
        Ok(Arc::new(SimulatedFetcher::new(&self.0)))
    }

    fn appender(&self) -> Box<dyn Appender> {
        Box::new(SimulatedAppender(Arc::clone(&self.0)))
    }

    fn join(
        &self,
        _: &str,
        static_id: Option<&str>,
        session_timeout: Duration,
        waker: Waker,
    ) -> Result<Box<dyn Group>, KafkaError> {
        assert_eq!(session_timeout, SESSION_TIMEOUT);
        Ok(Box::new(Membership::start(&self.0, static_id, waker)))
    }
}
