//! Seeded random files. `WEIR_FUZZ=N` tries N times as many.

use std::collections::HashSet;
use std::mem::discriminant;
use std::panic::catch_unwind;

use fastrand::Rng;
use weir_pipeline::Parsed;
use weir_pipeline::manifest::Manifest;
use weir_pipeline::topology::{LayoutError, Topology};

use crate::manual;
use crate::support::{file, parse};

fn for_each_seed(usual: u64, mut case: impl FnMut(&mut Rng, &dyn Fn(&[u8]) -> Option<Parsed>)) {
    let factor: u64 = std::env::var("WEIR_FUZZ").map_or(1, |factor| factor.parse().unwrap());
    for seed in 0..usual * factor {
        let check = |bytes: &[u8]| {
            catch_unwind(|| exercise(bytes, seed))
                .unwrap_or_else(|_| panic!("seed {seed}:\n{}", String::from_utf8_lossy(bytes)))
        };
        case(&mut Rng::with_seed(seed), &check);
    }
}

/// Either outcome must be whole: a topology that keeps its invariants, or a report with places.
fn exercise(bytes: &[u8], seed: u64) -> Option<Parsed> {
    match parse(bytes) {
        Ok(parsed) => {
            let topology = &parsed.pipeline().topology;
            assert!(parsed.summary().to_string().starts_with("Application "));
            let checked = parsed.check_plugins(&[Manifest::default(), Manifest::default()]);
            assert_eq!(checked.is_ok(), topology.functions.iter().all(|it| it.plugin().is_none()));
            check_layout(topology, seed);
            Some(parsed)
        }
        Err(mistakes) => {
            assert!(mistakes.to_string().starts_with("error: "));
            assert!(mistakes.items().iter().all(|mistake| !mistake.help.is_empty()));
            None
        }
    }
}

fn check_layout(topology: &Topology, seed: u64) {
    let layout = match topology.layout(|topic| Rng::with_seed(seed + topic as u64).u32(2..=3)) {
        Err(LayoutError::Unequal { first, second, .. }) => {
            return assert_ne!(first.partitions, second.partitions);
        }
        result => result.unwrap(),
    };
    assert!(!layout.topics.contains(&0));
    for store in topology.stores.iter().filter(|store| store.partitioner.is_some()) {
        for (_, topic) in topology.inputs(&topology.stages[store.stage]) {
            assert_eq!(layout.topics[topic], layout.stages[store.stage], "{}", store.name);
        }
    }
}

#[test]
fn damaged_files_are_accepted_or_explained() {
    const PIECES: [&str; 24] = [
        "{",
        "}",
        "[",
        "]",
        ":",
        ": ",
        ",",
        "\n",
        "\t",
        "  ",
        "- ",
        "&a ",
        "*a",
        "<<: ",
        "\"",
        "'",
        "${",
        "é",
        "\u{2028}",
        "\u{200b}",
        "|\n",
        "? ",
        "99999999999999999999",
        "password: ",
    ];
    let examples = Vec::from_iter(manual::examples().into_iter().map(manual::complete));
    let mut outcomes = HashSet::new();
    for_each_seed(3000, |rng, check| {
        let original = rng.choice(&examples).unwrap();
        let words = Vec::from_iter(original.split([' ', ',', '\n']));
        let mut bytes = original.clone().into_bytes();
        for _ in 0..rng.usize(1..=3) {
            let at = rng.usize(..=bytes.len());
            let word_end = bytes[at..].iter().position(|b| b" ,\n".contains(b)).unwrap_or(0);
            let (removed, inserted) = match rng.u8(..8) {
                0 => (0, vec![rng.u8(..)]),
                1 => (rng.usize(..=(bytes.len() - at).min(40)), vec![]),
                2..=4 => (0, rng.choice(PIECES).unwrap().into()),
                _ => (word_end, (*rng.choice(&words).unwrap()).into()),
            };
            bytes.splice(at..at + removed, inserted);
        }
        outcomes.insert(check(&bytes).is_some());
    });
    assert_eq!(outcomes.len(), 2, "some damage is harmless, and some is not");
}

