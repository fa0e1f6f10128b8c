//! What librdkafka's callbacks have seen. Some of it appears nowhere but in its log.

use std::ffi::{CStr, c_char, c_int};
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

const SYSLOG_WARNING: c_int = 4;
const SYSLOG_DEBUG: c_int = 7;

pub struct Reports {
    pub login: Arc<Login>,
    /// Whether the pipeline has asked for librdkafka's debug log.
    shows_debug: bool,
    pub heartbeats: Heartbeats,
    /// See [`super::strays`].
    pub has_strays: AtomicBool,
    /// Why the last connection failed.
    pub last_failure: Mutex<Option<String>>,
    /// Why a connection failed that would fail again, such as for a wrong password.
    pub refusal: Mutex<Option<String>>,
    /// The first record that was not delivered.
    pub undelivered: Mutex<Option<KafkaError>>,
}

impl Reports {
    pub fn new(login: Arc<Login>, shows_debug: bool) -> Self {
        Self {
            login,
            shows_debug,
            heartbeats: Heartbeats::default(),
            has_strays: AtomicBool::new(false),
            last_failure: Mutex::default(),
            refusal: Mutex::default(),
            undelivered: Mutex::default(),
        }
    }

    /// Returns the line as it may be shown.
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
