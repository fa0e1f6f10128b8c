//! Keeps a writer from running so far ahead of the others that its readers must drop its records
//! and fetch them again. It goes by bytes and not by time, so it costs no speed on a backlog, and
//! it changes no result.

use weir_pipeline::topology::TopicId;

use crate::survey::{Frontier, Outlook};

/// Into how many parts the allowance is tracked.
const PARTS: usize = 64;

pub(super) struct Pace {
    pub topic: TopicId,
    allowance: usize,
    /// What was sent and may still wait for other writers.
    sent: Vec<Part>,
    /// Of the other writers that are moving.
    others: Frontier,
}

struct Part {
    turn: i64,
    round: u64,
    bytes: usize,
}

impl Pace {
    pub fn new(topic: TopicId, allowance: usize) -> Self {
        Self { topic, allowance, sent: Vec::new(), others: Frontier::UNKNOWN }
    }

    pub fn add(&mut self, turn: i64, round: u64, bytes: usize) {
        match self.sent.last_mut().filter(|last| last.bytes <= self.allowance / PARTS) {
            Some(last) => *last = Part { turn, round, bytes: last.bytes + bytes },
            None => self.sent.push(Part { turn, round, bytes }),
        }
        self.forget_cleared();
    }

    pub fn hear(&mut self, outlook: &Outlook, task: u32) {
        let others = (0..).zip(&outlook.writers).filter(|&(id, it)| id != task && !it.has_stalled);
        let nothing = Frontier::finished(outlook.frontier.round);
        self.others = others.map(|(_, writer)| writer.frontier).fold(nothing, Frontier::and);
        self.forget_cleared();
    }

    fn forget_cleared(&mut self) {
        // A tie counts as cleared, or writers at one time would all wait for each other.
        self.sent.retain(|part| !self.others.clears(part.turn - 1, part.round));
    }

    /// Whether it must let the others catch up. The slowest writer never must.
    pub fn is_ahead(&self) -> bool {
        let ahead = self.sent.iter().filter(|part| part.turn > self.others.time);
        ahead.map(|part| part.bytes).sum::<usize>() > self.allowance
    }

    /// The round of which a survey would tell whether it is ahead, if it may soon be.
    pub fn wanted_survey(&self) -> Option<u64> {
        let bytes: usize = self.sent.iter().map(|part| part.bytes).sum();
        self.sent.last().filter(|_| bytes > self.allowance / 2).map(|part| part.round)
    }
}
