//! Joins, and the sources and tables on their other side.

use serde_json::{Value, json};

use super::graph::{Flow, Graph, millis};
use crate::simulation::coverage::Feature;
use crate::sys::simulated::{one_in, pick, random};

impl Graph {
    pub(super) fn stream_join_with_new_source(&mut self, input: &Flow) -> Flow {
        let other = self.other_stream();
        if one_in(2) { self.stream_join(input, &other) } else { self.stream_join(&other, input) }
    }

    pub(super) fn stream_join(&mut self, left: &Flow, right: &Flow) -> Flow {
        self.note(Feature::StreamJoin);
        // Final results are as old as their windows are long, and only a long grace lets them meet.
        let grace = if left.is_final || right.is_final { millis(0, 60) } else { millis(0, 5) };
        let within = json!({ "before": millis(0, 12), "after": millis(0, 12) });
        let options = json!({ "within": within, "grace": grace });
        let spec = join(left, right, &["inner", "left", "left", "outer", "outer"], options);
        let may_lack_keys = left.may_lack_keys || right.may_lack_keys;
        self.add(spec, Flow { may_lack_keys, ..Flow::default() })
    }

    pub(super) fn lookup_in_new_table(&mut self, input: &Flow) -> Flow {
        let history = one_in(2).then(|| random(5..40));
        let table = self.other_table(history);
        self.lookup(input, &table, history)
    }

    /// `history` is the table's, in milliseconds.
    pub(super) fn lookup(&mut self, input: &Flow, table: &Flow, history: Option<usize>) -> Flow {
        self.note(if history.is_some() { Feature::VersionedLookup } else { Feature::Lookup });
        let options = match history {
            Some(history) if !input.is_windowed && one_in(2) => {
                json!({ "grace": millis(0, history) })
            }
            _ => json!({}),
        };
        let spec = join(input, table, &["inner", "left"], options);
        self.add(spec, Flow { has_fields: false, ..input.clone() })
    }

    pub(super) fn table_join(&mut self, input: &Flow) -> Flow {
        self.note(Feature::TableJoin);
        let other = self.other_table(one_in(5).then(|| random(5..40)));
        let spec = join(input, &other, &["inner", "left", "outer"], json!({}));
        self.add_table(spec, Flow::default(), None)
    }

    /// Returns `input`, since little that follows the join itself would be certain.
    pub(super) fn foreign_key_join(&mut self, input: &Flow) -> Flow {
        self.note(Feature::ForeignKeyJoin);
        let other = self.other_table(None);
        let [left, right] = if one_in(2) { [input, &other] } else { [&other, input] };
        let spec = join(left, right, &["inner", "left"], json!({ "by": left.selector() }));
        self.add(spec, Flow { is_table: true, ..Flow::default() });
        input.clone()
    }

    fn other_table(&mut self, history: Option<usize>) -> Flow {
        if one_in(2) {
            return self.table_source(history);
        }
        let stream = self.other_stream();
        self.table_of(&stream, history)
    }
}

fn join(left: &Flow, right: &Flow, types: &[&str], mut options: Value) -> Value {
    options["with"] = json!(right.name);
    options["type"] = json!(pick(types));
    if !one_in(3) {
        options["using"] = json!("f.pair");
    }
    json!({ "from": left.name, "join": options })
}
