//! Keeping state in something other than RocksDB.
//!
//! Implement [`Store`], hold it to the [`suite`], and hand a [`StoreFactory`] to
//! [`RunOptions::stores`](crate::RunOptions::stores). `examples/custom_store.rs` does all three.
//! Kafka holds the durable copy, so a store that forgets everything is slow to start but correct.

pub use weir_engine::column::Column;
pub use weir_engine::store::{
    BulkLoader, KeyRange, MemoryStore, Store, StoreError, StoreFactory, Visitor, Write, suite,
};
