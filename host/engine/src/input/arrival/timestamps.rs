//! Gives a source's records their times.

use weir_expr::Type;
use weir_pipeline::topology::{
    Inline, Op, OperatorId, Selector, Shape, TimeUnit, Timestamp, Topology,
};

use super::Arrival;
use crate::call::Caller;
use crate::config::TaskConfig;
use crate::failure::Interrupt;
use crate::format::field;
use crate::format::timestamp::{self, Reading};
use crate::guest::{Checked, Guest};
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
        let inline = match rule.selector {
            Selector::Function(function) => topology.functions[function].inline(),
            Selector::Field(_) => None,
        };
        let path = match &rule.selector {
            Selector::Field(path) => Some(path.clone()),
            Selector::Function(_) => inline.and_then(Inline::as_field),
        };
        let is_timestamp =
            inline.is_some_and(|it| it.expressions[0].result_type() == Some(Type::Timestamp));
        let stated_unit = if is_timestamp { Some(TimeUnit::Milliseconds) } else { rule.unit };
        let read = |arrival: &Self, row: usize, json: &[u8]| {
            let unit = stated_unit.or_else(|| {
                let value = arrival.source_values.get(row)?;
                decoders.time_unit(value, arrival.source_headers(row), path.as_ref()?)
            });
            let produced = arrival.rows.timestamps[row];
            Reading { unit, pattern: rule.format.as_deref(), zone: rule.zone, produced }.read(json)
        };
        let (function, selected): (_, Vec<_>) = match &rule.selector {
            Selector::Field(path) => {
                let values = self.rows.values.iter().enumerate();
                let time =
                    |row, value| field::find(value, path).and_then(|json| read(self, row, json));
                (None, values.filter_map(|(row, value)| Some((row, time(row, value?)))).collect())
            }
            &Selector::Function(function) => {
                let origins = |place: Place| Some(self.origin(place.input as usize));
                let mut caller = Caller { guest, topology, origins: &origins, can_split: false };
                let takes_nulls = !caller.info(function).traits.needs_value;
                let is_wanted = |row| {
                    !self.specials.contains_key(&row)
                        && (takes_nulls || !self.rows.values.is_null(row))
                };
                let rows = self.rows.clone().retain(is_wanted);
                let wanted = rows.places.iter().map(|place| place.input as usize);
                let (selected, failures): (Vec<_>, _) = if inline.is_some() {
                    let Checked { result, failures } =
                        caller.call(function, &rows, shape.key, |guest, call, _| {
                            guest.select_key(call)
                        })?;
                    let time = |(row, json): (_, Option<_>)| {
                        (row, json.map_or(Ok(None), |it| read(self, row, it)))
                    };
                    (wanted.zip(result.iter()).map(time).collect(), failures)
                } else {
                    let Checked { result, failures } =
                        caller.call(function, &rows, shape.key, |guest, call, _| {
                            guest.select_timestamp(call)
                        })?;
                    let time =
                        |(row, number)| (row, timestamp::from_number(number, rule.unit).map(Some));
                    (wanted.zip(result).map(time).collect(), failures)
                };
                // Failures come first, since a failed row's result means nothing.
                for failure in failures {
                    self.fault(selected[failure.row as usize].0, Some(function), failure.message);
                }
                (Some(function), selected)
            }
        };
        for (row, time) in selected {
            match time {
                Ok(time) => times[row] = time,
                Err(cause) => self.fault(row, function, format!("no timestamp: {cause}")),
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
