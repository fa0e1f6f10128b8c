//! A pipeline on the broker, whose output is checked against the file runner's as it appears.

use std::collections::BTreeSet;
use std::{fs, thread};

use serde_json::{Value, json};
use weir_test_support::{Broker, Instance, Producer, Reader, plugin, wait_for};

use super::events::Event;
use super::results::{Results, Shape};
use super::transaction::Transaction;
use crate::app::App;

pub struct Trial {
    pub instances: Vec<Instance>,
    pub app: App<'static>,
    /// What the file runner makes of all the events.
    pub expected: Results,
    /// What has been committed so far.
    pub seen: Results,
    partitions: u16,
    inputs: BTreeSet<String>,
    outputs: Vec<(&'static str, Shape)>,
    readers: Vec<Reader<'static>>,
    producer: Producer,
}

impl Trial {
    /// In `body`, topics are `IN-name` or `OUT-name`, and a plugin's path is `NAME.wasm`.
    /// `events` is all that the test will write.
    pub fn new(
        partitions: u16,
        body: &str,
        outputs: &[(&'static str, Shape)],
        events: &[Event],
    ) -> Self {
        assert!(events.is_sorted_by(|one, next| one.timestamp < next.timestamp));
        let (broker, words) = (Broker::shared(), body.split([' ', '\n', ',', '[', ']']));
        let app = App::without_topics(broker, body);
        for name in words.clone().filter_map(|word| word.strip_suffix(".wasm")) {
            fs::copy(plugin(name), app.beside(&format!("{name}.wasm"))).unwrap();
        }
        let inputs = words.filter_map(|word| word.strip_prefix("IN-"));
        let inputs: BTreeSet<_> = inputs.map(|name| format!("{}-{name}", app.input)).collect();
        let sinks = Vec::from_iter(outputs.iter().map(|it| format!("{}-{}", app.output, it.0)));
        inputs.iter().chain(&sinks).for_each(|topic| broker.create_topic(topic, partitions));
        // Small batches, since the promise about memory counts large ones apart.
        let mut config = broker.client_config();
        config.set("batch.size", "131072").set("linger.ms", "1");
        let mut trial = Self {
            instances: Vec::new(),
            app,
            expected: Results::new(outputs),
            seen: Results::new(outputs),
            partitions,
            inputs,
            outputs: outputs.into(),
            readers: sinks.iter().map(|topic| broker.reader(topic)).collect(),
            producer: Producer::new(config),
        };
        trial.expected = trial.over_files(events, &[]);
        trial
    }

    pub fn input(&self, name: &str) -> String {
        format!("{}-{name}", self.app.input)
    }

    pub fn over_files(&self, events: &[Event], options: &[&str]) -> Results {
        let line = |Event { topic, key, value, timestamp }: &Event| {
            let topic = self.input(topic);
            json!({ "topic": topic, "key": key, "value": value, "timestamp": timestamp })
                .to_string()
        };
        let file = self.app.beside("events.jsonl");
        fs::write(&file, events.iter().map(line).collect::<Vec<_>>().join("\n")).unwrap();
        let mut command = self.app.command("run", &self.app.file(), options);
        command.arg("--input").arg(file).arg(format!("--partitions={}", self.partitions));
        let run = command.output().unwrap();
        assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));

        let (mut results, prefix) = (Results::new(&self.outputs), format!("{}-", self.app.output));
        for line in str::from_utf8(&run.stdout).unwrap().lines() {
            let event: Value = serde_json::from_str(line).unwrap();
            if let Some(output) = event["topic"].as_str().unwrap().strip_prefix(&prefix) {
                results.add_event(output, &event);
            }
        }
        results
    }

    /// Partitions get their records in no order among each other. So this is only for input that
    /// weir cannot act on yet.
    pub fn write<'a>(&self, events: impl IntoIterator<Item = &'a Event>) {
        for event in events {
            self.producer.send(&self.input(event.topic), &event.record());
        }
        self.producer.flush();
    }

    /// Writes each event once the broker has acknowledged the one before.
    pub fn write_live(&self, events: &[Event]) {
        events.iter().for_each(|event| self.write([event]));
    }

