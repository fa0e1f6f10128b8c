//! In the end, output and state are what the engine's [`Driver`] makes of the same input.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_engine::query::Reader;
use weir_engine::store::Store;
use weir_engine::{Driver, DriverConfig, Progress};
use weir_pipeline::topology::StoreKind;

use super::{Verdict, drop_expired, replay, same, show};
use crate::simulation::coverage::{Routing, note_routing};
use crate::simulation::kafka::Broker;
use crate::simulation::kafka::log::Message;
use crate::simulation::scenario::fixed::ADDED;
use crate::simulation::scenario::{APPLICATION, Scenario};
use crate::sys::wall_ms;

pub fn all_input_is_done(scenario: &Scenario, broker: &Broker) -> Verdict {
    let topology = scenario.topology();
    let inputs = topology.readers(false).map(|(_, topic)| &topology.topics[topic].name);
    for topic in inputs.chain(reroute_topics(broker)) {
        let logs = broker.topics.get(topic).ok_or_else(|| format!("`{topic}` is missing"))?;
        for task in 0..logs.logs.len() as u32 {
            let end = broker.log(topic, task).unwrap().committed_end();
            // A reroute topic is made before it is sure to be used.
            let unread = reroute_topics(broker).any(|it| it == topic).then_some(0);
            let is_done =
                |progress: Progress| progress.offsets.get(topic).copied().or(unread) >= Some(end);
            // Without transactions, a former owner's task record can land after its successor's.
            if !commits(broker, task).any(is_done) {
                return Err(format!("task {task} has not finished its input in `{topic}`"));
            }
        }
    }
    Ok(())
}

fn reroute_topics(broker: &Broker) -> impl Iterator<Item = &String> {
    broker.topics.keys().filter(|name| name.ends_with(".reroute"))
}

/// How many of the input records that have been written lie beyond their task's last commit.
pub fn unread_input(scenario: &Scenario, broker: &Broker) -> usize {
    let of_task = |task| {
        let offsets = commits(broker, task).next().unwrap_or_default().offsets;
        let sources = offsets.iter().filter(|(topic, _)| !topic.starts_with(APPLICATION));
        let unread = sources.map(|(topic, &offset)| {
            let log = broker.log(topic, task).unwrap();
            log.history.len() - log.history_before(offset).len()
        });
        unread.sum::<usize>()
    };
    (0..scenario.partitions).map(of_task).sum()
}

pub fn outcome(scenario: &Scenario, broker: &Broker) -> Verdict {
    let topology = &scenario.application.pipeline().topology;
    let mut guest = scenario.application.guest().unwrap();
    let config = DriverConfig { partitions: scenario.partitions, ..DriverConfig::default() };
    let mut driver = Driver::new(Arc::clone(topology), config)?;
    for (name, message) in &scenario.input {
        let topic = topology.topics.iter().position(|topic| topic.name == *name).unwrap();
        driver.push(topic, message.record());
    }
    let mut outputs = BTreeMap::<_, Vec<_>>::new();
    let ran = driver.run(&mut guest, wall_ms(), &mut |topic, partition, record| {
        let topic = topology.topics[topic].name.as_str();
        outputs.entry((topic, partition)).or_default().push(Message::new(record));
    });
    ran.unwrap();
    let is_rerouted = reroute_topics(broker).next().is_some();
    note_routing(if is_rerouted { Routing::Rerouted } else { Routing::NotRerouted });
    same("well placed keys were rerouted", is_rerouted && scenario.placed.is_empty(), false)?;

    for (topic, promise) in &scenario.outputs {
        for partition in 0..scenario.partitions {
            let history = &broker.log(topic, partition).unwrap().history;
            let found = history.iter().map(|entry| &*entry.message);
            let expected = outputs.get(&(topic, partition)).into_iter().flatten();
            let what = format!("partition {partition} of `{topic}`");
            promise.compare_records(&what, found, expected)?;
        }
    }
    added_node_counts_each_record_once(scenario, broker)?;
    for (id, spec) in topology.stores.iter().enumerate() {
        let Some(promise) = scenario.stores.get(&spec.name) else { continue };
        let mut found = Vec::new();
        let name = spec.changelog.as_ref().unwrap();
        for task in 0..broker.topics[name].logs.len() as u32 {
            let changelog = broker.log(name, task).unwrap();
            let store: Arc<dyn Store> = Arc::new(replay(&spec.name, &changelog.history));
            let progress = commits(broker, task).next().unwrap_or_default();
            let mut rows = Reader::new(topology, id, &store, &progress).all(&mut guest).unwrap();
            if spec.kind == StoreKind::JoinWindow {
                drop_expired(&mut rows, &spec.name, &progress);
            }
            found.extend(rows);
        }
        let expected = driver.entries(id, &mut guest).unwrap();
        promise.compare_rows(&format!("store `{}`", spec.name), &found, &expected)?;
    }
    Ok(())
}

/// Where it starts and ends depends on when it was deployed.
fn added_node_counts_each_record_once(scenario: &Scenario, broker: &Broker) -> Verdict {
    let mut counts = BTreeMap::<_, usize>::new();
    let mut total = 0;
    let logs = (0..scenario.partitions).filter_map(|partition| broker.log(ADDED, partition).ok());
    for Message { key, value, .. } in logs.flat_map(|log| &log.history).map(|it| &*it.message) {
        let count = counts.entry(key).or_default();
        *count += 1;
        total += 1;
        same("the added node miscounts", value.as_deref().map(show), Some(count.to_string()))?;
    }
    same("the added node counts more than there is", total, total.min(scenario.input.len()))
}

/// The progress in each of a task's commits, the last one first.
pub fn commits(broker: &Broker, task: u32) -> impl Iterator<Item = Progress> {
    let log = broker.log(&format!("{APPLICATION}.tasks"), task).ok();
    let records = log.into_iter().flat_map(|log| log.history.iter().rev());
    records.map(|entry| Progress::decode(entry.message.value.as_ref().unwrap()).unwrap())
}
