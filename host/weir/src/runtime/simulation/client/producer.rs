//! Writes, in transactions and outside them.

use std::sync::Arc;
use std::time::Duration;

use weir_engine::record::Record;

use super::member::Member;
use crate::os::simulated::{elapsed, one_in, thread};
use crate::runtime::ports::{Fault, Journal, Offsets, Outgoing, Partition, Producer};
use crate::runtime::simulation::coverage::{Event, note};
use crate::runtime::simulation::host::Host;
use crate::runtime::simulation::kafka::Broker;
use crate::runtime::simulation::kafka::log::Message;
use crate::runtime::simulation::kafka::transactions::{Answer, Epoch, TRANSACTION_TIMEOUT};
use crate::runtime::simulation::mishap::{Harm, Moment, Step};

const RETRY_BACKOFF: Duration = Duration::from_millis(20);

pub struct SimulatedProducer {
    member: Arc<Member>,
    transactional_id: Option<String>,
    epoch: Option<Epoch>,
    connected: bool,
}

pub struct SimulatedJournal(pub Arc<Host>);

pub fn init_producer(host: &Host, id: &str) -> Result<Epoch, Fault> {
    until_served(|| host.ask(Step::Connect, |broker| broker.init_producer(id)))
}

/// Asks again while the producer's last transaction lacks markers.
fn until_served<T>(mut request: impl FnMut() -> Answer<T>) -> Result<T, Fault> {
    let started = elapsed();
    loop {
        match (request()?, elapsed() - started) {
            (Some(answer), _) => return Ok(answer),
            (None, waited) if waited < TRANSACTION_TIMEOUT => {
                thread::sleep(RETRY_BACKOFF + waited / 4)
            }
            (None, _) => return Err(Fault::Transient("the last transaction has not ended".into())),
        }
    }
}

impl SimulatedProducer {
    pub fn new(member: &Arc<Member>, transactional_id: Option<String>) -> Self {
        Self { member: Arc::clone(member), transactional_id, epoch: None, connected: false }
    }

    /// Any fault ends the connection.
    fn request<T>(
        &mut self,
        step: Step,
        request: impl Fn(&mut Broker, Option<&Epoch>) -> Answer<T> + Clone + 'static,
    ) -> Result<T, Fault> {
        if !std::mem::take(&mut self.connected) {
            return Err(Fault::Transient("the producer is not connected".into()));
        }
        let (host, epoch, mut suspect) = (&*self.member.host, &self.epoch, false);
        let answer = until_served(|| {
            let harm = host.reach(Moment::Before, step);
            if let (Some(Harm::Fence), Some(epoch)) = (harm, epoch) {
                host.world.serve(|broker| broker.init_producer(&epoch.id))?;
            }
            if matches!(harm, Some(Harm::LateRequest | Harm::RepeatedCommit)) {
                let (request, epoch) = (request.clone(), epoch.clone());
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

    fn produce(&mut self, records: &[Outgoing<'_>]) -> Result<(), Fault> {
        let broker = self.member.host.world.broker.lock();
        let messages = records.iter().map(|Outgoing { topic, partition, record, .. }| {
            Ok((broker.find(topic, *partition)?, Arc::new(Message::new(*record))))
        });
        let messages: Arc<[_]> = messages.collect::<Result<Vec<_>, Fault>>()?.into();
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
    fn connect(&mut self) -> Result<(), Fault> {
        self.connected = false;
        let (host, id) = (&self.member.host, self.transactional_id.as_deref());
        self.epoch = id.map(|id| init_producer(host, id)).transpose()?;
        self.connected = true;
        Ok(())
    }

    fn is_connected(&self) -> bool {
        self.connected
    }

    fn begin(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Partitions have different leaders, so some get their records before others.
    fn send(&mut self, records: &mut dyn Iterator<Item = Outgoing<'_>>) -> Result<(), Fault> {
        let mut records: Vec<_> = records.collect();
        if let Some(last) = records.last().map(|record| record.topic).filter(|_| one_in(2)) {
            let early: Vec<_> = records.extract_if(.., |record| record.topic == last).collect();
            self.produce(&early)?;
        }
        if records.is_empty() { Ok(()) } else { self.produce(&records) }
    }

    fn send_offsets(&mut self, offsets: &Offsets, member: &str) -> Result<(), Fault> {
        let Some(generation) = self.member.generation_as(member) else {
            self.connected = false;
            return Err(Fault::Transient("this worker is no longer a member of the group".into()));
        };
        let offsets = Arc::new(offsets.clone());
        self.request(Step::SendOffsets, move |broker, epoch| {
            broker.commit_offsets(epoch, &generation, &offsets)
        })
    }

    fn commit(&mut self) -> Result<(), Fault> {
        if self.transactional_id.is_none() {
            return Ok(());
        }
        self.request(Step::Commit, |broker, epoch| broker.end_transaction(epoch.unwrap()).map(Some))
    }
}

impl Journal for SimulatedJournal {
    fn append(
        &mut self,
        partition: &Partition,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<i64, Fault> {
        let timestamp = crate::runtime::patience::wall_ms();
        let message = Message::new(Record { key: Some(key), value, headers: &[], timestamp });
        let log = self.0.world.broker.lock().find(&partition.topic, partition.number)?;
        let (message, harm) = (Arc::new(message), self.0.reach(Moment::Before, Step::Append));
        if harm == Some(Harm::LateRequest) {
            let message = Arc::clone(&message);
            self.0.deliver_late(move |broker| _ = broker.logs[log].append(message, None));
        }
        self.0.exchange(Step::Append, harm, |broker| Ok(broker.logs[log].append(message, None)))
    }
}
