//! The options that all of an instance's databases share.

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, DBCompressionType, DBRecoveryMode, LogLevel,
    Options,
};
use weir_engine::store::StoreError;

use crate::failed;

/// How many files gather in level 0 before they are compacted.
///
/// Each merge rewrites the whole level below, and write buffers are small. At RocksDB's default of
/// four, merging takes two fifths of the CPU time once state outgrows the cache.
pub const FILES_TO_MERGE: i32 = 12;

pub struct Tuning {
    pub database: Options,
    /// For the file that a write buffer becomes.
    pub small_file: Options,
    /// The size at which a write buffer is full.
    pub buffer_bytes: usize,
}

impl Tuning {
    pub fn new(cache: &Cache, buffer_bytes: usize) -> Result<Self, StoreError> {
        let mut tables = BlockBasedOptions::default();
        tables.set_block_cache(cache);
        tables.set_bloom_filter(10.0, false);
        tables.set_cache_index_and_filter_blocks(true);
        tables.set_pin_l0_filter_and_index_blocks_in_cache(true);

        let mut small_file =
            Options::default().get_options_from_string("allow_fallocate=false").map_err(failed)?;
        small_file.set_block_based_table_factory(&tables);
        // The newest files are soon rewritten.
        small_file.set_compression_type(DBCompressionType::None);
        // Each database keeps such buffers, which otherwise grow to a megabyte.
        small_file.set_writable_file_max_buffer_size(64 << 10);

        // A large file of small rows has megabytes of filter. In one block, a lookup that misses the
        // cache would read all of that.
        tables.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
        tables.set_partition_filters(true);
        tables.set_pin_top_level_index_and_filter(true);
        let mut database = small_file.clone();
        database.set_block_based_table_factory(&tables);
        database.create_if_missing(true);
        // It tells RocksDB how large a file of level 0 is.
        database.set_write_buffer_size(buffer_bytes);
        database.set_arena_block_size(64 << 10);
        database.set_level_zero_file_num_compaction_trigger(FILES_TO_MERGE);
        database.set_compression_per_level(&[DBCompressionType::None, DBCompressionType::Lz4]);
        database.set_target_file_size_base(32 << 20);
        database.set_max_file_opening_threads(1);
        // A directory of 0.1.0 has a log, whose tail may be lost.
        database.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
        database.set_log_level(LogLevel::Warn);
        database.set_keep_log_file_num(2);
        database.set_stats_dump_period_sec(0);
        database.set_stats_persist_period_sec(0);
        Ok(Self { database, small_file, buffer_bytes })
    }
}
