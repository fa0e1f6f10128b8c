//! A graph as a pipeline file, and the edits of it that must give the same results.

use std::fmt::Write;

use serde_json::json;

use super::graph::Graph;
use crate::simulation::scenario::{Change, load, preamble};
use crate::sys::simulated::{one_in, pick, random};

/// The least `cache_memory` that a file may have.
const LEAST_MEBIBYTES: u32 = 1;
/// For what only an edit writes. Nothing is promised of it.
const SPARE_TOPIC: &str = "spare";

#[derive(Clone)]
pub struct File {
    pub graph: Graph,
    standbys: u32,
    cache_mebibytes: u32,
    commit_millis: u32,
    /// Every function then fails on some inputs.
    has_faults: bool,
}

impl File {
    pub fn random(graph: Graph) -> Self {
        Self {
            graph,
            standbys: one_in(5).into(),
            cache_mebibytes: pick(&[LEAST_MEBIBYTES, LEAST_MEBIBYTES, 2, 512, 512]),
            commit_millis: pick(&[100, 100, 250]),
            has_faults: false,
        }
    }

    pub fn has_least_memory(&self) -> bool {
        self.cache_mebibytes == LEAST_MEBIBYTES
    }

    pub fn text(&self) -> String {
        let plugin = json!({
            "path": weir_test_support::plugin("conformance"),
            "settings": { "faults": self.has_faults },
        });
        let mut text = format!(
            "{}cache_memory: {}MiB\ncommit_interval: {}ms\nplugins:\n  f: {plugin}\nnodes:\n",
            preamble(self.standbys),
            self.cache_mebibytes,
            self.commit_millis,
        );
        for (name, spec) in &self.graph.nodes {
            writeln!(text, "  {name}: {spec}").unwrap();
        }
        text
    }

    pub fn random_change(&self) -> Option<Change> {
        let mut other = self.clone();
        let kind = random(0..12);
        match kind {
            0 => other.commit_millis += 50,
            1..5 => other.change_both_ends(),
            5 => other.has_faults = true,
            6 | 7 => other.add_guard(),
            _ => return None,
        }
        let text = other.text();
        tracing::info!("its other edition:\n{text}");
        Some(match kind {
            0..5 => Change::Edit { edited: load(&text), added_state: None },
            _ => Change::Fix { broken: load(&text) },
        })
    }

    /// A repartition topic is drained if nodes change both before and after it. These are a filter
    /// that keeps every record, and further sinks.
    fn change_both_ends(&mut self) {
        let graph = &mut self.graph;
        let gates = graph.sources.iter().filter_map(|source| source.gate);
        for gate in gates.filter(|_| !one_in(4)) {
            graph.nodes[gate].1["filter"] = json!("f.keyed");
        }
        let ends: Vec<_> = graph.flows.iter().filter(|it| !graph.is_read(it)).cloned().collect();
        for end in ends {
            graph.add_node(json!({ "from": end.name, "to": SPARE_TOPIC }));
        }
    }

    /// Unlike a function with faults, it halts few tasks: those that meet a record without `sound`.
    fn add_guard(&mut self) {
        let streams = self.graph.flows.iter().filter(|flow| flow.has_fields && !flow.is_table);
        let streams: Vec<_> = streams.map(|flow| flow.name.as_str()).collect();
        if streams.is_empty() {
            self.has_faults = true;
            return;
        }
        let guard =
            json!({ "from": pick(&streams), "key_by": { "field": "sound" }, "to": SPARE_TOPIC });
        self.graph.add_node(guard);
    }
}
