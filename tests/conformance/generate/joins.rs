//! Joins. Both sides are drawn alike, which also makes self-joins and diamonds.

use rand::RngExt;
use serde_json::{Value, json};

use super::{Dialect, Generator, Kind, Outlet};

impl Generator {
    pub(super) fn join(&mut self) {
        match self.rng.random_range(0..14) {
            0..3 => self.stream_join(),
            3..5 => self.table_lookup(),
            5..7 => self.versioned_lookup(),
            7..9 => self.global_lookup(),
            9..12 => self.table_join(),
            _ => self.foreign_key_join(),
        }
    }

    fn sides(&mut self, kind: Kind) -> [Outlet; 2] {
        // A stream-stream join multiplies the rows of its sides.
        let suits = |outlet: &Outlet| outlet.window.is_none() && outlet.fan_out < 4;
        let left = self.outlet(kind, suits);
        let itself = self.chance(0.2);
        let right =
            self.outlet(kind, |outlet| suits(outlet) && (itself || outlet.name != left.name));
        let mut sides = [left, right];
        if kind == Kind::Table && self.chance(0.2) {
            sides[self.rng.random_range(0..2)] = self.versioned_table();
        }
        sides
    }

    fn add_join(&mut self, name: &str, types: &[&str], sides: &[Outlet; 2], mut join: Value) {
        let [left, right] = sides;
        let join_type = self.choose(types);
        join["with"] = json!(right.name);
        join["type"] = json!(join_type);
        let has_function = self.chance(0.75);
        if has_function {
            join["using"] = json!("f.pair");
        }
        let mut output = Outlet::of_all(sides, left.kind);
        if join.get("within").is_some() {
            output.fan_out = 2 * (left.fan_out + 1) * (right.fan_out + 1);
        }
        let variant = format!("{name} {join_type} join");
        let spec = json!({ "from": left.name, "join": join });
        match left.kind {
            Kind::Table => self.add_table(variant, spec, output),
            _ => self.add(variant, spec, output),
        };
        if !has_function {
            self.note("join without a function");
        }
        if left.name == right.name {
            self.note(format!("{name} self-join"));
        }
        if left.kind == Kind::Table && (left.versioned || right.versioned) {
            self.note(format!("{name} join of a versioned table"));
        }
    }

    fn stream_join(&mut self) {
        let sides = self.sides(Kind::Stream);
        let within = if self.chance(0.5) {
            json!(self.millis(1, 6))
        } else {
            json!({ "before": self.millis(0, 6), "after": self.millis(0, 6) })
        };
        let join = json!({ "within": within, "grace": self.millis(0, 8) });
        self.add_join("stream-stream", &["inner", "left", "outer"], &sides, join);
    }

    fn table_lookup(&mut self) {
        let sides = [self.unwindowed(Kind::Stream), self.unwindowed(Kind::Table)];
        self.add_join("stream-table", &["inner", "left"], &sides, json!({}));
    }

    fn versioned_lookup(&mut self) {
        let mut stream = self.unwindowed(Kind::Stream);
        let table = self.versioned_table();
        if self.chance(0.4) {
            return self.add_join(
                "stream-versioned",
                &["inner", "left"],
                &[stream, table],
                json!({}),
            );
        }
        if !self.extra(0.5) {
            // A null key crashes the buffer of Kafka Streams' left join.
            let spec = json!({ "from": stream.name, "filter": "f.keyed" });
            stream = self.add("filter on a stream", spec, stream);
        }
        let join = json!({ "grace": self.millis(0, 8) });
        self.add_join("stream-versioned with grace", &["inner", "left"], &[stream, table], join);
    }

    fn versioned_table(&mut self) -> Outlet {
        let mut spec = if self.chance(0.7) {
            json!({ "table": self.topic() })
        } else {
            json!({ "from": self.unwindowed(Kind::Stream).name, "to_table": {} })
        };
        spec["store"] = json!({ "history": self.millis(9, 20) });
        let table = Outlet { kind: Kind::Table, versioned: true, ..Outlet::default() };
        self.add("store: history", spec, table)
    }

    fn global_lookup(&mut self) {
        let sides = [self.unwindowed(Kind::Stream), self.unwindowed(Kind::Global)];
        let (name, join) = self.choose(&[
            ("stream-global", json!({})),
            ("stream-global by a selector", json!({ "by": "f.pick" })),
        ]);
        self.add_join(name, &["inner", "left"], &sides, join);
    }

    fn table_join(&mut self) {
        let sides = self.sides(Kind::Table);
        self.add_join("table-table", &["inner", "left", "outer"], &sides, json!({}));
    }

    fn foreign_key_join(&mut self) {
        let join_type = self.choose(&["inner", "left"]);
        // An inner join in Kafka Streams loses a tombstone if its left row changes before the answer
        // is back. Only where each input record changes one source row can that not happen.
        let sides = if join_type == "inner" && self.dialect == Dialect::Shared {
            let left = self.table_source();
            [left.clone(), if self.chance(0.2) { left } else { self.table_source() }]
        } else {
            self.sides(Kind::Table)
        };
        self.add_join("foreign-key", &[join_type], &sides, json!({ "by": "f.pick" }));
    }

    fn table_source(&mut self) -> Outlet {
        let (mut spec, versioned) = (json!({ "table": self.topic() }), self.chance(0.2));
        if versioned {
            spec["store"] = json!({ "history": self.millis(9, 20) });
        }
        let variant = if versioned { "store: history" } else { "table" };
        self.add(variant, spec, Outlet { kind: Kind::Table, versioned, ..Outlet::default() })
    }
}
