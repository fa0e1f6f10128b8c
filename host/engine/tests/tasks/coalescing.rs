//! `emit: coalesced` skips updates, but changes no final result.

use std::collections::BTreeMap;

use rand::prelude::*;

use crate::cluster::Cluster;

const NODES: &str = "nodes:
  in: { stream: in }
  rows: { from: in, to_table: {}, to: rows }
  counts: { from: in, count: {}, to: counts }
  hops: { from: in, count: {}, window: { hopping: 20ms, advance: 5ms, grace: 10ms }, to: hops }
  slides: { from: in, count: {}, window: { sliding: 10ms, grace: 10ms }, to: slides }
  sessions:
    from: in
    count: {}
    window: { session: 4ms, grace: 10ms }
    to: { topic: sessions, window_key: true }
  source: { from: in, to_table: {} }
  groups: { from: source, count: {}, group_by: { field: g }, to: groups }";

fn run(seed: u64, coalesce: bool) -> Cluster {
    let random = &mut StdRng::seed_from_u64(seed);
    let mut cluster = Cluster::with(NODES, 1, |config| {
        config.coalesce = coalesce;
        config.batch_rows = if coalesce { 1 + seed as usize % 40 } else { 1 };
        config.cache_bytes = 2000;
    });
    for time in 0..120 {
        let value = if random.random_bool(0.1) {
            String::new()
        } else {
            format!(r#"{{"g":{}}}"#, random.random_range(0..3))
        };
        cluster.send(
            "in",
            &random.random_range(0..3).to_string(),
            &value,
            time + random.random_range(0..25),
        );
        if random.random_bool(0.05) {
            cluster.settle();
        }
    }
    cluster.settle();
    cluster
}

fn final_table(records: &[String]) -> BTreeMap<&str, &str> {
    let mut table: BTreeMap<_, _> =
        records.iter().map(|record| record.rsplit_once('=').unwrap()).collect();
    table.retain(|_, value| !value.starts_with("null"));
    table
}

#[test]
fn coalescing_keeps_every_final_value_and_timestamp() {
    for seed in 0..60 {
        let coalesced = run(seed, true);
        let every = run(seed, false);
        for topic in ["rows", "counts", "hops", "slides", "sessions", "groups"] {
            let fewer = coalesced.read(topic);
            let all = every.read(topic);
            assert_eq!(final_table(&fewer), final_table(&all), "{topic}, seed {seed}");
            assert!(fewer.len() < all.len(), "{topic}, seed {seed}");
        }
    }
}
