//! `weir deploy`, `weir rollback` and `weir deployments`, and which code an instance runs.

mod expressions;
mod graph;
mod languages;
mod refusals;
mod shipping;
mod starting;
mod swaps;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use weir_test_support::{Broker, Instance, Launch, Process, plugin, weir_binary};

use crate::app::{App, ready};

/// Copies `IN` to `OTHER` under a tag, and counts it into `OUT` as [`crate::app::COUNT`] does.
pub fn tagging(tag: &str) -> String {
    format!(
        "
plugins: {{ probe: {{ path: probe.wasm, settings: {{ tag: {tag} }} }} }}
nodes:
  events: {{ stream: IN }}
  tagged: {{ from: events, map_values: probe.tag, to: OTHER }}
  counts: {{ from: events, count: {{}}, emit: every, to: OUT }}"
    )
}

/// An application whose directory has these plugins, as `NAME.wasm`.
pub fn app_with(partitions: u16, plugins: &[&str], body: &str) -> App<'static> {
    let app = App::new(partitions, body);
    for name in plugins {
        fs::copy(plugin(name), app.beside(&format!("{name}.wasm"))).unwrap();
    }
    app
}

impl App<'_> {
    pub fn beside(&self, name: &str) -> PathBuf {
        self.file().with_file_name(name)
    }

    /// Writes a pipeline file for this application, with the names that [`App::new`] takes.
    pub fn write(&self, path: &Path, body: &str) {
        let own = fs::read_to_string(self.file()).unwrap();
        let head = own.split_inclusive('\n').take(4).collect::<String>();
        let body = body.replace("IN", &self.input).replace("OUT", &self.output);
        fs::write(path, head + &body.replace("OTHER", &self.other)).unwrap();
    }

    pub fn command(&self, command: &str, file: &Path, options: &[&str]) -> Command {
        let mut weir = Command::new(weir_binary());
        weir.arg(command).arg(file).args(options).env("KAFKA_BOOTSTRAP", self.broker.bootstrap());
        weir
    }

    /// A `weir deploy` of `body`, which leaves the instances' own file as it is.
    pub fn deploying(&self, body: &str, options: &[&str]) -> Command {
        let file = self.beside(&format!("{}.yaml", weir_test_support::unique_name("next")));
        self.write(&file, body);
        self.command("deploy", &file, options)
    }

    pub fn deploy(&self, body: &str, options: &[&str]) -> Ended {
        Ended::of(&mut self.deploying(body, options))
    }

    pub fn roll_back(&self, options: &[&str]) -> Ended {
        self.weir("rollback", options)
    }

    /// Runs a command on the instances' own file.
    pub fn weir(&self, command: &str, options: &[&str]) -> Ended {
        Ended::of(&mut self.command(command, &self.file(), options))
    }

    pub fn deployments(&self) -> Value {
        self.weir("deployments", &["--json"]).succeeded().json()
    }

    /// An instance that has the pipeline file, and nothing beside it.
    pub fn launch_bare(&self, name: &str) -> Launch {
        let file = self.beside(&format!("{name}-files")).join("pipeline.yaml");
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::copy(self.file(), &file).unwrap();
        Launch::new(file, self.broker.bootstrap(), self.state_dir(name))
    }

    pub fn start_all<const N: usize>(&self, names: [&str; N]) -> [Instance; N] {
        names.map(|name| self.launch(name).start()).map(ready)
    }

    /// Waits for [`tagging`]'s copies of the first `sent` records, and returns their tags in order.
    #[track_caller]
    pub fn tags(&self, sent: usize) -> Vec<String> {
        let records = self.broker.wait_for_records(&self.other, sent);
        let mut copies: Vec<_> = records.iter().map(|record| record.json()).collect();
        copies.sort_by_key(|copy| copy["value"]["n"].as_u64());
        assert!(copies.iter().map(|copy| copy["value"]["n"].as_u64().unwrap()).eq(0..sent as u64));
        copies.iter().map(|copy| copy["tag"].as_str().unwrap().to_owned()).collect()
    }

    /// The uploads that would still have chunks once their topic is compacted.
    fn uploads(&self) -> BTreeSet<String> {
        let records = self.broker.read_committed(&self.internal("components"));
        let last: BTreeMap<_, _> = records.iter().map(|it| (it.key_text(), &it.value)).collect();
        let kept = last.iter().filter(|(_, value)| value.is_some());
        kept.map(|(key, _)| key.split('/').next().unwrap().to_owned()).collect()
    }

    /// Waits until the deployment log has `count` messages of this type.
    pub fn await_messages(&self, kind: &str, count: usize) {
        weir_test_support::wait_until(&format!("{count} times `{kind}` in the log"), || {
            let log = self.broker.read_committed(&self.internal("deployments"));
            log.iter().filter(|record| record.json()["type"] == kind).count() >= count
        });
    }
}

#[derive(Debug)]
pub struct Ended {
    code: Option<i32>,
    pub output: String,
    log: String,
}

impl Ended {
    pub fn of(command: &mut Command) -> Self {
        Self::wait(Process::spawn(command))
    }

    pub fn wait(mut process: Process) -> Self {
        Self { code: process.wait_exit().code(), output: process.output(), log: process.log() }
    }

    pub fn has_succeeded(&self) -> bool {
        self.code == Some(0)
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.output, self.log);
        self
    }

    #[track_caller]
    pub fn failed(self, code: i32, cause: &str) -> Self {
        let is_right = self.code == Some(code) && self.log.contains(cause);
        assert!(
            is_right,
            "wanted {code} and `{cause}`: {:?}\n{}\n{}",
            self.code, self.output, self.log
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.output).unwrap()
    }
}

/// The same code, with a custom section of `bytes` that do not compress.
fn padded(name: &str, bytes: usize) -> Vec<u8> {
    let mut component = fs::read(plugin(name)).unwrap();
    let size = bytes + 4;
    component.push(0);
    component
        .extend((0..5).map(|at| (size >> (7 * at)) as u8 & 0x7f | if at < 4 { 0x80 } else { 0 }));
    component.extend(b"\x03pad");
    let mut noise = fastrand::Rng::with_seed(bytes as u64);
    component.extend(std::iter::repeat_with(|| noise.u8(..)).take(bytes));
    component
}

fn topics_of(broker: &Broker, app: &App) -> Vec<String> {
    broker.topics().into_keys().filter(|topic| topic.starts_with(&app.internal(""))).collect()
}
