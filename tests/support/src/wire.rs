//! Partition 0 of a topic, in Kafka's own protocol. A client library would not write or show all
//! that a record can hold, such as a timestamp of 0 or a header name that is not text.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::{Broker, PATIENCE};

const PRODUCE: (i16, i16) = (0, 3);
const FETCH: (i16, i16) = (1, 4);
const LARGEST_FETCH: i32 = 32 << 20;
const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];
const IS_CONTROL: i16 = 0x20;

type Bytes = Option<Vec<u8>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawRecord {
    pub key: Bytes,
    pub value: Bytes,
    pub headers: Vec<(Vec<u8>, Bytes)>,
    pub timestamp: i64,
}

#[derive(Debug)]
pub struct RawBatch {
    pub codec: &'static str,
    /// Empty unless the codec is `none`.
    pub records: Vec<RawRecord>,
}

impl Broker {
    /// Writes one batch.
    #[track_caller]
    pub fn produce_raw(&self, topic: &str, records: &[RawRecord]) {
        let (no_transaction, all_replicas) = ((-1_i16).to_be_bytes(), (-1_i16).to_be_bytes());
        let timeout = (PATIENCE.as_millis() as i32).to_be_bytes();
        let batch = sized(&batch(records));
        let request =
            [&no_transaction[..], &all_replicas, &timeout, &first_partition(topic), &batch];
        let answer = self.ask(PRODUCE, &request.concat());
        let mut answer = Cursor(&answer[first_partition(topic).len()..]);
        assert_eq!(answer.i16(), 0, "the error code of writing to {topic}");
    }

    /// Every batch but transaction markers, committed or not.
    #[track_caller]
    pub fn fetch_raw(&self, topic: &str) -> Vec<RawBatch> {
        // Fetch v4 cannot carry zstd, and says so.
        const UNSUPPORTED_COMPRESSION: i16 = 76;
        let (not_a_replica, no_wait, uncommitted) = ([0xff; 4], [0; 4 + 4], [0]);
        let (most, partition) = (LARGEST_FETCH.to_be_bytes(), first_partition(topic));
        let start = [&not_a_replica[..], &no_wait, &most, &uncommitted, &partition].concat();
        let (mut batches, mut next) = (Vec::new(), 0_i64);
        // An answer ends with its segment.
        loop {
            let answer = self.ask(FETCH, &[&start[..], &next.to_be_bytes(), &most].concat());
            let mut answer = Cursor(&answer[4 + partition.len()..]);
            match answer.i16() {
                UNSUPPORTED_COMPRESSION => {
                    return vec![RawBatch { codec: "zstd", records: Vec::new() }];
                }
                code => assert_eq!(code, 0, "the error code of reading {topic}"),
            }
            // Both watermarks, no list of aborted transactions, and the size of the rest.
            answer.take(8 + 8 + 4 + 4);
            if answer.0.is_empty() {
                return batches;
            }
            while !answer.0.is_empty() {
                let (first, size) = (answer.i64(), answer.i32());
                let (offsets, batch) = Cursor(answer.take(size as usize)).batch();
                next = first + i64::from(offsets);
                batches.extend(batch);
            }
        }
    }

    /// Asks the first node, which in a cluster need not be the leader.
    pub(crate) fn ask(&self, (api, version): (i16, i16), body: &[u8]) -> Vec<u8> {
        let (correlation, no_client_id) = ([0; 4], [0xff; 2]);
        let request =
            [&api.to_be_bytes()[..], &version.to_be_bytes(), &correlation, &no_client_id, body];
        let exchange = || -> std::io::Result<Vec<u8>> {
            let mut stream = TcpStream::connect(self.addresses()[0])?;
            stream.set_read_timeout(Some(PATIENCE))?;
            stream.write_all(&sized(&request.concat()))?;
            let mut size = [0; 4];
            stream.read_exact(&mut size)?;
            let mut answer = vec![0; i32::from_be_bytes(size) as usize];
            stream.read_exact(&mut answer).map(|()| answer.split_off(correlation.len()))
        };
        exchange().expect("an answer from the broker")
    }
}

