//! The scenarios that only `make chaos` runs.

mod changes;
mod commits;
mod deployments;
mod disks;
mod freezes;
mod membership;
mod moves;
mod offsets;
mod outage;
mod retention;
mod sizes;
mod standbys;
