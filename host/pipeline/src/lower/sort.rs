//! Sorts the nodes so that each follows all that it reads.

use std::collections::BTreeSet;

use crate::diagnostic::Report;
use crate::spec::{Node, NodeId, Reference};

/// Sorts the nodes, and keeps the file's order where it can. It leaves out nodes that have a
/// mistake, lie on a cycle, or depend on such a node.
pub(super) fn topologically<'a>(
    nodes: &'a [Option<Node>],
    report: &Report,
) -> Vec<(NodeId, &'a Node)> {
    let references: Vec<_> =
        nodes.iter().map(|node| node.as_ref().map(Node::references).unwrap_or_default()).collect();
    let mut readers = vec![Vec::new(); nodes.len()];
    for (id, inputs) in references.iter().enumerate() {
        inputs.iter().for_each(|input| readers[input.node].push(id));
    }
    let mut waiting: Vec<_> = references.iter().map(Vec::len).collect();
    let mut ready: BTreeSet<_> = (0..nodes.len()).filter(|&id| waiting[id] == 0).collect();
    let mut is_sound = vec![false; nodes.len()];
    let mut sorted = Vec::new();
    while let Some(id) = ready.pop_first() {
        if let Some(node) = &nodes[id]
            && references[id].iter().all(|input| is_sound[input.node])
        {
            is_sound[id] = true;
            sorted.push((id, node));
        }
        for &reader in &readers[id] {
            waiting[reader] -= 1;
            if waiting[reader] == 0 {
                ready.insert(reader);
            }
        }
    }
    report_cycles(&references, &waiting, report);
    sorted
}

/// Reports each cycle. A node that still waits reads another that does, so following those ends in
/// a cycle.
fn report_cycles(references: &[Vec<&Reference>], waiting: &[usize], report: &Report) {
    let mut visited = vec![false; waiting.len()];
    for start in 0..waiting.len() {
        let mut path: Vec<(NodeId, &Reference)> = Vec::new();
        let mut id = start;
        while !std::mem::replace(&mut visited[id], true)
            && let Some(&input) = references[id].iter().find(|input| waiting[input.node] > 0)
        {
            path.push((id, input));
            id = input.node;
        }
        let Some(first) = path.iter().position(|step| step.0 == id) else { continue };
        let cycle: Vec<_> = path[first..].iter().map(|step| step.1).collect();
        let chain: Vec<_> =
            cycle.last().into_iter().chain(&cycle).map(|r| format!("`{}`", r.written)).collect();
        report.add(
            cycle[0].span,
            format!("the nodes form a cycle: {}", chain.join(" reads ")),
            "to feed results back, write them `to` a topic and read that with a source",
        );
    }
}
