//! What leaves a machine with a deployment, and what a plan shows.

use serde_json::json;
use weir_pipeline::FixedEnvironment;

use crate::deployments::{History, assert_refused};
use crate::support::{file_with_sources, parse, parse_in};

fn environment(variables: &[(&str, &str)]) -> FixedEnvironment {
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
    FixedEnvironment { variables: variables.collect(), ..FixedEnvironment::default() }
}

#[test]
fn a_shipped_file_runs_with_the_instance_s_local_sections() {
    let deployers = r#"
application: app # comment-secret
x-login: &login { sasl.password: anchor-secret }
kafka: { <<: *login, bootstrap.servers: "there:1" }
http: { token: token-secret }
cache_memory: 64MiB
plugins:
  p:
    path: ${ONLY_THERE}/p.wasm
    settings:
      number: ${N}
      text: "${N}"
nodes: { s: { stream: s, to: out } }"#;
    let deployed = parse_in(deployers, &environment(&[("N", "1"), ("ONLY_THERE", "x")])).unwrap();
    for local in ["secret", "there", "THERE", "64MiB"] {
        assert!(!deployed.shipped().contains(local), "{}", deployed.shipped());
    }
    let own =
        "application: app\nkafka: { bootstrap.servers: 'here:1' }\nnodes: { a: { stream: a } }";
    let running =
        parse(own).unwrap().parse_shipped(deployed.shipped(), &environment(&[("N", "2")]));
    let running = running.unwrap();
    let pipeline = running.pipeline();
    assert_eq!(Vec::from_iter(pipeline.kafka.values()), ["here:1"]);
    assert_eq!((&pipeline.http.token, pipeline.cache_memory_bytes), (&None, 512 << 20));
    assert_eq!(pipeline.plugins[0].settings, json!({ "number": 2, "text": "2" }));
    assert_eq!(pipeline.topology, deployed.pipeline().topology);
    assert_eq!(running.shipped(), deployed.shipped());
}

#[test]
fn every_kind_of_value_survives_shipping() {
    let file = r#"
application: app
nodes: { s: { stream: s } }
plugins:
  p:
    path: p.wasm
    settings:
      plain: [1, -1.5, 007, true, ~, a b, -x, "a:b", a#b, é, [], {}, [[1], { a: }]]
      quoted: ["1", 'true', "", " a ", "a: b", "- a", "a #b", '"\', !!str 2, "$${A}"]
      escaped: "\0\t\r\n\x7f\x85\u2028\ufeff\U0001F600"
      "<<": 1
      "a key: odd": 2
      "": 3
      7: 4
      folded: a

        b
      block: |
        a
         b
"#;
    let parsed = parse(file).unwrap();
    let again = parsed.parse_shipped(parsed.shipped(), &FixedEnvironment::default()).unwrap();
    assert_eq!(again.pipeline().plugins[0].settings, parsed.pipeline().plugins[0].settings);
}

#[test]
fn no_resolved_value_is_in_a_plan_or_a_ledger() {
    let file = r#"
        n: { table: "${TOPIC}", to: "${TOPIC}-out" }
        w: { from: s, count: {}, group_by: { field: a }, window: { tumbling: "${SIZE}", grace: 0s } }"#;
    let mut history = History::default();
    history.environment = environment(&[("TOPIC", "hidden-1"), ("SIZE", "77777ms")]);
    let first = history.deploy(file, &[]);
    history.environment = environment(&[("TOPIC", "hidden-2"), ("SIZE", "88888ms")]);
    let second = history.plan(file, &[]);
    assert_refused(&second, "topic changes", "--discard-state n");
    assert_refused(&second, "window changes", "--discard-state w");
    let mut shown = serde_json::to_string(&(&first, &second, history.ledger())).unwrap();
    shown += &format!("{first}{second}");
    for resolved in ["hidden", "77777", "88888"] {
        assert!(!shown.contains(resolved), "{shown}");
    }
    let elsewhere = parse_in(file_with_sources(file), &history.environment).unwrap();
    let error = elsewhere.with_ledger(history.ledger()).err().unwrap();
    assert!(error.to_string().contains("the topic of `n` is not the one"), "{error}");
}

#[test]
fn a_password_in_a_setting_is_masked() {
    let plan = History::new("").plan("^topics: { config: { my.password: hunter2 } }", &[]);
    assert_eq!(plan.settings[0].to.as_deref(), Some("*******"));
}

#[test]
fn a_plan_reads_well_as_text_and_as_json() {
    let before = "old: { from: s, aggregate: p.add, to: a }
        gone: { from: s, count: {}, group_by: p.key }";
    let mut history = History::new(before);
    assert!(history.plan(before, &[]).changes_nothing());
    history.digest = "new".into();
    history.version = 1;
    history.traits.migrate = true;
    let after = "total: { from: s, aggregate: p.add, to: b, was: old }
        largest: { from: s, reduce: q.max }
        ^standbys: 1";
    let plan = history.plan(after, &[]);
    assert!(!plan.changes_nothing());
    let expected = "\
Deployment 2 replaces 1.

Functions
  changed    p.add
  removed    p.key
  added      q.max

Settings
  changed    standbys: unset -> 1 (not live: each instance hands its tasks over and joins again)

Nodes
  renamed    total (was `old`; to: a -> b)
  added      largest
  removed    gone

Stores
  kept       t
  kept       g
  migrated   total (was `old`; from version 0 to 1, as each value is read)
  new        largest (starts empty at the switch)
  refused    gone

Repartition topics
  removed    app.gone.repartition (drained before the switch)

`largest` has state that starts empty. `--rebuild largest` computes it from its sources' history.

Refused
  node `gone`: it is gone, which would orphan its state
    fix: if it was renamed, add `was: gone` to the new node; otherwise drop the state with `--discard-state gone`
";
    assert_eq!(plan.to_string(), expected);
    let json = serde_json::to_value(&plan).unwrap();
    let edits = json!([{ "key": "to", "from": "a", "to": "b" }]);
    assert_eq!(
        json["nodes"][0],
        json!({ "node": "total", "change": "changed", "was": "old", "edits": edits })
    );
    assert_eq!(json["stores"][2]["fate"], "migrated");
}

#[test]
fn a_file_for_a_local_broker_keeps_nothing_of_its_own_cluster() {
    let file = "application: app
kafka: { bootstrap.servers: 'there:1', sasl.password: '${UNSET}' }
topics: { create: false, replication_factor: 3 }
nodes: { s: { stream: s } }";
    let none = FixedEnvironment::default();
    let parsed =
        weir_pipeline::parse_for_broker("p.yaml".as_ref(), file.as_bytes(), &none, "here:1");
    let parsed = parsed.unwrap();
    for parsed in [&parsed, &parsed.parse_shipped(parsed.shipped(), &none).unwrap()] {
        let pipeline = parsed.pipeline();
        assert_eq!(Vec::from_iter(pipeline.kafka.values()), ["here:1"]);
        assert_eq!((pipeline.topics.create, pipeline.topics.replication_factor), (true, Some(1)));
    }
}
