//! One task halts while the others run on, until a fix is deployed.

use std::process::Command;

use rand::SeedableRng;
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::SmallRng;
use serde_json::json;
use weir_test_support::weir_binary;

use super::events::{self, Event, MINUTE, START, merged, partition_of, split_at};
use super::results::Shape;
use super::trial::Trial;
use super::{MINUTELY, with_one_instance_and_three};
use crate::app::query;
use crate::memory::{OVERHEAD_MIB, peak_mib};

with_one_instance_and_three!(windows_after_a_halt);

const PARTITIONS: u16 = 3;
const HALTED: u16 = 2;
const FIX: &str = "on_error: skip";

/// Of these, only `counts` can see the order of records from different partitions.
const BYSTANDERS: &str = "
  copies: { from: orders, to: OUT-copies }
  own: { from: orders, count: {}, window: { tumbling: 1m, grace: 30s }, emit: final, to: OUT-own }
  totals: { from: orders, count: {}, group_by: { field: region }, to: OUT-totals }";

/// An order without a customer, in the partition [`HALTED`].
fn broken_order(timestamp: i64) -> Event {
    let mut keys = (0..).map(|number| format!("broken{number}"));
    let key = keys.find(|key| partition_of(key, PARTITIONS) == HALTED).unwrap();
    Event { topic: "orders", key, value: json!({ "region": "r0" }), timestamp }
}

/// Runs the pipeline without its [`FIX`], on events that end in a [`broken_order`].
fn halt(trial: &mut Trial, instances: usize, fixed: &str, events: &[Event]) {
    trial.app.deploy(&fixed.replace(FIX, ""), &[]).succeeded();
    trial.write(events);
    trial.start(instances, &["--no-deploy"]);
    trial.await_status("the task to halt", |status| {
        (status["tasks"][usize::from(HALTED)]["phase"] == "halted").then_some(())
    });
}

fn await_other_tasks_at_their_ends(trial: &mut Trial) {
    let (broker, topic) = (trial.app.broker, trial.input("orders"));
    let ends = broker.watermarks(&topic);
    trial.wait_for("the other tasks to read all their input", |trial| {
        let offsets = broker.committed_offsets(&trial.app.name, &topic);
        (0..HALTED.into()).all(|task: usize| offsets[task] == Some(ends[task].end)).then_some(())
    });
}

fn windows_after_a_halt(instances: usize) {
    let (fixed, time) = (format!("{FIX}{MINUTELY}"), START + 2 * MINUTE - 1);
    let events = merged(events::orders(7200, 100), [broken_order(time)]);
    let (before, during) = split_at(&events, time + 1);
    let mut trial = Trial::new(PARTITIONS, &fixed, &[("counts", Shape::Log)], &events);
    halt(&mut trial, instances, &fixed, before);
    trial.write(during);
    await_other_tasks_at_their_ends(&mut trial);
    trial.app.deploy(&fixed, &[]).succeeded();
    assert_eq!(trial.finish().sum("counts", ""), 7200);
}

