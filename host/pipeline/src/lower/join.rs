//! Lowers `join`, whose two inputs decide its kind.

use super::row::row;
use super::{Flow, Lowering};
use crate::diagnostic::Span;
use crate::spec::{Join, Selection};
use crate::topology::{
    Answer, Format, JoinType, Joiner, LookupJoin, Op, Resolve, Shape, StoreId, StoreKind,
    StreamJoin, Subscribe, TableJoin,
};
use crate::usage::Requirement;

impl Lowering<'_> {
    pub(super) fn join(&mut self, join: &Join) -> Option<Flow> {
        let (left, right) = self.input().zip(self.lookup(&join.with))?;
        let ours = &left.name;
        let theirs = &right.name;
        match (left.shape.table, right.shape.table, self.keys.is_global(&join.with)) {
            (false, _, true) => self.stream_global(join, &left, &right),
            (false, true, _) => self.stream_table(join, left, &right),
            (false, false, _) => self.stream_stream(join, left, right),
            (true, true, false) => self.table_table(join, &left, &right),
            (true, _, true) => self.report.fail(
                right.span,
                format!("the table `{ours}` cannot join the global table `{theirs}`"),
                format!("make `{theirs}` a `table`, or pass `{ours}` through `to_stream`"),
            ),
            (true, false, _) => self.report.fail(
                right.span,
                format!("the table `{ours}` cannot join the stream `{theirs}`"),
                "swap them: the stream goes in `from`, and the table in `with`",
            ),
        }
    }

    /// Refuses the settings that `kind` of join does not take.
    fn allow(&self, join: &Join, kind: &str, allowed: &[&str]) -> Option<()> {
        let is_outer = join.join_type.value == JoinType::Outer;
        let settings: [(&str, Option<Span>, &str); 4] = [
            ("type: outer", is_outer.then_some(join.join_type.span), "expected `inner` or `left`"),
            ("within", join.within.as_ref().map(|w| w.span), "remove it: it is for two streams"),
            (
                "grace",
                join.grace.as_ref().map(|grace| grace.span),
                "remove it: it is for two streams, or a stream and a table with `history`",
            ),
            (
                "by",
                join.by.as_ref().map(Selection::span),
                "give the stream its new key in a `key_by` node before the join",
            ),
        ];
        self.report.unless_faulty(|| {
            for (key, span, help) in settings.iter().filter(|s| !allowed.contains(&s.0)) {
                if let Some(span) = span {
                    self.report.add(*span, format!("a {kind} join cannot have `{key}`"), *help);
                }
            }
            Some(())
        })
    }

    /// Makes the join's [`Joiner`], and returns it with the result's shape.
    fn joiner(&mut self, join: &Join, left: &Flow, right: &Flow) -> (Joiner, Shape) {
        let shape = Shape { value: self.node.result_format(), ..left.shape };
        let join_type = join.join_type.value;
        let function = join.using.as_ref().map(|name| {
            let inputs = [row(left.shape), row(right.shape)];
            let function = self.function(name, &["joiner"], &inputs, row(shape));
            self.usages[function].requirements = match join_type {
                JoinType::Inner => vec![],
                JoinType::Left => vec![Requirement::OptionalRight],
                JoinType::Outer => vec![Requirement::OptionalLeft, Requirement::OptionalRight],
            };
            function
        });
        (Joiner { join_type, function, left: left.shape.value, right: right.shape.value }, shape)
    }

    fn stream_global(&mut self, join: &Join, left: &Flow, right: &Flow) -> Option<Flow> {
        self.allow(join, "global", &["by"])?;
        let table = self.lookup_store(right)?;
        if join.by.is_none() {
            self.require_key_format(left, right, "joined")?;
        }
        let by = join.by.as_ref().map(|by| self.selector(by, row(left.shape), right.shape.key));
        let (joiner, shape) = self.joiner(join, left, right);
        Some(self.add(
            "",
            Op::LookupJoin(LookupJoin { joiner, table, by, grace: None }),
            &[left],
            shape,
        ))
    }

    fn stream_table(&mut self, join: &Join, left: Flow, right: &Flow) -> Option<Flow> {
        self.allow(join, "stream-table", &["grace"])?;
        let table = self.lookup_store(right)?;
        self.require_same_keys(&left, right)?;
        let left = self.placed(left)?;
        let (joiner, shape) = self.joiner(join, &left, right);
        let grace = match &join.grace {
            Some(grace) if self.history(right).is_none_or(|history| history < grace.value) => {
                return self.report.fail(
                    grace.span,
                    format!("`grace` needs `{}` to keep at least as much history", right.name),
                    format!("give that table `store: {{ history: {} }}`, or more", grace.written),
                );
            }
            Some(grace) => {
                Some((grace.value, self.private_store("waiting", StoreKind::Private, shape.key)))
            }
            None => None,
        };
        let op = Op::LookupJoin(LookupJoin { joiner, table, by: None, grace });
        let joined = self.add("", op, &[&left], shape);
        Some(Flow {
            delayed: joined.delayed || (grace.is_some() && shape.window.is_some()),
            ..joined
        })
    }

    fn stream_stream(&mut self, join: &Join, left: Flow, right: Flow) -> Option<Flow> {
        self.allow(join, "stream-stream", &["type: outer", "within", "grace"])?;
        let (Some(within), Some(grace)) = (&join.within, &join.grace) else {
            let (key, help) = match join.within {
                None => ("within", "add `within: 5m, grace: 30s`, or make `with` a table"),
                Some(_) => ("grace", "add how long to wait for late records, such as `grace: 30s`"),
            };
            let message = format!("a join of two streams needs `{key}`");
            return self.report.fail(self.node.operation.span, message, help);
        };
        self.require_same_keys(&left, &right)?;
        let left = self.placed(left)?;
        let right = self.placed(right)?;
        let (joiner, shape) = self.joiner(join, &left, &right);
        let stores = ["left", "right"]
            .map(|side| self.private_store(side, StoreKind::JoinWindow, shape.key));
        let (before, after) = within.value;
        let op = StreamJoin { joiner, before, after, grace: grace.value, stores };
        Some(self.add("", Op::StreamJoin(op), &[&left, &right], Shape { window: None, ..shape }))
    }

    fn table_table(&mut self, join: &Join, left: &Flow, right: &Flow) -> Option<Flow> {
        let stores = self.lookup_store(left).zip(self.lookup_store(right))?;
        if let Some(by) = &join.by {
            self.allow(join, "foreign-key", &["by"])?;
            self.require_placed(left, right)?;
            return Some(self.foreign_key(join, by, left, right, stores));
        }
        self.allow(join, "table-table", &["type: outer"])?;
        self.require_same_keys(left, right)?;
        let (joiner, shape) = self.joiner(join, left, right);
        let op = TableJoin { joiner, left: stores.0, right: stores.1 };
        Some(self.add("", Op::TableJoin(op), &[left, right], shape))
    }

    fn foreign_key(
        &mut self,
        join: &Join,
        by: &Selection,
        left: &Flow,
        right: &Flow,
        stores: (StoreId, StoreId),
    ) -> Flow {
        let packed =
            |key| Shape { table: false, key, value: Format::Bytes, window: None, coalesce: false };
        let by = self.selector(by, row(left.shape), right.shape.key);
        let subscribed = self.private_store("keys", StoreKind::Private, left.shape.key);
        let op =
            Op::Subscribe(Subscribe { by, join_type: join.join_type.value, store: subscribed });
        let subscriptions = self.add("subscribe", op, &[left], packed(right.shape.key));
        let subscriptions = self.send_beside("subscriptions", &subscriptions, right);

        let store = self.private_store("subscribers", StoreKind::Private, right.shape.key);
        let op = Op::Answer(Answer { right: stores.1, store });
        let answers = self.add("answer", op, &[&subscriptions, right], packed(left.shape.key));
        let answers = self.send_beside("answers", &answers, left);

        let (joiner, shape) = self.joiner(join, left, right);
        self.add(
            "",
            Op::Resolve(Resolve { joiner, left: stores.0, subscribed }),
            &[&answers],
            shape,
        )
    }

    /// Brings messages to the partitions where `table` has their keys.
    fn send_beside(&mut self, role: &str, messages: &Flow, table: &Flow) -> Flow {
        let topic =
            self.topics.repartition(&format!("{}.{role}", self.node.name), None, self.node.span);
        self.send_through(&format!("{role}/"), messages, topic, table.key)
    }
}
