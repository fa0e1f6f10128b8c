//! A librdkafka client and its queues.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaType;
use weir_kafka::KafkaError;

use crate::codes::{self, Code, OK};
use crate::native::{Owned, c_string, check_error, millis, text};
use crate::properties::Properties;
use crate::reports::{Reports, log, refresh_token};

/// An event from a [`Queue`], such as a rebalance or the result of an admin request.
pub type Event = Owned<sys::rd_kafka_event_t>;

/// A client's handle for one topic. Its fields drop in order, since the handle must go before its
/// client.
pub struct Topic {
    handle: Owned<sys::rd_kafka_topic_t>,
    _client: Arc<Client>,
}

impl Topic {
    pub fn get(&self) -> *mut sys::rd_kafka_topic_t {
        self.handle.get()
    }
}

/// A librdkafka producer or consumer, with what its callbacks have reported.
pub struct Client {
    handle: Owned<sys::rd_kafka_t>,
    pub reports: Box<Reports>,
}

impl Client {
    /// Starts a client. `configure` may register callbacks, whose opaque pointer is the client's
    /// [`Reports`].
    pub fn new(
        kind: RDKafkaType,
        properties: &Properties,
        configure: impl FnOnce(*mut sys::rd_kafka_conf_t),
    ) -> Result<Self, KafkaError> {
        let reports =
            Box::new(Reports::new(Arc::clone(properties.login()), properties.shows_debug));
        let has_tokens = reports.login.tokens.is_some();
        let conf = properties.native().map_err(KafkaError::Fatal)?;
        configure(conf.get());
        let mut reason = [0; 512];
        // SAFETY: `reports` outlives the handle, which takes over `conf` only if it is made.
        unsafe {
            sys::rd_kafka_conf_set_opaque(conf.get(), ptr::from_ref(&*reports).cast_mut().cast());
            sys::rd_kafka_conf_set_log_cb(conf.get(), Some(log));
            if has_tokens {
                let refresh = Some(refresh_token as _);
                sys::rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf.get(), refresh);
                sys::rd_kafka_conf_enable_sasl_queue(conf.get(), 1);
            }
            let handle = sys::rd_kafka_new(kind, conf.get(), reason.as_mut_ptr(), reason.len());
            let Some(handle) = Owned::new(handle, destroy) else {
                let reason = reports.login.redact(&text(reason.as_ptr()));
                return Err(KafkaError::Fatal(format!("cannot start a Kafka client: {reason}")));
            };
            let _ = ManuallyDrop::new(conf);
            let client = Self { handle, reports };
            if has_tokens {
                // A thread of its own asks for tokens, since few clients are polled all the time.
                let enabled = sys::rd_kafka_sasl_background_callbacks_enable(client.get());
                check_error(enabled, "cannot start a Kafka client")?;
            }
            Ok(client)
        }
    }

    pub fn get(&self) -> *mut sys::rd_kafka_t {
        self.handle.get()
    }

    pub fn topic(self: &Arc<Self>, name: &str) -> Result<Topic, KafkaError> {
        let c_name = c_string(name)?;
        // SAFETY: the name is copied, and the topic keeps its client alive.
        let handle = unsafe {
            let topic = sys::rd_kafka_topic_new(self.get(), c_name.as_ptr(), ptr::null_mut());
            Owned::required(topic, sys::rd_kafka_topic_destroy, &format!("the topic `{name}`"))
        }?;
        Ok(Topic { handle, _client: Arc::clone(self) })
    }

    /// Runs the callbacks that wait, so that their queue does not grow.
    pub fn serve(&self) {
        // SAFETY: the handle is live.
        unsafe { sys::rd_kafka_poll(self.get(), 0) };
    }

    /// Returns why no broker has answered, if the cause is this client's credentials or
    /// certificates.
    pub fn refusal(&self) -> Option<KafkaError> {
        let reason = self.reports.refusal.lock().clone()?;
        Some(self.reports.login.refused(reason))
    }

    /// Records that a broker has answered, and so has accepted the credentials.
    pub fn note_admitted(&self) {
        *self.reports.refusal.lock() = None;
        self.reports.login.note_admitted();
    }

    /// The error that has ended this client, if one has.
    pub fn fatal_error(&self) -> Option<(Code, String)> {
        let mut reason = [0; 512];
        // SAFETY: the handle is live, and the buffer stays terminated.
        unsafe {
            let code = codes::rd_kafka_fatal_error(self.get(), reason.as_mut_ptr(), reason.len());
            (code != OK).then(|| (code, text(reason.as_ptr())))
        }
    }
}

