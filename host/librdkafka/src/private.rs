//! Reads a header's whole name and sets a message's timestamp, which librdkafka's public interface
//! does not allow.
//!
//! Both rest on the layout of its private structures, so weir runs only with the version whose
//! source was read for them. To move to another, read its source and then change [`VERSION`].

use std::ffi::{c_char, c_void};
use std::mem::offset_of;
use std::slice;

use rdkafka::bindings as sys;

const VERSION: [u8; 3] = [2, 16, 0];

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

/// Checks that the linked librdkafka is [`VERSION`]. This must succeed before any record is read or
/// written.
pub fn check_version() -> Result<(), String> {
    // SAFETY: this only returns a constant, whose lowest byte marks a pre-release.
    let [major, minor, patch, _] = unsafe { sys::rd_kafka_version() }.to_be_bytes();
    if [major, minor, patch] == VERSION {
        return Ok(());
    }
    let needed = VERSION.map(|part| part.to_string()).join(".");
    Err(format!("weir needs librdkafka {needed}, and was linked with {major}.{minor}.{patch}"))
}

/// Returns a header's whole name, which may contain zero bytes.
///
/// # Safety
/// `name` came from `rd_kafka_header_get_all`, for a list that lives for `'a`.
#[inline]
pub unsafe fn header_name<'a>(name: *const c_char) -> &'a [u8] {
    // SAFETY: such a name is the last field of its header.
    unsafe {
        let header = name.byte_sub(offset_of!(Header, name)).cast::<Header>();
        slice::from_raw_parts(name.cast(), (*header).name_size)
    }
}

/// Sets a message's timestamp. librdkafka takes none when it produces in batches, and reads 0 as
/// "now" when it produces singly.
///
/// # Safety
/// `message` is being produced on this thread, and is in no queue yet.
#[inline]
pub unsafe fn set_timestamp(message: *mut sys::rd_kafka_message_t, timestamp: i64) {
    // SAFETY: such a message is the first field of a `Message`, which no other thread can see.
    unsafe { (*message.cast::<Message>()).timestamp = timestamp };
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_layouts_were_checked_against_this_librdkafka() {
        assert_eq!(super::check_version(), Ok(()));
    }
}
