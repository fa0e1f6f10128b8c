//! Decides which tables are stored and how, and lowers `emit`.

use super::{Flow, Lowering};
use crate::spec::{Emit, Graph, Node, NodeId, Operation, SourceNode};
use crate::topology::{Materialize, Op, Partitioner, Shape, StoreId, StoreKind};

/// Whether the node is only another name for its input, whose store it shares.
pub(super) fn is_alias(node: &Node) -> bool {
    matches!(node.operation.value, Operation::Pass)
        && node.store.is_none()
        && matches!(emit(node), Emit::Coalesced | Emit::Every)
}

pub(super) fn emit(node: &Node) -> Emit {
    node.emit.as_ref().map_or(Emit::Coalesced, |emit| emit.value)
}

/// Tells for each node whether, if it is a table, it must be stored for its readers' sake.
pub(super) fn looked_up(graph: &Graph, sorted: &[(NodeId, &Node)]) -> Vec<bool> {
    let mut looked_up = vec![false; graph.nodes.len()];
    for &(id, node) in sorted.iter().rev() {
        let looks_up = matches!(node.operation.value, Operation::Join(_) | Operation::Process(_));
        if looks_up || (looked_up[id] && is_alias(node)) {
            for input in node.references().into_iter().filter(|input| input.port.is_none()) {
                looked_up[input.node] = true;
            }
        }
    }
    looked_up
}

