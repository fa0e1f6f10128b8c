//! `weir dev`, with the broker that it starts and the compiler that it calls.

use std::fs;
use std::net::TcpStream;

use serde_json::{Value, json};
use weir_test_support::rdkafka::ClientConfig;
use weir_test_support::{Process, Producer, Record, free_port};

use crate::project::{BUILD_DIR, Project};

struct Dev {
    project: Project,
    process: Process,
    producer: Producer,
    kafka: String,
    http: String,
    deployments: usize,
    failures: usize,
}

impl Dev {
    fn start(project: Project, options: &[&str]) -> Self {
        fs::create_dir(project.path().join(".tmp")).unwrap();
        let [kafka, http] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        let port = kafka.rsplit(':').next().unwrap();
        let mut command =
            project.command(&["dev", "pipeline.yaml", "--port", port, "--listen", &http]);
        command.env("CARGO_BUILD_BUILD_DIR", BUILD_DIR);
        let mut process =
            Process::spawn(command.args(options).env("TMPDIR", project.path().join(".tmp")));
        process.wait_for("its start", |dev| dev.output().contains("to deploy it").then_some(()));
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        assert_eq!(client.get(format!("http://{http}/readyz")).send().unwrap().status(), 200);
        let producer = Producer::new(ClientConfig::new().set("bootstrap.servers", &kafka).clone());
        Self { producer, project, process, kafka, http, deployments: 1, failures: 0 }
    }

    #[track_caller]
    fn swap(&mut self, file: &str, from: &str, to: &str) {
        edit(&self.project, file, from, to);
        self.deployments += 1;
        let done = format!("Deployment {} runs on 1 instance", self.deployments);
        self.process.wait_for(&done, |dev| dev.output().contains(&done).then_some(()));
    }

    #[track_caller]
    fn fail(&mut self, file: &str, from: &str, to: &str, cause: &str) {
        edit(&self.project, file, from, to);
        self.failures += 1;
        let has_failed = |log: &String| {
            log.matches("Still running").count() >= self.failures && log.contains(cause)
        };
        self.process.wait_for(cause, |dev| Some(dev.log()).filter(has_failed));
    }