#[test]
fn a_halted_task_holds_back_only_what_depends_on_it_and_is_named() {
    let (fixed, time) = (format!("{FIX}{MINUTELY}{BYSTANDERS}"), START + 2 * MINUTE - 1);
    let events = merged(events::orders(1200, 500), [broken_order(time)]);
    let (before, during) = split_at(&events, time + 1);
    let outputs = [
        ("counts", Shape::Log),
        ("copies", Shape::Log),
        ("own", Shape::Log),
        ("totals", Shape::Table),
    ];
    let mut trial = Trial::new(PARTITIONS, &fixed, &outputs, &events);
    halt(&mut trial, 3, &fixed, before);
    trial.write(during);

    let is_read = |event: &&Event| event.timestamp < time || event.partition(PARTITIONS) != HALTED;
    let mut free = trial.over_files(&Vec::from_iter(events.iter().filter(is_read).cloned()), &[]);
    free.retain(|place| {
        let is_held = place.output == "counts" && place.window_start != Some(START);
        !is_held && partition_of(&place.key, PARTITIONS) != HALTED
    });
    assert!(outputs.iter().all(|(output, _)| free.values(output).count() > 5));
    trial.await_results(&free);

    let topic = trial.app.internal("by_customer.repartition");
    for task in 0..HALTED {
        let fields = json!({ "task": task, "node": "counts", "topic": topic, "held_by": HALTED });
        assert!(trial.await_waiting(&fields)["seconds"].as_f64().unwrap() >= 1.0);
    }
    let mut status = Command::new(weir_binary());
    status.args(["status", "--url", trial.instances[1].address()]);
    trial.wait_for("`weir status` to tell of the wait", |_| {
        let text = String::from_utf8(status.output().unwrap().stdout).unwrap();
        text.lines().any(|line| line.starts_with("Task 0 has waited")).then_some(())
    });
    trial.wait_for("the gauge", |trial| (gauge(trial)? >= 1.0).then_some(()));

    // The first minute has closed. The second is open, in a task that waits.
    let customer = (0..).map(events::customer).find(|it| partition_of(it, PARTITIONS) == 0);
    let path = format!("/v1/stores/counts/keys/{}/windows", customer.unwrap());
    for instance in &trial.instances {
        let windows = query(instance, &path);
        assert_eq!(windows["items"].as_array().unwrap().last().unwrap()["start"], START + MINUTE);
    }

    trial.app.deploy(&fixed, &[]).succeeded();
    trial.await_all_results();
    trial.await_status("the wait to end", |status| (status["waiting"] == json!([])).then_some(()));
    trial.wait_for("the gauge to fall", |it| gauge(it).is_none_or(|s| s == 0.0).then_some(()));
    assert_eq!(trial.finish().sum("counts", ""), 1200);
}

/// For how many seconds task 0 has waited, according to its owner's metrics.
fn gauge(trial: &Trial) -> Option<f64> {
    let series = format!(r#"weir_waiting_seconds{{task="0",node="counts",held_by="{HALTED}"}} "#);
    trial.instances.iter().find_map(|instance| {
        let metrics = instance.get("/metrics").body;
        metrics.lines().find_map(|line| line.strip_prefix(&series)?.parse().ok())
    })
}

#[test]
fn what_waits_for_a_halted_task_stays_out_of_memory() {
    const CACHE_MIB: usize = 32;
    // In all. If it were kept in memory, that alone would exceed the budget.
    const PADDING_BYTES: usize = 200 << 20;
    let fixed = format!("cache_memory: {CACHE_MIB}MiB\n{FIX}{MINUTELY}");
    let mut events = merged(events::orders(24_000, 100), [broken_order(START - 1)]);
    // A halted task reads nothing, so the bulk has to come from the others and go to them.
    let is_bulk = |event: &Event| {
        let customer = event.value["customer"]["id"].as_str();
        customer.is_some_and(|customer| partition_of(customer, PARTITIONS) != HALTED)
            && event.partition(PARTITIONS) != HALTED
    };
    let mut trial = Trial::new(PARTITIONS, &fixed, &[("counts", Shape::Log)], &events);
    let during = events.split_off(1);
    halt(&mut trial, 1, &fixed, &events);
    let bulk = during.iter().filter(|event| is_bulk(event)).count();
    // It does not compress, so a fetch takes no more memory than its size says.
    let noise = Alphanumeric.sample_string(&mut SmallRng::seed_from_u64(1), 1 << 20);
    let mut paddings = noise.as_bytes().chunks_exact(PADDING_BYTES / bulk).cycle();
    for chunk in during.chunks(1000) {
        let mut chunk = chunk.to_vec();
        for event in chunk.iter_mut().filter(|event| is_bulk(event)) {
            event.value["padding"] = json!(str::from_utf8(paddings.next().unwrap()).unwrap());
        }
        trial.write(&chunk);
    }
    await_other_tasks_at_their_ends(&mut trial);
    trial.app.deploy(&fixed, &[]).succeeded();
    trial.await_all_results();
    let peak = peak_mib(&trial.instances[0]);
    println!("cache_memory {CACHE_MIB} MiB: peak {peak} MiB");
    assert!(peak <= CACHE_MIB + OVERHEAD_MIB, "{peak} MiB");
    assert_eq!(trial.finish().sum("counts", ""), 24_000);
}
