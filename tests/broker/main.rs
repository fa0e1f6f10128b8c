//! `weir broker`, and the test support that stands on it.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use weir_test_support::rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use weir_test_support::{Broker, PATIENCE, Process, Record, wait_until, weir_binary};

fn broker_command(arguments: &[&str]) -> Command {
    let mut command = Command::new(weir_binary());
    command.arg("broker").args(arguments);
    command
}

#[track_caller]
fn assert_refused(command: &mut Command, status: i32, message: &str) {
    let mut process = Process::spawn(command);
    assert_eq!(process.wait_exit().code(), Some(status));
    assert!(process.log().contains(message), "expected `{message}`");
    assert_eq!(process.output(), "");
}

fn write_script(path: &Path, body: &str) {
    // Written by a child: a file that we held open could be inherited by another test's fork,
    // and would then be too busy to execute.
    let script = format!("#!/bin/sh\n{body}");
    let mut shell = Command::new("/bin/sh");
    assert!(shell.args(["-c", r#"echo "$1" > "$0""#]).arg(path).arg(script).status().is_ok());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn keeps_its_directory_across_a_stop_and_dies_with_its_parent() {
    let directory = TempDir::with_prefix("a, é ").unwrap();
    let path = directory.path().to_str().unwrap();
    let arguments = ["--dir", path, "--topic", "a:3", "--topic", "b", "--set", "num.partitions=2"];
    let mut broker = Broker::start(&arguments);
    assert_eq!(broker.topics(), [("a".into(), 3), ("b".into(), 2)].into());
    let producer = broker.producer();
    producer.send("a", &Record::new("key", "1").at(1000).header("name", "value"));
    producer.flush();
    let written = broker.read_committed("a");
    assert_eq!(written.len(), 1);
    assert_eq!((written[0].timestamp, written[0].header_text("name")), (Some(1000), Some("value")));
    assert_refused(&mut broker_command(&["--port", "0", "--dir", path]), 1, "another broker");

    let ready_line = format!("Kafka 4.4.0 is ready at {}\n", broker.bootstrap());
    assert!(broker.process().terminate().success());
    assert_eq!(broker.process().output(), ready_line);
    assert!(TcpStream::connect(broker.bootstrap()).is_err());

    let mut broker = Broker::start(&["--dir", path, "--topic", "a:5"]);
    assert_eq!(broker.read_committed("a"), written);
    assert!(broker.process().log().contains("keeps its 3 partitions"));
    broker.process().kill();
    wait_until("Kafka to end", || TcpStream::connect(broker.bootstrap()).is_err());
}

#[test]
fn hides_aborted_records_and_removes_its_temporary_directory() {
    let mut broker = Broker::start(&["--topic", "ledger:2"]);
    let producer: BaseProducer =
        broker.client_config().set("transactional.id", "writer").create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for (key, commit) in [("kept", true), ("aborted", false)] {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::to("ledger").key(key).payload("1").partition(0)).unwrap();
        producer.flush(PATIENCE).unwrap();
        let end = if commit { Producer::commit_transaction } else { Producer::abort_transaction };
        end(&producer, PATIENCE).unwrap();
    }
    let records = broker.read_committed("ledger");
    assert_eq!(records.iter().map(Record::key_text).collect::<Vec<_>>(), ["kept"]);
    assert_eq!(broker.committed_offsets("nobody", "ledger"), [None, None]);

    let log = broker.process().log();
    let kafka_log = log.lines().find_map(|line| Some(line.split_once("its log is ")?.1));
    let kafka_log = Path::new(kafka_log.unwrap());
    assert!(fs::read_to_string(kafka_log).unwrap().contains("auto.create.topics.enable = false"));
    broker.process().signal(libc::SIGINT);
    assert!(broker.process().wait_exit().success());
    assert!(!kafka_log.parent().unwrap().exists());
}

#[test]
fn a_cluster_keeps_its_directory_and_goes_on_without_a_node() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().to_str().unwrap();
    let send = |cluster: &Broker, key: &str| {
        let producer = cluster.producer();
        producer.send("a", &Record::new(key, "1"));
        producer.flush();
    };
    let mut cluster = Broker::cluster(3, &["--dir", path, "--topic", "a"]);
    cluster.create_topic("b", 1);
    assert_eq!(["a", "b"].map(|topic| cluster.placement(topic)[0].replicas.len()), [3, 3]);
    send(&cluster, "first");
    assert!(cluster.process().terminate().success());
    let listening = cluster.addresses().into_iter().map(|at| TcpStream::connect(at).is_ok());
    assert_eq!(listening.collect::<Vec<_>>(), [false; 3]);
    assert_refused(&mut broker_command(&["--port", "0", "--dir", path]), 1, "with --nodes 3");

    let mut cluster = Broker::cluster(3, &["--dir", path, "--topic", "a"]);
    let (leader, log) = (cluster.placement("a")[0].leader, cluster.process().log());
    let (_, named) = log.split_once(&format!("node {leader} is process ")).unwrap();
    let process = named.split_once(';').unwrap().0.parse().unwrap();
    // SAFETY: `kill` touches no memory, and the id is that of a node of our own cluster.
    unsafe { libc::kill(process, libc::SIGTERM) };
    cluster.process().wait_for_log(&format!("going on without node {leader}"));
    send(&cluster, "second");
    assert_eq!(cluster.watermarks("a")[0], 0..2);
    assert_ne!(cluster.placement("a")[0].leader, leader);
    cluster.process().kill();
    wait_until("Kafka to end", || {
        cluster.addresses().into_iter().all(|at| TcpStream::connect(at).is_err())
    });
}

#[test]
fn refuses_bad_arguments() {
    for (arguments, message) in [
        (["--nodes", "0"], "not in 1..=9"),
        (["--topic", "a b"], "letters, digits"),
        (["--topic", "a:0"], "1 to 65535 partitions"),
        (["--set", "verbose"], "expected KEY=VALUE"),
        (["--set", "listeners=PLAINTEXT://127.0.0.1:0"], "cannot be changed"),
    ] {
        assert_refused(&mut broker_command(&arguments), 2, message);
    }
}

#[test]
fn reports_a_property_that_kafka_refuses() {
    let mut command = broker_command(&["--port", "0", "--set", "num.partitions=many"]);
    assert_refused(&mut command, 1, "Invalid value many for configuration num.partitions");
}

#[test]
fn reports_a_taken_port() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let message = format!("cannot listen on 127.0.0.1:{port}");
    assert_refused(&mut broker_command(&["--port", &port]), 1, &message);
}

#[test]
fn names_the_missing_tool_and_caches_no_failed_download() {
    let (tools, cache) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let mut command = broker_command(&["--port", "0"]);
    command.env_remove("JAVA_HOME").env("PATH", tools.path()).env("WEIR_CACHE", cache.path());
    assert_refused(&mut command, 1, "Kafka needs Java 17 or later");

    write_script(&tools.path().join("java"), r#"echo 'openjdk version "11.0.2"' >&2"#);
    assert_refused(&mut command, 1, "is Java 11");

    write_script(&tools.path().join("java"), r#"echo 'openjdk version "21"' >&2"#);
    assert_refused(&mut command, 1, "needs Maven");

    write_script(&tools.path().join("mvn"), "/bin/mkdir jars; echo '[ERROR] no network'; exit 1");
    assert_refused(&mut command, 1, "no network");
    let cached = fs::read_dir(cache.path()).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(cached.collect::<Vec<_>>(), ["kafka.lock"]);
}
