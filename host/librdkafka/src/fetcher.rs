//! Reads partitions in batches, each through a queue of its own.

use std::collections::VecDeque;
use std::ffi::CString;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::task::Waker;

use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaType;
use weir_common::LogLimiter;
use weir_engine::headers;
use weir_engine::record::{Input, Record};
use weir_kafka::{Acl, Feed, Fetcher, KafkaError, Operation, Partition};

use crate::client::{Client, Queue, Topic};
use crate::codes::{self, Code, OK};
use crate::native::{bytes_or_null, c_string, check, classify_needing};
use crate::private::header_name;
use crate::properties::Properties;

const BATCH_RECORDS: usize = 1024;
const SMALLEST_BATCH_BYTES: usize = 16 << 10;
/// Larger batches would not stay in the CPU's cache, least of all once their bundles are opened.
const LARGEST_BATCH_BYTES: usize = 256 << 10;

/// The [`Fetcher`] on librdkafka: one consumer, outside any group, for any number of partitions.
pub struct KafkaFetcher {
    client: Arc<Client>,
    batch_bytes: usize,
}

impl KafkaFetcher {
    pub fn new(properties: &Properties, queue_bytes: usize) -> Result<Self, KafkaError> {
        let client = Client::new(RDKafkaType::RD_KAFKA_CONSUMER, properties, |_| {})?;
        // Each partition's reader holds one batch, so a batch must fit that partition's share of
        // memory.
        let batch_bytes = (queue_bytes / 4).clamp(SMALLEST_BATCH_BYTES, LARGEST_BATCH_BYTES);
        Ok(Self { client: Arc::new(client), batch_bytes })
    }
}

impl Fetcher for KafkaFetcher {
    fn open(
        &self,
        partition: &Partition,
        offset: i64,
        waker: Waker,
    ) -> Result<Box<dyn Feed>, KafkaError> {
        let c_topic = c_string(&partition.topic)?;
        let topic = self.client.topic(&partition.topic)?;
        let queue = Queue::new(&self.client, waker)?;
        // SAFETY: the topic and the queue are live, and the feed stops before it drops them.
        unsafe {
            let number = partition.number as i32;
            if sys::rd_kafka_consume_start_queue(topic.get(), number, offset, queue.get()) != 0 {
                check(sys::rd_kafka_last_error(), &format!("cannot read {partition}"))?;
            }
        }
        Ok(Box::new(KafkaFeed {
            taken: VecDeque::new(),
            topic,
            queue,
            client: Arc::clone(&self.client),
            partition: partition.clone(),
            c_topic,
            batch_bytes: self.batch_bytes,
            record_bytes: 0,
            position: offset,
            caught_up: false,
            truncated_at: None,
        }))
    }

    fn serve(&self) {
        self.client.serve();
    }
}

/// The [`Feed`] of one partition. Its fields drop in the order that librdkafka needs.
struct KafkaFeed {
    /// Messages that have left the queue, but are not yet in an [`Input`].
    taken: VecDeque<Message>,
    topic: Topic,
    queue: Queue,
    client: Arc<Client>,
    partition: Partition,
    c_topic: CString,
    batch_bytes: usize,
    /// The mean size of a record in the last batch.
    record_bytes: usize,
    position: i64,
    caught_up: bool,
    truncated_at: Option<i64>,
}

impl KafkaFeed {
    fn take_batch(&mut self) {
        let mut batch = [ptr::null_mut(); BATCH_RECORDS];
        // What leaves the queue no longer counts towards its limit.
        let wanted = (self.batch_bytes / self.record_bytes.max(1)).clamp(1, BATCH_RECORDS);
        // SAFETY: the array has room for the count given, and only this feed reads the queue.
        let count = unsafe {
            sys::rd_kafka_consume_batch_queue(self.queue.get(), 0, batch.as_mut_ptr(), wanted)
        };
        let batch = &batch[..count.max(0) as usize];
        if batch.len() == wanted {
            self.queue.raise_signal();
        }
        self.taken.extend(batch.iter().filter_map(|&message| NonNull::new(message)).map(Message));
    }

    fn note_event(&mut self, event: &Message) -> Result<(), KafkaError> {
        static WARNINGS: LogLimiter = LogLimiter::new();
        let reason = String::from_utf8_lossy(event.value().unwrap_or_default());
        match codes::in_field(&event.fields().err) {
            Code::RD_KAFKA_RESP_ERR__PARTITION_EOF => {
                self.position = self.position.max(event.fields().offset);
                self.caught_up = true;
            }
            Code::RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET
            | Code::RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE
            | Code::RD_KAFKA_RESP_ERR__LOG_TRUNCATION => {
                self.truncated_at = truncation_in(&reason);
                return Err(KafkaError::OutOfRange);
            }
            code => {
                let needs = [Acl::topic(Operation::Read, &self.partition.topic)];
                let doing = format!("cannot read {}", self.partition);
                match classify_needing(code, &doing, &reason, &needs) {
                    KafkaError::Retriable(message) if WARNINGS.allows() => {
                        tracing::warn!("{message}")
                    }
                    KafkaError::Retriable(_) => {}
                    lasting => return Err(lasting),
                }
            }
        }
        Ok(())
    }

