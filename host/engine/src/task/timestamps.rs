//! Gives a source's records their times.

use weir_pipeline::topology::{Op, OperatorId, Selector, Shape, Timestamp, Topology};

use super::arrival::Arrival;
use super::decoders::Decoders;
use super::{Task, TaskConfig};
use crate::call::Caller;
use crate::failure::Interrupt;
use crate::format::field;
use crate::format::timestamp::{self, LIKELY_SECONDS};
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

/// How far a row's timestamp moves stream time: its stage's, and each operator's own. Past the
/// clock, one record from the future would make all those of the present late.
pub(crate) fn stream_time_of(timestamp: i64, now: i64) -> i64 {
    timestamp.min(now)
}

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

    /// `None` for a row that has no time: a tombstone, or one whose field is null.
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
                    !self.notes.contains_key(&row)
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

    /// `selected` is empty if the source has no selector.
    fn accept_times(&mut self, selected: &[Option<i64>], now: i64, topology: &Topology) {
        for row in 0..self.len() {
            let own = self.rows.timestamps[row];
            let time = selected.get(row).copied().unwrap_or(Some(own));
            if let Some(Err(message)) = time.map(|time| check_time(time, now, topology)) {
                self.fault(row, None, message);
            }
            let has_failed = self.notes.contains_key(&row);
            // For a row without a time of its own, or a dead letter: one that a broker accepts.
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

impl Task {
    /// A warning, if records' own timestamps look like seconds. Unlike a selected one they are not
    /// refused, since Kafka defines them as milliseconds and no `unit` could say otherwise.
    pub fn doubt_time_unit(&self) -> Option<String> {
        let topology = &*self.config.topology;
        self.stages.iter().find_map(|stage| {
            let time = Some(stage.stream_time.direct).filter(|time| LIKELY_SECONDS.contains(time))?;
            let inputs = || topology.inputs(&topology.stages[stage.id]);
            let has_own_times = |(reader, _): (OperatorId, _)| {
                matches!(&topology.operators[reader].op, Op::Source(it) if it.timestamp.is_none())
            };
            inputs().all(has_own_times).then(|| {
                let topics = inputs().map(|(_, topic)| &*topology.topics[topic].name);
                format!(
                    "the latest timestamp in `{}`, {time}, is in 1970. If it counts seconds, give \
                     the records milliseconds, or the source `timestamp: {{ field: ..., unit: s }}`",
                    topics.collect::<Vec<_>>().join("` and `")
                )
            })
        })
    }
}