    #[track_caller]
    fn order(&mut self, topic: &str, total: Value) {
        self.producer.send(topic, &Record::new("o", r#"{"customer":"alice","amount":100}"#));
        self.producer.flush();
        let url = format!("http://{}/v1/stores/totals/keys/alice", self.http);
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        self.process.wait_for(&format!("the total {total}"), |_| {
            let answer: Value = client.get(&url).send().ok()?.json().ok()?;
            (answer["value"] == total).then_some(())
        });
    }
}

/// As editors do: by moving a new file over the old one.
#[track_caller]
fn edit(project: &Project, file: &str, from: &str, to: &str) {
    let text = fs::read_to_string(project.path().join(file)).unwrap();
    assert!(text.contains(from), "{text}");
    project.write(".swap", text.replace(from, to));
    fs::rename(project.path().join(".swap"), project.path().join(file)).unwrap();
}

#[test]
fn saves_are_deployed_and_mistakes_leave_the_old_code_running() {
    let total = |orders: u32, amount: u32| json!({ "orders": orders, "amount": amount });
    let project = Project::empty();
    project.weir(&["new", "."]).exited(0);
    // The starters' tests use the same build directory, at the same time.
    edit(&project, "Cargo.toml", "\"rules\"", "\"live\"");
    edit(&project, "pipeline.yaml", "rules.wasm", "live.wasm");
    edit(&project, "pipeline.yaml", "${KAFKA_BOOTSTRAP:-127.0.0.1:9092}", "${NEVER_SET}");
    // Compiling the dependencies has no bound in time, so it comes first.
    let built = project.command(&["build"]).env("CARGO_BUILD_BUILD_DIR", BUILD_DIR).output();
    assert!(built.unwrap().status.success());
    fs::remove_file(project.path().join("live.wasm")).unwrap();
    let mut dev = Dev::start(project, &[]);
    dev.order("orders", total(1, 100));
    dev.swap("src/lib.rs", "total.orders += 1", "total.orders += 10");
    dev.order("orders", total(11, 200));

    dev.fail("src/lib.rs", "+= 10", "+= ten", "cannot find value `ten`");
    dev.order("orders", total(21, 300));
    edit(&dev.project, "src/lib.rs", "+= ten", "+= 10");
    dev.fail("pipeline.yaml", "field: customer", "field: amount", "--allow-discard");
    dev.order("orders", total(31, 400));

    dev.fail("pipeline.yaml", "stream: orders", "steam: refunds", "did you mean `stream`?");
    edit(&dev.project, "pipeline.yaml", "field: amount", "field: customer");
    dev.swap("pipeline.yaml", "steam", "stream");
    dev.order("refunds", total(41, 500));

    dev.process.signal(libc::SIGINT);
    assert_eq!(dev.process.wait_exit().code(), Some(0));
    assert!(!dev.process.log().contains("WARN"), "{}", dev.process.log());
    assert!([&dev.kafka, &dev.http].iter().all(|address| TcpStream::connect(address).is_err()));
    assert_eq!(fs::read_dir(dev.project.path().join(".tmp")).unwrap().count(), 0);
}

#[test]
fn the_yaml_starter_keeps_its_totals_as_expressions_and_members_change() {
    let project = Project::empty();
    project.weir(&["new", ".", "--lang", "yaml"]).exited(0);
    let mut dev = Dev::start(project, &[]);
    dev.order("orders", json!({"orders": 1, "amount": 100}));
    dev.swap("pipeline.yaml", "sum: value.amount", "sum: value.amount * 2");
    dev.order("orders", json!({"orders": 2, "amount": 300}));
    dev.swap("pipeline.yaml", "aggregate:", "aggregate:\n      since: { count: {} }");
    dev.order("orders", json!({"since": 1, "orders": 3, "amount": 500}));
    dev.fail("pipeline.yaml", "{ sum:", "{ max:", "changes from `sum` to `max`");
    dev.order("orders", json!({"since": 2, "orders": 4, "amount": 700}));
    assert!(dev.process.terminate().success());
}

#[test]
fn a_file_that_is_wrong_at_the_start_ends_it_before_kafka_starts() {
    let ended = Project::new("nodes: {}").weir(&["dev", "pipeline.yaml", "--port", "0"]).exited(2);
    assert!(
        ended.stderr.contains("no nodes") && !ended.stderr.contains("Kafka"),
        "{}",
        ended.stderr
    );
}

#[test]
fn state_is_discarded_where_that_is_allowed() {
    let nodes = "nodes: { in: { stream: orders }, totals: { from: in, count: {}, group_by: { field: amount } } }";
    let mut dev = Dev::start(Project::new(nodes), &["--allow-discard", "--partitions", "2"]);
    dev.swap("pipeline.yaml", "field: amount", "field: customer");
    assert!(dev.process.output().contains("discarded  totals"), "{}", dev.process.output());
    dev.order("orders", json!(1));
    dev.fail("pipeline.yaml", "application: app", "application: other", "a new `weir dev`");
    dev.order("orders", json!(2));
    assert!(dev.process.terminate().success());
}

#[test]
fn a_save_that_changes_nothing_leaves_a_rollback_in_force() {
    let pipeline = "kafka: { bootstrap.servers: '${BROKER}' }
nodes: { in: { stream: orders }, totals: { from: in, count: {}, group_by: { field: customer } } }";
    let mut dev = Dev::start(Project::new(pipeline), &[]);
    dev.swap("pipeline.yaml", "stream: orders", "stream: refunds");
    let mut rollback = dev.project.command(&["rollback", "pipeline.yaml"]);
    assert!(rollback.env("BROKER", &dev.kafka).output().unwrap().status.success());
    dev.deployments += 1;

    edit(&dev.project, "pipeline.yaml", "nodes:", "nodes:");
    dev.process.wait_for("its answer", |dev| dev.output().contains("stays").then_some(()));
    dev.order("orders", json!(1));
    dev.swap("pipeline.yaml", "stream: refunds", "stream: returns");
    dev.order("returns", json!(2));
    assert!(dev.process.terminate().success());
}

#[test]
fn undoing_an_edit_replaces_a_deployment_that_halted() {
    let nodes =
        "nodes: { in: { stream: orders }, keyed: { from: in, key_by: { field: id }, to: out } }";
    let mut dev = Dev::start(Project::new(nodes), &[]);
    dev.producer.send("orders", &Record::new("o", "{}"));
    dev.producer.flush();
    dev.process.wait_for_log("halted until a rollback or a fix");
    dev.fail("pipeline.yaml", "field: id", "field: name", "has halted");
    dev.fail("pipeline.yaml", "field: name", "field: id", "has halted");
    assert!(dev.process.output().contains("Deployment 3 replaces 2"), "{}", dev.process.output());
    assert!(dev.process.terminate().success());
}
