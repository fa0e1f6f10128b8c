//! Gives each source and sink with a registry format its schema's settings.

use super::Lowering;
use crate::spec::{Node, Operation, StatedFormat};
use crate::topology::{Codec, OperatorId, Part, TopicId};

impl<'a> Lowering<'a> {
    pub(super) fn add_codecs(
        &mut self,
        operator: OperatorId,
        topic: TopicId,
        key: Option<&StatedFormat>,
        value: Option<&StatedFormat>,
    ) {
        for (part, stated) in [(Part::Key, key), (Part::Value, value)] {
            let Some(stated) = stated.filter(|stated| stated.value.is_registry()) else { continue };
            if self.topology.codec(operator, topic, part).is_none() {
                let format = stated.value;
                let settings = stated.settings.clone();
                let shape = String::new();
                self.topology.codecs.push(Codec { operator, topic, part, format, settings, shape });
                self.schema_spans.push(stated.span);
            }
        }
    }

    /// The nearest `value_format` at or upstream of the current node.
    pub(super) fn nearest_value_format(&self) -> Option<&'a StatedFormat> {
        let mut node = self.node;
        let mut is_bypassed = false;
        while is_bypassed || node.value_format.is_none() {
            let input = *node.references().first()?;
            node = self.spec(input.node)?;
            is_bypassed = input.port.is_some() && aggregates(node);
        }
        node.value_format.as_ref()
    }
}

/// Whether the node is an aggregate, whose port `late` carries its input's values.
fn aggregates(node: &Node) -> bool {
    matches!(node.operation.value, Operation::Aggregate(_) | Operation::Cogroup(_))
}
