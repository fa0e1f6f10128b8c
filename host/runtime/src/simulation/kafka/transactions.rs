//! The transaction coordinator, with version 1 of the protocol, which is what librdkafka speaks:
//! a request names a producer's epoch and not its transaction.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use weir_kafka::{KafkaError, Offsets, OffsetsSent, Partition};

use super::Broker;
use super::coordinator::{Generation, Refusal};
use super::log::{Message, TransactionId};
use crate::simulation::coverage::{Event, note};
use crate::sys::simulated::{elapsed, one_in, pick, random_millis};

pub const TRANSACTION_TIMEOUT: Duration = Duration::from_millis(2500);

#[derive(Default)]
pub struct Transactions {
    producers: BTreeMap<String, Producer>,
    last_id: TransactionId,
    markers: Vec<Marker>,
    /// The group's offsets in transactions that have no marker in the offsets topic yet.
    pending: Vec<(TransactionId, Offsets)>,
    /// Some markers of the next commit take this long.
    pub next_marker_delay: Option<Duration>,
}

#[derive(Clone)]
pub struct Epoch {
    pub id: String,
    number: u32,
}

#[derive(Default)]
struct Producer {
    epoch: u32,
    open: Option<Open>,
    /// The next transaction must wait for this one's markers.
    last: TransactionId,
}

struct Open {
    id: TransactionId,
    deadline: Duration,
    targets: BTreeSet<Target>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Log(usize),
    Offsets,
}

struct Marker {
    due: Duration,
    transaction: TransactionId,
    target: Target,
    committed: bool,
}

/// `None` is CONCURRENT_TRANSACTIONS, after which a client asks again.
pub type Answer<T> = Result<Option<T>, KafkaError>;

impl Broker {
    /// Aborts what the id has open, and fences whoever used it.
    pub fn init_producer(&mut self, id: &str) -> Answer<Epoch> {
        if self.abort(id) {
            note(Event::AbortedByNewEpoch);
        }
        let Transactions { producers, markers, .. } = &mut self.transactions;
        let producer = producers.entry(id.to_owned()).or_default();
        if markers.iter().any(|marker| marker.transaction == producer.last) {
            return Ok(None);
        }
        producer.epoch += 1;
        Ok(Some(Epoch { id: id.to_owned(), number: producer.epoch }))
    }

    /// Returns the offsets that the messages got.
    pub fn produce(
        &mut self,
        epoch: Option<&Epoch>,
        messages: &[(usize, Arc<Message>)],
    ) -> Answer<Vec<i64>> {
        let mut transaction = None;
        if let Some(epoch) = epoch {
            let Some(open) = self.transactions.open(epoch)? else { return Ok(None) };
            open.targets.extend(messages.iter().map(|&(log, _)| Target::Log(log)));
            transaction = Some(open.id);
        }
        let append = |(log, message): &(usize, Arc<Message>)| {
            self.logs[*log].append(Arc::clone(message), transaction)
        };
        Ok(Some(messages.iter().map(append).collect()))
    }

    /// The coordinator checks the member and its generation, and not whose partitions they are.
    pub fn commit_offsets(
        &mut self,
        epoch: Option<&Epoch>,
        generation: &Generation,
        offsets: &Offsets,
    ) -> Answer<OffsetsSent> {
        if epoch.is_some() && self.group.check(generation) == Err(Refusal::IllegalGeneration) {
            return Ok(Some(OffsetsSent::Overtaken));
        }
        self.group.check(generation).map_err(|refusal| {
            note(Event::OffsetsRefused);
            KafkaError::Retriable(format!("cannot commit offsets: {refusal:?}"))
        })?;
        let Some(epoch) = epoch else {
            self.offsets.extend(offsets.clone());
            return Ok(Some(OffsetsSent::Accepted));
        };
        let Some(open) = self.transactions.open(epoch)? else { return Ok(None) };
        open.targets.insert(Target::Offsets);
        let id = open.id;
        self.transactions.pending.push((id, offsets.clone()));
        Ok(Some(OffsetsSent::Accepted))
    }

    /// Aborts whichever transaction the epoch has open, and keeps the epoch.
    pub fn abort_own(&mut self, epoch: &Epoch) -> Result<(), KafkaError> {
        let open = self.transactions.current(epoch)?.open.take();
        open.iter().for_each(|open| self.transactions.send_markers(open, false));
        Ok(())
    }

