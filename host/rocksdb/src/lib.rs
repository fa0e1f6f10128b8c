//! The default [`Store`]: one RocksDB database for each task, behind a write buffer of weir's own.
//!
//! | Module | Job |
//! |---|---|
//! | `store`, `flusher` | The [`Store`], and the thread that writes its buffer |
//! | `buffered`, `buffer` | Reads through the buffer, and decides when that becomes a file |
//! | `database`, `tuning` | RocksDB, and its options |
//! | `bulk` | Large restores |

#![warn(missing_docs)]

mod buffer;
mod buffered;
mod bulk;
mod database;
mod flusher;
mod order;
mod store;
mod tuning;

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rocksdb::{Cache, LruCacheOptions};
use weir_engine::store::{Store, StoreError, StoreFactory};

use self::database::Database;
use self::flusher::Flusher;
use self::store::RocksStore;
use self::tuning::Tuning;

/// Opens databases that share one block cache and one budget for write buffers.
pub struct RocksDb {
    tuning: Arc<Tuning>,
    flusher: Arc<Flusher>,
    cache: Mutex<Cache>,
    cache_bytes: usize,
}

impl RocksDb {
    /// Sets up a block cache of `cache_bytes` and a budget of `write_bytes` for write buffers.
    /// `databases` is the most that will be open at once.
    pub fn new(
        cache_bytes: usize,
        write_bytes: usize,
        databases: usize,
    ) -> Result<Self, StoreError> {
        let mut cache = LruCacheOptions::default();
        cache.set_capacity(cache_bytes);
        // A shard must be able to hold the whole filter of a file that 0.1.0 wrote.
        cache.set_num_shard_bits(2);
        let cache = Cache::new_lru_cache_opts(&cache);
        let buffer_bytes = (write_bytes / databases.max(1)).clamp(128 << 10, 32 << 20);
        let tuning = Arc::new(Tuning::new(&cache, buffer_bytes)?);
        let flusher = Arc::new(Flusher::start()?);
        Ok(Self { tuning, flusher, cache: Mutex::new(cache), cache_bytes })
    }

    fn open_database(&self, directory: &Path) -> Result<RocksStore, StoreError> {
        let database = Database::open(directory, Arc::clone(&self.tuning))?;
        Ok(RocksStore::new(database, Arc::clone(&self.flusher)))
    }
}

impl StoreFactory for RocksDb {
    fn open(&self, directory: &Path) -> Result<Arc<dyn Store>, StoreError> {
        Ok(Arc::new(self.open_database(directory)?))
    }

    fn check_snapshot(&self, files: &[&str]) -> Result<(), StoreError> {
        if let Some(name) = files.iter().find(|name| !is_database_file(name)) {
            return Err(StoreError(format!("it has an unexpected file, {name:?}")));
        }
        // Without this file, RocksDB would start an empty database.
        let lacking = || StoreError("it lacks the file CURRENT".into());
        files.contains(&"CURRENT").then_some(()).ok_or_else(lacking)
    }

    fn lend_cache(&self, bytes: usize) {
        self.cache.lock().set_capacity(self.cache_bytes.saturating_sub(bytes));
    }
}

fn is_database_file(name: &str) -> bool {
    let forms = [("", ".sst"), ("", ".log"), ("MANIFEST-", ""), ("OPTIONS-", "")];
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    name == "CURRENT"
        || forms.iter().any(|(before, after)| {
            name.strip_prefix(before).and_then(|it| it.strip_suffix(after)).is_some_and(is_number)
        })
}

fn failed(error: rocksdb::Error) -> StoreError {
    StoreError(format!("RocksDB: {error}"))
}

#[cfg(test)]
mod freeing;

#[cfg(test)]
mod tests;
