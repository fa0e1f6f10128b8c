//! What stays the same for as long as an instance stays in its group.

use std::time::Duration;

use weir_pipeline::config::Guarantee;

use crate::budget::Budget;

/// The settings of one membership. A deployment that changes any of them makes the instance rejoin.
pub struct Settings {
    /// The application's name, which is also its group's.
    pub application: String,
    pub guarantee: Guarantee,
    pub failover_timeout: Duration,
    /// How many tasks the application has.
    pub tasks: u32,
    /// The name of the topic `APP.assignment`.
    pub assignment: String,
    /// The name of the topic `APP.tokens`.
    pub tokens: String,
    /// The name of the topic `APP.tasks`.
    pub task_records: String,
    /// The instance's id, which is the same after a restart.
    pub instance: String,
    /// Whether the group keeps the instance's tasks for it while it restarts.
    pub static_membership: bool,
    pub workers: usize,
    pub budget: Budget,
}

impl Settings {
    pub fn member_name(&self, worker: usize) -> String {
        format!("{}.{}.{worker}", self.application, self.instance)
    }

    pub fn transactional_id(&self, worker: usize) -> Option<String> {
        (self.guarantee == Guarantee::ExactlyOnce).then(|| self.member_name(worker))
    }
}
