//! Reads from a task record what that task has sent to a repartition topic.

use weir_pipeline::topology::{TopicId, Topology};

use crate::progress::Progress;
use crate::time::NO_TIME;

// Positions in a sender's clock. The first format used position 0.
pub(crate) const IDLE_UNTIL: usize = 1;
pub(crate) const REACHED: usize = 2;

/// What one task's commit says of its writing to a repartition topic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sent {
    /// The latest turn among all that the task has sent. It is kept only where the reader keeps
    /// order.
    pub latest_turn: i64,
    /// The task will send nothing more for windows that end before this.
    pub closed_before: i64,
    /// How far the task's time has followed the clock, for want of input.
    pub idle_until: i64,
    /// How far the task's time has come, by records or by the clock. It is kept only with `idle`.
    pub reached: i64,
}

impl Sent {
    pub const NOTHING: Self =
        Self { latest_turn: NO_TIME, closed_before: 0, idle_until: NO_TIME, reached: NO_TIME };

    pub fn of(topology: &Topology, topic: TopicId, commit: &Progress) -> Self {
        let latest_turn = commit.latest_sent.get(&topology.topics[topic].name);
        let sent = Self { latest_turn: latest_turn.copied().unwrap_or(NO_TIME), ..Self::NOTHING };
        let sender = topology.sender(topic).map(|(id, _)| &topology.operators[id]);
        sender.and_then(|it| commit.clocks.get(&it.key)).map_or(sent, |clock| Self {
            closed_before: clock.closed_before,
            idle_until: clock.time(IDLE_UNTIL),
            reached: clock.time(REACHED),
            ..sent
        })
    }
}
