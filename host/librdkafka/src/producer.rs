//! Produces records and commits offsets, in transactions if the producer has an id for them.
//!
//! A connection that meets any error is dropped, unless that is only a rebalance.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::bindings as sys;
use weir_kafka::{
    Acl, KafkaError, Offsets, OffsetsSent, Operation, Outgoing, Producer, ProducerSpec,
};

use crate::client::Client;
use crate::codes::{self, Code, OK};
use crate::connection::Connection;
use crate::member::{MemberClient, live_generation};
use crate::native::{check_error, classify_needing, describe, millis, partition_list, take_error};
use crate::properties::Properties;

const CONNECT_ATTEMPT: Duration = Duration::from_secs(2);
const SENDING_OFFSETS: &str = "cannot commit offsets";
const RESUMED_ATTEMPTS: u32 = 3;
/// How long a call may outlast its own timeout.
const GRACE: Duration = Duration::from_secs(1);
/// How long a call has to find a coordinator that has moved.
const SEARCH: Duration = Duration::from_millis(500);

/// The [`Producer`] on librdkafka.
pub struct KafkaProducer {
    connection: Option<Connection>,
    /// A connection that the transaction coordinator has not accepted yet, and its number of
    /// attempts so far.
    connecting: Option<(Connection, u32)>,
    /// The member whose offsets this producer commits, unless it works outside the group.
    member: Option<MemberClient>,
    /// The broker that coordinated the group when this connection last sent offsets.
    coordinator: Option<i32>,
    group: String,
    properties: Properties,
    spec: ProducerSpec,
}

impl KafkaProducer {
    pub fn new(
        properties: &Properties,
        spec: ProducerSpec,
        member: Option<MemberClient>,
        group: &str,
    ) -> Self {
        let properties = properties.producer(&spec);
        let group = group.into();
        Self {
            connection: None,
            connecting: None,
            member,
            coordinator: None,
            group,
            properties,
            spec,
        }
    }

    fn is_transactional(&self) -> bool {
        self.spec.transactional_id.is_some()
    }

    /// Runs `step` on the connection. If it fails or panics, the connection is dropped before the
    /// caller goes on.
    fn with_connection<T>(
        &mut self,
        step: impl FnOnce(&Connection) -> Result<T, KafkaError>,
    ) -> Result<T, KafkaError> {
        let connection = self.take_connection()?;
        let outcome = step(&connection)?;
        self.connection = Some(connection);
        Ok(outcome)
    }

    fn take_connection(&mut self) -> Result<Connection, KafkaError> {
        (self.connection.take())
            .ok_or_else(|| KafkaError::Retriable("the producer is not connected".into()))
    }
}

impl Producer for KafkaProducer {
    fn connect(&mut self) -> Result<(), KafkaError> {
        self.connection = None;
        self.coordinator = None;
        let (connection, attempts) = match self.connecting.take() {
            Some(unfinished) => unfinished,
            None => (Connection::new(&self.properties)?, 0),
        };
        connection.client.serve();
        if let Some(id) = &self.spec.transactional_id
            && let Err(error) = init_transactions(&connection.client, id, CONNECT_ATTEMPT)
        {
            // The next attempt resumes this one, unless the client is broken or may be stuck.
            let resume = attempts < RESUMED_ATTEMPTS && connection.client.fatal_error().is_none();
            self.connecting = resume.then_some((connection, attempts + 1));
            return Err(error);
        }
        self.connection = Some(connection);
        Ok(())
    }

    fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    fn begin(&mut self) -> Result<(), KafkaError> {
        if !self.is_transactional() {
            return Ok(());
        }
        self.with_connection(|connection| {
            let client = connection.client.get();
            // SAFETY: the client is live.
            unsafe { check_error(sys::rd_kafka_begin_transaction(client), "cannot begin") }
        })
    }

    fn send(&mut self, records: &mut dyn Iterator<Item = Outgoing<'_>>) -> Result<(), KafkaError> {
        self.connection = Some(self.take_connection()?.deliver(records)?);
        Ok(())
    }

