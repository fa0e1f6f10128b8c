//! Membership of the application's consumer group.

use crate::error::KafkaError;
use crate::produce::{Producer, ProducerSpec};

/// What the group tells a member. After any event but `Renewed`, the group stands still until
/// [`Group::acknowledge`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupEvent {
    /// The member has been given tokens.
    Assigned {
        /// The partitions of the tokens' topic that it gains.
        tokens: Vec<u32>,
        /// The group's id for the member, which changes when it joins afresh.
        member: String,
    },
    /// The member must give up these tokens. It can still commit offsets.
    Revoked(Vec<u32>),
    /// The member was evicted, and others may own every token already.
    Lost,
    /// The coordinator has answered [`Group::renew`].
    Renewed {
        /// Whether it still counts the member as one of the group.
        accepted: bool,
    },
}

/// One member of the application's consumer group. Dropping it leaves the group.
pub trait Group: Send {
    /// Returns the next event, without waiting.
    fn poll(&mut self) -> Result<Option<GroupEvent>, KafkaError>;
    /// Tells the group that the last event has been dealt with, so that the rebalance goes on.
    fn acknowledge(&mut self) -> Result<(), KafkaError>;
    /// Asks for word that the coordinator has restarted this member's session timer since this
    /// call. The answer comes as [`GroupEvent::Renewed`].
    fn renew(&mut self, member: &str);
    /// Makes a producer that commits offsets as this member.
    fn producer(&self, spec: ProducerSpec) -> Box<dyn Producer>;
}
