//! The stores that a query reads, and what it must wait for first.

use std::sync::{Arc, Weak};

use crate::state::directory::Claim;

use weir_engine::query::Changed;
use weir_engine::{Progress, Stores};
use weir_kafka::{Offsets, Partition};
use weir_pipeline::topology::StoreSpec;

use super::lease::Lease;
use crate::deployment::Deployment;
use crate::sys::{self, wall_ms};

/// The stores of an open task. They hold only what Kafka has committed.
pub(crate) struct Served {
    /// The deployment that made the last commit, and so can read the stores.
    pub deployment: Arc<Deployment>,
    pub stores: Stores,
    pub progress: Progress,
    pub lease: Arc<Lease>,
    pub claim: Weak<Claim>,
    /// When it opened or last committed, in epoch milliseconds.
    pub current_at: i64,
}

impl Served {
    /// Returns the same stores as a standby, for queries that accept stale state.
    pub(super) fn as_standby(&self) -> Standby {
        Standby {
            deployment: Arc::clone(&self.deployment),
            stores: self.stores.clone(),
            progress: self.progress.clone(),
            lag: None,
            caught_up_at: if self.lease.holds_at(sys::now()) { wall_ms() } else { self.current_at },
        }
    }
}

/// A copy of a task's stores, which follows its changelogs.
pub struct Standby {
    pub(crate) deployment: Arc<Deployment>,
    pub(crate) stores: Stores,
    /// The stores hold at least this much.
    pub(crate) progress: Progress,
    /// How many changelog records the copy is behind, if that is known.
    pub lag: Option<u64>,
    /// When it last had everything, in epoch milliseconds.
    pub(crate) caught_up_at: i64,
}

impl Standby {
    /// Returns the milliseconds since the copy last had everything.
    pub fn age_ms(&self) -> u64 {
        wall_ms().saturating_sub(self.caught_up_at).max(0) as u64
    }
}

/// The global tables as queries see them, with the offsets that they have reached.
pub(crate) struct Global {
    pub deployment: Arc<Deployment>,
    pub stores: Stores,
    pub offsets: Offsets,
}

/// What Kafka may have committed, though the stores lack it.
#[derive(Default)]
pub(crate) enum Changing {
    #[default]
    Nothing,
    Only(Changed),
    Anything,
}

/// A task's stores, for as long as a query reads them.
pub struct Reading<'a> {
    /// The deployment whose topology describes the stores.
    pub deployment: &'a Arc<Deployment>,
    /// The stores, which hold only what Kafka has committed.
    pub stores: &'a Stores,
    /// How far the stores reach into the task's inputs.
    pub progress: &'a Progress,
    pub(crate) changing: &'a Changing,
    /// The copy that is being read, if the task's owner is not the one that answers.
    pub standby: Option<&'a Standby>,
    /// The offsets of the global tables, whose `progress` is empty.
    pub global: Option<&'a Offsets>,
}

impl Reading<'_> {
    /// Whether a read of `key`, or with `None` of any rows, must wait for the commit under way.
    /// Whoever has seen a result in Kafka must not then be told of an older state.
    pub fn must_wait(&self, store: &StoreSpec, key: Option<&[u8]>) -> bool {
        match (self.changing, key) {
            (Changing::Nothing, _) => false,
            (Changing::Only(changed), Some(key)) => changed.covers(store, key),
            _ => true,
        }
    }

    /// Whether the stores reflect all that the record at `offset` of an input has caused.
    pub fn reflects(&self, topic: &str, partition: u32, offset: i64) -> bool {
        let next = match self.global {
            Some(offsets) => offsets.get(&Partition::new(topic, partition)),
            None => self.progress.offsets.get(topic),
        };
        next.is_some_and(|&next| next > offset)
            && !weir_engine::query::is_mid_record(self.deployment.topology(), topic, self.progress)
    }
}

/// Why this instance cannot answer for a partition now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// The partition belongs to another instance, or is moving or restoring.
    NotHere,
    /// The group may have given the partition to another instance.
    LeaseLapsed,
}
