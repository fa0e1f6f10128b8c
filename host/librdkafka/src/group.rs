//! Membership of the application's group, by subscription to a topic of one partition, whose holder leads.

use std::sync::Arc;
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaType;
use weir_common::LogLimiter;
use weir_kafka::{
    Acl, Census, Group, GroupEvent, KafkaError, Members, Offsets, Operation, Partition, Producer,
    ProducerSpec,
};

use crate::admin::CoordinatorClient;
use crate::client::{Client, Event, Queue};
use crate::codes::{self, Code, OK};
use crate::member::{MemberClient, generation, live_generation};
use crate::native::{check, check_error, classify_needing, partition_list, read_list, text};
use crate::producer::KafkaProducer;
use crate::properties::Properties;

const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);
/// The partition number that subscribes to a whole topic.
const ANY_PARTITION: u32 = -1_i32 as u32;
const END: i64 = sys::RD_KAFKA_OFFSET_END as i64;

/// The [`Group`] on librdkafka: one worker's membership of the consumer group.
pub struct KafkaGroup {
    events: Queue,
    client: MemberClient,
    /// The properties of the member's client, which are needed again if it is replaced.
    member: Properties,
    /// The pipeline's properties, from which producers derive theirs.
    properties: Properties,
    name: String,
    topic: String,
    leads: bool,
    coordinator: Arc<CoordinatorClient>,
    /// The member id that waits for [`GroupEvent::Renewed`], and the number of the heartbeat that
    /// it waits for.
    renewing: Option<(String, u64)>,
    waker: Waker,
    /// Whether the member stays in the group when this is dropped, so that a successor with the
    /// same id gets its place.
    keeps_place: bool,
}

/// Lists the group on behalf of one member.
struct KafkaCensus {
    member: MemberClient,
    coordinator: Arc<CoordinatorClient>,
}

impl Census for KafkaCensus {
    fn take(&self) -> Result<Members, KafkaError> {
        let outside = || KafkaError::Retriable("this worker is not in touch with the group".into());
        let client = self.member.current();
        let (member, generation, _) = generation(&client).ok_or_else(outside)?;
        let known_to = client.reports.heartbeats.coordinator();
        let group = self.coordinator.describe(known_to)?;
        let members = Members {
            ids: group.members.into_keys().collect(),
            generation,
            is_stable: group.is_stable,
        };
        members.ids.contains(&member).then_some(members).ok_or_else(outside)
    }
}