impl Lowering<'_> {
    /// Adds what the node's `store`, `emit` and readers ask for.
    pub(super) fn finish_table(&mut self, mut table: Flow) -> Option<Flow> {
        if self.node.is_global() {
            self.refuse_on_global();
            return Some(table);
        }
        let emit = emit(self.node);
        let is_throttled = matches!(emit, Emit::AtMostEvery(_));
        let needs_store = self.node.store.is_some()
            || emit == Emit::Final
            || (self.looked_up[self.id] && !is_throttled);
        if needs_store && table.store.is_none() {
            table = self.materialize("store", &table, false)?;
        }
        let Some(setting) = &self.node.emit else { return Some(table) };
        match emit {
            Emit::Final if table.shape.window.is_none() => self.report.fail(
                setting.span,
                "`emit: final` needs a windowed table",
                "add a `window`, or limit updates with `emit: { at_most_every: 30s }`",
            ),
            Emit::AtMostEvery(_) if self.history(&table).is_some() => self.report.fail(
                setting.span,
                "a versioned table cannot skip updates",
                "remove `at_most_every`, or the store's `history`",
            ),
            Emit::AtMostEvery(interval) => Some(self.throttle(&table, interval)),
            _ => Some(table),
        }
    }

    fn throttle(&mut self, table: &Flow, interval: i64) -> Flow {
        let shape = table.shape;
        let store = self.private_store("throttle", StoreKind::Private, shape.key);
        let throttled = self.add("throttle", Op::Throttle { interval, store }, &[table], shape);
        if !self.looked_up[self.id] || shape.window.is_some() {
            return Flow { delayed: shape.window.is_some(), ..throttled };
        }
        // Lookups must see the table as emitted, which lags behind the node's own store.
        let store =
            self.table_store(format!("{}._emitted", self.node.name), StoreKind::KeyValue, shape);
        self.topology.stores[store].queryable = false;
        let op =
            Materialize { store, omit_idle_tombstones: false, emit_final: false, origins: None };
        Flow {
            store: Some(store),
            ..self.add("emitted", Op::Materialize(op), &[&throttled], shape)
        }
    }

    pub(super) fn materialize(
        &mut self,
        role: &str,
        input: &Flow,
        omit_idle_tombstones: bool,
    ) -> Option<Flow> {
        self.require_timely(input)?;
        let shape = Shape { table: true, ..input.shape };
        let store = self.node_store(shape, true);
        let is_gathered = |source: &SourceNode| shape.key.is_registry() || source.unwrap.is_some();
        // A versioned table orders its updates by time anyway.
        let can_reorder = self.topology.stores[store].kind == StoreKind::KeyValue;
        let origins = (self.node.source().is_some_and(is_gathered) && can_reorder)
            .then(|| self.private_store("origins", StoreKind::Private, shape.key));
        let emit_final = emit(self.node) == Emit::Final;
        let op = Materialize { store, omit_idle_tombstones, emit_final, origins };
        Some(Flow { store: Some(store), ..self.add(role, Op::Materialize(op), &[input], shape) })
    }

    /// Checks that no row can come after its window has closed, since windowed state would refuse
    /// it.
    pub(super) fn require_timely(&self, input: &Flow) -> Option<()> {
        if !input.delayed {
            return Some(());
        }
        self.report.fail(
            self.node.operation.span,
            format!(
                "`{}` keeps windowed state, but its rows are held back upstream",
                self.node.name
            ),
            "they could arrive after their window has closed: move `at_most_every`, or the \
             join with `grace`, after this node",
        )
    }

    /// Adds the store named after the current node, for the next operator to be added.
    pub(super) fn node_store(&mut self, shape: Shape, can_keep_history: bool) -> StoreId {
        let options = self.node.store.clone().unwrap_or_default();
        let kind = match (shape.window, &options.history) {
            (Some(window), _) => {
                for setting in [&options.ttl, &options.history].into_iter().flatten() {
                    let help = "windows expire by themselves: set the window's `retention` instead";
                    self.report.add(
                        setting.span,
                        "a windowed table has no `ttl` or `history`",
                        help,
                    );
                }
                StoreKind::Windowed(window.windowing)
            }
            (None, Some(history)) if can_keep_history => {
                StoreKind::Versioned { history: history.value }
            }
            (None, Some(history)) => {
                let name = &self.node.name;
                let help = format!(
                    "add a node that does: `{{ from: {name}, store: {{ history: ... }} }}`"
                );
                self.report.add(history.span, "an aggregate cannot keep `history`", help);
                StoreKind::KeyValue
            }
            (None, None) => StoreKind::KeyValue,
        };
        self.table_store(self.node.name.clone(), kind, shape)
    }

    fn table_store(&mut self, name: String, kind: StoreKind, shape: Shape) -> StoreId {
        let options = self.node.store.clone().unwrap_or_default();
        let mut store = self.new_store(name, kind, shape.key, shape.value);
        store.ttl = options.ttl.map(|ttl| ttl.value);
        store.queryable = options.query.is_none_or(|query| query.value);
        let partitioner = (!self.node.is_global()).then(|| self.partitioner_of(self.key()));
        store.partitioner = partitioner.filter(|&it| it != Partitioner::None);
        self.add_store(store)
    }

    /// How long a versioned table keeps old versions.
    pub(super) fn history(&self, table: &Flow) -> Option<i64> {
        match self.topology.stores[table.store?].kind {
            StoreKind::Versioned { history } => Some(history),
            _ => None,
        }
    }

    /// The store that a join or a processor looks `table` up in.
    pub(super) fn lookup_store(&self, table: &Flow) -> Option<StoreId> {
        let name = &table.name;
        if table.shape.table && table.shape.window.is_some() {
            return self.report.fail(
                table.span,
                format!(
                    "`{name}` is a windowed table, whose rows cannot be looked up by key alone"
                ),
                "follow it with `to_stream`, and join that with another stream or a table",
            );
        }
        table.store.or_else(|| {
            let help = format!("put `{{ from: {name}, to_table: {{}} }}` between");
            self.report.fail(
                table.span,
                format!("expected a table, but `{name}` is a stream"),
                help,
            )
        })
    }

    /// Refuses `emit` and `store` on a node whose result is a stream. Such a node may still choose
    /// where its own bookkeeping lives.
    pub(super) fn refuse_table_options(&self, has_stores: bool) {
        let mut settings = Vec::from_iter(self.node.emit.as_ref().map(|emit| ("emit", emit.span)));
        match &self.node.store {
            Some(options) if has_stores => {
                settings.extend(options.ttl.as_ref().map(|ttl| ("ttl", ttl.span)));
                settings.extend(options.history.as_ref().map(|history| ("history", history.span)));
                settings.extend(options.query.as_ref().map(|query| ("query", query.span)));
            }
            Some(options) => settings.push(("store", options.span)),
            None => {}
        }
        let help = match self.node.operation.value {
            Operation::Process(_) => {
                "remove it; each of a processor's `stores` has its own options"
            }
            _ => "move it to a table, such as an aggregate or a node with `to_table: {}`",
        };
        for (key, span) in settings {
            let message = format!("`{key}` is for tables, but `{}` is a stream", self.node.name);
            self.report.add(span, message, help);
        }
    }

    fn refuse_on_global(&self) {
        let options = self.node.store.clone().unwrap_or_default();
        let settings = [
            ("emit", self.node.emit.as_ref().map(|emit| emit.span)),
            ("to", self.node.to.first().map(|target| target.topics[0].span)),
            ("ttl", options.ttl.map(|ttl| ttl.span)),
            ("history", options.history.map(|history| history.span)),
        ];
        for (key, span) in settings.into_iter().filter_map(|(key, span)| Some((key, span?))) {
            let help =
                "it is only a copy of its topic on every instance: remove this, or use `table`";
            self.report.add(span, format!("a global table cannot have `{key}`"), help);
        }
    }
}
