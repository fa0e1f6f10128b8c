//! The targets that set weir against Kafka Streams.

use crate::report::Comparison;
use crate::run::Run;
use crate::targets::{Bound, Target};

/// Covers the workloads that were run.
pub fn against_kafka_streams(comparisons: &[Comparison]) -> Vec<Target> {
    let ratios = |figure: fn(&Run) -> f64| comparisons.iter().map(move |it| it.ratio(figure));
    let efficiency = |stateful| {
        let chosen = comparisons.iter().filter(|it| it.workload.stateful == stateful);
        geometric_mean(chosen.map(|it| it.ratio(|run| run.rates.records_per_cpu_s)))
    };
    let slowest = ratios(|run| run.rates.records_per_s).reduce(f64::min);
    let memory = geometric_mean(ratios(|run| run.peak_rss_mb));
    let latest = ratios(|run| run.latency().p99_ms).reduce(f64::max);
    [
        ("records per CPU second, mean of stateful ratios", efficiency(true), Bound::AtLeast(5.0)),
        (
            "records per CPU second, mean of stateless ratios",
            efficiency(false),
            Bound::AtLeast(2.5),
        ),
        ("records per second, lowest ratio", slowest, Bound::AtLeast(2.0)),
        ("peak memory, mean of ratios", memory, Bound::AtMost(0.2)),
        ("p99 latency, highest ratio", latest, Bound::AtMost(1.0)),
    ]
    .into_iter()
    .filter_map(|(name, value, bound)| Some(Target::new(name, value?, bound)))
    .collect()
}

fn geometric_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let logarithms: Vec<f64> = values.map(f64::ln).collect();
    (!logarithms.is_empty())
        .then(|| (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_is_geometric_and_needs_a_value() {
        let mean = geometric_mean([1.0, 4.0, 16.0].into_iter()).unwrap();
        assert!((mean - 4.0).abs() < 1e-9, "{mean}");
        assert_eq!(geometric_mean(std::iter::empty()), None);
    }
}
