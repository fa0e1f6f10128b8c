//! Room on disk for the commands that copy an application's state.

use std::sync::Arc;

use weir_common::Error;
use weir_pipeline::config::Pipeline;
use weir_rocksdb::RocksDb;
use weir_runtime::{RuntimeError, Scratch};

/// About this many stores share the write buffers.
const STORES: usize = 16;

/// Makes a directory under `TMPDIR`, whose stores take their shares of `cache_memory`.
pub fn make(pipeline: &Pipeline) -> Result<Scratch, Error> {
    crate::run::keep_files_private();
    crate::run::raise_file_limit();
    let share = pipeline.cache_memory_bytes as usize / 5;
    let factory = RocksDb::new(share, share, STORES).map_err(RuntimeError::from)?;
    Ok(Scratch::new(Arc::new(factory), tempfile::TempDir::with_prefix("weir-"))?)
}
