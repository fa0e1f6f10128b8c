//! Lowers `deduplicate`: rows travel under their ids, and get their own keys back afterwards.

use super::row::row;
use super::stream::with_ports;
use super::{Lowering, Outputs};
use crate::spec::Selection;
use crate::topology::{Deduplicate, Format, Op, Shape, StoreKind};

impl Lowering<'_> {
    pub(super) fn deduplicate(&mut self, by: &Selection, within: i64) -> Option<Outputs> {
        let input = self.stream_input()?;
        let selector = self.selector(by, row(input.shape), Format::Json);
        let packed = Shape { key: Format::Json, value: Format::Bytes, ..input.shape };
        let identified = self.add("identify", Op::Identify(selector), &[&input], packed);
        let topic =
            self.topics.repartition(&format!("{}.ids", self.node.name), None, self.node.span);
        let placed = self.send_through("ids/", &identified, topic, self.keys.json);

        let store = self.private_store("seen", StoreKind::Private, Format::Json);
        self.topology.stores[store].ttl = Some(within);
        let shape = Shape { window: placed.shape.window, ..input.shape };
        let passed =
            self.add("", Op::Deduplicate(Deduplicate { within, store }), &[&placed], shape);
        Some(with_ports(passed, &["repeated".into()]))
    }
}
