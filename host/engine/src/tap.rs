//! Shows what goes into a node, what comes out, and what it drops, for as long as someone looks.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use weir_pipeline::topology::{Edge, Format, Op, OperatorId, Shape, Topology};

use crate::batch::{Batch, Row, Window};
use crate::counters::DropReason;
use crate::failure::SourcePosition;
use crate::format;
use crate::step::Step;

/// A longer key or value is cut.
const MOST_BYTES: usize = 16 << 10;

/// Tasks fill it and never wait. Once it is full, they look no further until it has been emptied.
pub struct Tap {
    node: String,
    key: Option<String>,
    capacity: usize,
    /// For passing rows and for dropped ones, so that neither crowds out the other.
    room: [AtomicUsize; 2],
    sightings: Mutex<Vec<Sighting>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    In {
        from: String,
    },
    /// Port 0 is the main output.
    Out {
        port: u32,
    },
    Dropped(DropReason),
    /// `behind` is how far stream time had passed the row's timestamp.
    Late {
        behind: i64,
    },
    Failed {
        message: String,
    },
    /// It failed under `on_error: fail`, so the task waits before it.
    Halted {
        message: String,
    },
}

#[derive(Clone, Debug)]
pub struct Sighting {
    pub event: Event,
    pub partition: Option<u32>,
    pub key: Option<Vec<u8>>,
    pub key_format: Format,
    pub value: Option<Vec<u8>>,
    /// `None` where the node holds the value in a form of its own.
    pub value_format: Option<Format>,
    pub is_cut: bool,
    pub timestamp: i64,
    pub window: Option<Window>,
    /// The input record that led to it.
    pub source: Option<SourcePosition>,
}

impl Tap {
    /// `key` is written as in a query. It picks the rows with that key, and all that they cause.
    pub fn new(node: &str, key: Option<&str>, capacity: usize) -> Self {
        let room = [capacity, capacity].map(AtomicUsize::new);
        let node = node.to_owned();
        let key = key.map(str::to_owned);
        Self { node, key, capacity, room, sightings: Mutex::default() }
    }

    /// All since the last call, and whether the tap filled up and so may have missed some.
    pub fn take(&self) -> (Vec<Sighting>, bool) {
        let mut sightings = self.sightings.lock().unwrap_or_else(PoisonError::into_inner);
        let left = self.room.each_ref().map(|room| room.swap(self.capacity, Ordering::Relaxed));
        (std::mem::take(&mut sightings), left.contains(&0))
    }

    fn key_as(&self, format: Format) -> Option<Vec<u8>> {
        let text = self.key.as_ref()?;
        let mut json = Vec::new();
        let mut key = Vec::new();
        match format {
            Format::String | Format::Bytes => crate::json::quote(text, &mut json),
            _ => json.extend_from_slice(text.as_bytes()),
        }
        format::key_from_json(format, &json, &mut key).ok()?.then_some(key)
    }
}

/// What one step has for one tap. A step that is taken back shows only what halted it.
pub(crate) struct Look {
    tap: Arc<Tap>,
    room: [usize; 2],
    /// The tap's key in each format that has come up.
    keys: Vec<(Format, Option<Vec<u8>>)>,
    /// By input: whether it led to a row with the key.
    followed: Vec<bool>,
    sightings: Vec<(u32, Sighting)>,
}

impl Look {
    pub fn new(tap: &Arc<Tap>, inputs: usize) -> Self {
        let room = tap.room.each_ref().map(|room| room.load(Ordering::Relaxed));
        let (keys, sightings) = Default::default();
        Self { tap: Arc::clone(tap), room, keys, followed: vec![false; inputs], sightings }
    }

    /// Hands over what it saw, record by record.
    pub fn finish(mut self) {
        if self.sightings.is_empty() {
            return;
        }
        self.sightings.sort_by_key(|&(input, _)| input);
        let mut kept = self.tap.sightings.lock().unwrap_or_else(PoisonError::into_inner);
        for (_, sighting) in self.sightings {
            let room = &self.tap.room[sighting.event.lane()];
            if room.load(Ordering::Relaxed) > 0 {
                room.fetch_sub(1, Ordering::Relaxed);
                kept.push(sighting);
            }
        }
    }

    pub fn finish_halted(mut self) {
        self.sightings.retain(|(_, sighting)| matches!(sighting.event, Event::Halted { .. }));
        self.finish();
    }

    fn picks(&mut self, row: Row<'_>, format: Format, is_input: bool) -> bool {
        if self.tap.key.is_none() {
            return true;
        }
        let known = self.keys.iter().position(|&(known, _)| known == format).unwrap_or_else(|| {
            self.keys.push((format, self.tap.key_as(format)));
            self.keys.len() - 1
        });
        let has_key = row.key.is_some() && row.key == self.keys[known].1.as_deref();
        let followed = &mut self.followed[row.place.input as usize];
        *followed |= has_key && is_input;
        has_key || (*followed && row.place.has_source && !is_input)
    }
}

impl Event {
    fn lane(&self) -> usize {
        usize::from(!matches!(self, Self::In { .. } | Self::Out { .. }))
    }
}

impl Step<'_> {
    pub fn is_tapped(&self, node: &str) -> bool {
        self.looks.iter().any(|look| look.tap.node == node && look.room != [0, 0])
    }

    /// `inputs` has a batch for each of the operator's edges.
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
        let lane = event.lane();
        let is_input = matches!(event, Event::In { .. });
        for index in 0..self.looks.len() {
            let look = &mut self.looks[index];
            if look.tap.node != *node
                || look.room[lane] == 0
                || !look.picks(row, shape.key, is_input)
            {
                continue;
            }
            look.room[lane] -= 1;
            let cut = |bytes: &[u8]| bytes[..bytes.len().min(MOST_BYTES)].to_vec();
            let value = row.value.filter(|_| has_plain_value);
            let sighting = Sighting {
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
            self.looks[index].sightings.push((row.place.input, sighting));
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
