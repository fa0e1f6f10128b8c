//! Transactions. A connection that meets any fault is dropped, never aborted and used again.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{ptr, thread};

use rdkafka::bindings as sys;
use rdkafka::bindings::rd_kafka_vtype_t::*;
use rdkafka::bindings::{
    rd_kafka_vu_s__bindgen_ty_1 as Argument, rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 as Memory,
};
use rdkafka::types::RDKafkaType;
use weir_engine::headers;

use super::client::{Client, Topic};
use super::group::live_generation;
use super::native::{
    Code, OK, check, check_error, check_needing, describe, fault_needing, millis, partition_list,
    take_error, text,
};
use super::private::{keep_timestamp_zero, timestamp_argument};
use super::properties::Properties;
use super::reports::Reports;
use super::strays;
use crate::runtime::acl::{Acl, Operation};
use crate::runtime::ports::{Fault, Offsets, Outgoing, Producer, ProducerSpec};

const CONNECT_ATTEMPT: Duration = Duration::from_secs(2);
const RESUMED_ATTEMPTS: u32 = 3;
/// How long a call may outlast its own timeout.
const GRACE: Duration = Duration::from_secs(1);

pub struct KafkaProducer {
    connection: Option<Connection>,
    /// Made, but not accepted by the transaction coordinator in so many attempts.
    connecting: Option<(Connection, u32)>,
    member: Option<Arc<Client>>,
    group: String,
    properties: Properties,
    spec: ProducerSpec,
}

/// Its fields drop in the order that librdkafka needs.
pub struct Connection {
    topics: HashMap<String, Topic>,
    /// Shared only with a call that [`within`] has given up, which ends the connection.
    client: Arc<Client>,
    timeout: Duration,
}

impl KafkaProducer {
    pub fn new(
        properties: &Properties,
        spec: ProducerSpec,
        member: Option<Arc<Client>>,
        group: &str,
    ) -> Self {
        let properties = properties.producer(&spec);
        Self { connection: None, connecting: None, member, group: group.into(), properties, spec }
    }

    fn is_transactional(&self) -> bool {
        self.spec.transactional_id.is_some()
    }

    /// If `step` fails or panics, the connection is gone before the caller goes on.
    fn with_connection(
        &mut self,
        step: impl FnOnce(&Connection) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let connection = self.take_connection()?;
        step(&connection)?;
        self.connection = Some(connection);
        Ok(())
    }

    fn take_connection(&mut self) -> Result<Connection, Fault> {
        (self.connection.take())
            .ok_or_else(|| Fault::Transient("the producer is not connected".into()))
    }
}

impl Producer for KafkaProducer {
    fn connect(&mut self) -> Result<(), Fault> {
        self.connection = None;
        let (connection, attempts) = match self.connecting.take() {
            Some(unfinished) => unfinished,
            None => (Connection::new(&self.properties)?, 0),
        };
        connection.client.serve();
        if let Some(id) = &self.spec.transactional_id
            && let Err(fault) = init_transactions(&connection.client, id, CONNECT_ATTEMPT)
        {
            // The next attempt resumes this one, unless the client is broken or may be stuck.
            let resume = attempts < RESUMED_ATTEMPTS && connection.client.fatal_error().is_none();
            self.connecting = resume.then_some((connection, attempts + 1));
            return Err(fault);
        }
        self.connection = Some(connection);
        Ok(())
    }

    fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    fn begin(&mut self) -> Result<(), Fault> {
        if !self.is_transactional() {
            return Ok(());
        }
        self.with_connection(|connection| {
            let client = connection.client.get();
            // SAFETY: the client is live.
            unsafe { check_error(sys::rd_kafka_begin_transaction(client), "cannot begin") }
        })
    }

    fn send(&mut self, records: &mut dyn Iterator<Item = Outgoing<'_>>) -> Result<(), Fault> {
        self.connection = Some(self.take_connection()?.deliver(records)?);
        Ok(())
    }

    fn send_offsets(&mut self, offsets: &Offsets, member: &str) -> Result<(), Fault> {
        let outside = || Fault::Permanent("a producer outside the group has no offsets".into());
        let (group, transactional) =
            (self.member.clone().ok_or_else(outside)?, self.is_transactional());
        let topics = offsets.keys().map(|partition| Acl::topic(Operation::Read, &partition.topic));
        let needs: Vec<_> = topics.chain([Acl::group(Operation::Read, &self.group)]).collect();
        self.with_connection(|connection| {
            let (offsets, generation) =
                (partition_list(offsets)?, live_generation(&group, member)?);
            let (client, timeout) = (Arc::clone(&connection.client), millis(connection.timeout));
            let doing = "cannot commit offsets";
            within(connection.timeout + GRACE, doing, move || {
                let (offsets, generation) = (offsets.get(), generation.get());
                // SAFETY: this closure owns both clients, the list and the metadata.
                unsafe {
                    if !transactional {
                        return check_needing(
                            sys::rd_kafka_commit(group.get(), offsets, 0),
                            doing,
                            &needs,
                        );
                    }
                    let send = sys::rd_kafka_send_offsets_to_transaction;
                    let error = take_error(send(client.get(), offsets, generation, timeout));
                    error.map_or(Ok(()), |(code, reason)| {
                        Err(fault_needing(code, doing, &reason, &needs))
                    })
                }
            })
        })
    }

