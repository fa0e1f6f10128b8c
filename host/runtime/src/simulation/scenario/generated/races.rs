//! Works out how much of each result timestamps decide. They decide all of it, except that
//!
//! - a stage need not wait, if neither it nor any after it can see time or order;
//! - a foreign-key join promises only its final table;
//! - the rows of one source record have one time, so those from different tasks come in any order.

use std::collections::BTreeMap;

use weir_pipeline::topology::{
    Aggregate, Destination, Fold, Layout, Op, Operator, OperatorId, StageId, StoreKind, Topology,
};

use crate::simulation::scenario::Promise;

pub struct Promises {
    /// By topic.
    pub outputs: Vec<(String, Promise)>,
    pub stores: BTreeMap<String, Promise>,
    /// The most repartitions in a row before a stage that waits for them.
    pub longest_chain: usize,
}

/// What is known of an operator's rows.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Rows {
    certainty: Certainty,
    spread: Spread,
    /// One key's rows may be in several tasks.
    is_rekeyed: bool,
    repartitions: usize,
}

/// What is the same in every run, from the most to the least.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Certainty {
    /// Each task's rows, in order.
    #[default]
    Sequence,
    /// The rows, in any order.
    Bag,
    /// The table that they leave.
    Table,
    Nothing,
}

/// What one source record can turn into.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Spread {
    #[default]
    OneRow,
    OneTask,
    SeveralTasks,
}

struct Analysis<'a> {
    topology: &'a Topology,
    layout: &'a Layout,
    /// By operator.
    stage_of: Vec<StageId>,
    /// By stage.
    waits: Vec<bool>,
    /// By operator.
    rows: Vec<Rows>,
}

/// `None` if a race leaves nothing certain of some result.
pub fn promises(topology: &Topology, layout: &Layout) -> Option<Promises> {
    let analysis = Analysis::new(topology, layout);
    let rows = &analysis.rows;
    if rows.iter().any(|rows| rows.certainty == Certainty::Nothing) {
        return None;
    }
    let outputs = topology.operators.iter().filter_map(|operator| match &operator.op {
        Op::Sink(sink) if let Destination::Topic(topic) = sink.destination => {
            Some((topology.topics[topic].name.clone(), analysis.promise_of_sink(operator)))
        }
        _ => None,
    });
    // A private store may keep the order in which its rows came.
    let stores = topology.stores.iter().filter_map(|store| match rows[store.owner].certainty {
        Certainty::Sequence => Some((store.name.clone(), Promise::LastRecords)),
        _ => store.queryable.then(|| (store.name.clone(), Promise::LastValues)),
    });
    let waiting = (0..rows.len()).filter(|&id| {
        analysis.waits[analysis.stage_of[id]] && rows[id].certainty == Certainty::Sequence
    });
    Some(Promises {
        outputs: outputs.collect(),
        stores: stores.collect(),
        longest_chain: waiting.map(|id| rows[id].repartitions).max().unwrap_or(0),
    })
}

impl<'a> Analysis<'a> {
    fn new(topology: &'a Topology, layout: &'a Layout) -> Self {
        let operators = &topology.operators;
        let stage_of = topology.stage_of_operators();
        let mut waits = vec![false; topology.stages.len()];
        for _ in &topology.stages {
            for (id, operator) in operators.iter().enumerate() {
                // A `Send` is followed by its `Receive`.
                let is_awaited = matches!(operator.op, Op::Send(_)) && waits[stage_of[id + 1]];
                waits[stage_of[id]] |=
                    is_awaited || sees_order(topology, operator) || has_ttl(topology, id);
            }
        }
        let rows = vec![Rows::default(); operators.len()];
        let mut analysis = Self { topology, layout, stage_of, waits, rows };
        // An operator can depend on a later one, which moves its stage's time.
        loop {
            let before = analysis.rows.clone();
            (0..operators.len()).for_each(|id| analysis.rows[id] = analysis.rows_of(id));
            if analysis.rows == before {
                return analysis;
            }
        }
    }

    fn rows_of(&self, id: OperatorId) -> Rows {
        let operator = &self.topology.operators[id];
        if let Some(topic) = operator.op.topic_read() {
            let partitions = self.layout.topics[topic];
            let rows = match operator.op {
                Op::Receive { .. } => self.received(id, partitions),
                _ => Rows::default(),
            };
            // A wider topic of the same stage has the same keys in other tasks.
            return Rows { is_rekeyed: partitions < self.layout.stages[self.stage_of[id]], ..rows };
        }
        let input = self.all_of(self.influences(id));
        let certainty =
            match (&operator.op, input.certainty) {
                (Op::Subscribe(_) | Op::Answer(_) | Op::Resolve(_), certainty) => {
                    certainty.max(Certainty::Table)
                }
                (Op::Merge, certainty)
                    if operator.inputs.len() > 1 && !self.waits[self.stage_of[id]] =>
                {
                    certainty.max(Certainty::Bag)
                }
                (_, Certainty::Sequence) => Certainty::Sequence,
                (Op::Send(_) | Op::Sink(_), certainty) => certainty,
                _ if self.goes_by_stream_time(id) => Certainty::Nothing,
                (Op::Aggregate(count), Certainty::Bag) if is_plain_count(count) => {
                    if count.emit_final { Certainty::Sequence } else { Certainty::Table }
                }
                (Op::Aggregate(count), Certainty::Table) if is_plain_count(count) => {
                    Certainty::Table
                }
                (Op::Filter(_) | Op::MapValues(_), Certainty::Table) if operator.shape.table => {
                    Certainty::Table
                }
                (Op::Materialize(_) | Op::Regroup { .. }, Certainty::Table) => Certainty::Table,
                (op, Certainty::Bag) if is_stateless(op) => Certainty::Bag,
                _ => Certainty::Nothing,
            };
        let least_spread = if fans_out(operator) { Spread::OneTask } else { Spread::OneRow };
        let is_rekeyed = match &operator.op {
            Op::KeyBy(_) | Op::FlatMap { keep_key: false, .. } | Op::Regroup { .. } => true,
            Op::Process(process) => !process.keep_key,
            _ => operator.inputs.iter().any(|edge| self.rows[edge.from].is_rekeyed),
        };
        Rows { certainty, spread: input.spread.max(least_spread), is_rekeyed, ..input }
    }

