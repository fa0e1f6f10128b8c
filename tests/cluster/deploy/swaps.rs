//! Swaps that succeed, and the way back from those that should not have.

use std::collections::BTreeMap;
use std::{env, fs};

use serde_json::json;
use weir_test_support::{Instance, Record, wait_until};

use super::{Ended, app_with, padded, tagging, topics_of};
use crate::app::{KEYS, numbered, query, ready, stop};
use crate::observing::{caught, start_tap};

/// `make chaos` asks for 50. It takes more than 10 for chunks to be collected.
const SWAPS_VARIABLE: &str = "WEIR_SWAPS";

fn stamping(release: usize) -> String {
    format!(
        "
plugins: {{ ledger: {{ path: ledger.wasm, settings: {{ release: {release} }} }} }}
nodes:
  events: {{ stream: IN }}
  stamped: {{ from: events, map: ledger.stamp, to: OTHER }}
  moved: {{ from: stamped, repartition: {{}} }}
  counts: {{ from: moved, count: {{}}, emit: every, to: OUT }}"
    )
}

/// A field of the process's status, such as its memory in KiB.
fn measure(instance: &Instance, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", instance.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// How many compiled components the process has mapped to run.
fn components(instance: &Instance) -> usize {
    let maps = fs::read_to_string(format!("/proc/{}/maps", instance.id())).unwrap();
    maps.lines().filter(|line| line.contains(" r-x") && line.contains(".cwasm")).count()
}

#[test]
fn swaps_under_load_lose_nothing_and_free_what_they_replace() {
    let swaps = env::var(SWAPS_VARIABLE).map_or(12, |swaps| swaps.parse().unwrap());
    let app = app_with(6, &["ledger"], &stamping(0));
    let instances = app.start_all(["a", "b", "c"]);
    wait_until("the tasks to spread", || {
        let status = query(&instances[0], "/v1/status");
        let running =
            status["tasks"].as_array().unwrap().iter().filter(|it| it["phase"] == "running");
        let mut counts = BTreeMap::<_, usize>::new();
        running.for_each(|task| *counts.entry(task["instance"].to_string()).or_default() += 1);
        counts.into_values().eq([2, 2, 2])
    });
    let settled = instances.each_ref().map(|instance| instance.log().len());
    let mut memory = Vec::new();
    let sent = app.under_load(|| {
        for release in 1..=swaps {
            let report = app.deploy(&stamping(release), &["--json"]).succeeded().json();
            let states = report["instances"].as_object().unwrap().values();
            assert!(states.map(|it| &it["state"]).eq([&json!("running"); 3]), "{report}");
            memory.push(instances.iter().map(|it| measure(it, "RssAnon")).sum::<u64>());
        }
    });
    app.send(sent..sent + KEYS);
    app.assert_counted(sent + KEYS);

    let mut releases = BTreeMap::new();
    let stamped = app.broker.wait_for_records(&app.other, sent + KEYS);
    for record in &stamped {
        let release: usize = record.header_text("release").unwrap().parse().unwrap();
        let before = releases.insert(record.partition, release).unwrap_or(0);
        assert!(
            before <= release,
            "task {:?} went back from {before} to {release}",
            record.partition
        );
    }
    assert_eq!(stamped.len(), sent + KEYS);
    assert!(releases.values().all(|&last| last == swaps), "{releases:?}");

    for (instance, settled) in instances.iter().zip(settled) {
        let log = &instance.log()[settled..];
        assert_eq!(log.matches(" switched ").count(), swaps, "{log}");
        assert!(!log.contains("restored") && !log.contains("handed over"), "{log}");
        // Its own file's, and the current deployment's.
        wait_until("old components to be freed", || (1..=2).contains(&components(instance)));
    }
    println!("KiB of memory after each swap: {memory:?}");
    let [earlier, later] =
        [1, 2].map(|third| memory[third * swaps / 3..][..swaps / 3].iter().min());
    assert!(*later.unwrap() < earlier.unwrap() * 5 / 4, "{memory:?}");
    assert_eq!(app.uploads().len(), 1 + 10, "one component, and a manifest for each that is kept");
}

#[test]
fn a_halted_task_answers_queries_and_resumes_at_its_record() {
    let strict =
        |tag| tagging(tag).replace("probe.tag", "probe.misbehave").replace(", to: OTHER", "");
    let app = app_with(1, &["probe"], &tagging("first"));
    let mut instance = app.start();
    app.send(0..KEYS);
    app.assert_counted(KEYS);
    app.deploy(&strict("second"), &[]).succeeded();
    let poison = Record::new("k0", json!({ "n": KEYS, "do": "panic" }).to_string());
    app.send_to(&app.input, [poison].into_iter().chain((KEYS + 1..2 * KEYS).map(numbered)));
    instance.wait_for_log("halted until a rollback or a fix");
    assert_eq!(query(&instance, "/v1/stores/counts/keys/k0")["value"], 1);
    assert_eq!(query(&instance, "/v1/status")["tasks"][0]["phase"], "halted");

    let tap = start_tap(&instance, &["tagged", "--drops", "--limit", "1", "--json"]);
    assert!(tap.log().contains("Task 0 has halted: node `tagged`"), "{}", tap.log());
    app.deploy(&strict("no-better"), &[]).failed(1, "has halted");
    let halt = &caught(tap)[0];
    assert_eq!([&halt["event"], &halt["key"], &halt["value"]["do"]], ["halt", "k0", "panic"]);
    assert_eq!(app.broker.committed_offsets(&app.name, &app.input), [Some(KEYS as i64)]);
    app.roll_back(&["--to", "1"]).succeeded();
    app.assert_counted(2 * KEYS);
    assert!(app.tags(2 * KEYS).iter().all(|tag| tag == "first"));
    let newest = &app.deployments()["deployments"][0];
    assert_eq!(
        [&newest["number"], &newest["command"], &newest["to"]],
        [&json!(4), &json!("rollback"), &json!(1)]
    );
    stop(instance);
}

#[test]
fn state_migrates_across_several_versions_for_records_and_queries() {
    let counting = |function| {
        format!(
            "
plugins: {{ versions: {{ path: versions.wasm }} }}
nodes:
  events: {{ stream: IN }}
  counts: {{ from: events, aggregate: versions.{function}, emit: every, to: OUT }}"
        )
    };
    let app = app_with(2, &["versions"], &counting("plain"));
    let instance = app.start();
    let counts = |instance: &Instance| {
        [0, 9, 23]
            .map(|key| query(instance, &format!("/v1/stores/counts/keys/k{key}"))["value"].clone())
    };
    app.send(0..2 * KEYS);
    app.assert_counted(2 * KEYS);
    // Each version rewrites fewer keys, so that all three are stored side by side.
    for (function, numbers, expected) in
        [("in_tens", 48..60, [3, 3, 2]), ("in_strokes", 72..76, [4, 3, 2])]
    {
        let plan = app.deploy(&counting(function), &[]).succeeded().output;
        assert!(plan.contains("migrated   counts"), "{plan}");
        app.send(numbers);
        wait_until("the new counts", || counts(&instance) == expected.map(|count| json!(count)));
    }
    app.roll_back(&["--to", "1"]).failed(2, "no `migrate`");
    stop(instance);
    fs::remove_dir_all(app.state_dir("a")).unwrap();
    let restored = app.start();
    app.send_to(&app.input, [0, 9, 23].map(numbered));
    wait_until("counts from each version", || {
        counts(&restored) == [5, 4, 3].map(|count| json!(count))
    });
}

#[test]
fn a_large_component_and_no_secret_travel_through_kafka() {
    let body = |tag: &str| {
        format!("  client.id: literal-in-kafka\n# secret-in-a-comment\n{}", tagging(tag))
            .replace(", to: OTHER }", " }\n  copied: { from: events, to: OTHER }")
    };
    let app = app_with(1, &["probe"], &body("first"));
    let with_secret = |launch: weir_test_support::Launch| launch.env("KEY", "resolved-secret");
    let first = ready(with_secret(app.launch("a")).start());
    fs::write(app.beside("probe.wasm"), padded("probe", 21 << 20)).unwrap();
    let next = format!("{}\nhttp: {{ token: literal-token }}", body("'${KEY}'"));
    let deployed = Ended::of(app.deploying(&next, &[]).env("KEY", "resolved-secret")).succeeded();
    let mut texts = vec![deployed.output, deployed.log, stop(first)];

    let bare = ready(with_secret(app.launch_bare("b")).start());
    app.send(0..KEYS);
    app.assert_counted(KEYS);
    assert_eq!(query(&bare, "/v1/status")["instances"][0]["deployment"]["number"], 2);
    texts.push(stop(bare));
    let mut shipped = 0;
    for topic in topics_of(app.broker, &app) {
        for record in app.broker.read_committed(&topic) {
            let headers = record.headers.into_iter().filter_map(|(_, value)| value);
            let parts = record.key.into_iter().chain(record.value).chain(headers);
            for part in parts {
                shipped += part.len();
                let words = part.split(|byte| !byte.is_ascii_graphic()).filter(|it| it.len() > 5);
                texts.extend(words.map(|word| String::from_utf8_lossy(word).into_owned()));
            }
        }
    }
    let texts = texts.join(" ");
    assert!(shipped > 21 << 20 && texts.contains("${KEY}"));
    for secret in ["resolved-secret", "literal-token", "secret-in-a-comment", "literal-in-kafka"] {
        assert!(!texts.contains(secret), "{secret} got out");
    }
}