    /// Writes the events while weir is down, and then starts it.
    pub fn start_on_backlog(&mut self, instances: usize, events: &[Event]) {
        // The first instance to join would otherwise do all the work before the others came.
        let gate = (instances > 1).then(|| Transaction::begin(self.app.broker));
        if let Some(gate) = &gate {
            self.inputs.iter().for_each(|topic| gate.block(topic, 0..self.partitions));
        }
        self.write(events);
        self.start(instances, &[]);
        if let Some(gate) = gate {
            gate.abort();
        }
    }

    /// Returns once the tasks are spread over the instances.
    pub fn start(&mut self, instances: usize, options: &[&str]) {
        let launch = |number| {
            let launch = self.app.launch(&format!("instance-{number}"));
            options.iter().fold(launch, |launch, option| launch.arg(option)).start()
        };
        self.instances = (0..instances).map(launch).collect();
        let wanted = instances.min(self.partitions.into());
        self.await_status("the tasks to be spread", |status| {
            let tasks = status["tasks"].as_array()?;
            let owners = BTreeSet::from_iter(tasks.iter().map(|it| it["instance"].as_str()));
            let is_open = |task: &Value| task["phase"] == "running" || task["phase"] == "halted";
            let have_joined = status["instances"].as_array()?.len() == instances;
            (have_joined && owners.len() == wanted && tasks.iter().all(is_open)).then_some(())
        });
    }

    pub fn stop(&mut self) {
        self.instances.iter_mut().for_each(|instance| instance.signal(libc::SIGTERM));
        for mut instance in self.instances.drain(..) {
            assert_eq!(instance.wait_exit().code(), Some(0));
        }
    }

    /// Like [`wait_for`], but fails as soon as a result is wrong or an instance ends.
    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut attempt: impl FnMut(&Self) -> Option<T>) -> T {
        wait_for(what, || {
            for instance in &mut self.instances {
                assert_eq!(instance.exit_status(), None, "an instance has ended");
            }
            self.read();
            attempt(self)
        })
    }

    #[track_caller]
    pub fn await_status<T>(&mut self, what: &str, find: impl Fn(&Value) -> Option<T>) -> T {
        self.wait_for(what, |trial| find(&trial.status()?))
    }

    /// Waits for an entry in the status's `waiting` that has these fields, and returns it.
    #[track_caller]
    pub fn await_waiting(&mut self, fields: &Value) -> Value {
        let fits = |entry: &&Value| fields.as_object().unwrap().iter().all(|(k, v)| entry[k] == *v);
        self.await_status(&format!("a stage to wait, with {fields}"), |status| {
            status["waiting"].as_array()?.iter().find(fits).cloned()
        })
    }

    /// Waits until the output has at least these results.
    #[track_caller]
    pub fn await_results(&mut self, wanted: &Results) {
        self.wait_for("results", |trial| trial.seen.lack(wanted).is_none().then_some(()));
    }

    /// Waits until the output is the file runner's.
    #[track_caller]
    pub fn await_all_results(&mut self) {
        self.wait_for("the file runner's results", |trial| {
            trial.seen.difference(&trial.expected).is_none().then_some(())
        });
    }

    /// The same, and then stops the instances, to see that they held nothing more.
    #[track_caller]
    pub fn finish(mut self) -> Results {
        self.await_all_results();
        self.stop();
        self.read();
        assert_eq!(self.seen.difference(&self.expected), None);
        self.seen.clone()
    }

    fn status(&self) -> Option<Value> {
        let response = self.instances.first()?.try_get("/v1/status")?;
        (response.status == 200).then(|| response.json())
    }

    fn read(&mut self) {
        for (reader, (output, _)) in self.readers.iter_mut().zip(&self.outputs) {
            reader.catch_up(|message| self.seen.add_record(output, &message.into()));
        }
        if let Some(mistake) = self.seen.mistake(&self.expected) {
            panic!("{mistake}");
        }
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("first difference: {:?}", self.seen.difference(&self.expected));
            eprintln!("status: {}", self.status().unwrap_or_default());
        }
    }
}
