//! Shows a step's rows to the taps on their nodes.

use weir_pipeline::topology::{Edge, Op, OperatorId, Shape, Topology};

use super::Step;
use crate::batch::{Batch, Row};
use crate::format;
use crate::tap::{Event, TappedRow};

/// A longer key or value is cut.
const MOST_BYTES: usize = 16 << 10;

impl Step<'_> {
    pub fn is_tapped(&self, node: &str) -> bool {
        self.tap_buffers.iter().any(|buffer| buffer.tap.node == node && buffer.room != [0, 0])
    }

    /// Shows the rows that come into an operator. `inputs` has a batch for each of the operator's
    /// edges.
    pub fn show_inputs(&mut self, id: OperatorId, inputs: &[Batch]) {
        let operators = &self.config.topology.operators;
        for (edge, rows) in operators[id].inputs.iter().zip(inputs) {
            let from = &operators[edge.from].node;
            // What a node sends on for its readers has come out of it already.
            if *from != operators[id].node {
                let shape = self.config.topology.shape_along(*edge);
                let event = &Event::In { from: from.clone() };
                rows.rows().for_each(|row| self.show(id, row, shape, true, event));
            }
        }
    }

    pub fn show_outputs(&mut self, id: OperatorId, rows: &Batch, port_of: impl Fn(usize) -> u32) {
        let topology = &*self.config.topology;
        if topology.gives_results(id) {
            for (index, row) in rows.rows().enumerate() {
                let port = port_of(index);
                let shape = topology.shape_along(Edge { from: id, port, order: 0 });
                self.show(id, row, shape, true, &Event::Out { port });
            }
        }
    }

    pub fn show_drop(&mut self, id: OperatorId, row: Row<'_>, event: &Event) {
        let topology = &*self.config.topology;
        let operator = &topology.operators[id];
        let shape = operator.inputs.first().map_or(operator.shape, |&it| topology.shape_along(it));
        self.show(id, row, shape, !takes_packed_values(topology, id), event);
    }

    fn show(
        &mut self,
        id: OperatorId,
        row: Row<'_>,
        shape: Shape,
        has_plain_value: bool,
        event: &Event,
    ) {
        let node = &self.config.topology.operators[id].node;
        let quota = event.quota();
        let is_input = matches!(event, Event::In { .. });
        for index in 0..self.tap_buffers.len() {
            let buffer = &mut self.tap_buffers[index];
            if buffer.tap.node != *node
                || buffer.room[quota] == 0
                || !buffer.picks(row, shape.key, is_input)
            {
                continue;
            }
            buffer.room[quota] -= 1;
            let cut = |bytes: &[u8]| bytes[..bytes.len().min(MOST_BYTES)].to_vec();
            let value = row.value.filter(|_| has_plain_value);
            let sighting = TappedRow {
                event: event.clone(),
                partition: self.config.partition,
                key: row.key.map(cut),
                key_format: shape.key,
                value: value.map(cut),
                value_format: has_plain_value.then(|| format::held(shape.value)),
                is_cut: [row.key, value].iter().flatten().any(|bytes| bytes.len() > MOST_BYTES),
                timestamp: row.timestamp,
                window: row.window,
                source: self.source_position(row.place),
            };
            self.tap_buffers[index].sightings.push((row.place.input, sighting));
        }
    }
}

fn takes_packed_values(topology: &Topology, id: OperatorId) -> bool {
    match &topology.operators[id].op {
        Op::Aggregate(aggregate) => aggregate.regrouped.is_some(),
        Op::Answer(_) | Op::Resolve(_) | Op::Receive { .. } => true,
        _ => false,
    }
}
