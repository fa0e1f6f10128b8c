//! Proof that a run of generated cases met every operator and variant.

use std::collections::BTreeSet;

use crate::case::{Case, Outputs};

/// Fewer cases than this may miss a variant by chance.
pub const ENOUGH_CASES: u64 = 1_000;

#[derive(Default)]
pub struct Coverage {
    seen: BTreeSet<String>,
}

impl Coverage {
    /// A node counts only if its own topic received a record.
    pub fn record(&mut self, case: &Case, outputs: &Outputs) {
        for node in &case.nodes {
            let to = &node.spec["to"];
            let topic = to.as_str().or(to["topic"]["allow"][0].as_str());
            if topic.is_some_and(|topic| outputs.contains_key(topic)) {
                self.seen.extend(node.variants.iter().cloned());
            }
        }
    }

    pub fn add(&mut self, variant: &str) {
        self.seen.insert(variant.into());
    }

    /// Each pattern stands for every choice among its `{a,b}` alternatives.
    pub fn assert_has(&self, patterns: &[&str]) {
        let wanted = patterns.iter().flat_map(|pattern| expand(pattern));
        let missing: Vec<String> = wanted.filter(|variant| !self.seen.contains(variant)).collect();
        assert!(missing.is_empty(), "no case had output from {missing:#?}");
    }
}

/// What Kafka Streams has too.
pub const SHARED: &[&str] = &[
    "{stream,table,timestamp,stream of several topics,stream of a topic that the pipeline writes}",
    "{filter,map_values,map,flat_map,key_by,repartition} on a stream",
    "{filter,map_values,to_stream} on a {table,windowed table}",
    "{merge,to_table,dynamic topic,branch port,process port}",
    "{count,reduce,aggregate} of a {stream,table,windowed table}",
    "cogroup of a stream",
    "{count,reduce,aggregate,cogroup,emit: final} of a {tumbling,hopping,sliding,session} window",
    "emit: {every,at_most_every}",
    "store: {memory,history}",
    "{stream-stream,table-table} {inner,left,outer} join",
    "{stream-table,stream-versioned,stream-versioned with grace,foreign-key} {inner,left} join",
    "{stream-global,stream-global by a selector} {inner,left} join",
    "{stream-stream,table-table} self-join",
    "{table-table,foreign-key} join of a versioned table",
    "join without a function",
    "process: {ledger,ticker,clock,peek at a table,peek at a global}",
];

fn expand(pattern: &str) -> Vec<String> {
    let Some((before, rest)) = pattern.split_once('{') else { return vec![pattern.into()] };
    let (choices, after) = rest.split_once('}').expect("a closing brace");
    choices.split(',').flat_map(|choice| expand(&format!("{before}{choice}{after}"))).collect()
}
