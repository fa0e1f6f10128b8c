//! A client's callbacks for its log and its OAuth token, and what they have seen. Some failures
//! appear nowhere but in librdkafka's log.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use rdkafka::bindings as sys;
use weir_common::LogLimiter;
use weir_kafka::{Acl, KafkaError, Operation};

use crate::heartbeats::Heartbeats;
use crate::login::{Login, name_refusal};
use crate::native::text;
use crate::oauth;

const SYSLOG_WARNING: c_int = 4;
const SYSLOG_DEBUG: c_int = 7;

/// What one client's callbacks have seen. The client's opaque pointer points here.
pub struct Reports {
    pub login: Arc<Login>,
    /// Whether the pipeline has asked for librdkafka's debug log.
    shows_debug: bool,
    pub heartbeats: Heartbeats,
    /// Whether a request of a transaction went unanswered. See [`crate::unanswered`].
    pub has_unanswered_request: AtomicBool,
    /// Why the last connection failed.
    pub last_failure: Mutex<Option<String>>,
    /// Why a connection failed that would fail again, such as for a wrong password.
    pub refusal: Mutex<Option<String>>,
    /// The error of the first record that was not delivered.
    pub undelivered: Mutex<Option<KafkaError>>,
}

impl Reports {
    pub fn new(login: Arc<Login>, shows_debug: bool) -> Self {
        Self {
            login,
            shows_debug,
            heartbeats: Heartbeats::default(),
            has_unanswered_request: AtomicBool::new(false),
            last_failure: Mutex::default(),
            refusal: Mutex::default(),
            undelivered: Mutex::default(),
        }
    }

    /// Records any failure that a log line tells of, and returns the line with its secrets hidden.
    fn note(&self, facility: &[u8], line: &str) -> String {
        let shown = self.login.redact(line);
        match facility {
            b"FAIL" | b"REQTMOUT" => {
                *self.last_failure.lock() = Some(shown.clone());
                if let Some(cause) = name_refusal(line) {
                    return self.refusal.lock().insert(format!("{cause} ({shown})")).clone();
                }
            }
            // The records themselves will only be reported as purged.
            b"ADDPARTS" if line.ends_with("Topic authorization failed") => {
                let topic = line.split('"').nth(1).unwrap_or_default();
                let doing = format!("cannot write to topic `{topic}`");
                let denial = Acl::denial(&doing, &[Acl::topic(Operation::Write, topic)]);
                *self.undelivered.lock() = Some(KafkaError::Fatal(denial));
            }
            _ => {}
        }
        shown
    }
}

/// Passes a line of librdkafka's log to the client's reports, and on to weir's log.
///
/// # Safety
/// Only librdkafka may call this, for a client whose opaque pointer is its [`Reports`].
pub unsafe extern "C" fn log(
    handle: *const sys::rd_kafka_t,
    level: c_int,
    facility: *const c_char,
    line: *const c_char,
) {
    static WARNINGS: LogLimiter = LogLimiter::new();
    // SAFETY: librdkafka passes two C strings, and no handle or one that `Client::new` made.
    let (reports, facility, line) = unsafe {
        let opaque = if handle.is_null() { ptr::null_mut() } else { sys::rd_kafka_opaque(handle) };
        (opaque.cast::<Reports>().as_ref(), CStr::from_ptr(facility).to_bytes(), text(line))
    };
    if let Some(reports) = reports {
        if matches!(facility, b"HEARTBEAT" | b"CGRPCOORD" | b"SESSTMOUT") {
            reports.heartbeats.note(&line);
        }
        if level == SYSLOG_DEBUG
            && !reports.shows_debug
            && !matches!(facility, b"FAIL" | b"REQTMOUT")
        {
            return;
        }
    }
    let line = line
        .strip_prefix("[thrd:")
        .and_then(|rest| rest.split_once("]: "))
        .map_or(&*line, |(_, rest)| rest);
    let line = reports.map_or_else(|| line.to_owned(), |reports| reports.note(facility, line));
    // The runtime reports these itself, or causes them on purpose.
    let expected = matches!(facility, b"CONFWARN" | b"TERMINATE" | b"TXNERR" | b"FATAL" | b"ERROR")
        || line.starts_with("Failed to acquire transactional PID");
    if level <= SYSLOG_WARNING && !expected && WARNINGS.allows() {
        tracing::warn!("Kafka: {line}");
    } else {
        tracing::debug!("Kafka: {line}");
    }
}

/// Gives a client an OAuth token when librdkafka asks for one.
///
/// # Safety
/// Only librdkafka may call this, for a client whose opaque pointer is its [`Reports`].
pub unsafe extern "C" fn refresh_token(
    client: *mut sys::rd_kafka_t,
    _: *const c_char,
    reports: *mut c_void,
) {
    static WARNINGS: LogLimiter = LogLimiter::new();
    // SAFETY: the reports outlive their client, whose thread this is.
    let reports = unsafe { &*reports.cast::<Reports>() };
    let Some(tokens) = &reports.login.tokens else { return };
    // SAFETY: the client is live during its callback.
    let outcome = unsafe { oauth::set_token(client, tokens) };
    let Err(error) = outcome else { return };
    let reason = reports.login.redact(&format!("cannot get an OAuth token: {error}"));
    if WARNINGS.allows() {
        tracing::warn!("{reason}");
    }
    *reports.refusal.lock() = matches!(error, KafkaError::Fatal(_)).then(|| reason.clone());
    *reports.last_failure.lock() = Some(reason);
    // SAFETY: the client is live, and copies the text. It asks again in ten seconds.
    unsafe { sys::rd_kafka_oauthbearer_set_token_failure(client, c"see weir's log".as_ptr()) };
}