    fn commit(&mut self) -> Result<(), Fault> {
        if !self.is_transactional() {
            return Ok(());
        }
        self.with_connection(|connection| {
            let (client, timeout) = (connection.client.get(), millis(connection.timeout));
            // SAFETY: the client is live.
            unsafe {
                check_error(sys::rd_kafka_commit_transaction(client, timeout), "cannot commit")
            }
        })?;
        let has_strays = |it: &mut Connection| it.client.reports.has_strays.load(Ordering::Acquire);
        if self.connection.take_if(has_strays).is_some() {
            tracing::info!("replacing the producer, since a request of its commit went unanswered");
        }
        Ok(())
    }
}

/// librdkafka ignores its timeout while it waits for a group coordinator that has left the
/// cluster. So the call gets a thread, which is left behind if it does not return.
fn within(
    limit: Duration,
    doing: &str,
    call: impl FnOnce() -> Result<(), Fault> + Send + 'static,
) -> Result<(), Fault> {
    let failed = |reason: &dyn std::fmt::Display| Fault::Transient(format!("{doing}: {reason}"));
    let (sender, result) = mpsc::sync_channel(1);
    let caller = thread::Builder::new().spawn(move || sender.send(call()));
    caller.map_err(|error| failed(&error))?;
    result.recv_timeout(limit).map_err(|_| failed(&"the group's coordinator has not answered"))?
}

pub fn init_transactions(client: &Client, id: &str, timeout: Duration) -> Result<(), Fault> {
    // SAFETY: the client is live.
    unsafe {
        let error = sys::rd_kafka_init_transactions(client.get(), millis(timeout));
        match take_error(error) {
            None => Ok(()),
            Some((Code::RD_KAFKA_RESP_ERR__TIMED_OUT, _)) => {
                let silence =
                    || Fault::Transient("the transaction coordinator has not answered".into());
                Err(client.refusal().unwrap_or_else(silence))
            }
            Some((code, reason)) => Err(fault_needing(
                code,
                "cannot start transactions",
                &reason,
                &[Acl::transactional_id(id)],
            )),
        }
    }
}

impl Connection {
    pub fn new(properties: &Properties) -> Result<Self, Fault> {
        let client = Client::new(RDKafkaType::RD_KAFKA_PRODUCER, properties, |conf| {
            // SAFETY: the configuration is live during this call, and gets the reports next.
            unsafe {
                sys::rd_kafka_conf_set_dr_msg_cb(conf, Some(on_delivery));
                keep_timestamp_zero(conf);
                strays::watch(conf);
            }
        })?;
        let (topics, timeout) = (HashMap::new(), properties.transaction_timeout());
        Ok(Self { topics, client: Arc::new(client), timeout })
    }

    /// Gives the connection back only if the brokers have every record.
    pub fn deliver(
        mut self,
        records: &mut dyn Iterator<Item = Outgoing<'_>>,
    ) -> Result<Self, Fault> {
        // Comparing the names' addresses spares a hash for each record.
        let mut seen: Vec<(&str, *mut sys::rd_kafka_topic_t)> = Vec::new();
        for record in records {
            let topic = match seen.iter().rfind(|(name, _)| ptr::eq(*name, record.topic)) {
                Some(&(_, topic)) => topic,
                None => {
                    let topic = self.topic(record.topic)?;
                    seen.push((record.topic, topic));
                    topic
                }
            };
            // SAFETY: the topic is this connection's. The records outlive this call, and by its
            // end each has been reported on, or the connection has been destroyed.
            unsafe { self.enqueue(topic, &record) }?;
        }
        self.flush().map(|()| self)
    }

    fn topic(&mut self, name: &str) -> Result<*mut sys::rd_kafka_topic_t, Fault> {
        if !self.topics.contains_key(name) {
            self.topics.insert(name.to_owned(), self.client.topic(name)?);
        }
        Ok(self.topics[name].get())
    }

