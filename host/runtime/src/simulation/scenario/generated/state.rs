//! Aggregates, tables and processors.

use serde_json::{Value, json};

use super::graph::{Flow, Graph, millis};
use crate::simulation::coverage::Feature;
use crate::sys::simulated::{one_in, pick, random};

impl Graph {
    pub(super) fn aggregate(&mut self, input: &Flow, has_own_window: bool) -> Flow {
        let mut spec = fold(input);
        if one_in(4) {
            spec["group_by"] = input.selector();
        }
        if has_own_window {
            spec["window"] = self.window(input);
        }
        let is_windowed = has_own_window || input.is_windowed;
        let table = self.add_table(spec, Flow { is_windowed, ..Flow::default() }, None);
        if has_own_window && one_in(3) {
            let late = format!("{}.late", table.name);
            let topic = format!("late-{}", table.name);
            self.add_node(json!({ "from": late, "to": topic }));
        }
        table
    }

    pub(super) fn regroup(&mut self, input: &Flow) -> Flow {
        if input.is_windowed {
            self.note(Feature::RegroupedWindows);
        }
        let mut spec = fold(input);
        spec["group_by"] = input.selector();
        self.add_table(spec, Flow { is_windowed: input.is_windowed, ..Flow::default() }, None)
    }

    fn window(&mut self, input: &Flow) -> Value {
        let (kind, feature, longest) = pick(&[
            ("tumbling", Feature::TumblingWindow, 40),
            ("tumbling", Feature::TumblingWindow, 10),
            ("hopping", Feature::HoppingWindow, 30),
            ("sliding", Feature::SlidingWindow, 10),
            ("session", Feature::SessionWindow, 12),
        ]);
        self.note(feature);
        // Final results are as old as their windows are long, so a short grace drops most of them.
        let grace = if input.is_final { random(0..40) } else { pick(&[0, 0, 1, 3, 8]) };
        let size = random(3..longest);
        let mut window = json!({ kind: format!("{size}ms"), "grace": format!("{grace}ms") });
        if kind == "hopping" {
            window["advance"] = json!(millis(size.div_ceil(3), size));
        }
        window
    }

    /// `history` is in milliseconds.
    pub(super) fn table_of(&mut self, input: &Flow, history: Option<usize>) -> Flow {
        if input.may_lack_keys {
            self.note(Feature::RekeyedTable);
        }
        self.add_table(json!({ "from": input.name, "to_table": {} }), input.clone(), history)
    }

    pub(super) fn derived_table(&mut self, input: &Flow) -> Flow {
        let (operation, function) = pick(&[("filter", "f.keep"), ("map_values", "f.tag")]);
        let like = Flow { has_fields: input.has_fields && operation == "filter", ..input.clone() };
        self.add_table(json!({ "from": input.name, operation: function }), like, None)
    }

    /// Gives the table whatever `store` and `emit` suit it. `history` is in milliseconds.
    pub(super) fn add_table(
        &mut self,
        mut spec: Value,
        like: Flow,
        history: Option<usize>,
    ) -> Flow {
        let is_plain = !like.is_windowed && history.is_none();
        if let Some(history) = history {
            spec["store"] = json!({ "history": format!("{history}ms") });
        } else if is_plain && one_in(4) {
            self.note(Feature::Ttl);
            spec["store"] = json!({ "ttl": millis(5, 40) });
        } else if one_in(8) {
            spec["store"] = json!({ "kind": "memory" });
        }
        let is_final = like.is_windowed && !one_in(3);
        if is_final {
            self.note(Feature::FinalResults);
            spec["emit"] = json!("final");
        } else if is_plain && one_in(6) {
            self.note(Feature::AtMostEvery);
            spec["emit"] = json!({ "at_most_every": millis(2, 20) });
        } else if !one_in(4) {
            spec["emit"] = json!("every");
        }
        self.add(spec, Flow { is_table: true, is_final, may_lack_keys: false, ..like })
    }

    pub(super) fn process(&mut self, input: &Flow) -> Flow {
        // The functions would make one key of all the missing ones, and so emit it from every task.
        let from = match input.may_lack_keys {
            true => self.add_node(json!({ "from": input.name, "filter": "f.keyed" })),
            false => input.name.clone(),
        };
        let function = pick(&["f.alarm", "f.alarm", "f.ticker", "f.ledger"]);
        let mut process = json!({ "using": function, "stores": { "notes": {} } });
        if one_in(4) {
            self.note(Feature::Ttl);
            process["stores"]["notes"]["ttl"] = json!(millis(5, 40));
        }
        if function == "f.ledger" {
            process["ports"] = json!(["x"]);
        } else {
            self.note(Feature::Timers);
        }
        self.add(
            json!({ "from": from, "process": process, "keep_key": !one_in(4) }),
            Flow::default(),
        )
    }
}

/// All but the count depend on the order of their rows.
fn fold(input: &Flow) -> Value {
    match random(0..6) {
        0 | 1 => json!({ "from": input.name, "count": {} }),
        2 => json!({ "from": input.name, "reduce": "f.combine" }),
        3 => json!({ "from": input.name, "aggregate": "f.erratic" }),
        _ => json!({ "from": input.name, "aggregate": "f.append" }),
    }
}
