//! Draws a pipeline's nodes: its shape, its sources and its stateless steps.
//!
//! The other side of a join or merge always comes from sources of its own, or from another port of a
//! branch. So no record can reach a stage by two repartition topics, which would be a race.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::simulation::coverage::Feature;
use crate::sys::simulated::{one_in, pick, random};

/// No step starts beyond this many nodes, which keeps a run short.
const MOST_NODES: usize = 12;

#[derive(Clone)]
pub struct Graph {
    pub nodes: Vec<(String, Value)>,
    pub flows: Vec<Flow>,
    pub sources: Vec<Source>,
    pub features: BTreeSet<Feature>,
    partitions: u32,
}

/// The rows of a node.
#[derive(Clone, Default)]
pub struct Flow {
    pub name: String,
    pub is_table: bool,
    pub is_windowed: bool,
    /// The rows are windows' final results, or made of those.
    pub is_final: bool,
    /// The values are still those of the input, which have fields.
    pub has_fields: bool,
    pub may_lack_keys: bool,
}

#[derive(Clone)]
pub struct Source {
    pub topic: String,
    pub is_table: bool,
    pub has_selector: bool,
    /// Its records' field `right` is null, so they get no key from it.
    pub keyless_partition: Option<u32>,
    /// Of a stream: the node after it, which does nothing until an edit gives it a filter.
    pub gate: Option<usize>,
}

pub(super) fn millis(least: usize, most: usize) -> String {
    format!("{}ms", random(least..most + 1))
}

impl Graph {
    pub fn random(partitions: u32) -> Self {
        let (nodes, flows, sources, features) = Default::default();
        let mut graph = Self { nodes, flows, sources, features, partitions };
        let mut flow = match random(0..16) {
            0 => graph.diamond(),
            1 | 2 => graph.table_source(None),
            3..8 => graph.regrouped_windows(),
            8 => graph.counts_of_counts(),
            _ => graph.stream_source(),
        };
        for _ in 0..pick(&[0, 1, 1, 2, 2, 2, 3, 3, 4]) {
            if graph.nodes.len() < MOST_NODES {
                let fork = graph.flows[random(0..graph.flows.len())].clone();
                flow = graph.step(if one_in(6) { &fork } else { &flow });
            }
        }
        for flow in graph.flows.clone() {
            if !graph.is_read(&flow) || one_in(3) {
                let node = graph.nodes.iter_mut().find(|(name, _)| *name == flow.name).unwrap();
                node.1["to"] = json!(format!("out-{}", flow.name));
            }
        }
        graph
    }

    pub fn is_read(&self, flow: &Flow) -> bool {
        let quoted = format!("\"{}\"", flow.name);
        self.nodes.iter().any(|(_, spec)| spec.to_string().contains(&quoted))
    }

    /// Adds a node that nothing else may build on, and returns its name.
    pub fn add_node(&mut self, spec: Value) -> String {
        let name = format!("n{}", self.nodes.len());
        self.nodes.push((name.clone(), spec));
        name
    }

    /// Adds a node whose rows are as `like` describes them.
    pub(super) fn add(&mut self, spec: Value, like: Flow) -> Flow {
        let flow = Flow { name: self.add_node(spec), ..like };
        self.flows.push(flow.clone());
        flow
    }

    pub(super) fn note(&mut self, feature: Feature) {
        self.features.insert(feature);
    }

    /// Ends in a node with state, most often behind a repartition.
    pub(super) fn step(&mut self, input: &Flow) -> Flow {
        if input.is_table {
            return match random(0..16) {
                0..3 => self.regroup(input),
                3..6 if !input.is_windowed => self.table_join(input),
                6..9 if !input.is_windowed => self.foreign_key_join(input),
                9 => self.derived_table(input),
                _ => {
                    let spec = json!({ "from": input.name, "to_stream": {} });
                    let stream = self.add(spec, Flow { is_table: false, ..input.clone() });
                    self.step(&stream)
                }
            };
        }
        let mut stream = input.clone();
        if one_in(4) {
            stream = self.transform(&stream);
        }
        // Windows close in many tasks at once, so their rows often race if they move again.
        let moves = if stream.is_windowed { pick(&[0, 0, 1]) } else { pick(&[0, 1, 1, 1, 1, 2]) };
        for _ in 0..moves {
            stream = self.move_rows(&stream);
        }
        if one_in(8) {
            let other = self.other_stream();
            stream = self.merge(&stream, &other);
        }
        if stream.is_final {
            self.note(Feature::FinalResultsGoOn);
        }
        match random(0..14) {
            0..6 => self.aggregate(&stream, !one_in(if stream.is_windowed { 2 } else { 4 })),
            6..8 => self.stream_join_with_new_source(&stream),
            8..10 => self.lookup_in_new_table(&stream),
            10 => self.table_of(&stream, None),
            _ => self.process(&stream),
        }
    }

    fn source(&mut self, is_table: bool) -> Value {
        let topic = format!("in{}", self.sources.len());
        let has_selector = one_in(4);
        let mut spec = json!({ if is_table { "table" } else { "stream" }: topic });
        if has_selector {
            spec["timestamp"] = json!({ "field": "at" });
            self.note(Feature::TimestampSelector);
        }
        let gate = (!is_table).then_some(self.nodes.len() + 1);
        self.sources.push(Source { topic, is_table, has_selector, keyless_partition: None, gate });
        spec
    }

