//! The states of a worker: in its group, and with its producer.

use std::time::Instant;

/// How a worker stands with its group.
///
/// ```text
/// Joining <-> Settled          either -> Stopping
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// It has no place in the assignment, or its first tasks are still on their way.
    Joining,
    Settled,
    /// It hands over all of its tasks, and then ends.
    Stopping,
}

impl Phase {
    /// Moves to `next`, unless the worker is stopping.
    pub fn enter(&mut self, next: Self) {
        if *self != Self::Stopping {
            *self = next;
        }
    }
}

/// What a worker's producer is doing.
///
/// ```text
/// Connecting -> Ready -> Committing -> Connecting
/// ```
#[derive(PartialEq, Eq)]
pub enum ProducerState {
    Connecting {
        since: Instant,
    },
    Ready,
    /// It commits these tasks.
    Committing(Vec<u32>),
}
