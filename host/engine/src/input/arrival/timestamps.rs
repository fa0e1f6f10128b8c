//! Gives a source's records their times.

use weir_pipeline::topology::{Op, OperatorId, Selector, Shape, Timestamp, Topology};

use super::Arrival;
use crate::call::Caller;
use crate::config::TaskConfig;
use crate::failure::Interrupt;
use crate::format::field;
use crate::format::timestamp::{self};
use crate::guest::Guest;
use crate::input::decoders::Decoders;
use crate::lineage::Place;
use crate::time::check_time;

impl Arrival {
    /// Runs the source's `timestamp` selector, if it has one, and refuses impossible times.
    pub(super) fn give_times(
        &mut self,
        config: &TaskConfig,
        source: OperatorId,
        decoders: &Decoders,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<(), Interrupt> {
        let topology = &*config.topology;
        let reader = &config.topology.operators[source];
        let selected = match &reader.op {
            Op::Source(source) if let Some(rule) = &source.timestamp => {
                self.select_times(rule, reader.shape, topology, decoders, guest)?
            }
            _ => Vec::new(),
        };
        self.accept_times(&selected, now, topology);
        Ok(())
    }

    /// Returns each row's selected time, or `None` for a row that has none: a tombstone, or one
    /// whose field is null.
    fn select_times(
        &mut self,
        rule: &Timestamp,
        shape: Shape,
        topology: &Topology,
        decoders: &Decoders,
        guest: &mut dyn Guest,
    ) -> Result<Vec<Option<i64>>, Interrupt> {
        let mut times = vec![None; self.len()];
        match &rule.selector {
            Selector::Field(path) => {
                for (row, value) in self.rows.values.clone().iter().enumerate() {
                    let Some(value) = value else { continue };
                    let unit = rule.unit.or_else(|| {
                        let value = self.source_values.get(row)?;
                        decoders.time_unit(value, self.source_headers(row), path)
                    });
                    let read = |field| timestamp::from_json(field, unit, rule.format.as_deref());
                    match field::find(value, path).and_then(read) {
                        Ok(time) => times[row] = time,
                        Err(cause) => self.fault(row, None, format!("no timestamp: {cause}")),
                    }
                }
            }
            &Selector::Function(function) => {
                let takes_nulls = !guest.info(function).traits.needs_value;
                let is_wanted = |row| {
                    !self.specials.contains_key(&row)
                        && (takes_nulls || !self.rows.values.is_null(row))
                };
                let rows = self.rows.clone().retain(is_wanted);
                let origins = |place: Place| Some(self.origin(place.input as usize));
                let selected = Caller { guest, topology, origins: &origins, can_split: false }
                    .call(function, &rows, shape.key, |guest, call, _| {
                        guest.select_timestamp(call)
                    })?;
                // Failures come first, since a failed row's number means nothing.
                for failure in selected.failures {
                    self.fault(
                        rows.places[failure.row as usize].input as usize,
                        Some(function),
                        failure.message,
                    );
                }
                for (place, number) in rows.places.iter().zip(selected.result) {
                    let row = place.input as usize;
                    match timestamp::from_number(number, rule.unit) {
                        Ok(time) => times[row] = Some(time),
                        Err(cause) => {
                            self.fault(row, Some(function), format!("no timestamp: {cause}"))
                        }
                    }
                }
            }
        }
        Ok(times)
    }

    /// Sets the rows' timestamps, and marks the rows that have none or an impossible one.
    /// `selected` is empty if the source has no selector.
    fn accept_times(&mut self, selected: &[Option<i64>], now: i64, topology: &Topology) {
        for row in 0..self.len() {
            let own = self.rows.timestamps[row];
            let time = selected.get(row).copied().unwrap_or(Some(own));
            if let Some(Err(message)) = time.map(|time| check_time(time, now, topology)) {
                self.fault(row, None, message);
            }
            let has_failed = self.specials.contains_key(&row);
            // A row without a time of its own, or a dead letter, needs a timestamp that a broker
            // accepts.
            let stand_in = |own| check_time(own, now, topology).map_or(now, |()| own);
            self.rows.timestamps[row] = match time {
                _ if has_failed => stand_in(own),
                Some(time) => time,
                None => {
                    self.untimed.push(row);
                    stand_in(own.max(0))
                }
            };
        }
    }
}
