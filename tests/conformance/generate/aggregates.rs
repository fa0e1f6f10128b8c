//! Count, reduce, aggregate and cogroup, and their windows.

use rand::RngExt;
use serde_json::{Map, Value, json};

use super::{Generator, Kind, MOST_FAN_OUT, Outlet};

impl Generator {
    pub(super) fn aggregate(&mut self) {
        let kind = self.choose(&[Kind::Stream, Kind::Stream, Kind::Stream, Kind::Table]);
        let input = self.outlet(kind, Outlet::can_be_stored);
        let table = self.aggregate_of(&input);
        // Left to chance, windowed tables would seldom have readers.
        if table.window.is_some() && table.can_be_stored() && table.fan_out <= MOST_FAN_OUT {
            match self.rng.random_range(0..8) {
                0 => self.derive_table(&table),
                1 => drop(self.aggregate_of(&table)),
                2 => drop(self.stream_of(&table)),
                _ => {}
            }
        }
    }

    fn aggregate_of(&mut self, input: &Outlet) -> Outlet {
        let (operation, argument) = self.choose(&[
            ("count", json!({})),
            ("reduce", json!("f.combine")),
            ("aggregate", json!("f.append")),
            ("aggregate", json!("f.erratic")),
            ("aggregate", json!("f.boxed")),
        ]);
        let mut spec = json!({ "from": input.name, operation: argument });
        let mut output = Outlet { finished: argument == "f.boxed", ..input.then(Kind::Table) };
        if input.kind == Kind::Table || self.chance(0.25) {
            spec["group_by"] = json!("f.pick");
        }
        let mut over = input.describe();
        if input.kind == Kind::Table {
            output.fan_out = 2 * input.fan_out + 1;
        } else if input.window.is_none() && self.chance(0.75) {
            over = format!("{} window", self.window(&mut spec, &mut output));
        }
        let own_window = spec.get("window").is_some();
        let emits_final =
            output.window.is_some() && if own_window { self.chance(0.3) } else { self.extra(0.3) };
        if emits_final {
            spec["emit"] = json!("final");
        }
        let table = self.add_table(format!("{operation} of a {over}"), spec, output);
        if emits_final {
            self.note(format!("emit: final of a {over}"));
        }
        if own_window && self.extra(0.4) {
            self.add_port("late", input);
        }
        table
    }

    pub(super) fn cogroup(&mut self) {
        let inputs = self.distinct_streams();
        let aggregators = inputs
            .iter()
            .map(|input| (input.name.clone(), json!(self.choose(&["f.append", "f.erratic"]))));
        let mut spec = json!({ "cogroup": aggregators.collect::<Map<_, _>>() });
        let mut output = Outlet::of_all(&inputs, Kind::Table);
        let mut over = "stream".to_owned();
        if self.chance(0.75) {
            over = format!("{} window", self.window(&mut spec, &mut output));
            if self.extra(0.3) {
                spec["emit"] = json!("final");
            }
        }
        self.add_table(format!("cogroup of a {over}"), spec, output);
    }

    fn window(&mut self, spec: &mut Value, output: &mut Outlet) -> &'static str {
        let (kind, fan_out) =
            self.choose(&[("tumbling", 1), ("hopping", 3), ("sliding", 4), ("session", 2)]);
        let size: u32 = self.rng.random_range(1..=9);
        let grace = if self.chance(0.3) { "0ms".into() } else { self.millis(1, 10) };
        spec["window"] = json!({ kind: format!("{size}ms"), "grace": grace });
        if kind == "hopping" {
            spec["window"]["advance"] = json!(self.millis(size.div_ceil(4), size));
        }
        output.window = Some(kind);
        output.fan_out = (output.fan_out + 1) * fan_out - 1;
        kind
    }
}
