//! Totals of the metrics that guests report.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use crate::abi::{self, Instrument};
use crate::log::Origin;

/// The most metrics of one plugin, counting each node's separately.
const MAX_SERIES: usize = 256;
const MAX_NAME_BYTES: usize = 128;

/// The upper bounds of a histogram's buckets. A guest's unit is unknown, so they span many.
pub const HISTOGRAM_BOUNDS: [f64; 20] = [
    0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 10.0, 50.0, 100.0, 500.0, 1e3, 5e3, 1e4, 5e4,
    1e5, 1e6, 1e7, 1e9,
];

/// The total of one metric at one node, over all of the process's instances of a plugin.
#[derive(Clone, Debug, PartialEq)]
pub struct Metric {
    /// The plugin's name in the pipeline.
    pub plugin: String,
    /// The node whose function reported the metric.
    pub node: String,
    /// The name that the guest gave the metric.
    pub name: String,
    /// What the reports so far add up to.
    pub value: MetricValue,
}

/// The current value of a metric, in the form that its kind has.
#[derive(Clone, Debug, PartialEq)]
pub enum MetricValue {
    /// The sum of all positive samples.
    Counter(f64),
    /// The latest sample.
    Gauge(f64),
    /// The distribution of all samples.
    Histogram(Box<Histogram>),
}

/// Counts samples in the buckets of [`HISTOGRAM_BOUNDS`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    /// The number of samples, including those above the last bound.
    pub count: u64,
    /// The sum of all samples.
    pub sum: f64,
    /// The number of samples for each of [`HISTOGRAM_BOUNDS`] that are up to that bound and above
    /// the one before it.
    pub buckets: [u64; HISTOGRAM_BOUNDS.len()],
}

impl MetricValue {
    fn new(instrument: Instrument) -> Self {
        match instrument {
            Instrument::Counter => Self::Counter(0.0),
            Instrument::Gauge => Self::Gauge(0.0),
            Instrument::Histogram => Self::Histogram(Box::default()),
        }
    }

    fn record(&mut self, instrument: Instrument, samples: &[f64]) -> Result<(), &'static str> {
        let mut samples = samples.iter().copied().filter(|sample| sample.is_finite());
        match (self, instrument) {
            (Self::Counter(total), Instrument::Counter) => {
                *total += samples.filter(|&sample| sample > 0.0).sum::<f64>();
            }
            (Self::Gauge(value), Instrument::Gauge) => {
                *value = samples.next_back().unwrap_or(*value)
            }
            (Self::Histogram(histogram), Instrument::Histogram) => {
                samples.for_each(|sample| histogram.observe(sample));
            }
            _ => return Err("it was first reported as another kind of metric"),
        }
        Ok(())
    }
}

impl Histogram {
    /// Adds a sample to the count, the sum and its bucket.
    pub fn observe(&mut self, sample: f64) {
        self.count += 1;
        self.sum += sample;
        let bucket = HISTOGRAM_BOUNDS.partition_point(|&bound| bound < sample);
        if let Some(count) = self.buckets.get_mut(bucket) {
            *count += 1;
        }
    }
}

/// One plugin's metrics, by node and name.
#[derive(Default)]
pub struct PluginMetrics(Mutex<BTreeMap<(String, String), MetricValue>>);

impl PluginMetrics {
    /// Adds a guest's report to the totals. An error says why the metric was ignored.
    pub fn record(&self, origin: Origin<'_>, metric: &abi::Metric) -> Result<(), &'static str> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
        if !(1..=MAX_NAME_BYTES).contains(&metric.name.len()) || !metric.name.bytes().all(allowed) {
            return Err("a name is 1 to 128 letters, digits, `_`, `.` and `-`");
        }
        let mut series = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (origin.node.to_owned(), metric.name.clone());
        if series.len() >= MAX_SERIES && !series.contains_key(&key) {
            return Err("the plugin has reached its limit of 256 metrics");
        }
        let value = series.entry(key).or_insert_with(|| MetricValue::new(metric.instrument));
        value.record(metric.instrument, &metric.samples)
    }

    pub fn snapshot(&self, plugin: &str) -> Vec<Metric> {
        let series = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let metric = |((node, name), value)| Metric { plugin: plugin.into(), node, name, value };
        series.into_iter().map(metric).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(
        metrics: &PluginMetrics,
        name: &str,
        instrument: Instrument,
        samples: &[f64],
    ) -> bool {
        let metric = abi::Metric { name: name.into(), instrument, samples: samples.into() };
        metrics.record(Origin { plugin: "p", function: "f", node: "n" }, &metric).is_ok()
    }

    #[test]
    fn samples_that_would_spoil_a_total_are_ignored() {
        let metrics = PluginMetrics::default();
        assert!(record(&metrics, "c", Instrument::Counter, &[1.0, -5.0, f64::NAN, 2.0]));
        assert!(record(&metrics, "g", Instrument::Gauge, &[1.0, -5.0, f64::INFINITY]));
        assert!(record(&metrics, "h", Instrument::Histogram, &[1.0, 1.5, 1e12, f64::NAN]));
        assert!(!record(&metrics, "c", Instrument::Gauge, &[9.0]));

        let mut histogram = Histogram { count: 3, sum: 1e12 + 2.5, ..Histogram::default() };
        histogram.buckets[6..8].fill(1);
        let values: Vec<_> = metrics.snapshot("p").into_iter().map(|metric| metric.value).collect();
        let histogram = MetricValue::Histogram(histogram.into());
        assert_eq!(values, [MetricValue::Counter(3.0), MetricValue::Gauge(-5.0), histogram]);
    }

    #[test]
    fn names_are_bounded_in_form_and_number() {
        let metrics = PluginMetrics::default();
        for name in ["", "two words", &"n".repeat(129)] {
            assert!(!record(&metrics, name, Instrument::Counter, &[1.0]), "{name}");
        }
        for number in 0..300 {
            let kept = record(&metrics, &format!("m{number}"), Instrument::Counter, &[1.0]);
            assert_eq!(kept, number < 256);
        }
        assert!(record(&metrics, "m0", Instrument::Counter, &[1.0]));
    }
}
