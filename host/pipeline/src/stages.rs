//! Splits the operators into stages, and orders those.

use std::collections::HashMap;

use crate::graph::DisjointSets;
use crate::topology::{Op, Stage, StageId, Topology};

/// Fills in [`Topology::stages`] and each store's stage. `global` tells for each operator whether
/// it feeds a global table. Operators must already follow their inputs and their stores' writers.
pub(crate) fn assign(topology: &mut Topology, global: &[bool], idle: bool) {
    topology.stages = components(topology, global);
    let reaches = reachability(topology);
    let stage_of = topology.stage_of_operators();
    for (id, operator) in topology.operators.iter_mut().enumerate() {
        if let Op::Send(send) = &mut operator.op {
            // Stages on a cycle would each wait for the other to become idle. Its `Receive` is next.
            send.announce_idle = idle && !reaches[stage_of[id + 1]][stage_of[id]];
        }
    }

    // A reader has more stages upstream than its writer has, unless they are on one cycle.
    let depth = |stage: StageId| reaches.iter().filter(|reached| reached[stage]).count();
    let mut stages: Vec<_> = std::mem::take(&mut topology.stages).into_iter().enumerate().collect();
    stages.sort_by_cached_key(|(id, stage)| (!stage.global, depth(*id)));
    topology.stages = stages.into_iter().map(|(_, stage)| stage).collect();

    let stage_of = topology.stage_of_operators();
    for store in &mut topology.stores {
        store.stage = stage_of[store.owner];
    }
}

fn components(topology: &Topology, global: &[bool]) -> Vec<Stage> {
    let mut groups = DisjointSets::new(topology.operators.len());
    for (id, operator) in topology.operators.iter().enumerate() {
        let read = match &operator.op {
            Op::LookupJoin(join) => &[join.table][..],
            Op::Resolve(resolve) => &[resolve.left],
            Op::Process(process) => &process.stores,
            _ => &[],
        };
        let writers =
            read.iter().map(|&store| topology.stores[store].owner).filter(|&w| !global[w]);
        for other in operator.inputs.iter().map(|edge| edge.from).chain(writers) {
            groups.join(id, other);
        }
    }
    let mut stages = Vec::new();
    let mut by_root = HashMap::new();
    for (id, &global) in global.iter().enumerate() {
        let stage = *by_root.entry(groups.root(id)).or_insert_with(|| {
            stages.push(Stage {
                operators: Vec::new(),
                global,
                is_ordered: false,
                time_detour: None,
            });
            stages.len() - 1
        });
        stages[stage].operators.push(id);
    }
    stages
}

/// Tells at `[a][b]` whether stage `a` is `b`, or its rows can get to `b` through repartitions.
fn reachability(topology: &Topology) -> Vec<Vec<bool>> {
    let stage_of = topology.stage_of_operators();
    let mut readers = vec![Vec::new(); topology.stages.len()];
    for (id, operator) in topology.operators.iter().enumerate() {
        if matches!(operator.op, Op::Send(_)) {
            readers[stage_of[id]].push(stage_of[id + 1]);
        }
    }
    let from = |start| {
        let mut reached = vec![false; readers.len()];
        let mut pending = vec![start];
        while let Some(stage) = pending.pop() {
            if !std::mem::replace(&mut reached[stage], true) {
                pending.extend::<&Vec<StageId>>(&readers[stage]);
            }
        }
        reached
    };
    (0..readers.len()).map(from).collect()
}
