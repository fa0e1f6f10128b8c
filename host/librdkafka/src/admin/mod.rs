//! Administrative requests. Each makes one attempt and waits for its answer.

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
use rdkafka::types::{RDKafkaAdminOp as Operation, RDKafkaType};
use weir_kafka::{Acl, KafkaError};

use crate::client::{Client, Event, Queue};
use crate::codes;
use crate::native::{Code, OK, Owned, check, fault_needing, items, millis, text};
use crate::properties::Properties;

pub use self::coordinator::CoordinatorClient;

/// Short, because a signal to stop is noticed only between attempts.
const ASK_TIMEOUT: Duration = Duration::from_secs(3);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(10);

type Options = *mut sys::rd_kafka_AdminOptions_t;
type Answers = *mut sys::rd_kafka_queue_t;

pub struct Admin {
    client: Arc<Client>,
    timed_out: AtomicBool,
}

impl Admin {
    pub fn new(properties: &Properties) -> Result<Self, KafkaError> {
        let client = Client::new(RDKafkaType::RD_KAFKA_CONSUMER, properties, |_| {})?;
        Ok(Self { client: Arc::new(client), timed_out: AtomicBool::new(false) })
    }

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

    /// The answer is the operation's result, without an error of its own.
    fn request(
        &self,
        operation: Operation,
        doing: &str,
        needs: &[Acl],
        send: impl FnOnce(*mut sys::rd_kafka_t, Options, Answers),
    ) -> Result<Event, KafkaError> {
        let timeout = match operation {
            Operation::RD_KAFKA_ADMIN_OP_CREATETOPICS
            | Operation::RD_KAFKA_ADMIN_OP_DELETETOPICS
            | Operation::RD_KAFKA_ADMIN_OP_CREATEPARTITIONS => CHANGE_TIMEOUT,
            _ => ASK_TIMEOUT,
        };
        self.client.serve();
        let queue = Queue::new(&self.client, Waker::noop().clone())?;
        // SAFETY: the client, the options and the queue are live, and so is the answer's text.
        unsafe {
            let options = sys::rd_kafka_AdminOptions_new(self.client.get(), operation);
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
                    Err(fault_needing(code, doing, &reason, needs))
                }
            }
        }
    }

    fn unreachable(&self) -> KafkaError {
        self.timed_out.store(true, Ordering::Relaxed);
        self.client.refusal().unwrap_or_else(|| {
            let failure = self.client.reports.last_failure.lock().clone();
            let failure = failure.unwrap_or_else(|| "no broker answered in time".into());
            KafkaError::Retriable(format!("cannot reach Kafka: {failure}"))
        })
    }
}

/// # Safety
/// `list` suits `owner`, which lives for `'a`.
unsafe fn results<'a, TaskMetadata, Item>(
    list: unsafe extern "C" fn(*const TaskMetadata, *mut usize) -> *mut *const Item,
    owner: *const TaskMetadata,
) -> &'a [*const Item] {
    let mut count = 0;
    // SAFETY: the caller's promise.
    unsafe {
        let first = list(owner, &mut count);
        items(first, count)
    }
}
