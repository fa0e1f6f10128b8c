//! Reads the keys of a source's records as a table of that source would store them.

use std::sync::Arc;

use weir_pipeline::topology::{Format, OperatorId, TopicId};

use super::decoders::Decoders;
use crate::batch::Batch;
use crate::column::Column;
use crate::config::TaskConfig;
use crate::lineage::Place;
use crate::placement::canonical_or_same;
use crate::record::{Input, Records};

/// The keys of one batch of a source's records, which may still wait for their schemas.
pub struct SourceKeys {
    rows: Batch,
    format: Format,
    decoders: Decoders,
}

impl SourceKeys {
    /// Takes the keys of `input`, and starts to fetch any schemas that they name.
    pub fn of(config: &TaskConfig, source: OperatorId, topic: TopicId, input: Input) -> Self {
        let Records { keys, headers, timestamps, .. } = input.records;
        let rows = Batch {
            values: Arc::new(Column::nulls(keys.len())),
            places: vec![Place::default(); keys.len()],
            keys: Arc::new(keys),
            headers: Some(Arc::new(headers)),
            timestamps,
            ..Batch::default()
        };
        let decoders = Decoders::new(config, source, topic, &rows);
        Self { rows, format: config.topology.operators[source].shape.key, decoders }
    }

    /// Returns false while a schema is being fetched.
    pub fn is_ready(&self) -> bool {
        self.decoders.are_ready()
    }

    /// Returns each key as it is spelled and, if that differs, in its canonical form too. No cell
    /// is null.
    pub fn into_spellings(mut self) -> Column {
        // A key that cannot be read has never reached a table.
        self.decoders.decode(&mut self.rows);
        let canonical = canonical_or_same(self.format, &self.rows.keys);
        let pairs = self.rows.keys.iter().zip(canonical.iter());
        let all = pairs.flat_map(|(key, canonical)| [key, canonical.filter(|_| canonical != key)]);
        all.filter(Option::is_some).collect()
    }
}
