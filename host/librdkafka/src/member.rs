//! The group member that a worker's producers commit offsets as.

use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::bindings as sys;
use weir_kafka::KafkaError;

use crate::client::Client;
use crate::native::{Owned, text};

/// A member's id and generation number, which the coordinator checks at each commit.
pub type Generation = Owned<sys::rd_kafka_consumer_group_metadata_t>;

/// The client that is the group's member at present. The group replaces a client that has fenced
/// itself, and its producers see that through their clones.
#[derive(Clone)]
pub struct MemberClient(Arc<Mutex<Arc<Client>>>);

impl MemberClient {
    pub fn new(client: Arc<Client>) -> Self {
        Self(Arc::new(Mutex::new(client)))
    }

    pub fn current(&self) -> Arc<Client> {
        Arc::clone(&self.0.lock())
    }

    pub fn replace(&self, client: Arc<Client>) {
        *self.0.lock() = client;
    }
}

/// Returns the group's current generation, provided that this client is still `member` in it.
///
/// The coordinator checks nothing for a client without a generation. A client with a new member id
/// has been out of the group, and others may have had its tasks meanwhile.
pub fn live_generation(client: &Client, member: &str) -> Result<Generation, KafkaError> {
    match generation(client) {
        Some((current, _, generation)) if current == member => Ok(generation),
        _ => Err(KafkaError::Retriable("this worker is no longer a member of the group".into())),
    }
}

/// Returns the client's member id, its generation's number and both as metadata, or `None` while it is outside the group.
pub fn generation(client: &Client) -> Option<(String, i32, Generation)> {
    // SAFETY: the client is live, and the metadata is the caller's.
    unsafe {
        let metadata = sys::rd_kafka_consumer_group_metadata(client.get());
        let metadata = Owned::new(metadata, sys::rd_kafka_consumer_group_metadata_destroy)?;
        let member = text(sys::rd_kafka_consumer_group_metadata_member_id(metadata.get()));
        let number = sys::rd_kafka_consumer_group_metadata_generation_id(metadata.get());
        (number >= 0 && !member.is_empty()).then_some((member, number, metadata))
    }
}
