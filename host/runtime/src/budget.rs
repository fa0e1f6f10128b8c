//! Shares `cache_memory` out, so that memory stays flat however many partitions there are.

use std::sync::Arc;

use weir_engine::MergePool;

const MIB: usize = 1 << 20;

/// The shares of `cache_memory`, all in bytes.
#[derive(Debug)]
pub struct Budget {
    /// The cache that all of the instance's stores share.
    pub block_cache: usize,
    /// The write buffers that all of the instance's stores share.
    pub write_buffers: usize,
    pub cache_per_task: usize,
    /// A worker commits early at this size, and waits at it if a commit is under way.
    pub pending_per_worker: usize,
    pub queue_per_partition: usize,
    /// The instance's memory for records that wait for their turns.
    pub merge_pool: Arc<MergePool>,
    merge: usize,
    least_merge: usize,
}

impl Budget {
    /// Counts on one instance having all `tasks` and all `partitions`, as it may after failures.
    pub fn new(total: u64, workers: usize, tasks: usize, partitions: usize) -> Self {
        let percent = |share: u64| usize::try_from(total / 100 * share).unwrap_or(usize::MAX);
        Self {
            block_cache: percent(20),
            write_buffers: percent(20),
            cache_per_task: percent(20) / tasks.max(1),
            // One commit is being sent while the next one grows. Larger ones are no faster.
            pending_per_worker: (percent(15) / 2 / workers.max(1)).clamp(MIB / 4, 16 * MIB),
            queue_per_partition: (percent(10) / partitions.max(1)).clamp(MIB / 16, 8 * MIB),
            merge_pool: MergePool::new(percent(15)),
            merge: percent(15),
            least_merge: percent(2).clamp(1 << 10, MIB / 16),
        }
    }

    /// Returns each partition's fair share, if records may wait in that many.
    pub fn merge_per_partition(&self, partitions: usize) -> usize {
        (self.merge / partitions.max(1)).max(self.least_merge)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_stay_within_the_total_at_any_width() {
        for (workers, tasks) in [(1, 1), (2, 4), (8, 64), (16, 256)] {
            let budget = Budget::new(512 << 20, workers, tasks, 3 * tasks);
            let sum = budget.block_cache
                + budget.write_buffers
                + budget.cache_per_task * tasks
                + budget.pending_per_worker * 2 * workers
                + budget.queue_per_partition * 3 * tasks
                + budget.merge_per_partition(tasks) * tasks;
            assert!(sum <= 512 * MIB, "{budget:?}");
        }
    }
}
