//! One stage of one task: decides what its next step is, and runs it as all or nothing.

use std::sync::Arc;

use weir_pipeline::topology::{Op, OperatorId, StageId, Topology};

use super::SharedState;
use super::pace::Pace;
use super::stream_time::StreamTime;
use crate::batch::Row;
use crate::config::TaskConfig;
use crate::failure::{Interrupt, MAX_FAILURES, TaskError};
use crate::format::codec::Fetch;
use crate::guest::Guest;
use crate::input::{self, Inputs, Pick, Picked, Queue, Rules};
use crate::lineage::{Lineage, Place};
use crate::operator::{self, repartition};
use crate::progress::{Clock, Progress};
use crate::record::{Input, Record};
use crate::step::{Intrusion, Step};
use crate::survey::WriterStatus;
use crate::tap::TapBuffer;
use crate::time::{END_OF_TIME, NO_TIME};

/// How often an idle stage follows the clock. Each time costs a commit.
const IDLE_INTERVAL_MS: i64 = 500;
/// How often a stage looks whether the schemas that it waits for have come.
const SCHEMA_INTERVAL_MS: i64 = 20;

/// One stage's queues, stream time and operators' clocks, in one task.
pub(super) struct Stage {
    pub id: StageId,
    pub queues: Vec<Queue>,
    pub stream_time: StreamTime,
    /// Each operator's clock, indexed by its position in the stage.
    pub clocks: Vec<Clock>,
    /// How many inputs the next step takes: fewer after one was cut short.
    span: usize,
    /// How many more inputs go one to a step.
    singles: usize,
    idle_until: i64,
    stepped_at: i64,
    /// The schema that a sink needs for the next step. The stage does nothing until that has come.
    awaited_schema: Option<Arc<dyn Fetch>>,
    /// The turn of the last record that the stage took.
    turn: i64,
    /// A pace for each repartition topic that the stage writes and whose reader keeps order.
    pub paces: Vec<Pace>,
    /// See [`super::Task::drain`].
    pub is_draining: bool,
    /// See [`super::Task::delete_rows`]. Each key has its table's operator. A tick takes the last.
    pub deletions: Vec<(OperatorId, Vec<u8>)>,
}

/// What one step is about: some records, or else the time or an intrusion.
#[derive(Clone, Copy, Default)]
struct Cause<'a> {
    picks: &'a [Pick],
    advance_to: Option<i64>,
    intrusion: Option<&'a Intrusion<'a>>,
}

impl Stage {
    /// Makes each stage that the task runs, from where `progress` left it.
    pub fn all(config: &TaskConfig, progress: &Progress) -> Vec<Self> {
        let running = (0..config.topology.stages.len()).filter(|&id| config.runs(id));
        running.map(|id| Self::new(id, config, progress)).collect()
    }

    fn new(id: StageId, config: &TaskConfig, progress: &Progress) -> Self {
        let topology = &*config.topology;
        let operators = &topology.stages[id].operators;
        let mut queues: Vec<_> = topology
            .inputs(&topology.stages[id])
            .filter(|&(_, topic)| {
                config.partition.is_none_or(|it| it < config.layout.topics[topic])
            })
            .map(|input| Queue::new(config, id, input, progress))
            .collect();
        // At equal timestamps a table's update comes before the records that look it up.
        queues.sort_by_key(|queue| !feeds_table(topology, queue.reader));
        let topics = queues.iter().map(|queue| &topology.topics[queue.topic].name);
        let inputs = topics.filter_map(|topic| progress.inputs.get(topic));
        let unfinished = inputs.filter(|input| input.is_mid_record).map(|input| input.next_turn);
        let turn = unfinished.max().unwrap_or(NO_TIME);
        let clock = |&id: &OperatorId| {
            let operator = &topology.operators[id];
            let mut clock = progress.clocks.get(&operator.key).cloned().unwrap_or_default();
            if matches!(operator.op, Op::Process(_)) && progress.deployment != topology.deployment {
                operator::recheck_schedules(&mut clock);
            }
            clock
        };
        let clocks = operators.iter().map(clock).collect();
        for (codec, id) in topology.codecs.iter().map(|codec| codec.operator).enumerate() {
            if matches!(topology.operators[id].op, Op::Sink(_)) && operators.contains(&id) {
                config.codecs.prepare(codec);
            }
        }
        Self {
            id,
            queues,
            stream_time: StreamTime::restore(topology, id, progress),
            clocks,
            span: config.batch_rows.max(1),
            singles: 0,
            idle_until: NO_TIME,
            stepped_at: NO_TIME,
            awaited_schema: None,
            turn,
            paces: Pace::of_stage(config, id, progress),
            is_draining: false,
            deletions: Vec::new(),
        }
    }

