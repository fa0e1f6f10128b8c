//! Expressions and built-in aggregates, against Rust plugins that give the same results.

use crate::events::{self, MANY_BIDDERS};
use crate::run::Run;
use crate::side::Side;
use crate::spread::median;
use crate::targets::{Bound, Target};
use crate::trial::Bench;
use crate::workload::{HOPPING, MAP, Size, Workload};

pub fn speed(bench: &Bench<'_>) -> Result<Vec<Target>, String> {
    let stateless = Workload { size: Size { warm_up: 200_000, measured: 2_000_000 }, ..MAP };
    let jobs = [
        (Workload { name: "filter", ..stateless }, "filter-expression", 1.0),
        (stateless, "map-select", 1.0),
        (Workload { name: "hopping-totals", ..HOPPING }, "hopping-built-in", 1.3),
    ];
    let compare = |(workload, pipeline, least)| {
        let [plugin, own] = bench.agreeing(&workload, [Side::Weir, Side::WeirOn(pipeline)])?;
        let rate = |runs: &[Run]| median(runs, |run| run.rates.records_per_cpu_s);
        let name = format!("`{pipeline}`, records per CPU second over the plugin's");
        Ok(Target::new(name, rate(&own) / rate(&plugin), Bound::AtLeast(least)))
    };
    jobs.into_iter().map(compare).collect()
}

/// No bidder comes twice, so a plain count must give the same result.
pub fn distinct(bench: &Bench<'_>) -> Result<Vec<Target>, String> {
    let workload = Workload {
        name: "distinct",
        generate: events::bids_for_one_auction,
        size: Size { warm_up: MANY_BIDDERS - 1_000_000, measured: 1_000_000 },
        ..HOPPING
    };
    let [set, count] = bench.agreeing(&workload, [Side::Weir, Side::WeirOn("distinct-known")])?;
    let memory = |runs: &[Run]| median(runs, |run| run.peak_rss_mb);
    let budget_mb = f64::from(bench.settings.cache_mib) * 1.048_576;
    let name = "ten million distinct values, MB over a plain count's";
    Ok(vec![Target::new(name, memory(&set) - memory(&count), Bound::AtMost(budget_mb))])
}