    fn send_offsets(&mut self, offsets: &Offsets, member: &str) -> Result<OffsetsSent, KafkaError> {
        let outside = || KafkaError::Fatal("a producer outside the group has no offsets".into());
        let group = self.member.as_ref().ok_or_else(outside)?.current();
        let transactional = self.is_transactional();
        let topics = offsets.keys().map(|partition| Acl::topic(Operation::Read, &partition.topic));
        let needs: Vec<_> = topics.chain([Acl::group(Operation::Read, &self.group)]).collect();
        let member_client = Arc::clone(&group);
        let coordinator = || member_client.reports.heartbeats.coordinator();
        let now = coordinator();
        let known = std::mem::replace(&mut self.coordinator, now).or(now);
        let has_moved = || coordinator() != known;
        self.with_connection(|connection| {
            let offsets = partition_list(offsets)?;
            let generation = live_generation(&group, member)?;
            let client = Arc::clone(&connection.client);
            let timeout = millis(connection.timeout);
            within(connection.timeout + GRACE, has_moved, SENDING_OFFSETS, move || {
                let offsets = offsets.get();
                let generation = generation.get();
                // SAFETY: this closure owns both clients, the list and the metadata.
                unsafe {
                    if !transactional {
                        return match codes::rd_kafka_commit(group.get(), offsets, 0) {
                            OK => Ok(OffsetsSent::Accepted),
                            code => Err(offsets_refused(code, &describe(code), &needs)),
                        };
                    }
                    let send = sys::rd_kafka_send_offsets_to_transaction;
                    match take_error(send(client.get(), offsets, generation, timeout)) {
                        None => Ok(OffsetsSent::Accepted),
                        Some((Code::RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION, _))
                            if take_error(sys::rd_kafka_abort_transaction(
                                client.get(),
                                timeout,
                            ))
                            .is_none()
                                && !client
                                    .reports
                                    .has_unanswered_request
                                    .load(Ordering::Acquire) =>
                        {
                            Ok(OffsetsSent::Overtaken)
                        }
                        Some((code, reason)) => Err(offsets_refused(code, &reason, &needs)),
                    }
                }
            })
        })
    }

    fn commit(&mut self) -> Result<(), KafkaError> {
        if !self.is_transactional() {
            return Ok(());
        }
        self.with_connection(|connection| {
            let client = connection.client.get();
            let timeout = millis(connection.timeout);
            // SAFETY: the client is live.
            unsafe {
                check_error(sys::rd_kafka_commit_transaction(client, timeout), "cannot commit")
            }
        })?;
        let has_unanswered_request =
            |it: &mut Connection| it.client.reports.has_unanswered_request.load(Ordering::Acquire);
        if self.connection.take_if(has_unanswered_request).is_some() {
            tracing::info!("replacing the producer, since a request of its commit went unanswered");
        }
        Ok(())
    }
}

/// Offsets are fenced if their own worker has joined again since they left, as after a freeze. A true
/// rival fences the member too, and that ends the instance.
fn offsets_refused(code: Code, reason: &str, needs: &[Acl]) -> KafkaError {
    match code {
        Code::RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID => {
            KafkaError::Retriable("this worker has lost its place in the group".into())
        }
        _ => classify_needing(code, SENDING_OFFSETS, reason, needs),
    }
}

/// Runs `call` on a thread, and abandons it after `limit` or once the coordinator has moved.
///
/// librdkafka ignores its own timeout while it waits for a group coordinator that has left the
/// cluster, and may never look for the next.
fn within<T: Send + 'static>(
    limit: Duration,
    has_moved: impl Fn() -> bool,
    doing: &str,
    call: impl FnOnce() -> Result<T, KafkaError> + Send + 'static,
) -> Result<T, KafkaError> {
    let failed =
        |reason: &dyn std::fmt::Display| KafkaError::Retriable(format!("{doing}: {reason}"));
    let (sender, result) = mpsc::sync_channel(1);
    let caller = thread::Builder::new().spawn(move || sender.send(call()));
    caller.map_err(|error| failed(&error))?;
    let deadline = Instant::now() + limit;
    loop {
        let had_moved = has_moved();
        match result.recv_timeout(SEARCH.min(limit)) {
            Ok(outcome) => return outcome,
            Err(_) if had_moved => return Err(failed(&"the group's coordinator has moved")),
            Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => {}
            Err(_) => return Err(failed(&"the group's coordinator has not answered")),
        }
    }
}

/// Gets a new epoch for the transactional id, which fences every earlier producer that had it.
pub fn init_transactions(client: &Client, id: &str, timeout: Duration) -> Result<(), KafkaError> {
    // SAFETY: the client is live.
    unsafe {
        let error = sys::rd_kafka_init_transactions(client.get(), millis(timeout));
        match take_error(error) {
            None => Ok(()),
            Some((Code::RD_KAFKA_RESP_ERR__TIMED_OUT, _)) => {
                let silence =
                    || KafkaError::Retriable("the transaction coordinator has not answered".into());
                Err(client.refusal().unwrap_or_else(silence))
            }
            Some((code, reason)) => Err(classify_needing(
                code,
                "cannot start transactions",
                &reason,
                &[Acl::transactional_id(id)],
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_from_before_a_rejoin_end_no_instance() {
        let refused = |code| offsets_refused(code, "", &[]);
        assert!(matches!(
            refused(Code::RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID),
            KafkaError::Retriable(_)
        ));
        assert!(matches!(
            refused(Code::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED),
            KafkaError::Fatal(_)
        ));
    }

    #[test]
    fn a_call_that_never_returns_is_given_up() {
        for (limit, has_moved, why) in
            [(1, false, "has not answered"), (1 << 30, true, "has moved")]
        {
            let (_release, held) = mpsc::channel::<()>();
            let stuck = move || held.recv().map_err(|error| KafkaError::Fatal(error.to_string()));
            let outcome = within(Duration::from_millis(limit), || has_moved, "waiting", stuck);
            assert!(matches!(outcome, Err(KafkaError::Retriable(reason)) if reason.ends_with(why)));
        }
    }
}