    pub fn save(&self, topology: &Topology, progress: &mut Progress) {
        for queue in &self.queues {
            let topic = &topology.topics[queue.topic].name;
            queue.save(topic, self.has_backlog().then_some(self.turn), progress);
        }
        self.stream_time.save(topology, self.id, progress);
        for pace in &self.paces {
            // Two of a task's stages write one topic if rows make a detour by it.
            let latest = progress.latest_sent.entry(topology.topics[pace.topic].name.clone());
            latest.and_modify(|it| *it = pace.latest_turn.max(*it)).or_insert(pace.latest_turn);
        }
        for (&operator, clock) in topology.stages[self.id].operators.iter().zip(&self.clocks) {
            if *clock != Clock::default() {
                progress.clocks.insert(topology.operators[operator].key.clone(), clock.clone());
            }
        }
    }

    pub fn awaits_schema(&self) -> bool {
        self.awaited_schema.is_some() || self.queues.iter().any(Queue::needs_schema)
    }

    pub fn has_backlog(&self) -> bool {
        self.clocks.iter().any(|clock| clock.backlog)
    }

    /// The wall-clock time at which it has work without new input.
    pub fn next_deadline(&self, topology: &Topology) -> Option<i64> {
        let next_look = self.stepped_at + SCHEMA_INTERVAL_MS;
        if self.awaited_schema.is_some() {
            return Some(next_look);
        }
        let idle = self.idle_time(END_OF_TIME).map(|_| self.idle_until + IDLE_INTERVAL_MS);
        self.wall_deadline(topology)
            .into_iter()
            .chain(idle.filter(|_| self.is_idle_by_itself()))
            .chain(self.queues.iter().any(Queue::needs_schema).then_some(next_look))
            .min()
    }

    fn wall_deadline(&self, topology: &Topology) -> Option<i64> {
        let operators = topology.stages[self.id].operators.iter().zip(&self.clocks);
        let processors =
            operators.filter(|(id, _)| matches!(topology.operators[**id].op, Op::Process(_)));
        let deadline = processors.filter_map(|(_, clock)| operator::wall_deadline(clock)).min();
        deadline.filter(|_| !self.is_draining)
    }

    fn is_idle_by_itself(&self) -> bool {
        self.idle_time(END_OF_TIME) == Some(END_OF_TIME)
    }

    /// How far time may follow the clock: only as far as every input is known to be quiet.
    fn idle_time(&self, now: i64) -> Option<i64> {
        if self.is_draining {
            return None;
        }
        self.queues.iter().try_fold(now, |time, queue| {
            let is_idle = queue.position.idle;
            let is_empty = queue.is_empty();
            if !queue.rules.follows_idleness {
                return (is_empty && is_idle).then_some(time);
            }
            // A partition that busy writers leave quiet follows their time instead of the clock.
            let time_of =
                |it: &WriterStatus| if is_idle { it.sent.reached } else { it.sent.idle_until };
            let writers = is_empty.then(|| queue.settled_writers())?;
            writers.iter().map(time_of).min().map(|upstream| time.min(upstream))
        })
    }

    /// Whether a survey has told of closed windows that a tick would pass on.
    fn has_closings_due(&self, topology: &Topology) -> bool {
        let operators = &topology.stages[self.id].operators;
        let is_due = |queue: &Queue| {
            let position = operators.iter().position(|&id| id == queue.reader);
            position.is_some_and(|it| {
                repartition::has_closed_more(&self.clocks[it], queue.settled_writers())
            })
        };
        !self.is_draining && self.queues.iter().filter(|it| it.rules.follows_closings).any(is_due)
    }

