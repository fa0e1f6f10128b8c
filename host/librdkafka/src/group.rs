//! Membership of the application's group, by subscription to its token topic.

use std::sync::Arc;
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaType;
use weir_common::LogLimiter;
use weir_kafka::{
    Acl, Group, GroupEvent, KafkaError, Offsets, Operation, Partition, Producer, ProducerSpec,
};

use crate::client::{Client, Event, Queue};
use crate::codes;
use crate::native::{
    Code, OK, Owned, PartitionList, check, check_error, fault_needing, partition_list, read_list,
    text,
};
use crate::producer::KafkaProducer;
use crate::properties::Properties;

const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);
/// As a partition's number, it subscribes to the whole topic.
const ANY_PARTITION: u32 = -1_i32 as u32;
const END: i64 = sys::RD_KAFKA_OFFSET_END as i64;

pub type Generation = Owned<sys::rd_kafka_consumer_group_metadata_t>;

/// The client that is the member at present, for its producers.
pub type MemberClient = Arc<Mutex<Arc<Client>>>;

pub struct KafkaGroup {
    events: Queue,
    client: Arc<Client>,
    shared_client: MemberClient,
    /// The client's.
    member: Properties,
    /// The pipeline's, for producers.
    properties: Properties,
    name: String,
    tokens: String,
    unacknowledged: Option<Rebalance>,
    /// The member that waits for [`GroupEvent::Renewed`], and for which heartbeat.
    renewing: Option<(String, u64)>,
    waker: Waker,
    /// When it is dropped, it leaves its tokens for a successor with the same id.
    keeps_place: bool,
}

enum Rebalance {
    Assign(PartitionList),
    Unassign(PartitionList),
}

impl KafkaGroup {
    pub fn join(
        properties: &Properties,
        member: &Properties,
        tokens: &str,
        keeps_place: bool,
        waker: Waker,
    ) -> Result<Self, KafkaError> {
        let (client, events) = subscribe(member, tokens, &waker)?;
        let properties = properties.clone();
        let tokens = tokens.to_owned();
        let name = member.get("group.id").unwrap_or_default().to_owned();
        Ok(Self {
            events,
            shared_client: Arc::new(Mutex::new(Arc::clone(&client))),
            client,
            member: member.clone(),
            properties,
            name,
            tokens,
            unacknowledged: None,
            renewing: None,
            waker,
            keeps_place,
        })
    }

    fn interpret(&mut self, event: &Event) -> Result<Option<GroupEvent>, KafkaError> {
        static WARNINGS: LogLimiter = LogLimiter::new();
        // SAFETY: the event is live, and so are its list and its text.
        let (kind, code, reason, (partitions, _)) = unsafe {
            (
                sys::rd_kafka_event_type(event.get()),
                codes::rd_kafka_event_error(event.get()),
                text(sys::rd_kafka_event_error_string(event.get())),
                read_list(sys::rd_kafka_event_topic_partition_list(event.get())),
            )
        };
        match kind {
            sys::RD_KAFKA_EVENT_REBALANCE => self.rebalance(code, partitions).map(Some),
            sys::RD_KAFKA_EVENT_ERROR if self.has_fenced_itself() => {
                (self.client, self.events) = subscribe(&self.member, &self.tokens, &self.waker)?;
                *self.shared_client.lock() = Arc::clone(&self.client);
                self.unacknowledged = None;
                Ok(Some(self.lose()))
            }
            sys::RD_KAFKA_EVENT_ERROR => {
                let needs = [
                    Acl::group(Operation::Read, &self.name),
                    Acl::topic(Operation::Read, &self.tokens),
                ];
                let reason = self.client.reports.login.redact(&reason);
                let advised = format!("{reason}{}", advice(code));
                match fault_needing(code, "the group refuses this instance", &advised, &needs) {
                    KafkaError::Retriable(_) if self.client.fatal_error().is_none() => {
                        // The client has logged a broken connection already.
                        if code != Code::RD_KAFKA_RESP_ERR__TRANSPORT && WARNINGS.allows() {
                            tracing::warn!("Kafka: {reason}; still trying");
                        }
                        Ok(None)
                    }
                    lasting => Err(KafkaError::Fatal(lasting.to_string())),
                }
            }
            _ => Ok(None),
        }
    }

    fn rebalance(&mut self, code: Code, partitions: Offsets) -> Result<GroupEvent, KafkaError> {
        let tokens = partitions.keys().map(|partition| partition.number).collect();
        let list = partition_list(partitions.keys().map(|partition| (partition, &END)))?;
        if code == Code::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            self.unacknowledged = Some(Rebalance::Assign(list));
            let member = generation(&self.client).map(|(member, _)| member).unwrap_or_default();
            return Ok(GroupEvent::Assigned { tokens, member });
        }
        self.unacknowledged = Some(Rebalance::Unassign(list));
        // SAFETY: the client is live.
        let lost = unsafe { sys::rd_kafka_assignment_lost(self.client.get()) } != 0;
        Ok(if lost { self.lose() } else { GroupEvent::Revoked(tokens) })
    }

    fn lose(&mut self) -> GroupEvent {
        // No heartbeat of that membership will come, so its answer is due at once.
        self.renewing = self.renewing.take().map(|_| (String::new(), 0));
        GroupEvent::Lost
    }

    /// When its coordinator falls silent, librdkafka 2.16 joins afresh, but also repeats its last
    /// heartbeat. It takes the answer to that for a rival with its id, and is of no more use.
    fn has_fenced_itself(&self) -> bool {
        let code = self.client.fatal_error().map(|(code, _)| code);
        code == Some(Code::RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID)
            && (!self.keeps_place || self.client.reports.heartbeats.have_timed_out())
    }
}

