//! Administrative requests. Each makes one attempt and waits for its answer.
//!
//! They call the C interface even where `rdkafka::admin` wraps a request, because in rdkafka 0.40
//! that wrapper:
//!
//! - lacks the requests that describe topics, groups and the cluster, and those that list or alter
//!   offsets, so it would be a second client beside this one;
//! - makes that client by itself, with a polling thread that serves only results, so nothing would
//!   give it OAuth tokens or learn from its log why a login was refused;
//! - reads a broker's error code as a Rust enum, which is undefined behaviour for a code that the
//!   enum lacks (see [`crate::codes`]);
//! - drops the broker's explanation when a topic cannot be created or grown.

mod coordinator;
mod groups;
mod offsets;
mod topics;

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::types::{RDKafkaAdminOp as Request, RDKafkaType};
use weir_kafka::{Acl, KafkaError};

use crate::client::{Client, Event, Queue};
use crate::codes::{self, Code, OK};
use crate::native::{Owned, check, classify_needing, items, millis, text};
use crate::properties::Properties;

pub use self::coordinator::CoordinatorClient;

/// How long a request that changes no topic may take. It is short, because a signal to stop is
/// noticed only between attempts.
const ASK_TIMEOUT: Duration = Duration::from_secs(3);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(10);

type Options = *mut sys::rd_kafka_AdminOptions_t;
type Answers = *mut sys::rd_kafka_queue_t;

/// A client for administrative requests.
pub struct Admin {
    client: Arc<Client>,
    timed_out: AtomicBool,
}

impl Admin {
    pub fn new(properties: &Properties) -> Result<Self, KafkaError> {
        let client = Client::new(RDKafkaType::RD_KAFKA_CONSUMER, properties, |_| {})?;
        Ok(Self { client: Arc::new(client), timed_out: AtomicBool::new(false) })
    }

    /// Whether a request has gone unanswered, after which this client should be replaced.
    pub fn has_timed_out(&self) -> bool {
        self.timed_out.load(Ordering::Relaxed)
    }

    pub fn cluster_id(&self) -> Result<String, KafkaError> {
        let client = self.client.get();
        // SAFETY: the client is live, and the id is the caller's to free.
        unsafe {
            let id = sys::rd_kafka_clusterid(client, millis(ASK_TIMEOUT));
            if id.is_null() {
                return Err(self.unreachable());
            }
            let copy = text(id);
            sys::rd_kafka_mem_free(client, id.cast());
            Ok(copy)
        }
    }

    /// Sends one request through `send`, and waits for its result. If the request as a whole fails,
    /// the error starts with `doing`, and a denial names the ACLs in `needs`.
    fn request(
        &self,
        request: Request,
        doing: &str,
        needs: &[Acl],
        send: impl FnOnce(*mut sys::rd_kafka_t, Options, Answers),
    ) -> Result<Event, KafkaError> {
        let timeout = match request {
            Request::RD_KAFKA_ADMIN_OP_CREATETOPICS
            | Request::RD_KAFKA_ADMIN_OP_DELETETOPICS
            | Request::RD_KAFKA_ADMIN_OP_CREATEPARTITIONS => CHANGE_TIMEOUT,
            _ => ASK_TIMEOUT,
        };
        self.client.serve();
        let queue = Queue::new(&self.client, Waker::noop().clone())?;
        // SAFETY: the client, the options and the queue are live, and so is the answer's text.
        unsafe {
            let options = sys::rd_kafka_AdminOptions_new(self.client.get(), request);
            let options = Owned::required(options, sys::rd_kafka_AdminOptions_destroy, "options")?;
            let set = sys::rd_kafka_AdminOptions_set_request_timeout;
            check(set(options.get(), millis(timeout), ptr::null_mut(), 0), doing)?;
            send(self.client.get(), options.get(), queue.get());
            let answer = queue.poll(2 * timeout).ok_or_else(|| self.unreachable())?;
            match codes::rd_kafka_event_error(answer.get()) {
                OK => {
                    self.client.note_admitted();
                    Ok(answer)
                }
                Code::RD_KAFKA_RESP_ERR__TIMED_OUT => Err(self.unreachable()),
                code => {
                    let reason = text(sys::rd_kafka_event_error_string(answer.get()));
                    Err(classify_needing(code, doing, &reason, needs))
                }
            }
        }
    }

    /// Marks this client as timed out, and returns the best explanation that it has.
    fn unreachable(&self) -> KafkaError {
        self.timed_out.store(true, Ordering::Relaxed);
        self.client.refusal().unwrap_or_else(|| {
            let failure = self.client.reports.last_failure.lock().clone();
            let failure = failure.unwrap_or_else(|| "no broker answered in time".into());
            KafkaError::Retriable(format!("cannot reach Kafka: {failure}"))
        })
    }
}

/// Returns the array that the accessor `list` finds in `owner`.
///
/// # Safety
/// `list` suits `owner`, which lives for `'a`.
unsafe fn results<'a, Owner, Item>(
    list: unsafe extern "C" fn(*const Owner, *mut usize) -> *mut *const Item,
    owner: *const Owner,
) -> &'a [*const Item] {
    let mut count = 0;
    // SAFETY: the caller's promise.
    unsafe {
        let first = list(owner, &mut count);
        items(first, count)
    }
}