/// `@` is an earlier node or port, and `(a|b)` is a choice.
const OPERATIONS: [&str; 19] = [
    "stream: (a|b|[c,d]|e), (|key_format: long,|partitioner: crc32,)",
    "(table|table|global): (a|f|h), (|key_format: long,|partitioner: p.place,)",
    "(stream|table): (i|j), unwrap: debezium,",
    "from: @, (filter: {expr: value.a}|select: {a: value}|key_by: {expr: key}),",
    "from: (@|[@,@]), deduplicate: { by: {field: id}, within: 1m },",
    "from: @, aggregate: { a: { (sum|max|count_distinct): value.a } }, (|group_by: p.f,)",
    "from: (@|[@,@]),",
    "from: @, (filter|map_values|key_by): p.f,",
    "from: @, (map: p.f|process: {using: p.f}), (|keep_key: true,)",
    "from: @, branch: { using: p.f, ports: [late] },",
    "from: @, (to_stream|to_table|repartition): {},",
    "from: (@|[@,@]), (count: {}|reduce: p.f), (|group_by: p.f,)",
    "from: @, aggregate: p.f, window: { (tumbling|sliding|session): 1m, grace: 1s },",
    "cogroup: { @: p.f, @: p.f }, (|window: {tumbling: 1m, grace: 0s},)",
    "from: (@|[@,@]), join: { with: @, type: (inner|left|outer), (|grace: 1s) },",
    "from: @, join: { with: @, by: p.f, type: (inner|left) },",
    "from: @, join: { with: n1, using: { expr: right } },",
    "from: @, join: { with: @, type: (inner|outer), within: 1m, grace: 0s },",
    "from: @, process: { using: p.f, ports: [late], (stores: {x: {}}|reads: [@]) },",
];
const OPTIONS: &str = "(|||||to: a|to: out|emit: every|emit: final|emit: {at_most_every: 1s}|store: {}|store: {history: 1m})";

fn expand(template: &str, nodes: usize, rng: &mut Rng) -> String {
    let mut text = template.to_owned();
    while let (Some(open), Some(close)) = (text.find('('), text.find(')')) {
        let choice =
            rng.choice(Vec::from_iter(text[open + 1..close].split('|'))).unwrap().to_owned();
        text.replace_range(open..=close, &choice);
    }
    while text.contains('@') {
        let port = if rng.u8(..6) == 0 { ".late" } else { "" };
        text = text.replacen('@', &format!("n{}{port}", rng.usize(..nodes)), 1);
    }
    text
}

#[test]
fn random_graphs_lower_to_sound_topologies_in_any_file_order() {
    let mut operators = HashSet::new();
    for_each_seed(50, |rng, check| {
        let mut nodes = vec!["n0: { stream: a }".to_owned(), "n1: { table: f }".to_owned()];
        let text = |nodes: &[String]| file(&format!("^idle: 1m\n{}", nodes.join("\n")));
        for _ in 0..50 {
            let template = format!("{} {OPTIONS}", rng.choice(OPERATIONS).unwrap());
            nodes.push(format!("n{}: {{ {} }}", nodes.len(), expand(&template, nodes.len(), rng)));
            if check(text(&nodes).as_bytes()).is_none() {
                nodes.pop();
            }
        }
        let ordered = check(text(&nodes).as_bytes()).unwrap().pipeline().topology.clone();
        operators.extend(ordered.operators.iter().map(|operator| discriminant(&operator.op)));

        // Reordering a file must not orphan or reinterpret state.
        rng.shuffle(&mut nodes);
        let shuffled = check(text(&nodes).as_bytes());
        let shuffled = shuffled.unwrap_or_else(|| panic!("refused:\n{}", text(&nodes)));
        assert_eq!(state(&shuffled.pipeline().topology), state(&ordered), "{}", text(&nodes));
    });
    assert_eq!(operators.len(), 23, "every kind of operator");
}

fn state(topology: &Topology) -> Vec<String> {
    let stores = topology.stores.iter().map(|store| {
        let partitioner = store.partitioner.as_ref().map(discriminant);
        format!("{} {:?}", store.name, (store.kind, store.key_format, partitioner))
    });
    let mut state = Vec::from_iter(stores.chain(topology.topics.iter().map(|t| t.name.clone())));
    state.sort();
    state
}
