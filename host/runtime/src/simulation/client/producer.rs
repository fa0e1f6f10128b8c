//! Writes, in transactions and outside them.

use std::sync::Arc;
use std::time::Duration;

use weir_engine::record::Record;
use weir_kafka::{Appender, KafkaError, Offsets, OffsetsSent, Outgoing, Partition, Producer};

use super::member::Member;
use crate::simulation::coverage::{Event, note};
use crate::simulation::host::Host;
use crate::simulation::kafka::Broker;
use crate::simulation::kafka::log::Message;
use crate::simulation::kafka::transactions::{Answer, Epoch, TRANSACTION_TIMEOUT};
use crate::simulation::mishap::{Harm, Moment, Step};
use crate::sys::simulated::{elapsed, fail, one_in};
use crate::sys::thread;

const RETRY_BACKOFF: Duration = Duration::from_millis(20);

pub struct SimulatedProducer {
    member: Arc<Member>,
    transactional_id: Option<String>,
    epoch: Option<Epoch>,
    connected: bool,
}

pub struct SimulatedAppender(pub Arc<Host>);

pub fn init_producer(host: &Host, id: &str) -> Result<Epoch, KafkaError> {
    until_served(|| host.ask(Step::Connect, |broker| broker.init_producer(id)))
}

/// Asks again while the producer's last transaction lacks markers.
fn until_served<T>(mut request: impl FnMut() -> Answer<T>) -> Result<T, KafkaError> {
    let started = elapsed();
    loop {
        match (request()?, elapsed() - started) {
            (Some(answer), _) => return Ok(answer),
            (None, waited) if waited < TRANSACTION_TIMEOUT => {
                thread::sleep(RETRY_BACKOFF + waited / 4)
            }
            (None, _) => {
                return Err(KafkaError::Retriable("the last transaction has not ended".into()));
            }
        }
    }
}

impl SimulatedProducer {
    pub fn new(member: &Arc<Member>, transactional_id: Option<String>) -> Self {
        Self { member: Arc::clone(member), transactional_id, epoch: None, connected: false }
    }

    /// Any error ends the connection.
    fn request<T>(
        &mut self,
        step: Step,
        request: impl Fn(&mut Broker, Option<&Epoch>) -> Answer<T> + Clone + 'static,
    ) -> Result<T, KafkaError> {
        if !std::mem::take(&mut self.connected) {
            return Err(KafkaError::Retriable("the producer is not connected".into()));
        }
        let host = &*self.member.host;
        let epoch = &self.epoch;
        let mut suspect = false;
        let answer = until_served(|| {
            let harm = host.reach(Moment::Before, step);
            if let (Some(Harm::Fence), Some(epoch)) = (harm, epoch) {
                host.world.serve(|broker| broker.init_producer(&epoch.id))?;
            }
            if matches!(harm, Some(Harm::LateRequest | Harm::RepeatedCommit)) {
                let request = request.clone();
                let epoch = epoch.clone();
                host.deliver_late(move |broker| {
                    let accepted = request(broker, epoch.as_ref()).is_ok();
                    if accepted && step == Step::Commit && harm == Some(Harm::LateRequest) {
                        note(Event::LateCommitTookEffect);
                    }
                });
                suspect = true;
            }
            host.exchange(step, harm, |broker| request(broker, epoch.as_ref()))
        })?;
        self.connected = !suspect;
        Ok(answer)
    }

    fn produce(&mut self, records: &[Outgoing<'_>]) -> Result<(), KafkaError> {
        let broker = self.member.host.world.broker.lock();
        let messages = records.iter().map(|Outgoing { topic, partition, record, .. }| {
            Ok((broker.find(topic, *partition)?, Arc::new(Message::new(*record))))
        });
        let messages: Arc<[_]> = messages.collect::<Result<Vec<_>, KafkaError>>()?.into();
        drop(broker);
        let offsets =
            self.request(Step::Produce, move |broker, epoch| broker.produce(epoch, &messages))?;
        for (record, offset) in records.iter().zip(offsets) {
            if let Some(receipt) = record.receipt {
                receipt.set(receipt.get().max(offset + 1));
            }
        }
        Ok(())
    }
}

impl Producer for SimulatedProducer {
    fn connect(&mut self) -> Result<(), KafkaError> {
        self.connected = false;
        let host = &self.member.host;
        let id = self.transactional_id.as_deref();
        self.epoch = id.map(|id| init_producer(host, id)).transpose()?;
        self.connected = true;
        Ok(())
    }

    fn is_connected(&self) -> bool {
        self.connected
    }

    fn begin(&mut self) -> Result<(), KafkaError> {
        Ok(())
    }

    /// Partitions have different leaders, so some get their records before others.
    fn send(&mut self, records: &mut dyn Iterator<Item = Outgoing<'_>>) -> Result<(), KafkaError> {
        let mut records: Vec<_> = records.collect();
        if let Some(last) = records.last().map(|record| record.topic).filter(|_| one_in(2)) {
            let early: Vec<_> = records.extract_if(.., |record| record.topic == last).collect();
            self.produce(&early)?;
        }
        if records.is_empty() { Ok(()) } else { self.produce(&records) }
    }

    fn send_offsets(&mut self, offsets: &Offsets, member: &str) -> Result<OffsetsSent, KafkaError> {
        let Some(generation) = self.member.generation_as(member) else {
            self.connected = false;
            return Err(KafkaError::Retriable(
                "this worker is no longer a member of the group".into(),
            ));
        };
        let tasks: Vec<_> = offsets.keys().map(|it| it.number).collect();
        let offsets = Arc::new(offsets.clone());
        let sent = self.request(Step::SendOffsets, move |broker, epoch| {
            broker.commit_offsets(epoch, &generation, &offsets)
        })?;
        if sent == OffsetsSent::Overtaken {
            note(Event::CommitOvertaken);
            // A request that went unanswered would have ended the connection.
            self.request(Step::Commit, |broker, epoch| broker.abort_own(epoch.unwrap()).map(Some))?;
            self.connected.then_some(()).ok_or(KafkaError::Retriable("cannot abort".into()))?;
            return Ok(sent);
        }
        let broker = self.member.host.world.broker.lock();
        broker.owners.check_commit(member, &tasks, &broker.group).unwrap_or_else(fail);
        Ok(sent)
    }

    fn commit(&mut self) -> Result<(), KafkaError> {
        if self.transactional_id.is_none() {
            return Ok(());
        }
        self.request(Step::Commit, |broker, epoch| broker.end_transaction(epoch.unwrap()).map(Some))
    }
}

impl Appender for SimulatedAppender {
    fn append(
        &mut self,
        partition: &Partition,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<i64, KafkaError> {
        let timestamp = crate::sys::wall_ms();
        let message = Message::new(Record { key: Some(key), value, headers: &[], timestamp });
        let log = self.0.world.broker.lock().find(&partition.topic, partition.number)?;
        let message = Arc::new(message);
        let harm = self.0.reach(Moment::Before, Step::Append);
        if harm == Some(Harm::LateRequest) {
            let message = Arc::clone(&message);
            self.0.deliver_late(move |broker| _ = broker.append(log, message));
        }
        self.0.exchange(Step::Append, harm, |broker| Ok(broker.append(log, message)))
    }
}
