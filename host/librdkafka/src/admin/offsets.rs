//! Requests about the offsets that partitions hold.

use std::ops::Range;
use std::sync::atomic::Ordering;

use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaAdminOp as Request;
use weir_kafka::{Acl, KafkaError, Offsets, Operation, Partition};

use super::{ASK_TIMEOUT, Admin, results};
use crate::codes::{self, Code, OK};
use crate::native::{
    Owned, c_string, check_needing, failures, millis, partition_list, read_list, text,
};

impl Admin {
    pub fn delete_before(&self, offsets: &Offsets) -> Result<(), KafkaError> {
        let list = partition_list(offsets)?;
        let doing = "cannot trim internal topics";
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let records = sys::rd_kafka_DeleteRecords_new(list.get());
            let records = Owned::required(records, sys::rd_kafka_DeleteRecords_destroy, "offsets")?;
            let request = Request::RD_KAFKA_ADMIN_OP_DELETERECORDS;
            let answer = self.request(request, doing, &[], |client, options, queue| {
                sys::rd_kafka_DeleteRecords(client, &mut records.get(), 1, options, queue);
            })?;
            let results = sys::rd_kafka_DeleteRecords_result_offsets(answer.get());
            let (code, needs) = failures(results, Operation::Delete);
            check_needing(code, doing, &needs)
        }
    }

    pub fn watermarks(&self, partition: &Partition) -> Result<Range<i64>, KafkaError> {
        let topic = c_string(&partition.topic)?;
        let number = partition.number as i32;
        let client = self.client.get();
        let timeout = millis(ASK_TIMEOUT);
        let mut low = 0;
        let mut high = 0;
        let query = codes::rd_kafka_query_watermark_offsets;
        // SAFETY: the client is live, and is done with the name when the call returns.
        match unsafe { query(client, topic.as_ptr(), number, &mut low, &mut high, timeout) } {
            OK => Ok(low..high),
            Code::RD_KAFKA_RESP_ERR__TIMED_OUT => Err(self.unreachable()),
            code => {
                let needs = [Acl::topic(Operation::Describe, &partition.topic)];
                let doing = format!("cannot find the end of {partition}");
                check_needing(code, &doing, &needs).map(|()| low..high)
            }
        }
    }

    /// Returns the first or the last offsets of partitions, with one request to each leader. Like
    /// all of this client's requests, it sees past open transactions.
    pub fn offsets(
        &self,
        partitions: &[Partition],
        which: sys::rd_kafka_OffsetSpec_t,
    ) -> Result<Offsets, KafkaError> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let which = which as i64;
        let list = partition_list(partitions.iter().map(|partition| (partition, &which)))?;
        let request = Request::RD_KAFKA_ADMIN_OP_LISTOFFSETS;
        let doing = "cannot find which offsets the partitions hold";
        // SAFETY: the request copies the list, and the results live as long as `answer`.
        let ends: Offsets = unsafe {
            let answer = self.request(request, doing, &[], |client, options, queue| {
                sys::rd_kafka_ListOffsets(client, list.get(), options, queue);
            })?;
            let found = results(sys::rd_kafka_ListOffsets_result_infos, answer.get()).iter();
            let found = found.map(|&it| &*sys::rd_kafka_ListOffsetsResultInfo_topic_partition(it));
            (found.filter(|it| codes::in_field(&it.err) == OK && it.offset >= 0))
                .map(|it| (Partition::new(&text(it.topic), it.partition as u32), it.offset))
                .collect()
        };
        // An offset may be missing because a leader has moved, and this client would go on asking
        // the old one.
        self.timed_out.fetch_or(ends.len() < partitions.len(), Ordering::Relaxed);
        Ok(ends)
    }

    pub fn first_offset_since(
        &self,
        partition: &Partition,
        time_ms: i64,
    ) -> Result<Option<i64>, KafkaError> {
        // Negative times stand for the ends of the partition.
        let list = partition_list([(partition, &time_ms.max(0))])?;
        let client = self.client.get();
        let timeout = millis(ASK_TIMEOUT);
        // SAFETY: the client and the list are live. The call puts its answers in the list.
        let (code, (offsets, partition_error)) = unsafe {
            (codes::rd_kafka_offsets_for_times(client, list.get(), timeout), read_list(list.get()))
        };
        if code == Code::RD_KAFKA_RESP_ERR__TIMED_OUT {
            return Err(self.unreachable());
        }
        let needs = [Acl::topic(Operation::Describe, &partition.topic)];
        let doing = format!("cannot search {partition} by time");
        check_needing(if code == OK { partition_error } else { code }, &doing, &needs)?;
        Ok(offsets.into_values().find(|&offset| offset >= 0))
    }
}
