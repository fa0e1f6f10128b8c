//! Gives a source's records their times.

use weir_pipeline::topology::{Op, OperatorId, Selector, Shape, Timestamp, Topology};

use super::TaskConfig;
use super::arrival::Arrival;
use crate::call::Caller;
use crate::failure::Interrupt;
use crate::format::{json, timestamp};
use crate::guest::Guest;
use crate::lineage::Place;

/// Refuses a time that cannot be a record's.
pub(crate) fn check_time(time: i64, now: i64, topology: &Topology) -> Result<(), String> {
    if time < 0 {
        return Err(format!("the timestamp {time} is negative"));
    }
    if time > now.saturating_add(topology.max_clock_skew) {
        let shown = jiff::Timestamp::from_millisecond(time)
            .map_or(String::new(), |time| format!(" ({time})"));
        return Err(format!(
            "the timestamp {time}{shown} is further in the future than `max_clock_skew` allows; is its unit right?"
        ));
    }
    Ok(())
}

/// How far a row's timestamp moves its stage's stream time.
pub(super) fn stream_time_of(timestamp: i64, _now: i64) -> i64 {
    timestamp
}

impl Arrival {
    /// Runs the source's `timestamp` selector, if it has one, and refuses impossible times.
    pub(super) fn give_times(
        &mut self,
        config: &TaskConfig,
        source: OperatorId,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<(), Interrupt> {
        let (topology, reader) = (&*config.topology, &config.topology.operators[source]);
        let selected = match &reader.op {
            Op::Source(source) if let Some(rule) = &source.timestamp => {
                self.select_times(rule, reader.shape, topology, guest)?
            }
            _ => Vec::new(),
        };
        self.accept_times(&selected, now, topology);
        Ok(())
    }

    /// `None` for a null value that the selector cannot take: a tombstone keeps the record's own time.
    fn select_times(
        &mut self,
        rule: &Timestamp,
        shape: Shape,
        topology: &Topology,
        guest: &mut dyn Guest,
    ) -> Result<Vec<Option<i64>>, Interrupt> {
        let mut times = vec![None; self.len()];
        match &rule.selector {
            Selector::Field(path) => {
                for (row, value) in self.rows.values.clone().iter().enumerate() {
                    let time =
                        value.map(|value| timestamp::from_json(json::field(value, path)?, rule));
                    match time.transpose() {
                        Ok(time) => times[row] = time,
                        Err(cause) => self.fault(row, None, format!("no timestamp: {cause}")),
                    }
                }
            }
            &Selector::Function(function) => {
                let takes_nulls = !guest.info(function).traits.needs_value;
                let is_wanted = |row| {
                    !self.notes.contains_key(&row)
                        && (takes_nulls || !self.rows.values.is_null(row))
                };
                let rows = self.rows.clone().retain(is_wanted);
                let origins = |place: Place| Some(self.origin(place.input as usize));
                let selected = Caller { guest, topology, origins: &origins, can_split: false }
                    .call(function, &rows, shape.key, |guest, call, _| {
                        guest.select_timestamp(call)
                    })?;
                for (place, number) in rows.places.iter().zip(selected.result) {
                    times[place.input as usize] = Some(timestamp::from_number(number, rule.unit));
                }
                for failure in selected.failures {
                    self.fault(
                        rows.places[failure.row as usize].input as usize,
                        Some(function),
                        failure.message,
                    );
                }
            }
        }
        Ok(times)
    }

    fn accept_times(&mut self, selected: &[Option<i64>], now: i64, topology: &Topology) {
        for row in 0..self.len() {
            let own = self.rows.timestamps[row];
            if selected.get(row) == Some(&None) && !self.notes.contains_key(&row) {
                self.untimed.push(row);
            }
            let time = selected.get(row).copied().flatten().unwrap_or(own);
            if let Err(message) = check_time(time, now, topology) {
                self.fault(row, None, message);
            }
            // A dead letter needs a time that a broker accepts.
            self.rows.timestamps[row] = match self.notes.contains_key(&row) {
                false => time,
                true => check_time(own, now, topology).map_or(now, |()| own),
            };
        }
    }
}
