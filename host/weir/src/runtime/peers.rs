//! How the runtime reaches other instances. [`crate::http`] is the real thing.

use std::io::Read;

use super::ports::Fault;

pub trait Peers: Send + Sync {
    /// The body at `path` on the instance that announced `address`. Any answer but 200 is a
    /// transient fault. Reading fails if the body is cut short or stalls.
    fn get(&self, address: &str, path: &str) -> Result<Box<dyn Read + Send>, Fault>;
}
