//! Figures as they are at one moment, in the OpenMetrics text format.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use weir_wasm::{HISTOGRAM_BOUNDS, MetricValue};

/// The labels of one series, as names and values.
pub type Labels = Vec<(&'static str, String)>;

/// All the metrics of one answer.
#[derive(Debug, Default)]
pub struct Exposition(Vec<Family>);

/// One metric, with a value for each set of labels.
#[derive(Debug)]
struct Family {
    name: &'static str,
    help: &'static str,
    series: Vec<(Labels, MetricValue)>,
}

impl Exposition {
    /// Adds a metric. Its values must be of one kind, and its labels are not escaped.
    pub fn add(
        &mut self,
        name: &'static str,
        help: &'static str,
        series: impl IntoIterator<Item = (Labels, MetricValue)>,
    ) {
        self.0.push(Family { name, help, series: series.into_iter().collect() });
    }

    pub fn into_text(self) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("weir");
        let mut out = String::new();
        registry.register_collector(Box::new(self));
        text::encode(&mut out, &registry).map(|()| out)
    }
}

impl Collector for Exposition {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for Family { name, help, series } in &self.0 {
            let kind = match series.first() {
                None => continue,
                Some((_, MetricValue::Counter(_))) => MetricType::Counter,
                Some((_, MetricValue::Gauge(_))) => MetricType::Gauge,
                Some((_, MetricValue::Histogram(_))) => MetricType::Histogram,
            };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in series {
                if labels.is_empty() {
                    encode(value, &mut family)?;
                } else {
                    encode(value, &mut family.encode_family(labels)?)?;
                }
            }
        }
        Ok(())
    }
}

fn encode(value: &MetricValue, metric: &mut MetricEncoder<'_>) -> fmt::Result {
    let is_whole = |number: f64| number.fract() == 0.0 && number.abs() < 1e18;
    match *value {
        MetricValue::Counter(total) if is_whole(total) => {
            metric.encode_counter::<NoLabelSet, _, f64>(&(total as u64), None)
        }
        MetricValue::Counter(total) => metric.encode_counter::<NoLabelSet, _, f64>(&total, None),
        MetricValue::Gauge(value) if is_whole(value) => metric.encode_gauge(&(value as i64)),
        MetricValue::Gauge(value) => metric.encode_gauge(&value),
        MetricValue::Histogram(ref histogram) => {
            let beyond = histogram.count - histogram.buckets.iter().sum::<u64>();
            let buckets = HISTOGRAM_BOUNDS.into_iter().zip(histogram.buckets);
            let buckets: Vec<_> = buckets.chain([(f64::INFINITY, beyond)]).collect();
            metric.encode_histogram::<NoLabelSet>(histogram.sum, histogram.count, &buckets, None)
        }
    }
}
