//! Delivers records to brokers.
//!
//! Records reach librdkafka in runs of one partition, which spares most of its locking and clock
//! reading. A run has no room for timestamps and headers, so [`on_send`] adds them.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaType;
use weir_engine::headers;
use weir_kafka::{Acl, KafkaError, Operation, Outgoing};

use crate::client::{Client, Topic};
use crate::codes::{self, Code, OK};
use crate::native::{check, classify_needing, describe, millis, text};
use crate::private::set_timestamp;
use crate::properties::Properties;
use crate::reports::Reports;
use crate::unanswered;

/// How many records are sorted into runs at a time.
const GATHERED_RECORDS: usize = 2048;
const MOST_HELD_RECORDS: usize = 8192;
/// About the most that a record takes in a batch, besides its own bytes.
const RECORD_OVERHEAD: usize = 20;

/// A librdkafka producer and its topic handles.
pub struct Connection {
    topics: HashMap<String, Topic>,
    /// The client is shared only with a call that the producer may abandon, which ends the
    /// connection.
    pub client: Arc<Client>,
    pub timeout: Duration,
    batch_bytes: usize,
}

impl Connection {
    pub fn new(properties: &Properties) -> Result<Self, KafkaError> {
        let client = Client::new(RDKafkaType::RD_KAFKA_PRODUCER, properties, |conf| {
            let intercept = sys::rd_kafka_conf_interceptor_add_on_new;
            // SAFETY: the configuration is live during this call, and gets the reports next.
            // Adding an interceptor fails only for a second one of that name.
            unsafe {
                sys::rd_kafka_conf_set_dr_msg_cb(conf, Some(on_delivery));
                intercept(conf, c"weir".as_ptr(), Some(on_new), ptr::null_mut());
                unanswered::watch(conf);
            }
        })?;
        let topics = HashMap::new();
        let timeout = properties.transaction_timeout();
        let batch_bytes = properties.batch_bytes() as usize;
        Ok(Self { topics, client: Arc::new(client), timeout, batch_bytes })
    }

