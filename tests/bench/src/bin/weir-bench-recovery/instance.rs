//! Starts instances of the job in weir or in Kafka Streams, and asks what they hold.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;
use weir_test_support::{Broker, PATIENCE, Process, free_port, plugin, repository, weir_binary};

use crate::{Settings, Side};

/// Offsets that a standby may be behind and count as warm, as in `Recovery.java`.
const WARM_WITHIN: u64 = 5000;
/// Kafka Streams does not fence a dead instance, whose transaction must time out before readers
/// get past it. This ends it before the session does.
const PEER_TRANSACTION_MS: u32 = 5000;

pub struct Application<'a> {
    pub side: Side,
    pub name: String,
    pub settings: &'a Settings,
    pub standbys: usize,
    broker: &'a Broker,
    directory: TempDir,
}

pub struct Instance {
    pub process: Process,
    /// Kafka Streams reports on its stdout.
    address: Option<String>,
    prints_log: bool,
}

/// Numbers of tasks.
#[derive(Default)]
pub struct Holdings {
    pub active: usize,
    /// The active ones, and the standbys that have caught up.
    pub warm: usize,
}

impl<'a> Application<'a> {
    pub fn new(side: Side, name: String, broker: &'a Broker, settings: &'a Settings) -> Self {
        Self {
            side,
            name,
            settings,
            standbys: 1,
            broker,
            directory: TempDir::new().expect("a directory"),
        }
    }

    pub fn state_directory(&self, instance: usize) -> PathBuf {
        self.directory.path().join(format!("state-{instance}"))
    }

    pub fn start(&self, instance: usize, commit_ms: u32) -> Instance {
        let address = (self.side == Side::Weir).then(|| format!("127.0.0.1:{}", free_port()));
        let mut command = match &address {
            Some(address) => {
                let mut command = self.weir("run", 0, commit_ms);
                command.args(["--listen", address, "--state-dir"]);
                command.arg(self.state_directory(instance));
                command
            }
            None => self.kafka_streams(instance, commit_ms),
        };
        Instance { process: Process::spawn(&mut command), address, prints_log: self.settings.logs }
    }

