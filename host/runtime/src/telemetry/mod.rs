//! What an instance shows of its work: metrics, status and taps.

pub mod metrics;
pub mod retention;
pub mod status;
pub mod taps;

pub(crate) mod counts;

use std::sync::Arc;

use self::metrics::Metrics;
use self::status::Status;
use self::taps::Taps;
use crate::roster::Roster;

/// All that an instance counts and reports. It lasts through rejoins.
pub struct Telemetry {
    /// What the instance has counted and timed.
    pub metrics: Metrics,
    /// What the instance is doing now.
    pub status: Status,
    /// The taps that are open.
    pub taps: Taps,
}

impl Telemetry {
    pub(crate) fn new(roster: Arc<Roster>) -> Self {
        Self { metrics: Metrics::default(), status: Status::new(roster), taps: Taps::default() }
    }
}
