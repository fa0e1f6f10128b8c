//! Seeded random cases. Keys are few and times are small, so records keep meeting each other and
//! the bounds of windows.

mod aggregates;
mod input;
mod joins;
mod stateless;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::case::{Case, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// What Kafka Streams has too.
    Shared,
    /// Also late ports, keyed timers, `ttl`, failing functions, and `emit: final` everywhere.
    Full,
}

/// Nothing is built on an outlet that may carry more than this many rows for each input record.
const MOST_FAN_OUT: u32 = 12;

pub struct Generator {
    rng: StdRng,
    dialect: Dialect,
    nodes: Vec<Node>,
    outlets: Vec<Outlet>,
    topics: Vec<String>,
}

/// A node or a port.
#[derive(Clone, Debug, Default)]
struct Outlet {
    name: String,
    kind: Kind,
    /// The kind of its rows' windows.
    window: Option<&'static str>,
    /// Its store holds accumulators, not results.
    finished: bool,
    throttled: bool,
    versioned: bool,
    /// Roughly how many times it multiplies the input, less one.
    fan_out: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Kind {
    #[default]
    Stream,
    Table,
    Global,
}

impl Outlet {
    /// For a node that reads this one.
    fn then(&self, kind: Kind) -> Self {
        Self { kind, versioned: false, finished: false, ..self.clone() }
    }

    /// Expiry follows the windows, so they cannot be stored once a throttle has delayed them.
    fn can_be_stored(&self) -> bool {
        self.window.is_none() || !self.throttled
    }

    fn describe(&self) -> String {
        let kind = match self.kind {
            Kind::Stream => "stream",
            Kind::Table => "table",
            Kind::Global => "global",
        };
        if self.window.is_some() { format!("windowed {kind}") } else { kind.into() }
    }
}

impl Generator {
    pub fn new(seed: u64, dialect: Dialect) -> Self {
        let rng = StdRng::seed_from_u64(seed);
        Self { rng, dialect, nodes: Vec::new(), outlets: Vec::new(), topics: Vec::new() }
    }

    /// The seed's next case.
    pub fn case(&mut self) -> Case {
        self.outlets.clear();
        self.topics.clear();
        for _ in 0..self.rng.random_range(1..=6) {
            match self.rng.random_range(0..20) {
                0..5 => self.stateless(),
                5..7 => self.derived_table(),
                7..12 => self.aggregate(),
                12..13 => self.cogroup(),
                13..18 => self.join(),
                _ => self.process(),
            }
        }
        self.add_sinks();
        let mut case = Case { nodes: std::mem::take(&mut self.nodes), ..Case::default() };
        case.input = self.input(case.callers("clock").count() > 0);
        if self.extra(0.4) {
            case.faults = true;
            let policy = [json!("skip"), json!({ "dead_letter": "dead" }), json!("fail")];
            case.options.insert("on_error".into(), self.choose(&policy));
        }
        case
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    /// A chance of something that only weir has.
    fn extra(&mut self, probability: f64) -> bool {
        self.dialect == Dialect::Full && self.chance(probability)
    }

    fn choose<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.rng.random_range(0..options.len())].clone()
    }

    fn millis(&mut self, least: u32, most: u32) -> String {
        format!("{}ms", self.rng.random_range(least..=most))
    }

    fn add(&mut self, variant: impl Into<String>, spec: Value, mut outlet: Outlet) -> Outlet {
        outlet.name = format!("n{}", self.nodes.len());
        self.nodes.push(Node { name: outlet.name.clone(), spec, variants: vec![variant.into()] });
        self.outlets.push(outlet.clone());
        outlet
    }

    /// Gives the last node a port.
    fn add_port(&mut self, port: &str, like: &Outlet) {
        let name = format!("{}.{port}", self.last().name);
        self.outlets.push(Outlet { name, ..like.clone() });
    }

    fn last(&mut self) -> &mut Node {
        self.nodes.last_mut().expect("a node")
    }

    fn note(&mut self, variant: impl Into<String>) {
        self.last().variants.push(variant.into());
    }

    /// Gives the last node an option.
    fn set(&mut self, variant: &str, key: &str, value: Value) {
        self.last().spec[key] = value;
        self.note(variant);
    }