    /// # Safety
    /// The record's value and receipt are not copied. They must live until [`Self::flush`] has
    /// succeeded on this thread, or the connection is dropped. `topic` must be one of its own.
    #[inline]
    unsafe fn enqueue(
        &self,
        topic: *mut sys::rd_kafka_topic_t,
        outgoing: &Outgoing<'_>,
    ) -> Result<(), Fault> {
        let Outgoing { topic: name, partition, record, receipt } = *outgoing;
        let receipt = receipt.map_or(ptr::null(), ptr::from_ref).cast_mut().cast();
        let timestamp = timestamp_argument(record.timestamp);
        let headers = header_list(record.headers);
        // Built in place: mapping over an array copies it, which costs as much as the call.
        let argument = |vtype, u| sys::rd_kafka_vu_t { vtype, u };
        let arguments = [
            argument(RD_KAFKA_VTYPE_RKT, Argument { rkt: topic }),
            argument(RD_KAFKA_VTYPE_PARTITION, Argument { i32_: partition as i32 }),
            argument(RD_KAFKA_VTYPE_KEY, Argument { mem: memory(record.key) }),
            argument(RD_KAFKA_VTYPE_VALUE, Argument { mem: memory(record.value) }),
            argument(RD_KAFKA_VTYPE_TIMESTAMP, Argument { i64_: timestamp }),
            argument(RD_KAFKA_VTYPE_OPAQUE, Argument { ptr: receipt }),
            argument(RD_KAFKA_VTYPE_HEADERS, Argument { headers }),
        ];
        // SAFETY: each argument has its type, and the caller keeps the value alive. librdkafka
        // takes over the headers only on success.
        unsafe {
            let produced =
                sys::rd_kafka_produceva(self.client.get(), arguments.as_ptr(), arguments.len());
            let Some((code, reason)) = take_error(produced) else { return Ok(()) };
            if !headers.is_null() {
                sys::rd_kafka_headers_destroy(headers);
            }
            if code == Code::RD_KAFKA_RESP_ERR__QUEUE_FULL
                && sys::rd_kafka_outq_len(self.client.get()) > 0
            {
                self.flush()?;
                return self.enqueue(topic, outgoing);
            }
            // An earlier record's failure explains this one's.
            self.client.serve();
            self.check_deliveries()?;
            Err(unwritten(code, name, &reason))
        }
    }

    fn flush(&self) -> Result<(), Fault> {
        // SAFETY: the client is live. Delivery reports run inside this call.
        let code = unsafe { sys::rd_kafka_flush(self.client.get(), millis(self.timeout)) };
        self.check_deliveries()?;
        check(code, "cannot write to Kafka").map_err(|fault| self.client.refusal().unwrap_or(fault))
    }

    fn check_deliveries(&self) -> Result<(), Fault> {
        self.client.reports.undelivered.lock().take().map_or(Ok(()), Err)
    }
}

fn unwritten(code: Code, topic: &str, reason: &str) -> Fault {
    let doing = format!("cannot write to topic `{topic}`");
    fault_needing(code, &doing, reason, &[Acl::topic(Operation::Write, topic)])
}

#[inline]
fn memory(bytes: Option<&[u8]>) -> Memory {
    let start = bytes.map_or(ptr::null(), <[u8]>::as_ptr);
    Memory { ptr: start.cast_mut().cast(), size: bytes.map_or(0, <[u8]>::len) }
}

/// Null if there are no headers, and else the caller's to destroy.
#[inline]
fn header_list(cell: &[u8]) -> *mut sys::rd_kafka_headers_t {
    if cell.is_empty() {
        return ptr::null_mut();
    }
    // SAFETY: the list is new, and copies the given lengths of each name and value.
    unsafe {
        let list = sys::rd_kafka_headers_new(2);
        for (name, value) in headers::iter(cell) {
            let Memory { ptr: value, size } = memory(value);
            let name_size = name.len() as isize;
            sys::rd_kafka_header_add(list, name.as_ptr().cast(), name_size, value, size as isize);
        }
        list
    }
}

unsafe extern "C" fn on_delivery(
    _: *mut sys::rd_kafka_t,
    message: *const sys::rd_kafka_message_t,
    reports: *mut c_void,
) {
    // SAFETY: the message is live, its opaque is the receipt that `enqueue` was promised to
    // outlive this report on this thread, and `reports` is the client's.
    unsafe {
        let message = &*message;
        if message.err == OK {
            if let Some(receipt) = message._private.cast::<Cell<i64>>().as_ref() {
                receipt.set(receipt.get().max(message.offset + 1));
            }
            return;
        }
        let mut undelivered = (*reports.cast::<Reports>()).undelivered.lock();
        let purged = matches!(
            message.err,
            Code::RD_KAFKA_RESP_ERR__PURGE_QUEUE | Code::RD_KAFKA_RESP_ERR__PURGE_INFLIGHT
        );
        // The records behind a failed one are purged, and may be reported first.
        if undelivered.is_none() || !purged && matches!(*undelivered, Some(Fault::Transient(_))) {
            let (name, reason) =
                (text(sys::rd_kafka_topic_name(message.rkt)), describe(message.err));
            *undelivered = Some(unwritten(message.err, &name, &reason));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_never_returns_is_given_up() {
        let (_release, held) = mpsc::channel::<()>();
        let stuck = move || held.recv().map_err(|error| Fault::Permanent(error.to_string()));
        let outcome = within(Duration::from_millis(1), "waiting", stuck);
        assert!(matches!(outcome, Err(Fault::Transient(_))));
    }
}
