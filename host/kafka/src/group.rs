//! Membership of the application's consumer group.

use crate::error::KafkaError;
use crate::produce::{Producer, ProducerSpec};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupEvent {
    /// The group stands still after this and the next two, until [`Group::acknowledge`].
    Assigned { tokens: Vec<u32>, member: String },
    /// Offsets can still be committed.
    Revoked(Vec<u32>),
    /// Others may own every token already.
    Lost,
    /// The answer to [`Group::renew`].
    Renewed { accepted: bool },
}

/// One member of the application's consumer group. Dropping it leaves the group.
pub trait Group: Send {
    fn poll(&mut self) -> Result<Option<GroupEvent>, KafkaError>;
    fn acknowledge(&mut self) -> Result<(), KafkaError>;
    /// Asks for word that the coordinator has restarted this member's session timer since this
    /// call. The answer comes as [`GroupEvent::Renewed`].
    fn renew(&mut self, member: &str);
    /// A producer that commits offsets as this member.
    fn producer(&self, spec: ProducerSpec) -> Box<dyn Producer>;
}
