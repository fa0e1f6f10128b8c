//! Reads error codes that come from a broker, which may be newer than the client's list of them.
//!
//! The bindings declare each as a Rust enum, for which an unlisted value is undefined behaviour.
//! Here they are read as integers first.

use std::ffi::{c_char, c_int};
use std::ptr;

use rdkafka::bindings as sys;

pub use rdkafka::types::RDKafkaRespErr as Code;

pub const OK: Code = Code::RD_KAFKA_RESP_ERR_NO_ERROR;

fn known(number: c_int) -> Code {
    Code::try_from(number).unwrap_or(Code::RD_KAFKA_RESP_ERR_UNKNOWN)
}

/// Reads the code in a field of one of librdkafka's structures.
#[inline]
pub fn in_field(field: &Code) -> Code {
    // SAFETY: the field is a live C `int`.
    match unsafe { ptr::from_ref(field).cast::<c_int>().read() } {
        0 => Code::RD_KAFKA_RESP_ERR_NO_ERROR,
        number => known(number),
    }
}

macro_rules! returning_codes {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        /// Calls librdkafka's function of this name, and reads an unlisted code as unknown.
        ///
        /// # Safety
        /// The arguments must be valid for that function.
        #[allow(non_snake_case)]
        pub unsafe fn $name($($argument: $type),*) -> Code {
            unsafe extern "C" {
                fn $name($($argument: $type),*) -> c_int;
            }
            // SAFETY: the caller's promise. A C enum is returned as an `int`.
            known(unsafe { $name($($argument),*) })
        }
    )*};
}

type Client = *mut sys::rd_kafka_t;
type List = *mut sys::rd_kafka_topic_partition_list_t;

returning_codes! {
    rd_kafka_error_code(error: *const sys::rd_kafka_error_t);
    rd_kafka_event_error(event: *mut sys::rd_kafka_event_t);
    rd_kafka_topic_result_error(result: *const sys::rd_kafka_topic_result_t);
    rd_kafka_ConfigResource_error(resource: *const sys::rd_kafka_ConfigResource_t);
    rd_kafka_fatal_error(client: Client, reason: *mut c_char, size: usize);
    rd_kafka_commit(client: Client, offsets: List, is_async: c_int);
    rd_kafka_offsets_for_times(client: Client, offsets: List, timeout_ms: c_int);
    rd_kafka_metadata(
        client: Client, all_topics: c_int, only: *mut sys::rd_kafka_topic_t, answer: *mut *const sys::rd_kafka_metadata, timeout_ms: c_int
    );
    rd_kafka_query_watermark_offsets(
        client: Client, topic: *const c_char, partition: i32, low: *mut i64, high: *mut i64, timeout_ms: c_int
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_that_the_client_does_not_list_is_unknown() {
        assert_eq!(known(3), Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART);
        assert_eq!(known(9999), Code::RD_KAFKA_RESP_ERR_UNKNOWN);
    }
}
