use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use weir_test_support::{Instance, Record, repository, wait_for};

use super::app;
use crate::app::{KEYS, query, stop};

/// By name and labels.
fn samples(instance: &Instance) -> BTreeMap<String, f64> {
    let text = instance.get("/metrics").body;
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let samples = lines.map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
}

fn await_sample(instance: &Instance, series: &str, value: f64) -> BTreeMap<String, f64> {
    wait_for(series, || Some(samples(instance)).filter(|all| all.get(series) == Some(&value)))
}

/// The metrics that a text names, less the suffixes of a histogram's parts.
fn names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let family =
        |name| ["_bucket", "_sum", "_count"].iter().find_map(|it| str::strip_suffix(name, it));
    words.filter(|word| word.starts_with("weir_")).map(|it| family(it).unwrap_or(it)).collect()
}

#[test]
fn metrics_tell_what_happened_and_the_manual_lists_them_all() {
    let app = app(1);
    app.send(0..10 * KEYS);
    let instance = app.start();
    app.assert_counted(10 * KEYS);
    stop(instance);

    // After a restart the cache is empty, so each key is read once.
    let instance = app.start();
    app.send(10 * KEYS..13 * KEYS);
    app.send_to(&app.input, [Record::new("k0", r#"{"do":"error"}"#)]);
    let records = (3 * KEYS + 1) as f64;
    await_sample(&instance, r#"weir_records_total{node="counts"}"#, records);
    await_sample(&instance, r#"weir_lag_records{task="0"}"#, 0.0);
    query(&instance, "/v1/stores/counts/keys/k1");
    let all = samples(&instance);
    for (series, value) in [
        (r#"weir_records_total{node="checked"}"#, records - 1.0),
        (r#"weir_dropped_records_total{node="checked",reason="error"}"#, 1.0),
        (r#"weir_dropped_records_total{node="known",reason="join_miss"}"#, records),
        (r#"weir_cache_misses_total{store="counts"}"#, KEYS as f64),
        (r#"weir_restore_seconds_count{source="changelog"}"#, 3.0),
        (r#"weir_request_seconds_count{route="/v1/stores/{store}/keys/{key}",status="200"}"#, 1.0),
        (r#"weir_task_phase{task="0",phase="running"}"#, 1.0),
        (r#"weir_restore_seconds_bucket{le="+Inf",source="changelog"}"#, 3.0),
        (r#"weir_waiting_seconds{task="0"}"#, 0.0),
        ("weir_deployment", 1.0),
        ("weir_ready", 1.0),
    ] {
        assert_eq!(all.get(series), Some(&value), "{series} in {:?}", all.keys());
    }
    for series in [
        r#"weir_guest_seconds_total{plugin="probe",node="checked"}"#,
        r#"weir_guest_memory_bytes{plugin="probe"}"#,
        r#"weir_commit_seconds_sum{outcome="succeeded"}"#,
        r#"weir_state_bytes{task="0"}"#,
    ] {
        assert!(all.get(series).is_some_and(|&value| value > 0.0), "{series} in {:?}", all.keys());
    }
    assert!(all.keys().all(|series| !series.contains("k1")), "a key is in a label");

    let read = |file| fs::read_to_string(repository().join(file)).unwrap();
    let (manual, alerts) = (read("docs/observing.md"), read("deploy/alerts.yaml"));
    let served = instance.get("/metrics").body;
    let served: String = served.split_inclusive('\n').filter(|it| !it.starts_with('#')).collect();
    let documented = names(&manual).into_iter().filter(|name| !name.starts_with("weir_plugin_"));
    assert_eq!(names(&served), documented.collect());
    assert!(names(&alerts).len() > 5 && names(&alerts).is_subset(&names(&served)));
    let dashboard: serde_json::Value = serde_json::from_str(&read("deploy/grafana.json")).unwrap();
    let dashboard = dashboard.to_string();
    let charted = names(&dashboard);
    assert!(charted.len() > 10 && charted.is_subset(&names(&served)), "{charted:?}");
}
