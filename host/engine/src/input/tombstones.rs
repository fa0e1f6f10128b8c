//! Finds out when the rows of a table were deleted, from records that its task has already taken.

use weir_pipeline::topology::Mirror;

use super::arrival::Arrival;
use crate::config::TaskConfig;
use crate::failure::TaskError;
use crate::guest::Guest;
use crate::placement::canonical_or_same;
use crate::record::Input;
use crate::time::NO_TIME;

/// The tombstones in one partition of a table's topic, for [`crate::Task::recall`].
pub struct Tombstones {
    pub(crate) table: Mirror,
    /// Each key as the table has it, with the time that its deletion had, in the order of offsets.
    pub(crate) found: Vec<(Vec<u8>, i64)>,
    /// The partition's time so far, which a record without a time takes.
    time: i64,
}

impl Tombstones {
    /// Starts at the beginning of a partition.
    pub fn new(table: Mirror) -> Self {
        Self { table, found: Vec::new(), time: NO_TIME }
    }

    /// Reads the partition's next records, up to the offset `end`. It calls `wait` while a schema
    /// is being fetched.
    pub fn read<E: From<TaskError>>(
        &mut self,
        config: &TaskConfig,
        (input, end): (Input, i64),
        guest: &mut dyn Guest,
        now: i64,
        mut wait: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let Mirror { source, topic, .. } = self.table;
        let mut arrival = Arrival::new(config, source, topic, input, None, guest, now)?;
        while let Some(decoders) = arrival.awaited.take() {
            while !decoders.are_ready() {
                wait()?;
            }
            let input = arrival.input_from(0);
            arrival = Arrival::new(config, source, topic, input, Some(decoders), guest, now)?;
        }
        let keys =
            canonical_or_same(config.topology.operators[source].shape.key, &arrival.rows.keys);
        let taken = (0..arrival.len()).take_while(|&row| arrival.offsets[row] < end);
        for row in taken.filter(|row| !arrival.specials.contains_key(row)) {
            let time = if arrival.is_untimed(row) {
                self.time.max(0)
            } else {
                self.time = self.time.max(arrival.turns[row]);
                arrival.time(row)
            };
            let deleted = keys.get(row).filter(|_| arrival.rows.values.is_null(row));
            self.found.extend(deleted.map(|key| (key.to_vec(), time)));
        }
        Ok(())
    }
}
