//! Runs a topology over batches of records. It does no I/O and reads no clock.

pub mod column;
pub mod guest;
pub mod headers;
pub mod record;
pub mod store;