    /// Whether the position is the high watermark of the last fetch. librdkafka announces the end
    /// of a partition only after a later fetch, which may wait for a while.
    fn is_at_last_known_end(&self) -> bool {
        let mut low = 0;
        let mut high = 0;
        let topic = self.c_topic.as_ptr();
        let number = self.partition.number as i32;
        // SAFETY: the client is live. This reads what the last fetch cached.
        let code = unsafe {
            sys::rd_kafka_get_watermark_offsets(
                self.client.get(),
                topic,
                number,
                &mut low,
                &mut high,
            )
        };
        code == OK && high == self.position
    }
}

impl Feed for KafkaFeed {
    fn read(&mut self) -> Result<Option<Input>, KafkaError> {
        loop {
            if self.taken.is_empty() {
                if !self.queue.take_signal() {
                    return Ok(None);
                }
                self.take_batch();
            }
            match self.taken.pop_front_if(|message| !message.is_record()) {
                Some(event) => self.note_event(&event)?,
                None if self.taken.is_empty() => {}
                None => return Ok(Some(self.read_records())),
            }
        }
    }

    fn position(&self) -> i64 {
        self.position
    }

    fn is_caught_up(&self) -> bool {
        self.caught_up
    }

    fn truncated_at(&self) -> Option<i64> {
        self.truncated_at
    }
}

/// Returns the offset at which a log was truncated. librdkafka gives that only in the error's text,
/// under the code for any offset out of range.
fn truncation_in(reason: &str) -> Option<i64> {
    let (_, rest) = reason.split_once("log truncation detected")?;
    rest.split_once("broker end offset is ")?.1.split(' ').next()?.parse().ok()
}

impl KafkaFeed {
    fn read_records(&mut self) -> Input {
        let mut rows = 0;
        let mut key_bytes = 0;
        let mut value_bytes = 0;
        for message in self.taken.iter().take_while(|message| message.is_record()) {
            rows += 1;
            key_bytes += message.fields().key_len;
            value_bytes += message.fields().len;
            if key_bytes + value_bytes >= self.batch_bytes {
                break;
            }
        }
        self.record_bytes = (key_bytes + value_bytes) / rows.max(1);
        let mut input = Input::with_capacity(self.partition.number, rows, key_bytes, value_bytes);
        let mut header_cell = Vec::new();
        for message in self.taken.drain(..rows) {
            let offset = message.fields().offset;
            match message.record(&mut header_cell) {
                Ok(record) => input.push(offset, record),
                Err(record) => input.push_without_headers(offset, record),
            }
            self.position = offset + 1;
        }
        self.caught_up = self.taken.is_empty() && self.is_at_last_known_end();
        input
    }
}

impl Drop for KafkaFeed {
    fn drop(&mut self) {
        // SAFETY: `open` started this partition. The call waits for no broker.
        unsafe { sys::rd_kafka_consume_stop(self.topic.get(), self.partition.number as i32) };
    }
}

/// A fetched record, or an event in its place.
struct Message(NonNull<sys::rd_kafka_message_t>);

// SAFETY: a fetched message belongs to the application alone, on any thread.
unsafe impl Send for Message {}

impl Message {
    #[inline]
    fn fields(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: the message lives until `drop`.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn is_record(&self) -> bool {
        codes::in_field(&self.fields().err) == OK
    }

    #[inline]
    fn value(&self) -> Option<&[u8]> {
        // SAFETY: the payload lives as long as its message.
        unsafe { bytes_or_null(self.fields().payload.cast(), self.fields().len) }
    }

    /// Returns the record. If its headers cannot be parsed, returns it without them, as `Err`.
    #[inline]
    fn record<'a>(&'a self, header_cell: &'a mut Vec<u8>) -> Result<Record<'a>, Record<'a>> {
        header_cell.clear();
        let mut list = ptr::null_mut();
        // SAFETY: the key and the header list live as long as their message.
        unsafe {
            let outcome = sys::rd_kafka_message_headers(self.0.as_ptr(), &mut list);
            if outcome == OK {
                append_headers(header_cell, list);
            }
            let record = Record {
                key: bytes_or_null(self.fields().key.cast(), self.fields().key_len),
                value: self.value(),
                headers: header_cell,
                timestamp: sys::rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()),
            };
            if matches!(outcome, OK | Code::RD_KAFKA_RESP_ERR__NOENT) {
                Ok(record)
            } else {
                Err(record)
            }
        }
    }
}

impl Drop for Message {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the queue handed the message over, and nothing borrows it now.
        unsafe { sys::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

/// Appends a message's headers to `cell`, in the engine's encoding.
///
/// # Safety
/// `list` is a live header list.
unsafe fn append_headers(cell: &mut Vec<u8>, list: *const sys::rd_kafka_headers_t) {
    let mut name = ptr::null();
    let mut value = ptr::null();
    let mut size = 0;
    for index in 0.. {
        // SAFETY: on success the name is the list's own and the value has `size` bytes, or is null.
        unsafe {
            if sys::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut size) != OK {
                return;
            }
            headers::append(cell, header_name(name), bytes_or_null(value.cast(), size));
        }
    }
}
