//! Closes a queue during a drain, at once or at a certain turn.

/// Which of a queue's records its stage may take.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gate {
    pub state: GateState,
    /// The queue has come as far as this limit, and takes nothing more unless the limit moves.
    pub stopped_at: Option<i64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum GateState {
    #[default]
    Open,
    Closed,
    /// The gate is open to turns before a limit, and closed until a survey has told that limit.
    Limited(Option<Limit>),
}

/// The turn at which a drain stops its inputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Limit {
    pub time: i64,
    /// The first round after a record with that turn was known to exist.
    pub round: u64,
}

impl Gate {
    /// Makes an open gate that remembers where a drain had stopped its queue. A task may open in
    /// the middle of a drain, and must then stay where its commit said.
    pub fn restored(stopped_at: Option<i64>) -> Self {
        Self { state: GateState::Open, stopped_at }
    }

    pub fn is_closed(self) -> bool {
        self.state == GateState::Closed
    }

    #[inline]
    pub fn stopped_at(self) -> Option<i64> {
        self.stopped_at.filter(|_| matches!(self.state, GateState::Limited(_)))
    }

    #[inline]
    pub fn admits(self, turn: i64) -> bool {
        match self.state {
            GateState::Open => true,
            GateState::Limited(Some(Limit { time, .. })) => {
                turn < time && self.stopped_at < Some(time)
            }
            GateState::Closed | GateState::Limited(None) => false,
        }
    }
}
