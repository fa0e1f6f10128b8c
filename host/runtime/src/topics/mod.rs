//! The application's topics: which of its own it needs, and how they are made, checked and read.

pub mod acl;
pub mod matching;

pub(crate) mod changelog_writer;
pub(crate) mod plan;
pub(crate) mod reading;
pub(crate) mod retention;
pub(crate) mod routes;
pub(crate) mod trim;

mod durability;
mod fit;
mod internal;
mod ownership;
mod provide;

pub use self::durability::Replication;
pub(crate) use self::fit::users_topics;
pub use self::fit::{Fitted, fit};
pub use self::internal::{
    InternalTopic, PREFERENCES, Role, all, external, for_rerouting, nominal_layout,
};
pub(crate) use self::internal::{first_partition, for_each_task, of_tasks, required, to_reroute};
pub(crate) use self::ownership::Ownership;
pub(crate) use self::provide::{Found, present};
pub use self::provide::{adopt, provide};