    fn stream_source(&mut self) -> Flow {
        let spec = self.source(false);
        let source = self.add_node(spec);
        let gate =
            self.add(json!({ "from": source }), Flow { has_fields: true, ..Flow::default() });
        if !one_in(8) {
            return gate;
        }
        self.note(Feature::FilterEmptiesPartition);
        let partition = random(0..self.partitions as usize) as u32;
        self.sources.last_mut().unwrap().keyless_partition = Some(partition);
        let keyed = self.add_node(json!({ "from": gate.name, "key_by": { "field": "right" } }));
        self.add(json!({ "from": keyed, "filter": "f.keyed" }), gate)
    }

    /// `history` is in milliseconds.
    pub(super) fn table_source(&mut self, history: Option<usize>) -> Flow {
        let spec = self.source(true);
        self.add_table(spec, Flow { has_fields: true, ..Flow::default() }, history)
    }

    /// For the other side of a join or merge: direct, or by way of a repartition.
    pub(super) fn other_stream(&mut self) -> Flow {
        let stream = self.stream_source();
        if one_in(2) { self.move_rows(&stream) } else { stream }
    }

    fn transform(&mut self, input: &Flow) -> Flow {
        let (mut spec, has_fields) = match random(0..3) {
            0 => (json!({ "filter": "f.keep" }), input.has_fields),
            1 => (json!({ "map_values": "f.tag" }), false),
            // It moves timestamps a little either way, which makes some rows late.
            _ => (json!({ "map": "f.shift", "keep_key": true }), input.has_fields),
        };
        spec["from"] = json!(input.name);
        self.add(spec, Flow { has_fields, ..input.clone() })
    }

    /// The rows cross a repartition, now or before the next node with state.
    fn move_rows(&mut self, input: &Flow) -> Flow {
        match random(0..10) {
            0 => self.repartition(input),
            1 | 2 => {
                let rekeyed = self.rekey(input);
                self.repartition(&rekeyed)
            }
            3 => {
                let spec = json!({ "from": input.name, "flat_map": "f.spread" });
                self.add(spec, Flow { has_fields: false, may_lack_keys: true, ..input.clone() })
            }
            _ => self.rekey(input),
        }
    }

    fn rekey(&mut self, input: &Flow) -> Flow {
        let spec = json!({ "from": input.name, "key_by": input.selector() });
        self.add(spec, Flow { may_lack_keys: true, ..input.clone() })
    }

    fn repartition(&mut self, input: &Flow) -> Flow {
        let mut spec = json!({ "from": input.name, "repartition": {} });
        if one_in(3) {
            let others = [1, self.partitions - 1, self.partitions + 1];
            spec["repartition"]["partitions"] = json!(pick(&others));
            self.note(Feature::OtherPartitionCount);
        }
        self.add(spec, input.clone())
    }

    fn merge(&mut self, first: &Flow, second: &Flow) -> Flow {
        self.note(Feature::Merge);
        let merged = Flow {
            is_final: first.is_final,
            has_fields: first.has_fields && second.has_fields,
            may_lack_keys: first.may_lack_keys || second.may_lack_keys,
            ..Flow::default()
        };
        self.add(json!({ "from": [first.name, second.name] }), merged)
    }

    /// Left to chance, few pipelines would go on from windows that have crossed a repartition.
    fn regrouped_windows(&mut self) -> Flow {
        let stream = self.other_stream();
        let windows = self.aggregate(&stream, true);
        self.regroup(&windows)
    }

    /// Plain counts alone, of which the second sees the passing values of the first.
    fn counts_of_counts(&mut self) -> Flow {
        let mut table = self.table_source(None);
        for _ in 0..2 {
            let spec = json!({ "from": table.name, "count": {}, "group_by": table.selector() });
            table = self.add(spec, Flow { is_table: true, ..Flow::default() });
        }
        table
    }

    /// The two ports of a branch meet again, each behind repartitions of its own.
    fn diamond(&mut self) -> Flow {
        self.note(Feature::Diamond);
        let input = self.stream_source();
        let branch = json!({ "using": "f.route", "ports": ["x", "y"] });
        let branch = self.add_node(json!({ "from": input.name, "branch": branch }));
        let [left, right] = ["x", "y"].map(|port| {
            let mut arm = Flow { name: format!("{branch}.{port}"), ..input.clone() };
            for _ in 0..pick(&[1, 1, 2]) {
                let rekeyed = self.rekey(&arm);
                arm = self.repartition(&rekeyed);
            }
            arm
        });
        match random(0..3) {
            0 => self.merge(&left, &right),
            1 => self.stream_join(&left, &right),
            _ => {
                let table = self.table_of(&right, None);
                self.lookup(&left, &table, None)
            }
        }
    }
}

impl Flow {
    /// Gives new keys, from among those of the input.
    pub(super) fn selector(&self) -> Value {
        if self.has_fields && !one_in(3) { json!({ "field": "right" }) } else { json!("f.pick") }
    }
}