/// Destroys a client without closing its consumer. A group's member has already left under a
/// deadline, and librdkafka's own close has none.
unsafe extern "C" fn destroy(handle: *mut sys::rd_kafka_t) {
    // SAFETY: `Owned` calls this once, with a live handle.
    unsafe { sys::rd_kafka_destroy_flags(handle, sys::RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE) }
}

/// What a queue's callback sets and wakes when the queue stops being empty.
struct Signal {
    raised: AtomicBool,
    waker: Waker,
}

/// A queue on which a client delivers events or fetched records.
pub struct Queue {
    queue: Owned<sys::rd_kafka_queue_t>,
    signal: Box<Signal>,
    _client: Arc<Client>,
}

impl Queue {
    /// Makes a new queue. `waker` is woken whenever it stops being empty.
    pub fn new(client: &Arc<Client>, waker: Waker) -> Result<Self, KafkaError> {
        Self::from(sys::rd_kafka_queue_new, client, waker)
    }

    /// Returns the queue of a group member's events.
    pub fn of_group(client: &Arc<Client>, waker: Waker) -> Result<Self, KafkaError> {
        Self::from(sys::rd_kafka_queue_get_consumer, client, waker)
    }

    fn from(
        make: unsafe extern "C" fn(*mut sys::rd_kafka_t) -> *mut sys::rd_kafka_queue_t,
        client: &Arc<Client>,
        waker: Waker,
    ) -> Result<Self, KafkaError> {
        let signal = Box::new(Signal { raised: AtomicBool::new(true), waker });
        // SAFETY: the queue keeps its client alive, and `drop` removes the callback before `signal`.
        unsafe {
            let queue =
                Owned::required(make(client.get()), sys::rd_kafka_queue_destroy, "a queue")?;
            let opaque = ptr::from_ref(&*signal).cast_mut().cast();
            sys::rd_kafka_queue_cb_event_enable(queue.get(), Some(raise), opaque);
            Ok(Self { queue, signal, _client: Arc::clone(client) })
        }
    }

    pub fn get(&self) -> *mut sys::rd_kafka_queue_t {
        self.queue.get()
    }

    /// Returns whether anything has arrived since the last call. A caller that then does not empty
    /// the queue must call [`Self::raise_signal`].
    pub fn take_signal(&self) -> bool {
        self.signal.raised.swap(false, Ordering::AcqRel)
    }

    /// Makes the next [`Self::take_signal`] return true.
    pub fn raise_signal(&self) {
        self.signal.raised.store(true, Ordering::Release);
    }

    pub fn poll(&self, timeout: Duration) -> Option<Event> {
        // SAFETY: the queue is live, and the event is the caller's.
        unsafe {
            Owned::new(
                sys::rd_kafka_queue_poll(self.get(), millis(timeout)),
                sys::rd_kafka_event_destroy,
            )
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this takes the lock under which the callback runs, so none runs afterwards.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.get(), None, ptr::null_mut()) }
    }
}

unsafe extern "C" fn raise(_: *mut sys::rd_kafka_t, opaque: *mut c_void) {
    // SAFETY: registered by `Queue::from`, with a signal that outlives the registration.
    let signal = unsafe { &*opaque.cast::<Signal>() };
    signal.raised.store(true, Ordering::Release);
    signal.waker.wake_by_ref();
}