    fn received(&self, id: OperatorId, readers: u32) -> Rows {
        let sent = self.rows[id - 1];
        let stage = self.stage_of[id];
        let writers = self.layout.stages[self.stage_of[id - 1]];
        let has_one_writer = writers == 1 || (writers == readers && !sent.is_rekeyed);
        let is_in_order =
            has_one_writer || (self.waits[stage] && sent.spread < Spread::SeveralTasks);
        // Every reader hears that a window has closed.
        let has_marks =
            matches!(&self.topology.operators[id - 1].op, Op::Send(it) if it.announce_closed);
        let stays_together = readers == 1 || (writers == readers && !sent.is_rekeyed && !has_marks);
        Rows {
            certainty: if is_in_order {
                sent.certainty
            } else {
                sent.certainty.max(Certainty::Bag)
            },
            spread: match sent.spread {
                Spread::OneTask if !stays_together => Spread::SeveralTasks,
                spread => spread,
            },
            is_rekeyed: false,
            repartitions: sent.repartitions + 1,
        }
    }

    /// The operator's inputs, the tables that it looks up, and whatever moves the time that it goes by.
    fn influences(&self, id: OperatorId) -> Vec<OperatorId> {
        let topology = self.topology;
        let operator = &self.topology.operators[id];
        let tables = operator.op.stores_read().into_iter().map(|it| topology.stores[it].owner);
        let readers =
            topology.inputs(&topology.stages[self.stage_of[id]]).map(|(reader, _)| reader);
        let clocks = readers.filter(|_| self.goes_by_stream_time(id));
        let inputs = operator.inputs.iter().map(|edge| edge.from);
        inputs.chain(tables.filter(|&owner| owner != id)).chain(clocks).collect()
    }

    fn all_of(&self, operators: Vec<OperatorId>) -> Rows {
        operators.into_iter().map(|id| self.rows[id]).fold(Rows::default(), |all, one| Rows {
            certainty: all.certainty.max(one.certainty),
            spread: all.spread.max(one.spread),
            // Around a foreign-key join's cycle they would count for ever.
            repartitions: match one.certainty {
                Certainty::Sequence => all.repartitions.max(one.repartitions),
                _ => all.repartitions,
            },
            ..all
        })
    }

    /// Windows and joins keep time by their own rows instead.
    fn goes_by_stream_time(&self, id: OperatorId) -> bool {
        matches!(self.topology.operators[id].op, Op::Process(_)) || has_ttl(self.topology, id)
    }

    fn promise_of_sink(&self, sink: &Operator) -> Promise {
        let from = sink.inputs[0].from;
        let rows = self.rows[from];
        let input = &self.topology.operators[from];
        let is_coalesced = self.topology.shape_along(sink.inputs[0]).coalesce;
        let counts_up = matches!(&input.op, Op::Aggregate(count) if count.regrouped.is_none())
            && input.shape.window.is_none();
        match rows.certainty {
            Certainty::Sequence if is_coalesced => Promise::LastRecords,
            Certainty::Sequence if !rows.is_rekeyed => Promise::Sequences,
            Certainty::Sequence | Certainty::Bag if !is_coalesced => Promise::Bag,
            Certainty::Table if counts_up && !is_coalesced => Promise::Values,
            _ => Promise::LastValues,
        }
    }
}

fn is_stateless(op: &Op) -> bool {
    use Op::*;
    matches!(op, Merge | Filter(_) | MapValues(_) | FlatMap { .. } | KeyBy(_) | Branch { .. })
}

fn has_ttl(topology: &Topology, id: OperatorId) -> bool {
    topology.stores.iter().any(|store| store.owner == id && store.ttl.is_some())
}

/// It may keep its rows' windows, but makes none.
fn is_plain_count(aggregate: &Aggregate) -> bool {
    aggregate.folds == [Fold::Count] && aggregate.window.is_none()
}

/// Whether more than the order of its updates could depend on the order of its rows.
fn sees_order(topology: &Topology, operator: &Operator) -> bool {
    match &operator.op {
        Op::Aggregate(aggregate) => !is_plain_count(aggregate),
        Op::Materialize(table) => {
            let has_one_origin = topology.shape_along(operator.inputs[0]).table
                || topology.source_before(operator).is_some();
            matches!(topology.stores[table.store].kind, StoreKind::Versioned { .. })
                || !has_one_origin
        }
        Op::LookupJoin(_) | Op::StreamJoin(_) | Op::TableJoin(_) => true,
        Op::Throttle { .. } | Op::Process(_) => true,
        _ => false,
    }
}

/// Whether one row, or the time that it brings, can give several.
fn fans_out(operator: &Operator) -> bool {
    match &operator.op {
        Op::Aggregate(_) | Op::Materialize(_) => operator.shape.window.is_some(),
        Op::LookupJoin(join) => join.grace.is_some(),
        // Only `spread` has no `keep_key`.
        Op::FlatMap { keep_key, .. } => !keep_key,
        Op::Throttle { .. } | Op::Regroup { .. } | Op::StreamJoin(_) | Op::Process(_) => true,
        _ => false,
    }
}
