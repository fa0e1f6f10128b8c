//! Notices a request of a transaction that went unanswered, and so may still be in the network.
//!
//! librdkafka sends such a request again without a word. The broker would take the first copy for
//! part of whichever transaction is open when it arrives: a late EndTxn commits half of it
//! (KAFKA-17754), and a late TxnOffsetCommit rewinds its offsets. Only a new epoch shuts them out.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering;

use rdkafka::bindings as sys;

use crate::codes::{Code, OK};
use crate::reports::Reports;

const NAME: &CStr = c"weir-unanswered";
/// The API keys of Produce, AddPartitionsToTxn, AddOffsetsToTxn, EndTxn and TxnOffsetCommit.
const TRANSACTION_APIS: [i16; 5] = [0, 24, 25, 26, 28];

/// Makes the client set [`Reports::has_unanswered_request`] before it sends such a request again.
///
/// # Safety
/// `conf` is live, and its client's opaque pointer will be its [`Reports`].
pub unsafe fn watch(conf: *mut sys::rd_kafka_conf_t) {
    // SAFETY: the caller's promise. This fails only for a name that is registered twice.
    unsafe {
        sys::rd_kafka_conf_interceptor_add_on_new(
            conf,
            NAME.as_ptr(),
            Some(on_new),
            ptr::null_mut(),
        )
    };
}

unsafe extern "C" fn on_new(
    client: *mut sys::rd_kafka_t,
    _conf: *const sys::rd_kafka_conf_t,
    opaque: *mut c_void,
    _reason: *mut c_char,
    _reason_size: usize,
) -> Code {
    // SAFETY: the client is being made, which is when it takes interceptors.
    unsafe {
        sys::rd_kafka_interceptor_add_on_response_received(
            client,
            NAME.as_ptr(),
            Some(on_end),
            opaque,
        )
    }
}

/// Runs when any request ends. `error` is the client's own, such as a timeout, and never the
/// broker's.
unsafe extern "C" fn on_end(
    client: *mut sys::rd_kafka_t,
    _socket: c_int,
    _broker_name: *const c_char,
    _broker_id: i32,
    api: i16,
    _version: i16,
    _correlation_id: i32,
    _size: usize,
    _round_trip: i64,
    error: Code,
    _opaque: *mut c_void,
) -> Code {
    if error != OK && TRANSACTION_APIS.contains(&api) {
        // SAFETY: what `watch` was promised. The reports outlive their client.
        let reports = unsafe { &*sys::rd_kafka_opaque(client).cast::<Reports>() };
        reports.has_unanswered_request.store(true, Ordering::Release);
    }
    OK
}
