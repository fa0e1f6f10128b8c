//! The ACLs that `weir topics` prints are enough, and one that is missing is named.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use weir_test_support::{Instance, Launch, Process, wait_until, weir_binary};

use super::{PASSWORD, Secured, TRUSTED, USERS};
use crate::app::{App, KEYS, ready, stop};
use crate::reset::finish;

const LOGIN: &str = "  security.protocol: sasl_plaintext
  sasl.mechanism: ${MECHANISM}
  sasl.username: ${USER}
  sasl.password: ${PASSWORD}";
/// Counts as `COUNT` does, behind a repartition.
const NODES: &str = "
nodes:
  events: { stream: IN }
  moved: { from: events, repartition: {} }
  counts: { from: moved, count: {}, emit: every, to: OUT }";

struct Locked {
    app: App<'static>,
}

impl Locked {
    fn new(settings: &str) -> Self {
        let app =
            App::without_topics(&Secured::shared().broker, &format!("{LOGIN}\n{settings}{NODES}"));
        app.create_topics(2);
        Self { app }
    }

    fn variables(user: &str) -> [(&'static str, String); 4] {
        let address = Secured::shared().address("USERS");
        [
            ("KAFKA_BOOTSTRAP", address),
            ("MECHANISM", "PLAIN".into()),
            ("USER", user.into()),
            ("PASSWORD", PASSWORD.into()),
        ]
    }

    fn start(&self, user: &str, name: &str) -> Instance {
        let launch = Launch::new(self.app.file(), "", self.app.state_dir(name));
        Self::variables(user)
            .iter()
            .fold(launch, |launch, (name, value)| launch.env(name, value))
            .start()
    }

    fn spawn(&self, user: &str, command: &str, arguments: &[&str]) -> Process {
        let mut weir = Command::new(weir_binary());
        Process::spawn(
            weir.arg(command).arg(self.app.file()).args(arguments).envs(Self::variables(user)),
        )
    }

    /// What an administrator is told.
    fn report(&self, arguments: &[&str]) -> Value {
        let report = finish(self.spawn(TRUSTED, "topics", &[&["--json"], arguments].concat()), 0);
        serde_json::from_str(&report).unwrap()
    }
}

fn for_user<'a>(user: &'a str, acls: &'a Value) -> Vec<(&'a str, &'a Value)> {
    acls.as_array().unwrap().iter().map(|acl| (user, acl)).collect()
}

fn acl(operation: &str, resource: &str, name: &str) -> Value {
    let pattern = if name.ends_with('.') { "Prefixed" } else { "Literal" };
    json!({ "operation": operation, "resource": resource, "name": name, "pattern": pattern })
}

#[track_caller]
fn assert_denied(process: &mut Process, what: &str) {
    assert_eq!(process.wait_exit().code(), Some(1));
    let log = process.log();
    let error = log.lines().rfind(|line| line.starts_with("error: ")).unwrap();
    assert!(error.contains(&format!("not authorized for {what}")), "{what}: {error}");
}

