//! One input of a stage: the records that have arrived, and what is known of those to come.

use std::collections::VecDeque;
use std::sync::Arc;

use weir_pipeline::topology::{Op, OperatorId, StageId, TopicId};

use super::arrival::{Arrival, foreign_record};
use super::decoders::Decoders;
use super::feed::{Demand, Position};
use super::gate::Gate;
use super::merge::Merge;
use crate::bundle::{self, first_row, index_of, record_of};
use crate::config::TaskConfig;
use crate::envelope::DETOUR_WRITER;
use crate::failure::TaskError;
use crate::guest::Guest;
use crate::progress::{InputProgress, Progress};
use crate::record::Input;
use crate::survey::{Frontier, Milestones, Survey, TopicOutlook, WriterStatus};
use crate::time::NO_TIME;

/// A queue is kept this short, so that what the stage reads is still in the CPU's cache.
const READ_AHEAD_BYTES: usize = 64 << 10;

/// How a queue's stage treats it, under one deployment.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rules {
    pub is_source: bool,
    /// Whether the stage takes a record only once no earlier one can come.
    pub is_ordered: bool,
    /// See [`weir_pipeline::topology::InputOrder::depth`].
    pub depth: u32,
    pub is_on_cycle: bool,
    /// How many tasks write the topic, if it is a repartition.
    senders: u32,
    /// Whether surveys tell which windows the writers have closed.
    pub follows_closings: bool,
    /// Whether surveys tell how far the writers have been idle.
    pub follows_idleness: bool,
    /// Whether this is a source whose records' turns travel on to a stage that keeps order.
    pub sends_turns: bool,
    /// How far to read for the next record with a time, where other inputs or stages depend on that.
    lookahead_bytes: usize,
    batch_rows: usize,
}

/// The records of one topic that a stage has yet to take.
///
/// Those of a repartition topic are taken out of their [bundles](bundle), and have row offsets here.
pub(crate) struct Queue {
    pub topic: TopicId,
    pub reader: OperatorId,
    pub(crate) rules: Rules,
    arrivals: VecDeque<Arrival>,
    /// How many rows of the first arrival are done.
    pub(crate) done: usize,
    pub position: Position,
    /// The row offset at which the task was opened.
    first_row: i64,
    rows_per_record: u16,
    /// The turn of the last record that was taken and had a time.
    pub(crate) time: i64,
    /// The merge of a repartition's writers, which records pass before they join `arrivals`.
    merge: Option<Merge>,
    surveys: Milestones<Arc<TopicOutlook>>,
    /// The first round after all that has been pushed was seen.
    pub(crate) round: u64,
    pub(crate) gate: Gate,
    /// Whether the stage has sent too much that its readers cannot take yet.
    pub(crate) is_ahead: bool,
    /// Since when a record has waited for this queue, by the wall clock.
    pub(crate) awaited_since: Option<i64>,
}

impl Queue {
    pub(crate) fn new(
        config: &TaskConfig,
        stage: StageId,
        (reader, topic): (OperatorId, TopicId),
        progress: &Progress,
    ) -> Self {
        let name = &config.topology.topics[topic].name;
        let next_offset = progress.offsets.get(name).copied();
        let InputProgress { time, taken, stopped_at, rows_per_record, .. } =
            progress.inputs.get(name).unwrap_or(InputProgress::NONE).clone();
        let first_row = progress.next_row_in(name);
        let mut queue = Self {
            topic,
            reader,
            rules: Rules::default(),
            arrivals: VecDeque::new(),
            done: 0,
            position: Position { next_offset, ..Position::default() },
            first_row,
            rows_per_record,
            time,
            merge: (!taken.is_empty()).then(|| Merge::new(first_row, &taken)),
            surveys: Milestones::default(),
            round: 0,
            gate: Gate::restored(stopped_at),
            is_ahead: false,
            awaited_since: None,
        };
        queue.configure(config, stage);
        queue
    }