    /// Commits whichever transaction the epoch has open. With none, it takes the request for a retry.
    pub fn end_transaction(&mut self, epoch: &Epoch) -> Result<(), KafkaError> {
        let Some(open) = self.transactions.current(epoch)?.open.take() else { return Ok(()) };
        for &target in &open.targets {
            if let Target::Log(log) = target {
                self.logs[log].note_commit(open.id);
            }
        }
        self.transactions.send_markers(&open, true);
        Ok(())
    }

    pub fn stable_offsets(&self, partitions: &[Partition]) -> Option<Offsets> {
        let mut pending = self.transactions.pending.iter();
        if pending.any(|(_, offsets)| partitions.iter().any(|one| offsets.contains_key(one))) {
            note(Event::OffsetsPending);
            return None;
        }
        let known =
            |partition: &Partition| Some((partition.clone(), *self.offsets.get(partition)?));
        Some(partitions.iter().filter_map(known).collect())
    }

    /// Aborts transactions that have timed out, and writes the markers that are due.
    pub(super) fn advance_transactions(&mut self, now: Duration) -> Option<Duration> {
        let overdue = self.transactions.deadlines().filter(|&(_, deadline)| deadline <= now);
        for id in overdue.map(|(id, _)| id.to_owned()).collect::<Vec<_>>() {
            note(Event::TransactionTimedOut);
            self.abort(&id);
        }
        let Transactions { markers, pending, .. } = &mut self.transactions;
        for marker in markers.extract_if(.., |marker| marker.due <= now) {
            let Marker { transaction, committed, .. } = marker;
            match marker.target {
                Target::Log(log) => self.logs[log].write_marker(transaction, committed),
                Target::Offsets => {
                    let ended = pending.extract_if(.., |(id, _)| *id == transaction);
                    let ended = ended.filter(|_| committed).flat_map(|(_, offsets)| offsets);
                    self.offsets.extend(ended);
                }
            }
        }
        let markers = self.transactions.markers.iter().map(|marker| marker.due);
        markers.chain(self.transactions.deadlines().map(|(_, deadline)| deadline)).min()
    }

    /// Returns whether the id had a transaction open.
    pub fn abort(&mut self, id: &str) -> bool {
        let Some(producer) = self.transactions.producers.get_mut(id) else { return false };
        let Some(open) = producer.open.take() else { return false };
        producer.epoch += 1;
        self.transactions.send_markers(&open, false);
        true
    }
}

impl Transactions {
    pub fn has_markers_to_write(&self) -> bool {
        !self.markers.is_empty()
    }

    fn current(&mut self, epoch: &Epoch) -> Result<&mut Producer, KafkaError> {
        let producer = self.producers.get_mut(&epoch.id);
        producer.filter(|producer| producer.epoch == epoch.number).ok_or_else(|| {
            note(Event::OldEpochRefused);
            KafkaError::Retriable("the producer is fenced".into())
        })
    }

    /// The epoch's transaction, which its first request opens.
    fn open(&mut self, epoch: &Epoch) -> Answer<&mut Open> {
        let last = self.current(epoch)?.last;
        if self.markers.iter().any(|marker| marker.transaction == last) {
            return Ok(None);
        }
        self.last_id += 1;
        let id = self.last_id;
        let producer = self.current(epoch)?;
        let deadline = elapsed() + TRANSACTION_TIMEOUT;
        let targets = BTreeSet::new();
        let open = producer.open.get_or_insert(Open { id, deadline, targets });
        producer.last = open.id;
        Ok(Some(open))
    }

    fn deadlines(&self) -> impl Iterator<Item = (&str, Duration)> {
        let producers = self.producers.iter();
        producers.filter_map(|(id, producer)| Some((&**id, producer.open.as_ref()?.deadline)))
    }

    /// They arrive in no particular order, after the client has heard the outcome.
    fn send_markers(&mut self, open: &Open, committed: bool) {
        let now = elapsed();
        let long = self.next_marker_delay.take();
        let usual = [random_millis(0..2), random_millis(0..8)];
        for &target in &open.targets {
            let due = now + long.filter(|_| one_in(2)).unwrap_or_else(|| pick(&usual));
            self.markers.push(Marker { due, transaction: open.id, target, committed });
        }
    }
}
