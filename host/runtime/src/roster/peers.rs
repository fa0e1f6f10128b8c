//! How the runtime reaches other instances. `weir-http` is the real thing.

use std::io::Read;

use weir_kafka::KafkaError;

use super::Member;

pub trait Peers: Send + Sync {
    /// The body at `path` on that instance. Any answer but 200 is a
    /// transient fault. Reading fails if the body is cut short or stalls.
    fn get(&self, member: &Member, path: &str) -> Result<Box<dyn Read + Send>, KafkaError>;
}