    /// Adds a table, with whatever `store` and `emit` suit it.
    fn add_table(&mut self, variant: impl Into<String>, spec: Value, mut table: Outlet) -> Outlet {
        let plain = table.window.is_none();
        let free_to_emit = spec.get("emit").is_none();
        let folds =
            ["count", "reduce", "aggregate", "cogroup"].iter().any(|key| spec.get(key).is_some());
        table.versioned = plain && !folds && self.chance(0.1);
        let throttle = free_to_emit && !table.versioned && self.chance(0.08);
        table.throttled |= throttle;
        let table = self.add(variant, spec, table);
        if table.versioned {
            let history = self.millis(1, 20);
            self.set("store: history", "store", json!({ "history": history }));
        } else if self.chance(0.15) {
            self.set("store: memory", "store", json!({ "kind": "memory" }));
        } else if plain && self.extra(0.15) {
            let ttl = self.millis(1, 20);
            self.set("store: ttl", "store", json!({ "ttl": ttl }));
        }
        if throttle {
            let interval = self.millis(1, 12);
            self.set("emit: at_most_every", "emit", json!({ "at_most_every": interval }));
        } else if free_to_emit && self.chance(0.5) {
            self.set("emit: every", "emit", json!("every"));
        }
        table
    }

    fn topic(&mut self) -> String {
        self.topics.push(format!("in{}", self.topics.len()));
        self.topics[self.topics.len() - 1].clone()
    }

    fn source(&mut self, kind: Kind) -> Outlet {
        let topic = self.topic();
        let outlet = Outlet { kind, ..Outlet::default() };
        let outlet = match kind {
            Kind::Global => return self.add("global", json!({ "global": topic }), outlet),
            Kind::Table => self.add_table("table", json!({ "table": topic }), outlet),
            Kind::Stream if self.chance(0.1) => {
                let topics = [topic, self.topic()];
                self.add("stream of several topics", json!({ "stream": topics }), outlet)
            }
            Kind::Stream => self.add("stream", json!({ "stream": topic }), outlet),
        };
        if self.chance(0.08) {
            self.set("timestamp", "timestamp", json!("f.stamp"));
        }
        outlet
    }

    /// An existing outlet that suits, most often a recent one, so that chains grow. Else a source.
    fn outlet(&mut self, kind: Kind, suits: impl Fn(&Outlet) -> bool) -> Outlet {
        let light = self.outlets.iter().filter(|outlet| outlet.fan_out <= MOST_FAN_OUT);
        let candidates: Vec<Outlet> = light.rev().cloned().collect();
        for candidate in candidates {
            if kind == candidate.kind && suits(&candidate) && self.chance(0.7) {
                return candidate;
            }
            let converted = candidate.then(kind);
            if suits(&converted) && self.chance(0.4) {
                match (candidate.kind, kind) {
                    (Kind::Table, Kind::Stream) => return self.stream_of(&candidate),
                    (Kind::Stream, Kind::Table) if candidate.can_be_stored() => {
                        let table = self.table_of(&candidate);
                        if suits(&table) {
                            return table;
                        }
                    }
                    _ => {}
                }
            }
        }
        self.source(kind)
    }

    fn unwindowed(&mut self, kind: Kind) -> Outlet {
        self.outlet(kind, |outlet| outlet.window.is_none())
    }

    /// Every outlet that nothing reads gets a topic of its own, and so do most of the others.
    fn add_sinks(&mut self) {
        for outlet in self.outlets.clone() {
            let quoted = format!("\"{}\"", outlet.name);
            let read = self.nodes.iter().any(|node| node.spec.to_string().contains(&quoted));
            if outlet.kind == Kind::Global || (read && self.chance(0.3)) {
                continue;
            }
            let (owner, port) = outlet.name.split_once('.').unwrap_or((&outlet.name, ""));
            let mut index = self.nodes.iter().position(|node| node.name == owner).expect("a node");
            if !port.is_empty() {
                let variant = match port {
                    "late" => "late port",
                    _ if self.nodes[index].spec.get("branch").is_some() => "branch port",
                    _ => "process port",
                };
                index = self.nodes.len();
                self.add(variant, json!({ "from": outlet.name }), Outlet::default());
            }
            let node = &mut self.nodes[index];
            if node.spec.get("to").is_none() {
                node.spec["to"] = json!(format!("out-{}", node.name));
            }
        }
    }
}