impl KafkaGroup {
    pub fn join(
        properties: &Properties,
        member: &Properties,
        coordinator: Arc<CoordinatorClient>,
        topic: &str,
        keeps_place: bool,
        waker: Waker,
    ) -> Result<Self, KafkaError> {
        let (client, events) = subscribe(member, topic, &waker)?;
        let properties = properties.clone();
        let name = member.get("group.id").unwrap_or_default().to_owned();
        Ok(Self {
            events,
            client: MemberClient::new(client),
            member: member.clone(),
            properties,
            name,
            topic: topic.to_owned(),
            leads: false,
            coordinator,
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
            sys::RD_KAFKA_EVENT_REBALANCE => self.rebalance(code, &partitions),
            sys::RD_KAFKA_EVENT_ERROR if self.has_fenced_itself() => {
                let (client, events) = subscribe(&self.member, &self.topic, &self.waker)?;
                self.events = events;
                self.client.replace(client);
                self.leads = false;
                // The old client sends no more heartbeats, so a pending renewal is answered at once.
                self.renewing = self.renewing.take().map(|_| (String::new(), 0));
                Ok(None)
            }
            sys::RD_KAFKA_EVENT_ERROR => {
                let needs = [
                    Acl::group(Operation::Read, &self.name),
                    Acl::topic(Operation::Read, &self.topic),
                ];
                let reason = self.client.current().reports.login.redact(&reason);
                let advised = format!("{reason}{}", advice(code));
                match classify_needing(code, "the group refuses this instance", &advised, &needs) {
                    KafkaError::Retriable(_) if self.client.current().fatal_error().is_none() => {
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

    /// Lets a rebalance go on. Its end, for a member that is still in the group, is an assignment.
    fn rebalance(
        &mut self,
        code: Code,
        partitions: &Offsets,
    ) -> Result<Option<GroupEvent>, KafkaError> {
        let client = self.client.current();
        let list = partition_list(partitions.keys().map(|partition| (partition, &END)))?;
        let is_assigned = code == Code::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let doing = "cannot follow the group";
        let joined = generation(&client).filter(|_| is_assigned);
        // SAFETY: the client is live, and copies the list.
        let outcome = unsafe {
            if is_assigned {
                // The group's client reads nothing.
                check_error(sys::rd_kafka_incremental_assign(client.get(), list.get()), doing)
                    .and_then(|()| {
                        check(sys::rd_kafka_pause_partitions(client.get(), list.get()), doing)
                    })
            } else {
                check_error(sys::rd_kafka_incremental_unassign(client.get(), list.get()), doing)
            }
        };
        // A fatal error is reported by the next poll instead.
        outcome.or_else(|error| client.fatal_error().map(drop).ok_or(error))?;
        if !partitions.is_empty() {
            self.leads = is_assigned;
        }
        Ok(joined.map(|(member, generation, _)| GroupEvent::Joined {
            member,
            generation,
            leads: self.leads,
        }))
    }

    /// Whether the client has been fenced by its own heartbeat, and must be replaced.
    ///
    /// When its coordinator falls silent, librdkafka 2.16 joins afresh, but also repeats its last
    /// heartbeat. It takes the answer to that for a sign of a rival with its id.
    fn has_fenced_itself(&self) -> bool {
        let code = self.client.current().fatal_error().map(|(code, _)| code);
        code == Some(Code::RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID)
            && (!self.keeps_place || self.client.current().reports.heartbeats.have_timed_out())
    }
}

fn subscribe(
    member: &Properties,
    topic: &str,
    waker: &Waker,
) -> Result<(Arc<Client>, Queue), KafkaError> {
    let client = Arc::new(Client::new(RDKafkaType::RD_KAFKA_CONSUMER, member, |conf| {
        // SAFETY: the configuration is live during this call.
        unsafe { sys::rd_kafka_conf_set_events(conf, sys::RD_KAFKA_EVENT_REBALANCE) }
    })?);
    let events = Queue::of_group(&client, waker.clone())?;
    let topics = partition_list([(&Partition::new(topic, ANY_PARTITION), &END)])?;
    // SAFETY: the client is live, and copies the list.
    unsafe {
        check(sys::rd_kafka_poll_set_consumer(client.get()), "cannot join the group")?;
        check(sys::rd_kafka_subscribe(client.get(), topics.get()), "cannot join the group")?;
    }
    Ok((client, events))
}

impl Group for KafkaGroup {
    fn poll(&mut self) -> Result<Option<GroupEvent>, KafkaError> {
        // The heartbeat is checked before the events, so that a loss from before that heartbeat is
        // reported before the renewal.
        let has_accepted = |number| self.client.current().reports.heartbeats.has_accepted(number);
        let is_answered = self.renewing.as_ref().is_some_and(|it| has_accepted(it.1));
        while let Some(event) = self.events.poll(Duration::ZERO) {
            if let Some(event) = self.interpret(&event)? {
                return Ok(Some(event));
            }
        }
        Ok(self.renewing.take_if(|_| is_answered).map(|(member, _)| GroupEvent::Renewed {
            accepted: live_generation(&self.client.current(), &member).is_ok(),
        }))
    }

    fn census(&self) -> Arc<dyn Census> {
        Arc::new(KafkaCensus {
            member: self.client.clone(),
            coordinator: Arc::clone(&self.coordinator),
        })
    }

    fn renew(&mut self, member: &str) {
        let heartbeat = self.client.current().reports.heartbeats.await_next(self.waker.clone());
        self.renewing = Some((member.to_owned(), heartbeat));
    }

    fn producer(&self, spec: ProducerSpec) -> Box<dyn Producer> {
        Box::new(KafkaProducer::new(&self.properties, spec, Some(self.client.clone()), &self.name))
    }
}

impl Drop for KafkaGroup {
    fn drop(&mut self) {
        let deadline = Instant::now() + LEAVE_TIMEOUT;
        if self.client.current().fatal_error().is_some() {
            return;
        }
        // A static member leaves only by unsubscribing, after which it has no generation.
        // SAFETY: the client is live.
        let unsubscribe = || unsafe { sys::rd_kafka_unsubscribe(self.client.current().get()) };
        if !self.keeps_place && unsubscribe() == OK {
            while generation(&self.client.current()).is_some() && Instant::now() < deadline {
                if let Some(event) = self.events.poll(Duration::from_millis(5)) {
                    drop(self.interpret(&event));
                }
            }
        }
        // SAFETY: the client is live, and so is `farewell` for as long as it is polled.
        unsafe {
            let Ok(farewell) = Queue::new(&self.client.current(), Waker::noop().clone()) else {
                return;
            };
            let closing =
                sys::rd_kafka_consumer_close_queue(self.client.current().get(), farewell.get());
            if check_error(closing, "cannot leave the group").is_err() {
                return;
            }
            while sys::rd_kafka_consumer_closed(self.client.current().get()) == 0
                && Instant::now() < deadline
            {
                match farewell.poll(Duration::ZERO) {
                    Some(event) => drop(self.interpret(&event)),
                    None => thread::sleep(Duration::from_millis(5)),
                }
            }
        }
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
