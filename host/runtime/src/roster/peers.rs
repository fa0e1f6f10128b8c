//! How the runtime reaches other instances. `weir-http` implements it over HTTP.

use std::io::Read;

use weir_kafka::KafkaError;

use super::Member;

/// A client for the routes that instances offer to each other.
pub trait Peers: Send + Sync {
    /// Returns the body at `path` on that instance. Any answer but 200 is a retriable error.
    /// Reading fails if the body is cut short or stalls.
    fn get(&self, member: &Member, path: &str) -> Result<Box<dyn Read + Send>, KafkaError>;
}
