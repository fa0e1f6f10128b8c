//! Membership of the application's consumer group, which tells who is alive and fences who is not.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::error::KafkaError;
use crate::produce::{Producer, ProducerSpec};

/// What the group tells a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupEvent {
    /// The member has come through a rebalance, as every member does when one comes or goes.
    Joined {
        /// The group's id for the member, which changes when it joins afresh.
        member: String,
        /// Rises with each rebalance.
        generation: i32,
        /// Whether the group has chosen this member to assign the tasks.
        leads: bool,
    },
    /// The coordinator has answered [`Group::renew`].
    Renewed {
        /// Whether it still counts the member as one of the group.
        accepted: bool,
    },
}

/// One member of the application's consumer group. Dropping it leaves the group.
pub trait Group: Send {
    /// Returns the next event, without waiting. The member joins no rebalance until it is polled.
    fn poll(&mut self) -> Result<Option<GroupEvent>, KafkaError>;
    /// Asks for word that the coordinator has restarted this member's session timer since this
    /// call. The answer comes as [`GroupEvent::Renewed`].
    fn renew(&mut self, member: &str);
    /// Makes a producer that commits offsets as this member.
    fn producer(&self, spec: ProducerSpec) -> Box<dyn Producer>;
    /// Makes a way for another thread to list the group's members.
    fn census(&self) -> Arc<dyn Census>;
}

/// Lists the group's members, on behalf of one of them.
pub trait Census: Send + Sync {
    /// Asks that member's own coordinator. It fails unless the member is among those listed.
    fn take(&self) -> Result<Members, KafkaError>;
}

/// Who is in the group.
#[derive(Clone, Debug)]
pub struct Members {
    /// Their ids.
    pub ids: BTreeSet<String>,
    /// The generation of the member that asked.
    pub generation: i32,
    /// Whether no rebalance is under way. Only its end stores who has left, so until then a new
    /// coordinator could bring them back.
    pub is_stable: bool,
}