    fn has_work_due(&self, topology: &Topology, now: i64) -> bool {
        self.has_backlog()
            || self.has_closings_due(topology)
            || self.wall_deadline(topology).is_some_and(|deadline| deadline <= now)
    }

    /// Does a piece of the work that is due without input. Returns whether none is left.
    pub fn settle(
        &mut self,
        config: &TaskConfig,
        state: &mut SharedState,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<bool, TaskError> {
        self.stepped_at = now;
        self.awaited_schema.take_if(|fetch| fetch.is_done());
        if self.awaited_schema.is_none() && self.has_work_due(&config.topology, now) {
            self.tick(config, state, guest, now, None)?;
        }
        Ok(self.awaited_schema.is_none() && !self.has_work_due(&config.topology, now))
    }

    /// Runs an intrusion in a step that does nothing else. Returns false if other work came first.
    pub fn admit(
        &mut self,
        config: &TaskConfig,
        state: &mut SharedState,
        guest: &mut dyn Guest,
        now: i64,
        intrusion: &Intrusion<'_>,
    ) -> Result<bool, TaskError> {
        if !self.settle(config, state, guest, now)? {
            return Ok(false);
        }
        let queue = self.queue_for(config, guest, now, intrusion)?;
        if queue.as_ref().is_some_and(Queue::has_raw) {
            return Ok(false);
        }
        let pick = Pick { queue: 0, row: 0, turn: self.turn, time_so_far: self.turn };
        let picks = queue.as_ref().map(|_| pick);
        // A source takes its rows from the first queue that it reads.
        self.queues.splice(..0, queue);
        let cause = Cause { picks: picks.as_slice(), advance_to: None, intrusion: Some(intrusion) };
        let outcome = self.run(config, state, guest, now, cause);
        self.queues.drain(..cause.picks.len());
        match outcome {
            Err(Interrupt::Await(fetch)) => self.awaited_schema = Some(fetch),
            outcome => outcome.map_err(Interrupt::into_error)?,
        }
        Ok(self.awaited_schema.is_none())
    }

    /// Makes a queue with only the letter's record, if that failed at a source.
    fn queue_for(
        &self,
        config: &TaskConfig,
        guest: &mut dyn Guest,
        now: i64,
        intrusion: &Intrusion<'_>,
    ) -> Result<Option<Queue>, TaskError> {
        let &Intrusion::Replay { operator, letter } = intrusion else { return Ok(None) };
        let Op::Source(source) = &config.topology.operators[operator].op else { return Ok(None) };
        let headers = letter.own_headers();
        let Row { key, value, headers, timestamp, .. } =
            letter.failed_row(&headers, Place::default());
        let mut input = Input::new(config.partition.unwrap_or(0));
        let offset = letter.source.as_ref().map_or(0, |source| source.offset);
        input.push(offset, Record { key, value, headers, timestamp });
        let mut queue = Queue::new(config, self.id, (operator, source.topic), &Progress::default());
        queue.push(input, 0, config, guest, now).map(|()| Some(queue))
    }

    /// Does the stage's next piece of work, and returns whether there was any.
    pub fn step(
        &mut self,
        config: &TaskConfig,
        state: &mut SharedState,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<bool, TaskError> {
        let topology = &*config.topology;
        self.stepped_at = now;
        self.awaited_schema.take_if(|fetch| fetch.is_done());
        if self.awaited_schema.is_some() {
            return Ok(false);
        }
        if let Some((table, key)) = self.deletions.last().cloned() {
            let deletion = Intrusion::Deletion { table, key: &key };
            let has_deleted = self.admit(config, state, guest, now, &deletion)?;
            self.deletions.pop_if(|_| has_deleted);
            return Ok(true);
        }
        if self.has_work_due(topology, now) {
            let continues_backlog = self.has_backlog();
            self.tick(config, state, guest, now, None)?;
            // Going on lets input through, even when wall-clock work is always due.
            if continues_backlog || self.has_backlog() || self.awaited_schema.is_some() {
                return Ok(true);
            }
            return self.take_input(config, state, guest, now).map(|_| true);
        }
        if self.take_input(config, state, guest, now)? {
            return Ok(true);
        }
        let interval = if self.is_idle_by_itself() { IDLE_INTERVAL_MS } else { 1 };
        match self.idle_time(now).filter(|&time| time >= self.idle_until + interval) {
            Some(time) => {
                self.tick(config, state, guest, now, Some(time))?;
                if self.awaited_schema.is_none() {
                    self.idle_until = time;
                }
                Ok(true)
            }
            None => Ok(false),
        }
    }

    fn take_input(
        &mut self,
        config: &TaskConfig,
        state: &mut SharedState,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<bool, TaskError> {
        let ahead = self.paces.iter().filter(|pace| pace.is_ahead());
        let ahead = ahead.map(|pace| config.topology.input_order[pace.topic].is_on_cycle).min();
        for queue in &mut self.queues {
            // Other writers may be waiting for what has come round a cycle, or what waits with that.
            let Rules { is_on_cycle, depth, .. } = queue.rules;
            queue.is_ahead =
                ahead.is_some_and(|of_cycle| !is_on_cycle && (!of_cycle || depth == 0));
            queue.refresh(config, guest, now)?;
            state.has_uncommitted |= input::stop_at_limit(queue);
        }
        let limit = if self.singles > 0 { 1 } else { self.span };
        let picked = input::pick(&self.queues, limit, &config.topology);
        let is_newly_awaited = self.note_waits(&picked, now);
        let mut picks = picked.picks;
        if picks.is_empty() {
            return Ok(is_newly_awaited);
        }
        loop {
            match self.run(config, state, guest, now, Cause { picks: &picks, ..Cause::default() }) {
                Ok(()) => break,
                Err(Interrupt::Error(error)) => {
                    // The stage's readers may go on as far as the record that has stopped it.
                    state.has_uncommitted |=
                        matches!(error, TaskError::Halted(_) | TaskError::Held(_));
                    return Err(error);
                }
                Err(Interrupt::Await(fetch)) => {
                    self.awaited_schema = Some(fetch);
                    return Ok(true);
                }
                Err(Interrupt::Shorten(inputs)) => self.span = inputs,
                Err(Interrupt::Singly) => (self.singles, self.span) = (picks.len(), 1),
            }
            picks.truncate(self.span);
        }
        picks.iter().for_each(|pick| self.queues[pick.queue].consume(pick.turn));
        self.singles = self.singles.saturating_sub(1);
        // The span grows slowly, since a step that turns out too long is work thrown away.
        self.span = (self.span + self.span.div_ceil(8)).min(config.batch_rows.max(1));
        Ok(true)
    }

    /// Notes which queues keep a record waiting, and since when. Returns whether any is new,
    /// since such a queue may then stop looking ahead.
    fn note_waits(&mut self, picked: &Picked, now: i64) -> bool {
        let depths = picked.picks.iter().map(|pick| self.queues[pick.queue].rules.depth);
        let deepest_taken = depths.max();
        let mut has_new = false;
        for (index, queue) in self.queues.iter_mut().enumerate() {
            let is_awaited = queue.waits_for_writers() || picked.awaited.contains(&index);
            let is_awaited = is_awaited && queue.rules.is_ordered;
            has_new |= is_awaited && queue.awaited_since.is_none();
            let since = queue.awaited_since.filter(|_| deepest_taken < Some(queue.rules.depth));
            queue.awaited_since = is_awaited.then(|| since.unwrap_or(now));
        }
        has_new
    }

    /// Runs a step without records.
    pub fn tick(
        &mut self,
        config: &TaskConfig,
        state: &mut SharedState,
        guest: &mut dyn Guest,
        now: i64,
        advance_to: Option<i64>,
    ) -> Result<(), TaskError> {
        match self.run(config, state, guest, now, Cause { advance_to, ..Cause::default() }) {
            Err(Interrupt::Await(fetch)) => self.awaited_schema = Some(fetch),
            outcome => outcome.map_err(Interrupt::into_error)?,
        }
        Ok(())
    }

    fn run(
        &mut self,
        config: &TaskConfig,
        state: &mut SharedState,
        guest: &mut dyn Guest,
        now: i64,
        Cause { picks, advance_to, intrusion }: Cause<'_>,
    ) -> Result<(), Interrupt> {
        let inputs = Inputs { queues: &self.queues, picks };
        let stream_times = self.stream_time.direct_times(inputs, advance_to, now);
        let detour = config.topology.stages[self.id].time_detour;
        let delayed_times = detour.filter(|&it| inputs.can_detour_by(it)).map(|topic| {
            let depth = config.topology.input_order[topic].depth;
            self.stream_time.delayed_times(depth, inputs, advance_to, now)
        });
        let direct = stream_times[stream_times.len() - 1];
        let delayed = delayed_times.iter().flatten().next_back().copied().unwrap_or(direct);
        let stream_time = StreamTime { direct, delayed };
        let muted = Arc::clone(&state.muted);
        let stationery = Arc::clone(&state.stationery);
        let mut step = Step {
            config,
            intrusion,
            muted: &muted,
            stationery: &stationery,
            checksums: vec![0; state.checksums.len()],
            commit: state.commits + 1,
            stage: self.id,
            inputs,
            now,
            advance_to,
            tick_turn: self.turn.max(advance_to.unwrap_or(NO_TIME)),
            lineage: Lineage::new(stream_times.len() - 1),
            tap_buffers: state
                .taps
                .iter()
                .map(|tap| TapBuffer::new(tap, stream_times.len() - 1))
                .collect(),
            stream_times,
            delayed_times: delayed_times.unwrap_or_default(),
            has_returned_rows: inputs.has_returned_rows(),
            produced: Vec::new(),
            dead_letters: Default::default(),
            failures: Vec::new(),
            skips: Arc::clone(&state.skips),
            key_schemas: state.key_schemas.clone(),
        };
        let mut clocks = self.clocks.clone();
        let counts = operator::run_all(&mut step, &mut clocks, &mut state.stores, guest);
        let outcome = counts.and_then(|counts| {
            Ok(state.sweep(&config.topology, self.id, delayed).map(|()| counts)?)
        });
        let has_written = state.end_step(outcome.is_ok(), config.cache_bytes);
        if matches!(outcome, Err(Interrupt::Error(TaskError::Halted(_)))) {
            step.tap_buffers.drain(..).for_each(TapBuffer::finish_halted);
        }
        for (&operator, counts) in config.topology.stages[self.id].operators.iter().zip(outcome?) {
            state.counts[operator] += counts;
        }
        self.turn = picks.last().map_or(step.tick_turn, |last| last.turn);
        let Step {
            mut produced,
            dead_letters,
            lineage,
            failures,
            tap_buffers,
            key_schemas,
            checksums,
            ..
        } = step;
        state.key_schemas = key_schemas;
        state.checksums.iter_mut().zip(checksums).for_each(|(sum, it)| *sum = sum.wrapping_add(it));
        tap_buffers.into_iter().for_each(TapBuffer::finish);
        self.paces.iter_mut().for_each(|pace| pace.note(&produced, picks, self.turn, state.round));
        produced.extend(dead_letters.into_values());
        state.has_uncommitted |= has_written
            || !picks.is_empty()
            || produced.iter().any(|part| !part.records.is_empty())
            || (&clocks, stream_time) != (&self.clocks, self.stream_time);
        state.outbox.add(produced, &lineage, inputs, config);
        state
            .failures
            .extend(failures.into_iter().take(MAX_FAILURES.saturating_sub(state.failures.len())));
        self.clocks = clocks;
        self.stream_time = stream_time;
        Ok(())
    }
}

fn feeds_table(topology: &Topology, reader: OperatorId) -> bool {
    topology
        .operators
        .iter()
        .any(|other| other.shape.table && other.inputs.iter().any(|edge| edge.from == reader))
}