    fn configure(&mut self, config: &TaskConfig, stage: StageId) {
        let topology = &*config.topology;
        let order = &config.topology.input_order[self.topic];
        let is_source = matches!(topology.operators[self.reader].op, Op::Source(_));
        let is_ordered = config.is_ordered(stage);
        let send = topology.sender(self.topic).filter(|_| config.merge_bytes.is_some());
        let has_others = topology.inputs(&topology.stages[stage]).nth(1).is_some();
        let budget = config.merge_bytes.unwrap_or(usize::MAX);
        let senders =
            send.map_or(0, |(id, _)| config.layout.stages[topology.stage_of_operators()[id]]);
        let sends_turns = is_source && is_ordered && !config.ordered_outputs(stage).is_empty();
        self.rules = Rules {
            sends_turns,
            senders,
            is_on_cycle: order.is_on_cycle,
            is_source,
            is_ordered,
            depth: order.depth,
            follows_closings: send.is_some_and(|(_, it)| it.announce_closed && !it.mark_closed),
            follows_idleness: send.is_some_and(|(_, it)| it.announce_idle),
            lookahead_bytes: if sends_turns || (is_ordered && has_others) {
                budget.max(READ_AHEAD_BYTES)
            } else {
                0
            },
            batch_rows: config.batch_rows.max(1),
        };
        let mut awaited = Vec::new();
        if send.is_some() && is_ordered {
            awaited.extend(0..senders);
            awaited.extend(config.detours(stage).contains(&self.topic).then_some(DETOUR_WRITER));
            let start = self.first_unpushed_row();
            self.merge.get_or_insert_with(|| Merge::new(start, &Default::default()));
        }
        self.merge
            .iter_mut()
            .for_each(|merge| merge.configure(&awaited, &config.merge_pool, budget));
        self.release();
    }

    /// Takes over the records and the position of an earlier deployment's queue.
    pub(crate) fn continue_from(&mut self, old: Self, config: &TaskConfig, stage: StageId) {
        let topic = self.topic;
        let reader = self.reader;
        // Other inputs may feed it now, of which earlier surveys say nothing.
        let surveys = Milestones::default();
        let gate = Gate::default();
        *self = Self { topic, reader, surveys, gate, is_ahead: false, awaited_since: None, ..old };
        self.arrivals.iter_mut().for_each(|arrival| arrival.is_stale = true);
        self.configure(config, stage);
    }

