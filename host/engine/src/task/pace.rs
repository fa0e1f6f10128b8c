//! Keeps a writer from running so far ahead of the others that its readers must drop its records
//! and fetch them again. It goes by bytes and not by time, and it changes no result.

use weir_pipeline::topology::{StageId, TopicId};

use crate::config::TaskConfig;
use crate::input::Pick;
use crate::progress::Progress;
use crate::step::Produced;
use crate::survey::{Frontier, TopicOutlook};
use crate::time::NO_TIME;

/// Into how many parts the allowance is tracked.
const PARTS: usize = 64;

/// How far one stage is ahead of the other writers of one topic.
pub(super) struct Pace {
    pub topic: TopicId,
    /// The latest turn of all that the task has ever sent.
    pub latest_turn: i64,
    allowance: usize,
    /// What was sent and may still wait for other writers.
    sent: Vec<SentPart>,
    /// The frontier of the other writers that are moving.
    others: Frontier,
}

struct SentPart {
    turn: i64,
    round: u64,
    bytes: usize,
}

impl Pace {
    /// Makes a pace for each topic that the stage writes and whose reader keeps order.
    pub fn of_stage(config: &TaskConfig, stage: StageId, progress: &Progress) -> Vec<Self> {
        let topology = &*config.topology;
        let layout = &*config.layout;
        let Some(merge_bytes) = config.merge_bytes else { return Vec::new() };
        let pace = |topic: TopicId| {
            // The allowance is this writer's share of its readers' buffers.
            let buffers = merge_bytes.saturating_mul(layout.topics[topic] as usize);
            let allowance = buffers / layout.stages[stage].max(1) as usize;
            let latest = progress.latest_sent.get(&topology.topics[topic].name);
            let latest_turn = latest.copied().unwrap_or(NO_TIME);
            Self { topic, latest_turn, allowance, sent: Vec::new(), others: Frontier::UNKNOWN }
        };
        config.ordered_outputs(stage).into_iter().map(pace).collect()
    }

    /// Notes what a step has sent. A step without `picks` had `tick_turn`.
    pub fn note(&mut self, produced: &[Produced], picks: &[Pick], tick_turn: i64, round: u64) {
        let topic = self.topic;
        for part in produced.iter().filter(|it| it.topic == topic && !it.records.is_empty()) {
            let causes = part.places.iter().filter_map(|place| picks.get(place.input as usize));
            let turn = causes.map(|pick| pick.turn).max().unwrap_or(tick_turn);
            self.latest_turn = self.latest_turn.max(turn);
            self.add(turn, round, part.records.bytes());
        }
    }

    fn add(&mut self, turn: i64, round: u64, bytes: usize) {
        match self.sent.last_mut().filter(|last| last.bytes <= self.allowance / PARTS) {
            Some(last) => *last = SentPart { turn, round, bytes: last.bytes + bytes },
            None => self.sent.push(SentPart { turn, round, bytes }),
        }
        self.forget_cleared();
    }

    pub fn hear(&mut self, outlook: &TopicOutlook, task: u32) {
        let others = (0..).zip(&outlook.writers).filter(|&(id, it)| id != task && !it.has_stalled);
        let nothing = Frontier::finished(outlook.frontier.round);
        self.others = others.map(|(_, writer)| writer.frontier).fold(nothing, Frontier::and);
        self.forget_cleared();
    }

    fn forget_cleared(&mut self) {
        // A tie counts as cleared, or writers at one time would all wait for each other.
        self.sent.retain(|part| !self.others.clears(part.turn - 1, part.round));
    }

    /// Returns whether this writer must let the others catch up. The slowest writer never must.
    ///
    /// One limit, for stopping and for going on, keeps the writers abreast. With two they spread
    /// out, and then only the last few run, each no faster than its own fetches.
    pub fn is_ahead(&self) -> bool {
        let ahead = self.sent.iter().filter(|part| part.turn > self.others.time);
        ahead.map(|part| part.bytes).sum::<usize>() > self.allowance
    }

    /// Returns whether this writer may soon be ahead. Only the others' commits can change that, so
    /// it needs no survey of any certain round.
    pub fn needs_surveys(&self) -> bool {
        self.sent.iter().map(|part| part.bytes).sum::<usize>() > self.allowance / 2
    }
}