/// A list of one topic, with a list of one partition. Answers start the same way.
pub(crate) fn first_partition(topic: &str) -> Vec<u8> {
    let (one, length) = (1_i32.to_be_bytes(), (topic.len() as i16).to_be_bytes());
    [&one[..], &length, topic.as_bytes(), &one, &[0; 4]].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as i32).to_be_bytes(), bytes].concat()
}

fn batch(records: &[RawRecord]) -> Vec<u8> {
    let first = records[0].timestamp;
    let latest = records.iter().map(|record| record.timestamp).fold(first, i64::max);
    let count = records.len() as i32;
    let (attributes, no_producer) = ([0; 2], [0xff; 8 + 2 + 4]);
    let times = [first.to_be_bytes(), latest.to_be_bytes()].concat();
    let mut checked =
        [&attributes[..], &(count - 1).to_be_bytes(), &times, &no_producer, &count.to_be_bytes()]
            .concat();
    for (record, number) in records.iter().zip(0..) {
        let mut body = vec![0];
        push_varint(&mut body, record.timestamp - first);
        push_varint(&mut body, number);
        push_bytes(&mut body, record.key.as_deref());
        push_bytes(&mut body, record.value.as_deref());
        push_varint(&mut body, record.headers.len() as i64);
        for (name, value) in &record.headers {
            push_bytes(&mut body, Some(name));
            push_bytes(&mut body, value.as_deref());
        }
        push_bytes(&mut checked, Some(&body));
    }
    let (no_epoch, magic) = ([0xff; 4], [2]);
    let rest = [&no_epoch[..], &magic, &crc32c(&checked).to_be_bytes(), &checked].concat();
    [&[0; 8][..], &sized(&rest)].concat()
}

fn push_varint(out: &mut Vec<u8>, number: i64) {
    let mut rest = ((number << 1) ^ (number >> 63)).cast_unsigned();
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn push_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    push_varint(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend(bytes.unwrap_or_default());
}

fn crc32c(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ (0x82f6_3b78 * (crc & 1));
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, count: usize) -> &'a [u8] {
        self.0.split_off(..count).expect("a longer answer")
    }

    fn array<const N: usize>(&mut self) -> [u8; N] {
        self.take(N).try_into().expect("N bytes")
    }

    fn i16(&mut self) -> i16 {
        i16::from_be_bytes(self.array())
    }

    fn i32(&mut self) -> i32 {
        i32::from_be_bytes(self.array())
    }

    fn i64(&mut self) -> i64 {
        i64::from_be_bytes(self.array())
    }

    fn varint(&mut self) -> i64 {
        let length = self.0.iter().take_while(|&&byte| byte >= 0x80).count() + 1;
        let bits =
            self.take(length).iter().rfold(0, |bits, byte| bits << 7 | u64::from(byte & 0x7f));
        (bits >> 1).cast_signed() ^ -(bits & 1).cast_signed()
    }

    fn bytes(&mut self) -> Bytes {
        usize::try_from(self.varint()).ok().map(|length| self.take(length).to_vec())
    }

    /// With how many offsets it spans.
    fn batch(mut self) -> (i32, Option<RawBatch>) {
        self.take(4 + 1 + 4);
        let (attributes, last_offset, first) = (self.i16(), self.i32(), self.i64());
        self.take(8 + 8 + 2 + 4);
        let codec = CODECS[usize::from(attributes.cast_unsigned() & 7)];
        let readable = if codec == "none" { self.i32() } else { 0 };
        let records = (0..readable).map(|_| self.record(first)).collect();
        (last_offset + 1, (attributes & IS_CONTROL == 0).then_some(RawBatch { codec, records }))
    }

    fn record(&mut self, first_timestamp: i64) -> RawRecord {
        let (_length, _attributes) = (self.varint(), self.take(1));
        let (timestamp, _offset) = (first_timestamp + self.varint(), self.varint());
        let (key, value) = (self.bytes(), self.bytes());
        let headers = (0..self.varint()).map(|_| (self.bytes().unwrap_or_default(), self.bytes()));
        RawRecord { key, value, headers: headers.collect(), timestamp }
    }
}
