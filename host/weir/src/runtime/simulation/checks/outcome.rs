//! In the end, output and state are what the engine's [`Driver`] makes of the same input.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weir_engine::query::Reader;
use weir_engine::store::Store;
use weir_engine::{Driver, DriverConfig, Progress};

use super::{Verdict, replay, same, show};
use crate::runtime::patience::wall_ms;
use crate::runtime::simulation::kafka::Broker;
use crate::runtime::simulation::kafka::log::Message;
use crate::runtime::simulation::scenario::{ADDED, APPLICATION, Fixed, Scenario};
use crate::runtime::topics;

pub fn all_input_is_done(scenario: &Scenario, broker: &Broker) -> Verdict {
    for task in 0..scenario.partitions {
        let is_done = |progress: Progress| {
            topics::readers(scenario.topology(), false).all(|(_, topic)| {
                let topic = &scenario.topology().topics[topic].name;
                let end = broker.log(topic, task).unwrap().committed_end();
                progress.offsets.get(topic).is_some_and(|&offset| offset >= end)
            })
        };
        // Without transactions, a former owner's task record can land after its successor's.
        if !commits(broker, task).any(is_done) {
            return Err(format!("task {task} has not finished its input"));
        }
    }
    Ok(())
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

    for &(topic, fixed) in scenario.pipeline.outputs {
        for partition in 0..scenario.partitions {
            let history = &broker.log(topic, partition).unwrap().history;
            let found = history.iter().map(|entry| &*entry.message);
            let expected = outputs.get(&(topic, partition)).into_iter().flatten();
            let what = format!("partition {partition} of `{topic}` is wrong");
            same(&what, fixed.part_of(found), fixed.part_of(expected))?;
        }
    }
    added_node_counts_each_record_once(scenario, broker)?;
    for (id, spec) in topology.stores.iter().enumerate().filter(|(_, spec)| spec.queryable) {
        let mut found = Vec::new();
        for task in 0..scenario.partitions {
            let changelog = broker.log(spec.changelog.as_ref().unwrap(), task).unwrap();
            let store: Arc<dyn Store> = Arc::new(replay(&spec.name, &changelog.history));
            let progress = commits(broker, task).next().unwrap_or_default();
            found.extend(Reader::new(topology, id, &store, &progress).all(&mut guest).unwrap());
        }
        let [found, expected] = [found, driver.entries(id, &mut guest).unwrap()].map(|entries| {
            let rows = entries.iter().map(|row| (show(&row.key), row.window, show(&row.value)));
            rows.collect::<BTreeSet<_>>()
        });
        same(&format!("store `{}` is wrong", spec.name), found, expected)?;
    }
    Ok(())
}

/// Where it starts and ends depends on when it was deployed.
fn added_node_counts_each_record_once(scenario: &Scenario, broker: &Broker) -> Verdict {
    let (mut counts, mut total) = (BTreeMap::<_, usize>::new(), 0);
    let logs = (0..scenario.partitions).filter_map(|partition| broker.log(ADDED, partition).ok());
    for Message { key, value, .. } in logs.flat_map(|log| &log.history).map(|it| &*it.message) {
        let count = counts.entry(key).or_default();
        (*count, total) = (*count + 1, total + 1);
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

pub fn last_values<'a>(messages: impl Iterator<Item = &'a Message>) -> BTreeMap<String, String> {
    let last: BTreeMap<_, _> = messages.map(|message| (&message.key, &message.value)).collect();
    let rows = last.into_iter().filter_map(|(key, value)| key.as_ref().zip(value.as_ref()));
    rows.map(|(key, value)| (show(key), show(value))).collect()
}

impl Fixed {
    /// As lines that people can compare.
    fn part_of<'a>(self, messages: impl Iterator<Item = &'a Message>) -> Vec<String> {
        let text = |bytes: &Option<Vec<u8>>| bytes.as_deref().map_or("null".into(), show);
        let pair = |message: &Message| format!("{}={}", text(&message.key), text(&message.value));
        let whole = |message: &Message| {
            format!("{} at {} {}", pair(message), message.timestamp, show(&message.headers))
        };
        match self {
            Self::Records => messages.map(whole).collect(),
            Self::Set => messages.map(whole).collect::<BTreeSet<_>>().into_iter().collect(),
            Self::Values => {
                let mut messages: Vec<_> = messages.collect();
                messages.sort_by_key(|message| &message.key);
                messages.into_iter().map(pair).collect()
            }
            Self::LastValues => {
                last_values(messages).iter().map(|(key, value)| format!("{key}={value}")).collect()
            }
        }
    }
}
