//! Operations on one row at a time, and processors.

use rand::RngExt;
use serde_json::json;

use super::{Generator, Kind, Outlet};

impl Generator {
    pub(super) fn stateless(&mut self) {
        match self.rng.random_range(0..12) {
            0 => self.branch(),
            1 | 2 => self.merge(),
            3 => self.through_topic(),
            4 => self.dynamic_sink(),
            _ => self.transform(),
        }
    }

    fn transform(&mut self) {
        let input = self.outlet(Kind::Stream, |_| true);
        let (operation, argument) = self.choose(&[
            ("filter", json!("f.keep")),
            ("map_values", json!("f.tag")),
            ("map", json!("f.rekey")),
            ("map", json!("f.shift")),
            ("flat_map", json!("f.spread")),
            ("key_by", json!("f.pick")),
            ("repartition", json!({})),
        ]);
        let mut output = input.then(Kind::Stream);
        output.fan_out += if operation == "flat_map" { input.fan_out / 2 + 1 } else { 0 };
        let spec = json!({ "from": input.name, operation: argument });
        self.add(format!("{operation} on a {}", input.describe()), spec, output);
    }

    fn branch(&mut self) {
        let input = self.outlet(Kind::Stream, |_| true);
        let branch = json!({ "using": "f.route", "ports": ["x", "y"] });
        self.add("branch", json!({ "from": input.name, "branch": branch }), input.clone());
        self.outlets.pop();
        self.add_port("x", &input);
        self.add_port("y", &input);
    }

    fn merge(&mut self) {
        let inputs = self.distinct_streams();
        let names: Vec<&str> = inputs.iter().map(|input| input.name.as_str()).collect();
        self.add("merge", json!({ "from": names }), Outlet::of_all(&inputs, Kind::Stream));
    }

    /// Two or three, without windows.
    pub(super) fn distinct_streams(&mut self) -> Vec<Outlet> {
        let mut inputs: Vec<Outlet> = Vec::new();
        for _ in 0..self.choose(&[2, 2, 2, 3]) {
            let input = self.outlet(Kind::Stream, |outlet| {
                let taken = |input: &Outlet| input.name == outlet.name;
                outlet.window.is_none() && !inputs.iter().any(taken)
            });
            inputs.push(input);
        }
        inputs
    }

    fn through_topic(&mut self) {
        let input = self.unwindowed(Kind::Stream);
        let topic = format!("via{}", self.nodes.len());
        self.add("to", json!({ "from": input.name, "to": topic }), input.clone());
        let output = Outlet { fan_out: input.fan_out, ..Outlet::default() };
        self.add("stream of a topic that the pipeline writes", json!({ "stream": topic }), output);
    }

    /// The function's topics are fixed, so a case has one such sink at most.
    fn dynamic_sink(&mut self) {
        if self.nodes.iter().any(|node| node.spec["to"].is_object()) {
            return self.transform();
        }
        let input = self.outlet(Kind::Stream, |_| true);
        let topic = json!({ "using": "f.shard", "allow": ["shard-0", "shard-1"] });
        self.add("dynamic topic", json!({ "from": input.name, "to": { "topic": topic } }), input);
    }

    pub(super) fn stream_of(&mut self, table: &Outlet) -> Outlet {
        let spec = json!({ "from": table.name, "to_stream": {} });
        self.add(format!("to_stream on a {}", table.describe()), spec, table.then(Kind::Stream))
    }

    pub(super) fn table_of(&mut self, stream: &Outlet) -> Outlet {
        let spec = json!({ "from": stream.name, "to_table": {} });
        self.add_table("to_table", spec, stream.then(Kind::Table))
    }

    pub(super) fn derived_table(&mut self) {
        let input = self.outlet(Kind::Table, Outlet::can_be_stored);
        self.derive_table(&input);
    }

    pub(super) fn derive_table(&mut self, input: &Outlet) {
        let (operation, function) = self.choose(&[("filter", "f.keep"), ("map_values", "f.tag")]);
        let mut spec = json!({ "from": input.name, operation: function });
        let output = input.then(Kind::Table);
        if input.window.is_some() && self.extra(0.3) {
            spec["emit"] = json!("final");
        }
        self.add_table(format!("{operation} on a {}", input.describe()), spec, output);
    }

    pub(super) fn process(&mut self) {
        let input = self.unwindowed(Kind::Stream);
        let function = if self.extra(0.4) {
            "alarm"
        } else {
            self.choose(&["ledger", "peek", "ticker", "ticker", "clock"])
        };
        let mut process = json!({ "using": format!("f.{function}") });
        let mut variant = format!("process: {function}");
        if function == "peek" {
            let table = self.table_to_read();
            process["reads"] = json!([table.name]);
            variant = format!("{variant} at a {}", table.describe());
        } else if self.extra(0.3) {
            process["stores"] = json!({ "notes": { "ttl": self.millis(1, 20) } });
        } else {
            process["stores"] = json!({ "notes": {} });
        }
        if function == "ledger" {
            process["ports"] = json!(["x"]);
        }
        self.add(variant, json!({ "from": input.name, "process": process }), input.clone());
        if function == "ledger" {
            self.add_port("x", &input);
        }
    }

    /// Kafka Streams reads a versioned store through another interface, and weir cannot call
    /// `finish` from within a processor.
    fn table_to_read(&mut self) -> Outlet {
        let kind = self.choose(&[Kind::Table, Kind::Table, Kind::Global]);
        loop {
            let table = self.unwindowed(kind);
            if !table.versioned && !table.finished {
                return table;
            }
        }
    }
}

impl Outlet {
    /// For a node that takes the rows of all `inputs`.
    pub(super) fn of_all(inputs: &[Self], kind: Kind) -> Self {
        let fan_out = inputs.iter().map(|input| input.fan_out + 1).sum::<u32>() - 1;
        Self { kind, fan_out, ..Self::default() }
    }
}
