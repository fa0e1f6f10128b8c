//! Tells where a record of a repartition topic stands, as of one commit of every task.

use weir_pipeline::topology::{TopicId, Topology};

use crate::bundle;
use crate::envelope::{self, DETOUR_WRITER, TopicHashes};
use crate::progress::Progress;
use crate::record::Record;

/// What the chosen commits of a record's writer and its reader say of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transit {
    /// Both commits include it, or neither does.
    Settled,
    /// It was sent and not taken.
    InFlight,
    /// It was taken and not sent, so the commits are no consistent cut.
    Inconsistent,
}

/// One commit of every task.
pub struct Commits<'a> {
    topology: &'a Topology,
    tasks: &'a [Progress],
    hashes: TopicHashes,
}

impl<'a> Commits<'a> {
    /// Takes each task's record, in the order of the tasks.
    pub fn new(topology: &'a Topology, tasks: &'a [Progress]) -> Self {
        Self { topology, tasks, hashes: TopicHashes::new(topology) }
    }

    /// Judges each of the record's rows. It returns `None` if weir did not write the record.
    pub fn transits<'r>(
        &self,
        topic: TopicId,
        task: u32,
        offset: i64,
        record: Record<'r>,
    ) -> Option<Vec<(Transit, Record<'r>)>> {
        let mut rows = Vec::new();
        bundle::read(offset, record, |row_offset, row| rows.push((row_offset, row))).ok()?;
        let judge = |(row_offset, row): (i64, Record<'r>)| {
            Some((self.transit(topic, task, row_offset, row.value?)?, row))
        };
        rows.into_iter().map(judge).collect()
    }

    fn transit(&self, topic: TopicId, task: u32, row_offset: i64, value: &[u8]) -> Option<Transit> {
        let stamp = envelope::read(value, &self.hashes).ok()?.stamp;
        let name = &self.topology.topics[topic].name;
        let reader = self.tasks.get(task as usize)?;
        let lane = reader.inputs.get(name).and_then(|input| input.taken.get(&stamp.writer));
        let is_taken =
            row_offset < reader.next_row_in(name) || lane.is_some_and(|&next| row_offset < next);
        let writer = if stamp.writer == DETOUR_WRITER { task } else { stamp.writer };
        let is_sent = self.tasks.get(writer as usize).is_none_or(|it| stamp.commit <= it.commits);
        Some(match (is_sent, is_taken) {
            (true, false) => Transit::InFlight,
            (false, true) => Transit::Inconsistent,
            _ => Transit::Settled,
        })
    }
}
