//! What a task and its *feed*, the caller's reader of one input partition, tell each other.

/// How far the reading of one input has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// All before this offset has been pushed, or is no record.
    pub next_offset: Option<i64>,
    /// Whether the topic seems to have no more for now. That is no proof, so it is enough only for
    /// a stage that needs no order.
    pub caught_up: bool,
    /// Whether it has been caught up for the pipeline's `idle` time.
    pub idle: bool,
}

/// What a task needs next from one of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    /// The task has enough for now.
    Nothing,
    /// The task wants the records that follow the last one pushed.
    More,
    /// The task wants the records from this offset on, which may have been pushed before.
    From(i64),
}
