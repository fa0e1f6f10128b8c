//! Small parts that several of weir's crates need, and that know nothing of streams.

#![warn(missing_docs)]

pub mod cache;
pub mod duration;
pub mod progress;

mod bytes;
mod error;
mod log_limiter;

pub use self::bytes::{read_bounded, sha256};
pub use self::error::Error;
pub use self::log_limiter::LogLimiter;
