//! Ownership of librdkafka's objects, and its errors as [`KafkaError`]s.

use std::ffi::{CStr, CString, c_char, c_int};
use std::slice;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::error::RDKafkaErrorCode;
use weir_kafka::{Acl, KafkaError, Offsets, Operation, Partition, Resource};

use crate::codes::{self, Code, OK};

/// An object that librdkafka handed over, and the function that gives it back.
pub struct Owned<T> {
    pointer: *mut T,
    destroy: unsafe extern "C" fn(*mut T),
}

// SAFETY: librdkafka ties no object to the thread that made it.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: only the raw pointer is shared, and each use of it is an unsafe block of its own.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// Takes over an object, or returns `None` for a null pointer.
    ///
    /// # Safety
    /// `pointer` is null, or the caller's to pass to `destroy`.
    pub unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        (!pointer.is_null()).then(|| Self { pointer, destroy })
    }

    /// Takes over an object that librdkafka withholds only for bad arguments, and reports a null
    /// pointer as an error.
    ///
    /// # Safety
    /// As for [`Self::new`].
    pub unsafe fn required(
        pointer: *mut T,
        destroy: unsafe extern "C" fn(*mut T),
        what: &str,
    ) -> Result<Self, KafkaError> {
        // SAFETY: the caller's promise.
        unsafe { Self::new(pointer, destroy) }
            .ok_or_else(|| KafkaError::Fatal(format!("the Kafka client cannot use {what}")))
    }

    pub fn get(&self) -> *mut T {
        self.pointer
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { (self.destroy)(self.pointer) }
    }
}

pub type PartitionList = Owned<sys::rd_kafka_topic_partition_list_t>;

pub fn partition_list<'a>(
    offsets: impl IntoIterator<Item = (&'a Partition, &'a i64)>,
) -> Result<PartitionList, KafkaError> {
    // SAFETY: the list is new. It copies each name, and an element is valid until the next `add`.
    unsafe {
        let list = sys::rd_kafka_topic_partition_list_new(8);
        let list = Owned::required(list, sys::rd_kafka_topic_partition_list_destroy, "a list")?;
        for (partition, &offset) in offsets {
            let topic = c_string(&partition.topic)?;
            let number = partition.number as i32;
            (*sys::rd_kafka_topic_partition_list_add(list.get(), topic.as_ptr(), number)).offset =
                offset;
        }
        Ok(list)
    }
}

/// Returns the list's offsets, and the first error among its elements.
///
/// # Safety
/// `list` is null or a live list.
pub unsafe fn read_list(list: *const sys::rd_kafka_topic_partition_list_t) -> (Offsets, Code) {
    // SAFETY: the caller's promise, and each element has a name.
    unsafe {
        let elements = elements(list);
        let offsets = elements.iter().map(|element| {
            (
                Partition { topic: text(element.topic), number: element.partition as u32 },
                element.offset,
            )
        });
        let error =
            elements.iter().map(|element| codes::in_field(&element.err)).find(|&code| code != OK);
        (offsets.collect(), error.unwrap_or(OK))
    }
}

/// Returns the first error among the list's elements, and the ACL for `operation` on each topic
/// that has that error.
///
/// # Safety
/// As for [`read_list`].
pub unsafe fn failures(
    list: *const sys::rd_kafka_topic_partition_list_t,
    operation: Operation,
) -> (Code, Vec<Acl>) {
    // SAFETY: the caller's promise, and each element has a name.
    unsafe {
        let failed = || elements(list).iter().filter(|element| codes::in_field(&element.err) != OK);
        let code = failed().next().map_or(OK, |element| codes::in_field(&element.err));
        let alike = failed().filter(|element| codes::in_field(&element.err) == code);
        (code, alike.map(|element| Acl::topic(operation, &text(element.topic))).collect())
    }
}

/// Returns the elements of a list, or none for a null pointer.
///
/// # Safety
/// `list` is null, or lives for `'a`.
pub unsafe fn elements<'a>(
    list: *const sys::rd_kafka_topic_partition_list_t,
) -> &'a [sys::rd_kafka_topic_partition_t] {
    // SAFETY: a list has `cnt` elements.
    unsafe { list.as_ref().map_or(&[], |list| items(list.elems, list.cnt as usize)) }
}

/// Returns a C array as a slice, which is empty for a null pointer.
///
/// # Safety
/// `first` is null, or starts `count` items that live for `'a`.
pub unsafe fn items<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    unsafe { bytes_or_null(first, count) }.unwrap_or_default()
}