    /// Returns when every instance runs the plugin with that tag.
    pub fn deploy(&self, tag: u64, commit_ms: u32) {
        let output = self.weir("deploy", tag, commit_ms).output().expect("weir to run");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Exports the stopped application, resets it, and imports it. Returns the times, and peak memory in MiB.
    pub fn transfer(&self) -> [(&'static str, Duration, u64); 2] {
        let directory = TempDir::new().expect("a directory");
        let run = |verb, option: &str, takes_directory: bool| {
            let mut command = self.weir(verb, 0, 100);
            command.arg(option).args(takes_directory.then(|| directory.path()));
            let (started, mut peak) = (Instant::now(), 0);
            let mut process = Process::spawn(&mut command);
            while process.exit_status().is_none() {
                let status = fs::read_to_string(format!("/proc/{}/status", process.id()))
                    .unwrap_or_default();
                let kib = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1);
                peak = kib.and_then(|it| it.parse().ok()).unwrap_or(peak);
                thread::sleep(Duration::from_millis(20));
            }
            assert!(process.wait_exit().success(), "{}", process.log());
            (verb, started.elapsed(), peak >> 10)
        };
        let export = run("state export", "--output", true);
        run("reset", "--yes", false);
        [export, run("state import", "--input", true)]
    }

    pub fn delete_topics(&self) {
        let is_own = |topic: &&String| {
            topic.strip_prefix(&self.name).is_some_and(|rest| rest.starts_with(['-', '.']))
        };
        let topics = self.broker.topics();
        topics.keys().filter(is_own).for_each(|topic| self.broker.delete_topic(topic));
    }

    fn weir(&self, verb: &str, tag: u64, commit_ms: u32) -> Command {
        let Self { name, standbys, settings: Settings { cache_mib, failover_ms, .. }, .. } = self;
        let nodes = fs::read_to_string(repository().join("tests/bench/pipelines/recovery.yaml"));
        let nodes = nodes.expect("the job's nodes").replace("PREFIX", name);
        let plugin = serde_json::to_string(&plugin("probe")).expect("a UTF-8 path");
        let bootstrap = self.broker.bootstrap();
        // Java's consumer always pays for CRC checks; librdkafka's has to be told to.
        let pipeline = format!(
            "application: {name}
kafka: {{ bootstrap.servers: '{bootstrap}', check.crcs: 'true' }}
standbys: {standbys}
failover_timeout: {failover_ms}ms
commit_interval: {commit_ms}ms
cache_memory: {cache_mib}MiB
plugins: {{ probe: {{ path: {plugin}, settings: {{ tag: {tag} }} }} }}
{nodes}"
        );
        let path = self.directory.path().join("pipeline.yaml");
        fs::write(&path, pipeline).expect("a writable directory");
        let mut command = Command::new(weir_binary());
        command.args(verb.split(' ')).arg(path);
        command
    }

    fn kafka_streams(&self, instance: usize, commit_ms: u32) -> Command {
        let Settings { cache_mib, failover_ms, peer_properties, .. } = self.settings;
        let mut command = weir_bench::peer_java(self.directory.path());
        command.args(["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"]);
        command.args(["weir.bench.Recovery", &self.name, &cache_mib.to_string()]);
        command.args([
            format!("application.id={}", self.name),
            format!("bootstrap.servers={}", self.broker.bootstrap()),
            format!("state.dir={}", self.state_directory(instance).display()),
            format!("commit.interval.ms={commit_ms}"),
            format!("main.consumer.session.timeout.ms={failover_ms}"),
            format!("producer.transaction.timeout.ms={PEER_TRANSACTION_MS}"),
            format!("num.standby.replicas={}", self.standbys),
            // The least that it allows. By default it moves a warm task after up to ten minutes.
            "probing.rebalance.interval.ms=60000".to_owned(),
            "producer.compression.type=lz4".to_owned(),
        ]);
        command.args(peer_properties);
        command
    }
}

impl Instance {
    /// How long the worker itself says that each switch kept it from processing.
    pub fn switch_pauses(&self) -> Vec<Duration> {
        let log = self.process.log();
        let pauses = log.split_whitespace().filter_map(|word| word.strip_prefix("pause_us="));
        pauses.map(|us| Duration::from_micros(us.parse().expect("microseconds"))).collect()
    }

    pub fn holdings(&mut self) -> Holdings {
        assert_eq!(self.process.exit_status(), None, "an instance has ended");
        let holdings = match &self.address {
            Some(address) => weir_holdings(address),
            None => self.process.output().lines().next_back().and_then(|line| {
                let (active, warm) = line.split_once(' ')?;
                Some(Holdings { active: active.parse().ok()?, warm: warm.parse().ok()? })
            }),
        };
        holdings.unwrap_or_default()
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if self.prints_log {
            eprintln!("---- log of process {} ----\n{}", self.process.id(), self.process.log());
        }
    }
}

fn weir_holdings(address: &str) -> Option<Holdings> {
    let status: Value = serde_json::from_str(&get(address, "/v1/status").ok()?).ok()?;
    let own = status["instances"].as_array()?.iter().find(|it| it["host"] == address)?;
    let (tasks, is_own) =
        (status["tasks"].as_array()?, |it: &&Value| it["instance"] == own["instance"]);
    let active = tasks.iter().filter(is_own).filter(|task| task["phase"] == "running").count();
    let standbys = tasks.iter().filter_map(|task| task["standbys"].as_array()).flatten();
    let lags = standbys.filter(is_own).filter_map(|standby| standby["lag"].as_u64());
    Some(Holdings { active, warm: active + lags.filter(|&lag| lag <= WARM_WITHIN).count() })
}

/// The body, whatever the status.
fn get(address: &str, path: &str) -> io::Result<String> {
    let (mut connection, mut response) = (TcpStream::connect(address)?, String::new());
    connection.set_read_timeout(Some(PATIENCE))?;
    connection.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    connection.read_to_string(&mut response)?;
    Ok(response.split_once("\r\n\r\n").map(|(_, body)| body.to_owned()).unwrap_or_default())
}