    /// Sends the records and waits until the brokers have all of them. After an error the
    /// connection is dropped, so that it cannot send any later.
    pub fn deliver<'a>(
        mut self,
        records: &mut dyn Iterator<Item = Outgoing<'a>>,
    ) -> Result<Self, KafkaError> {
        let mut held = self.deliver_round(records)?;
        while !held.is_empty() {
            let mut earlier = held.into_iter();
            held = self.deliver_round(&mut earlier.by_ref().chain(&mut *records))?;
            held.extend(earlier);
        }
        Ok(self)
    }

    /// Delivers one batch to each partition. Returns the records that it has taken beyond those, and
    /// at least one unless it has taken all.
    ///
    /// A partition has one batch in flight. With another queued behind that during a flush,
    /// librdkafka's thread spins until the broker answers.
    fn deliver_round<'a>(
        &mut self,
        records: &mut dyn Iterator<Item = Outgoing<'a>>,
    ) -> Result<Vec<Outgoing<'a>>, KafkaError> {
        let mut batch_bytes = HashMap::new();
        let mut gathered = Vec::new();
        let mut order = Vec::new();
        let mut messages = Vec::new();
        let mut held = Vec::new();
        let mut queued = 0;
        // Other partitions' records may follow those that must wait. But each look costs a copy.
        while held.len() <= MOST_HELD_RECORDS.min(2 * queued) {
            gathered.clear();
            gathered.extend(records.take(GATHERED_RECORDS));
            if gathered.is_empty() {
                break;
            }
            order_by_destination(&gathered, &mut order);
            for run in order.chunk_by(|a, b| a.destination == b.destination) {
                let Outgoing { topic: name, partition, .. } = gathered[run[0].index];
                let topic = self.topic(name)?;
                let bytes: &mut usize = batch_bytes.entry((topic, partition)).or_default();
                messages.clear();
                for outgoing in run.iter().map(|it| &gathered[it.index]) {
                    let is_first = *bytes == 0;
                    *bytes += RECORD_OVERHEAD + outgoing.record.bytes();
                    if is_first || *bytes <= self.batch_bytes {
                        messages.push(message(outgoing));
                    } else {
                        held.push(*outgoing);
                    }
                }
                queued += messages.len();
                // SAFETY: the topic is this connection's. The records outlive `deliver`, and by its
                // end each has been reported on, or the connection has been destroyed.
                unsafe { self.enqueue(topic, name, partition, &mut messages) }?;
            }
        }
        self.flush().map(|()| held)
    }

    fn topic(&mut self, name: &str) -> Result<*mut sys::rd_kafka_topic_t, KafkaError> {
        if !self.topics.contains_key(name) {
            self.topics.insert(name.to_owned(), self.client.topic(name)?);
        }
        Ok(self.topics[name].get())
    }

    /// Hands one partition's messages to librdkafka, and flushes whenever its queue is full.
    ///
    /// # Safety
    /// Each message came from [`message`], for an [`Outgoing`] that is still live. Values and
    /// receipts are not copied: they must live until [`Self::flush`] has succeeded on this thread,
    /// or the connection is dropped. `topic` must be one of its own.
    unsafe fn enqueue(
        &self,
        topic: *mut sys::rd_kafka_topic_t,
        name: &str,
        partition: u32,
        mut messages: &mut [sys::rd_kafka_message_t],
    ) -> Result<(), KafkaError> {
        let mut has_flushed = false;
        loop {
            let first = messages.as_mut_ptr();
            let count = messages.len() as c_int;
            // SAFETY: the caller's promise. Without flags, librdkafka copies only the keys.
            unsafe { sys::rd_kafka_produce_batch(topic, partition as i32, 0, first, count) };
            let Some(taken) = messages.iter().position(|it| codes::in_field(&it.err) != OK) else {
                return Ok(());
            };
            let code = codes::in_field(&messages[taken].err);
            // A full queue refuses all the rest too, so sending those again repeats nothing.
            if code != Code::RD_KAFKA_RESP_ERR__QUEUE_FULL || has_flushed && taken == 0 {
                return Err(self.explain(code, name));
            }
            self.flush()?;
            messages = &mut messages[taken..];
            has_flushed = true;
        }
    }

    /// Returns why a record was refused, which an earlier failure may explain.
    fn explain(&self, code: Code, topic: &str) -> KafkaError {
        self.client.serve();
        self.check_deliveries().err().unwrap_or_else(|| {
            let (code, reason) =
                self.client.fatal_error().unwrap_or_else(|| (code, describe(code)));
            unwritten(code, topic, &reason)
        })
    }

    fn flush(&self) -> Result<(), KafkaError> {
        // SAFETY: the client is live. Delivery reports run inside this call.
        let code = unsafe { sys::rd_kafka_flush(self.client.get(), millis(self.timeout)) };
        self.check_deliveries()?;
        check(code, "cannot write to Kafka").map_err(|error| self.client.refusal().unwrap_or(error))
    }

    fn check_deliveries(&self) -> Result<(), KafkaError> {
        self.client.reports.undelivered.lock().take().map_or(Ok(()), Err)
    }
}

/// A record's index among those gathered, with the key that it is sorted by.
struct Ordered {
    /// A number for the topic in the upper 32 bits, and the partition in the lower.
    destination: u64,
    index: usize,
}