/// Returns a C array as a slice, or `None` for a null pointer.
///
/// # Safety
/// As for [`items`].
#[inline]
pub unsafe fn bytes_or_null<'a, T>(first: *const T, count: usize) -> Option<&'a [T]> {
    // SAFETY: the caller's promise.
    (!first.is_null()).then(|| unsafe { slice::from_raw_parts(first, count) })
}

/// Copies a C string. A null pointer gives the empty string.
///
/// # Safety
/// `string` is null or a C string.
pub unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

pub fn c_string(name: &str) -> Result<CString, KafkaError> {
    CString::new(name).map_err(|_| KafkaError::Fatal(format!("{name:?} contains a zero byte")))
}

pub fn millis(duration: Duration) -> c_int {
    c_int::try_from(duration.as_millis()).unwrap_or(c_int::MAX)
}

pub fn describe(code: Code) -> String {
    // SAFETY: the result is a C string for any code.
    unsafe { text(sys::rd_kafka_err2str(code)) }
}

/// Turns a code into an error whose message starts with `doing`, unless it is [`OK`].
pub fn check(code: Code, doing: &str) -> Result<(), KafkaError> {
    if code == OK { Ok(()) } else { Err(classify(code, format!("{doing}: {}", describe(code)))) }
}

/// Does what [`check`] does, but a denial names the missing ACLs among `needs`.
pub fn check_needing(code: Code, doing: &str, needs: &[Acl]) -> Result<(), KafkaError> {
    if code == OK { Ok(()) } else { Err(classify_needing(code, doing, &describe(code), needs)) }
}

/// Does what [`classify`] does, but a denial names the missing ACLs among `needs`. A broker names
/// only the kind of resource that it denies.
pub fn classify_needing(code: Code, doing: &str, reason: &str, needs: &[Acl]) -> KafkaError {
    let denied = match code {
        Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED => Some(Resource::Topic),
        Code::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED => Some(Resource::Group),
        Code::RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED => {
            Some(Resource::TransactionalId)
        }
        _ => None,
    };
    let lacking: Vec<_> =
        needs.iter().filter(|acl| Some(acl.resource) == denied).cloned().collect();
    if lacking.is_empty() {
        return classify(code, format!("{doing}: {reason}"));
    }
    KafkaError::Fatal(Acl::denial(doing, &lacking))
}

/// Takes over the error that a call returned, if any.
///
/// # Safety
/// `error` is null or the caller's to destroy.
pub unsafe fn check_error(
    error: *mut sys::rd_kafka_error_t,
    doing: &str,
) -> Result<(), KafkaError> {
    // SAFETY: the caller's promise.
    match unsafe { take_error(error) } {
        Some((code, reason)) => Err(classify(code, format!("{doing}: {reason}"))),
        None => Ok(()),
    }
}

/// Destroys the error that a call returned, if any, and returns its code and text.
///
/// # Safety
/// As for [`check_error`].
#[inline]
pub unsafe fn take_error(error: *mut sys::rd_kafka_error_t) -> Option<(Code, String)> {
    // SAFETY: the caller's promise.
    unsafe {
        let error = Owned::new(error, sys::rd_kafka_error_destroy)?;
        Some((
            codes::rd_kafka_error_code(error.get()),
            text(sys::rd_kafka_error_string(error.get())),
        ))
    }
}

/// Makes the kind of error that says how to recover from `code`.
pub fn classify(code: Code, message: String) -> KafkaError {
    use RDKafkaErrorCode::*;
    match code.into() {
        MessageSizeTooLarge
        | MessageBatchTooLarge
        | InvalidRecord
        | InvalidTimestamp
        | InvalidConfig
        | PolicyViolation
        | UnsupportedCompressionType
        | BadCompression
        | NotImplemented
        | BadMessage => KafkaError::Rejected(message),
        TopicAuthorizationFailed
        | GroupAuthorizationFailed
        | ClusterAuthorizationFailed
        | TransactionalIdAuthorizationFailed
        | InvalidTopic
        | InvalidGroupId
        | InvalidPartitions
        | InvalidSessionTimeout
        | InvalidTransactionTimeout
        | InconsistentGroupProtocol
        | FencedInstanceId
        | TopicDeletionDisabled => KafkaError::Fatal(message),
        _ => KafkaError::Retriable(message),
    }
}