#[test]
fn exactly_the_printed_acls_run_fail_over_deploy_and_reset() {
    let locked = Locked::new("topics: { create: false }");
    let (app, [instance, deployer, resetter, ..]) = (&locked.app, USERS);
    let mut stranger = locked.spawn(instance, "topics", &["--json"]);
    assert_denied(&mut stranger, &format!("Describe on topic `{}`", app.internal("deployments")));
    let report = locked.report(&["--create"]);
    let acls = &report["acls"];
    assert_eq!(serde_json::from_str::<Value>(&stranger.output()).unwrap()["acls"], *acls);
    let jobs = [(instance, "instance"), (deployer, "deploy"), (resetter, "reset")];
    app.broker.grant(&jobs.map(|(user, job)| for_user(user, &acls[job])).concat());

    app.send(0..2 * KEYS);
    let mut first = locked.start(instance, "a");
    app.assert_counted(2 * KEYS);
    first.kill();
    let mut second = locked.start(instance, "b");
    app.send(2 * KEYS..4 * KEYS);
    app.assert_counted(4 * KEYS);
    second.wait_for_log("which did not hand over its tasks");

    // A new store needs a topic, and that needs ACLs.
    let file = fs::read_to_string(app.file()).unwrap();
    fs::write(app.file(), file + "  latest: { from: moved, to_table: {} }\n").unwrap();
    let next = locked.report(&["--create"]);
    let deploy = || locked.spawn(deployer, "deploy", &[]);
    assert_denied(&mut deploy(), &format!("Describe on topic `{}.", app.internal("latest")));
    app.broker.grant(&jobs.map(|(user, job)| for_user(user, &next["acls"][job])).concat());
    let plan = finish(deploy(), 0);
    assert!(plan.contains("runs on 1 instance") && !plan.contains(PASSWORD), "{plan}");
    app.send(4 * KEYS..5 * KEYS);
    app.assert_counted(5 * KEYS);

    let repartition = app.internal("moved.repartition");
    wait_until("the repartition topic to be purged", || {
        // Only each partition's last commit marker may be left.
        app.broker
            .watermarks(&repartition)
            .iter()
            .all(|held| held.start > 0 && held.end - held.start <= 2)
    });
    for log in [first.log(), stop(second)] {
        assert!(!log.to_lowercase().contains("authoriz"), "{log}");
        assert!(log.contains("losing one broker can lose committed state"));
    }

    // It gets as far as deleting the topics. No instance may start on what is left.
    let delete_group = acl("Delete", "Group", &app.name);
    app.broker.revoke(&[(resetter, &delete_group)]);
    let reset = || locked.spawn(resetter, "reset", &["--yes", "--to", "latest"]);
    assert_denied(&mut reset(), &format!("Delete on group `{}`", app.name));
    let mut early = locked.start(instance, "a");
    assert_eq!(early.wait_exit().code(), Some(1));
    assert!(early.log().contains("the last one did not finish"));
    app.broker.grant(&[(resetter, &delete_group)]);
    finish(reset(), 0);
    assert!(!app.broker.topics().keys().any(|name| name.starts_with(&app.internal(""))));
    let ends = app.broker.watermarks(&app.input).into_iter().map(|offsets| Some(offsets.end));
    assert_eq!(app.broker.committed_offsets(&app.name, &app.input), ends.collect::<Vec<_>>());
}

#[test]
fn a_missing_acl_is_named_with_its_operation_and_resource() {
    let locked = Locked::new("topics: { create: false }");
    let (app, report) = (&locked.app, locked.report(&["--create"]));
    let (repartition, ownership) = (app.internal("moved.repartition"), app.internal("topics"));
    let cases = [
        (acl("Read", "Topic", &app.input), format!("Describe on topic `{}`", app.input)),
        (acl("Write", "Topic", &app.output), format!("Describe on topic `{}`", app.output)),
        (acl("Delete", "Topic", &repartition), format!("Delete on topic `{repartition}`")),
        (acl("Write", "Topic", &repartition), format!("Write on topic `{repartition}`")),
        (acl("Read", "Topic", &ownership), format!("Read on topic `{ownership}`")),
        (acl("Read", "Group", &app.name), format!("Read on group `{}`", app.name)),
        (
            acl("Write", "TransactionalId", &app.internal("")),
            format!("Write on transactional id `{}.", app.name),
        ),
    ];
    let mut grants = Vec::new();
    for ((missing, _), user) in cases.iter().zip(USERS) {
        let all = for_user(user, &report["acls"]["instance"]);
        assert!(all.contains(&(user, missing)), "{missing} is not printed");
        grants.extend(all.into_iter().filter(|(_, acl)| *acl != missing));
    }
    app.broker.grant(&grants);
    let instances: Vec<_> =
        USERS[..cases.len()].iter().map(|user| locked.start(user, user)).collect();
    for ((_, denial), mut instance) in cases.iter().zip(instances) {
        assert_denied(&mut instance, denial);
    }
}

#[test]
fn an_instance_makes_its_own_topics_by_prefix_and_stops_when_an_acl_is_taken_away() {
    let locked = Locked::new("");
    let (app, report, [user, ..]) = (&locked.app, locked.report(&[]), USERS);
    let acls = for_user(user, &report["acls"]["instance"]);
    app.broker.grant(&acls);
    let mut instance = ready(locked.start(user, "a"));
    app.send(0..KEYS);
    app.assert_counted(KEYS);
    // Describe stays, so that only the transaction itself is refused.
    app.broker.grant(&[(user, &acl("Describe", "Topic", &app.output))]);
    app.broker.revoke(&[(user, &acl("Write", "Topic", &app.output))]);
    app.send(KEYS..2 * KEYS);
    assert_denied(&mut instance, &format!("Write on topic `{}`", app.output));
    app.assert_counted(KEYS);
}
