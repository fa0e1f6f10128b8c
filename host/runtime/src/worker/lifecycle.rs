//! The states of a worker: in its group, and with its producer.

use std::time::Instant;

use weir_kafka::GroupEvent;

/// How a worker stands with its group.
///
/// ```text
/// Joining <-> Settled          either -> Stopping
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// This many assignments must still come before the worker knows its share.
    Joining {
        assignments: u8,
    },
    Settled,
    /// It hands over all of its tasks, and then ends.
    Stopping,
}

impl Phase {
    /// The phase of a worker that is new to the group, or was evicted from it.
    pub const NEW: Self = Self::Joining { assignments: 1 };
    /// After a revocation come the rest of that rebalance, and the one that places the tokens.
    pub const REVOKED: Self = Self::Joining { assignments: 2 };

    /// Moves to `next`, unless the worker is stopping.
    pub fn enter(&mut self, next: Self) {
        if *self != Self::Stopping {
            *self = next;
        }
    }

    /// Notes an assignment.
    pub fn assigned(&mut self) {
        self.enter(match *self {
            Self::Joining { assignments: left @ 2.. } => Self::Joining { assignments: left - 1 },
            _ => Self::Settled,
        });
    }
}

/// An event for which the group stands still until the worker has dealt with it.
pub struct Rebalance {
    pub event: GroupEvent,
    /// When revoked tasks stop running.
    pub hand_over_at: Option<Instant>,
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