/// Brings each partition's records together, in the order that they had.
fn order_by_destination(records: &[Outgoing<'_>], order: &mut Vec<Ordered>) {
    let mut topics: Vec<&str> = Vec::new();
    let mut last = ("", 0);
    order.clear();
    for (index, record) in records.iter().enumerate() {
        // Comparing the names' addresses first spares a search for most records.
        if index == 0 || !ptr::eq(last.0, record.topic) {
            let number =
                topics.iter().position(|&name| name == record.topic).unwrap_or_else(|| {
                    topics.push(record.topic);
                    topics.len() - 1
                });
            last = (record.topic, number as u64);
        }
        order.push(Ordered { destination: last.1 << 32 | u64::from(record.partition), index });
    }
    order.sort_by_key(|it| it.destination);
}

#[inline]
fn message(outgoing: &Outgoing<'_>) -> sys::rd_kafka_message_t {
    let (key, key_len) = memory(outgoing.record.key);
    let (payload, len) = memory(outgoing.record.value);
    let rkt = ptr::null_mut();
    let _private = ptr::from_ref(outgoing).cast_mut().cast();
    sys::rd_kafka_message_t {
        err: OK,
        rkt,
        partition: 0,
        payload,
        len,
        key,
        key_len,
        offset: 0,
        _private,
    }
}

#[inline]
fn memory(bytes: Option<&[u8]>) -> (*mut c_void, usize) {
    bytes.map_or((ptr::null_mut(), 0), |bytes| (bytes.as_ptr().cast_mut().cast(), bytes.len()))
}

fn unwritten(code: Code, topic: &str, reason: &str) -> KafkaError {
    let doing = format!("cannot write to topic `{topic}`");
    classify_needing(code, &doing, reason, &[Acl::topic(Operation::Write, topic)])
}

/// Copies a record's headers into a new list, which is the caller's to destroy.
fn header_list(cell: &[u8]) -> *mut sys::rd_kafka_headers_t {
    // SAFETY: the list is new, and copies the given lengths of each name and value.
    unsafe {
        let list = sys::rd_kafka_headers_new(2);
        for (name, value) in headers::iter(cell) {
            let (value, size) = memory(value);
            let name_size = name.len() as isize;
            sys::rd_kafka_header_add(list, name.as_ptr().cast(), name_size, value, size as isize);
        }
        list
    }
}

unsafe extern "C" fn on_new(
    client: *mut sys::rd_kafka_t,
    _: *const sys::rd_kafka_conf_t,
    _: *mut c_void,
    _: *mut c_char,
    _: usize,
) -> Code {
    let add = sys::rd_kafka_interceptor_add_on_send;
    // SAFETY: librdkafka calls this with the client that it is making.
    unsafe { add(client, c"weir".as_ptr(), Some(on_send), ptr::null_mut()) }
}

/// Gives a message the timestamp and headers of the [`Outgoing`] that its opaque pointer names, and
/// then points that at the receipt instead.
unsafe extern "C" fn on_send(
    _: *mut sys::rd_kafka_t,
    message: *mut sys::rd_kafka_message_t,
    _: *mut c_void,
) -> Code {
    // SAFETY: this runs once for each message, inside `enqueue` and before any other thread can
    // see the message, which takes over the headers.
    unsafe {
        let Outgoing { record, receipt, .. } = *(*message)._private.cast::<Outgoing<'_>>();
        (*message)._private = receipt.map_or(ptr::null(), ptr::from_ref).cast_mut().cast();
        // A record without a time keeps the one that librdkafka gave it, which is now.
        if record.timestamp >= 0 {
            set_timestamp(message, record.timestamp);
        }
        if !record.headers.is_empty() {
            sys::rd_kafka_message_set_headers(message, header_list(record.headers));
        }
    }
    OK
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
        let code = codes::in_field(&message.err);
        if code == OK {
            if let Some(receipt) = message._private.cast::<Cell<i64>>().as_ref() {
                receipt.set(receipt.get().max(message.offset + 1));
            }
            return;
        }
        let mut undelivered = (*reports.cast::<Reports>()).undelivered.lock();
        let purged = matches!(
            code,
            Code::RD_KAFKA_RESP_ERR__PURGE_QUEUE | Code::RD_KAFKA_RESP_ERR__PURGE_INFLIGHT
        );
        // The records behind a failed one are purged, and may be reported first.
        if undelivered.is_none()
            || !purged && matches!(*undelivered, Some(KafkaError::Retriable(_)))
        {
            let name = text(sys::rd_kafka_topic_name(message.rkt));
            let reason = describe(code);
            *undelivered = Some(unwritten(code, &name, &reason));
        }
    }
}

#[cfg(test)]
mod tests {
    use weir_engine::record::Record;

    use super::*;

    #[test]
    fn a_partition_keeps_its_order_under_two_copies_of_its_topics_name() {
        let first = String::from("a");
        let second = String::from("a");
        let record = Record { key: None, value: None, headers: &[], timestamp: 0 };
        let records = [(&*second, 1), ("b", 0), (&*first, 1), (&*first, 0), (&*second, 1)]
            .map(|(topic, partition)| Outgoing { topic, partition, record, receipt: None });
        let mut order = Vec::new();
        order_by_destination(&records, &mut order);
        assert_eq!(order.iter().map(|it| it.index).collect::<Vec<_>>(), [3, 0, 2, 4, 1]);
    }
}