    /// Queues records. `round` is the first round of surveys that will begin from now on.
    pub(crate) fn push(
        &mut self,
        mut input: Input,
        round: u64,
        config: &TaskConfig,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<(), TaskError> {
        let Some(&last) = input.offsets.last() else { return Ok(()) };
        input.round = self.surveys.round_after(last).map_or(round, |known| known.min(round));
        self.round = self.round.max(input.round);
        if !self.rules.is_source {
            let partition = input.partition;
            let records = input.offsets.len();
            input = bundle::unbundle(input, self.first_row).map_err(|offset| {
                foreign_record(&config.topology, self.topic, partition, offset)
            })?;
            let done = input.offsets.first().map_or(0, |&row| index_of(row));
            self.rows_per_record = ((usize::from(done) + input.offsets.len()) / records) as u16;
        }
        if let Some(merge) = &mut self.merge {
            merge.push(&input, &config.topology, self.topic)?;
            merge.pass(first_row(last + 1));
            self.release();
        } else if !input.offsets.is_empty() {
            let arrival = Arrival::new(config, self.reader, self.topic, input, None, guest, now)?;
            self.arrivals.push_back(arrival);
            self.bound_untimed();
        }
        self.position.next_offset = self.position.next_offset.max(Some(last + 1));
        Ok(())
    }

    pub(crate) fn set_position(&mut self, position: Position) {
        let next_offset = self.position.next_offset.max(position.next_offset);
        self.position = Position { next_offset, ..position };
        if let Some((merge, offset)) = self.merge.as_mut().zip(position.next_offset) {
            merge.pass(first_row(offset));
            self.release();
        }
    }

    pub(crate) fn hear(&mut self, survey: &Survey, config: &TaskConfig) {
        let name = &config.topology.topics[self.topic].name;
        let end = config.partition.and_then(|partition| survey.end(name, partition));
        if let Some((outlook, end)) = survey.topic(name).zip(end) {
            let position = self.next_offset().unwrap_or(0);
            self.surveys.add(end, survey.round, Arc::clone(outlook), position);
            self.release();
        }
    }

    fn release(&mut self) {
        let surveys = &self.surveys;
        let is_ordered = self.rules.is_ordered;
        let frontier = |offset| match surveys.at(record_of(offset)) {
            // The merge is left from a deployment that needed order. It only has to skip what is
            // done.
            _ if !is_ordered => Frontier::finished(u64::MAX),
            outlook => outlook.map_or(Frontier::UNKNOWN, |outlook| outlook.frontier),
        };
        self.merge.iter_mut().for_each(|merge| merge.release(self.rules.batch_rows, frontier));
    }

    pub(crate) fn demand(&mut self) -> Demand {
        if let Some(merge) = &mut self.merge {
            let demand = merge.demand(self.position.caught_up);
            self.position.caught_up &= !matches!(demand, Demand::From(_));
            return demand;
        }
        let looks_ahead = || self.has_provisional_head() && self.has_room_to_look_ahead();
        if self.bytes() < READ_AHEAD_BYTES || looks_ahead() {
            Demand::More
        } else {
            Demand::Nothing
        }
    }

    /// Rows that are done do not count, or a record's place would depend on the batch that it came in.
    fn has_room_to_look_ahead(&self) -> bool {
        let done = self.arrivals.front().map_or(0, |first| first.bytes_before(self.done));
        self.bytes().saturating_sub(done) < self.rules.lookahead_bytes
    }

    /// Decodes the next records with this deployment's formats and selectors. Call it before a
    /// pick.
    pub(crate) fn refresh(
        &mut self,
        config: &TaskConfig,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<(), TaskError> {
        let reader = self.reader;
        let topic = self.topic;
        let mut decode = |input, held| Arrival::new(config, reader, topic, input, held, guest, now);
        if let Some(merge) = self.merge.as_mut().filter(|it| it.has_released())
            && self.arrivals.is_empty()
        {
            self.arrivals.push_back(decode(merge.take_released(), None)?);
            self.release();
        }
        let mut index = 0;
        while let Some(arrival) = self.arrivals.get_mut(index) {
            if (arrival.is_stale || arrival.awaited.as_ref().is_some_and(Decoders::are_ready))
                && (self.rules.is_ordered || !self.gate.is_closed())
            {
                let decoders = arrival.awaited.take().filter(|_| !arrival.is_stale);
                // If this fails, the rows must not pass for decoded.
                arrival.is_stale = true;
                let first_row = if index == 0 { self.done } else { 0 };
                *arrival = decode(arrival.input_from(first_row), decoders)?;
                self.done -= first_row;
                self.bound_untimed();
            }
            // Records without a time at its end take their turns from the next arrival.
            let arrival = &self.arrivals[index];
            if arrival.is_raw() || !arrival.is_provisional(arrival.len() - 1) {
                break;
            }
            index += 1;
        }
        let is_blind = || !self.has_room_to_look_ahead() || self.has_raw();
        if self.awaited_since.is_some() && self.has_provisional_head() && is_blind() {
            self.arrivals[0].bound_provisional(NO_TIME);
        }
        Ok(())
    }

    /// Gives untimed records no later turn than the next one with a time.
    fn bound_untimed(&mut self) {
        let mut next_turn = None;
        for arrival in self.arrivals.iter_mut().rev() {
            next_turn.into_iter().for_each(|turn| arrival.bound_provisional(turn));
            next_turn = arrival.first_timed_turn().or(next_turn).filter(|_| !arrival.is_raw());
        }
    }

    /// Whether some records are at hand whose times are not known yet.
    pub(crate) fn has_raw(&self) -> bool {
        self.arrivals.iter().any(Arrival::is_raw)
    }

    fn has_provisional_head(&self) -> bool {
        self.head().is_some_and(|first| first.is_provisional(self.done))
    }

    /// The first arrival, unless its next record cannot be read yet.
    pub(crate) fn head(&self) -> Option<&Arrival> {
        self.arrivals.front().filter(|first| !first.is_raw() && first.newer != Some(self.done))
    }

    pub(crate) fn first_arrival(&self) -> &Arrival {
        &self.arrivals[0]
    }

    /// The turn of a row of the first arrival, if `time` is that of the last one with a time.
    #[inline]
    pub(crate) fn turn_of(&self, arrival: &Arrival, row: usize, time: i64) -> i64 {
        if self.rules.is_source { arrival.turns[row].max(time) } else { arrival.turns[row] }
    }

    pub fn needs_schema(&self) -> bool {
        self.arrivals.front().is_some_and(|first| first.awaited.is_some())
    }

    /// Whether no record is at hand, readable or not.
    pub(crate) fn is_drawn_down(&self) -> bool {
        self.arrivals.is_empty() && !self.merge.as_ref().is_some_and(Merge::has_released)
    }

    /// The turn of the first record that waits for other writers.
    pub(crate) fn first_waiting(&self) -> Option<i64> {
        self.merge.as_ref()?.first_turn()
    }

    pub(crate) fn waits_for_writers(&self) -> bool {
        self.merge.as_ref().is_some_and(Merge::is_waiting)
    }

    pub fn is_empty(&self) -> bool {
        self.is_drawn_down() && self.first_waiting().is_none()
    }

    pub fn bytes(&self) -> usize {
        self.arrivals.iter().map(|arrival| arrival.bytes).sum()
    }

    /// What is known of the records that have not been pushed.
    pub(crate) fn frontier(&self) -> Frontier {
        let pushed = self.position.next_offset.unwrap_or(0);
        let offset = self.merge.as_ref().map_or(pushed, |merge| record_of(merge.known_until()));
        self.surveys.at(offset).map_or(Frontier::UNKNOWN, |outlook| outlook.frontier)
    }

    /// The task that its records wait for, if that is one upstream.
    pub(crate) fn held_by(&self) -> Option<u32> {
        self.surveys.latest()?.frontier.held_by
    }

    /// Returns the topic's writers, as of commits of which every record is done here.
    pub(crate) fn settled_writers(&self) -> &[WriterStatus] {
        let outlook = self.surveys.at(self.next_offset().unwrap_or(0));
        outlook.map_or(&[], |it| &it.writers[..it.writers.len().min(self.rules.senders as usize)])
    }

    /// Where to resume, once all that is done has been committed.
    pub fn next_offset(&self) -> Option<i64> {
        if self.rules.is_source {
            let first = self.arrivals.front().map(|arrival| arrival.offsets[self.done]);
            return first.or(self.position.next_offset);
        }
        self.position.next_offset.map(|_| record_of(self.next_row()))
    }

    /// The least row offset that is not done, in a repartition topic.
    fn next_row(&self) -> i64 {
        let first = self.arrivals.front().map(|arrival| &arrival.offsets[self.done..]);
        let Some(merge) = &self.merge else {
            return first.map_or(self.first_unpushed_row(), |offsets| offsets[0]);
        };
        let later = self.arrivals.iter().skip(1).flat_map(|arrival| &arrival.offsets);
        first.into_iter().flatten().chain(later).copied().fold(merge.least_offset(), i64::min)
    }

    fn first_unpushed_row(&self) -> i64 {
        first_row(self.position.next_offset.unwrap_or(0)).max(self.first_row)
    }

    /// Marks the next record, which had this turn, as done.
    #[inline]
    pub(crate) fn consume(&mut self, turn: i64) {
        let first = &self.arrivals[0];
        let row = self.done;
        if !first.is_untimed(row) {
            self.time = turn;
        }
        if let Some(merge) = &mut self.merge {
            merge.note_taken(first.writer(row), first.offsets[row]);
        }
        self.done += 1;
        if self.done == first.len() {
            self.arrivals.pop_front();
            self.done = 0;
        }
    }

    /// Writes the input's offset and times to the task record. `unfinished` is the turn of a record
    /// on which the stage is still at work.
    pub(crate) fn save(&self, name: &str, unfinished: Option<i64>, progress: &mut Progress) {
        let offset = self.next_offset();
        progress.offsets.extend(offset.map(|offset| (name.to_owned(), offset)));
        let head = self.head().filter(|first| !first.is_untimed(self.done));
        let next = head.map_or(self.time, |first| self.turn_of(first, self.done, self.time));
        let stopped_at = self.gate.stopped_at();
        let next = stopped_at.map_or(next, |time| next.max(time + 1));
        let next_row = if self.rules.is_source { 0 } else { self.next_row() };
        let taken = self.merge.as_ref().map(|merge| merge.taken_beyond(next_row));
        let input = InputProgress {
            time: self.time,
            next_turn: unfinished.map_or(next, |turn| turn.min(next)),
            is_mid_record: unfinished.is_some(),
            stopped_at,
            rows_done: index_of(next_row),
            rows_per_record: self.rows_per_record,
            taken: taken.unwrap_or_default(),
        };
        progress.inputs.insert(name.to_owned(), input);
    }
}
