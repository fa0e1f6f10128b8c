//! Lets a table with registry keys load before anything is joined to it.
//!
//! Such a table reaches its store through a repartition topic, which looks caught up while its
//! writers have barely begun. So each writer says, once, that it has read its source to the end.
//! Until all have, the reading stage takes no other input.

use weir_pipeline::topology::{Op, OperatorId, StageId, Topology};

use super::inbox::{Inputs, Queue};
use crate::operator::{has_announced_loaded, has_heard_loaded};
use crate::progress::Clock;

/// A stage's ends of such repartitions: the position in the stage, and the reader of its input.
#[derive(Default)]
pub(super) struct Loading {
    sends: Vec<(usize, OperatorId)>,
    receives: Vec<(usize, OperatorId)>,
}

impl Loading {
    pub fn new(topology: &Topology, stage: StageId) -> Self {
        let loads = |id: OperatorId| matches!(&topology.operators[id].op, Op::Send(send) if send.announce_loaded);
        let mut loading = Self::default();
        for (position, &id) in topology.stages[stage].operators.iter().enumerate() {
            let operator = &topology.operators[id];
            if loads(id) {
                loading.sends.push((position, operator.inputs[0].from));
            } else if matches!(operator.op, Op::Receive { .. }) && loads(id - 1) {
                loading.receives.push((position, id));
            }
        }
        loading
    }

    /// Whether a step without records would make that announcement now.
    pub fn is_due(&self, queues: &[Queue], clocks: &[Clock]) -> bool {
        self.sends.iter().any(|&(position, source)| {
            !has_announced_loaded(&clocks[position])
                && Inputs { queues, picks: &[] }.is_at_end(source)
        })
    }

    /// What loads a table never waits, so tables cannot wait for one another.
    pub fn hold_back(&self, queues: &mut [Queue], clocks: &[Clock]) {
        let is_loading =
            self.receives.iter().any(|&(position, _)| !has_heard_loaded(&clocks[position]));
        for queue in queues {
            let mut loaders = self.sends.iter().chain(&self.receives);
            queue.is_held = is_loading && loaders.all(|&(_, reader)| reader != queue.reader);
        }
    }
}
