//! Two things that records need to pass unchanged, and librdkafka's public interface withholds.
//!
//! Both rest on the layout of its private structures, so they apply only to the version whose
//! source was read for them. With any other, a header's name ends at a zero byte and a timestamp
//! of 0 is written as 1, and the test below fails until someone has read that source too.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::mem::offset_of;
use std::sync::LazyLock;
use std::{ptr, slice};

use rdkafka::bindings as sys;

use super::native::{Code, OK};

static LAYOUTS_ARE_KNOWN: LazyLock<bool> = LazyLock::new(|| {
    // SAFETY: this only returns a constant, whose lowest byte marks a pre-release.
    unsafe { sys::rd_kafka_version() >> 8 == 0x02_10_00 }
});

/// `rd_kafka_header_t`, in rdkafka_header.h.
#[repr(C)]
struct Header {
    _serialized_size: usize,
    _value_size: usize,
    name_size: usize,
    _value: *const c_char,
    name: [c_char; 1],
}

/// The start of `rd_kafka_msg_t`, in rdkafka_msg.h.
#[repr(C)]
struct Message {
    _public: sys::rd_kafka_message_t,
    _links: [*const c_void; 2],
    _flags: i32,
    _timestamp_type: u32,
    timestamp: i64,
}

thread_local! {
    static IS_SENDING_EPOCH: Cell<bool> = const { Cell::new(false) };
}

/// The whole name, which may contain zero bytes.
///
/// # Safety
/// `name` came from `rd_kafka_header_get_all`, for a list that lives for `'a`.
#[inline]
pub unsafe fn header_name<'a>(name: *const c_char) -> &'a [u8] {
    // SAFETY: such a name is the last field of its header, and is terminated.
    unsafe {
        if !*LAYOUTS_ARE_KNOWN {
            return CStr::from_ptr(name).to_bytes();
        }
        let header = name.byte_sub(offset_of!(Header, name)).cast::<Header>();
        slice::from_raw_parts(name.cast(), (*header).name_size)
    }
}

/// What to give librdkafka for the next record that this thread produces.
///
/// It reads 0 as "now". That suits a record without a time, but not one at the epoch, which goes
/// in as 1 and is put right by the interceptor that [`keep_timestamp_zero`] adds.
#[inline]
pub fn timestamp_argument(timestamp: i64) -> i64 {
    IS_SENDING_EPOCH.set(timestamp == 0);
    if timestamp < 0 { 0 } else { timestamp.max(1) }
}

/// # Safety
/// `conf` is live, and is for a producer.
pub unsafe fn keep_timestamp_zero(conf: *mut sys::rd_kafka_conf_t) {
    if *LAYOUTS_ARE_KNOWN {
        let add = sys::rd_kafka_conf_interceptor_add_on_new;
        // SAFETY: the caller's promise. It fails only for a second interceptor of this name.
        unsafe { add(conf, c"weir".as_ptr(), Some(on_new), ptr::null_mut()) };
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

unsafe extern "C" fn on_send(
    _: *mut sys::rd_kafka_t,
    message: *mut sys::rd_kafka_message_t,
    _: *mut c_void,
) -> Code {
    if IS_SENDING_EPOCH.replace(false) {
        // SAFETY: this runs on the producing thread, before any other can see the message.
        unsafe { (*message.cast::<Message>()).timestamp = 0 };
    }
    OK
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_layouts_were_checked_against_this_librdkafka() {
        assert!(*super::LAYOUTS_ARE_KNOWN);
    }
}