fn subscribe(
    member: &Properties,
    tokens: &str,
    waker: &Waker,
) -> Result<(Arc<Client>, Queue), KafkaError> {
    let client = Arc::new(Client::new(RDKafkaType::RD_KAFKA_CONSUMER, member, |conf| {
        // SAFETY: the configuration is live during this call.
        unsafe { sys::rd_kafka_conf_set_events(conf, sys::RD_KAFKA_EVENT_REBALANCE) }
    })?);
    let events = Queue::of_group(&client, waker.clone())?;
    let topics = partition_list([(&Partition::new(tokens, ANY_PARTITION), &END)])?;
    // SAFETY: the client is live, and copies the list.
    unsafe {
        check(sys::rd_kafka_poll_set_consumer(client.get()), "cannot join the group")?;
        check(sys::rd_kafka_subscribe(client.get(), topics.get()), "cannot join the group")?;
    }
    Ok((client, events))
}

impl Group for KafkaGroup {
    fn poll(&mut self) -> Result<Option<GroupEvent>, KafkaError> {
        // Looked at first, so that a loss from before that heartbeat is told before the renewal.
        let heartbeats = &self.client.reports.heartbeats;
        let is_answered = self.renewing.as_ref().is_some_and(|it| heartbeats.has_accepted(it.1));
        while let Some(event) = self.events.poll(Duration::ZERO) {
            if let Some(event) = self.interpret(&event)? {
                return Ok(Some(event));
            }
        }
        Ok(self.renewing.take_if(|_| is_answered).map(|(member, _)| GroupEvent::Renewed {
            accepted: live_generation(&self.client, &member).is_ok(),
        }))
    }

    fn acknowledge(&mut self) -> Result<(), KafkaError> {
        let client = self.client.get();
        let doing = "cannot follow the group";
        // SAFETY: the client is live, and copies the lists.
        let outcome = unsafe {
            match self.unacknowledged.take() {
                Some(Rebalance::Assign(list)) => {
                    check_error(sys::rd_kafka_incremental_assign(client, list.get()), doing)?;
                    // Tokens hold no records.
                    check(sys::rd_kafka_pause_partitions(client, list.get()), doing)
                }
                Some(Rebalance::Unassign(list)) => {
                    check_error(sys::rd_kafka_incremental_unassign(client, list.get()), doing)
                }
                None => Ok(()),
            }
        };
        // An event tells of a fatal error.
        outcome.or_else(|fault| self.client.fatal_error().map(drop).ok_or(fault))
    }

    fn renew(&mut self, member: &str) {
        let heartbeat = self.client.reports.heartbeats.await_next(self.waker.clone());
        self.renewing = Some((member.to_owned(), heartbeat));
    }

    fn producer(&self, spec: ProducerSpec) -> Box<dyn Producer> {
        Box::new(KafkaProducer::new(
            &self.properties,
            spec,
            Some(Arc::clone(&self.shared_client)),
            &self.name,
        ))
    }
}

impl Drop for KafkaGroup {
    fn drop(&mut self) {
        let deadline = Instant::now() + LEAVE_TIMEOUT;
        let _ = self.acknowledge();
        if self.client.fatal_error().is_some() {
            return;
        }
        // A static member leaves only by unsubscribing, after which it has no generation.
        // SAFETY: the client is live.
        if !self.keeps_place && unsafe { sys::rd_kafka_unsubscribe(self.client.get()) } == OK {
            while generation(&self.client).is_some() && Instant::now() < deadline {
                if let Some(event) = self.events.poll(Duration::from_millis(5)) {
                    drop(self.interpret(&event).and_then(|_| self.acknowledge()));
                }
            }
        }
        // SAFETY: the client is live, and so is `farewell` for as long as it is polled.
        unsafe {
            let Ok(farewell) = Queue::new(&self.client, Waker::noop().clone()) else { return };
            let closing = sys::rd_kafka_consumer_close_queue(self.client.get(), farewell.get());
            if check_error(closing, "cannot leave the group").is_err() {
                return;
            }
            while sys::rd_kafka_consumer_closed(self.client.get()) == 0 && Instant::now() < deadline
            {
                match farewell.poll(Duration::ZERO) {
                    Some(event) => drop(self.interpret(&event).and_then(|_| self.acknowledge())),
                    None => thread::sleep(Duration::from_millis(5)),
                }
            }
        }
    }
}

/// The group's current generation, provided that this client is still `member` in it.
///
/// The coordinator checks nothing for a client without a generation. One with a new member id
/// was out of the group, and others may have had its tasks meanwhile.
pub fn live_generation(client: &Client, member: &str) -> Result<Generation, KafkaError> {
    match generation(client) {
        Some((current, generation)) if current == member => Ok(generation),
        _ => Err(KafkaError::Retriable("this worker is no longer a member of the group".into())),
    }
}

fn generation(client: &Client) -> Option<(String, Generation)> {
    // SAFETY: the client is live, and the metadata is the caller's.
    unsafe {
        let metadata = sys::rd_kafka_consumer_group_metadata(client.get());
        let metadata = Owned::new(metadata, sys::rd_kafka_consumer_group_metadata_destroy)?;
        let member = text(sys::rd_kafka_consumer_group_metadata_member_id(metadata.get()));
        let number = sys::rd_kafka_consumer_group_metadata_generation_id(metadata.get());
        (number >= 0 && !member.is_empty()).then_some((member, metadata))
    }
}

fn advice(code: Code) -> &'static str {
    match code {
        Code::RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID => "; another instance has its --instance-id",
        Code::RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT => {
            "; `failover_timeout` must lie between the brokers' group.min.session.timeout.ms \
             and group.max.session.timeout.ms"
        }
        Code::RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL => {
            "; another kind of consumer uses the name in `application` for its group"
        }
        _ => "",
    }
}
