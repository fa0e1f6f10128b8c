//! Which changes a plan refuses for the sake of state, and which it lets through.

use weir_pipeline::plan::Fate;

use crate::deployments::{History, assert_refused, fate};

const WINDOW: &str = "window: { tumbling: 5m, grace: 0s }";
const BY_ID: &str = "k: { from: s, key_by: { field: id } }";
const COUNT_K: &str = "n: { from: k, count: {} }";

/// The fix that the refusal names must work too.
#[track_caller]
fn refused(before: &str, after: &str, reason: &str) {
    let mut history = History::new(before);
    let plan = history.plan(after, &[]);
    assert_refused(&plan, reason, "`--discard-state n`");
    assert!(plan.refusals.iter().all(|refusal| refusal.discard.as_deref() == Some("n")), "{plan}");
    let before = history.topology();
    history.deploy(after, &["n"]);
    for store in history.topology().stores.iter().filter(|store| store.label.starts_with('n')) {
        assert!(before.stores.iter().all(|old| old.name != store.name), "{}", store.name);
    }
}

#[track_caller]
fn kept(before: &str, after: &str) {
    let mut history = History::new(before);
    assert_eq!(fate(&history.deploy(after, &[]), "n"), Fate::Kept);
    assert_eq!(history.space("n"), "n");
}

#[test]
fn a_readers_schema_that_shows_keys_differently_is_refused() {
    let nodes = "a: { stream: a, key_format: { format: avro, schema: key.avsc } }
        n: { from: a, count: {} }
        rekeyed: { from: a, count: {}, group_by: { field: id } }";
    let mut history = History::default();
    history.shapes = vec!["id".into()];
    history.deploy(nodes, &[]);
    assert!(history.plan(nodes, &[]).changes_nothing());
    history.shapes = vec!["id, region".into()];
    let plan = history.plan(nodes, &[]);
    assert_refused(&plan, "its key schema changes", "`--discard-state n`");
    assert_eq!(fate(&plan, "rekeyed"), Fate::Kept);
    history.recover_key_schemas();
    assert_eq!(history.plan(nodes, &[]).refusals, plan.refusals);
}

#[test]
fn a_changed_window_is_refused() {
    let count = |window: &str| format!("n: {{ from: s, count: {{}}, {window} }}");
    for other in ["tumbling: 6m", "hopping: 5m, advance: 1m", "sliding: 5m", "session: 5m"] {
        refused(&count(WINDOW), &count(&format!("window: {{ {other}, grace: 0s }}")), "window");
    }
    refused(&count(WINDOW), "n: { from: s, count: {} }", "window");
    kept(&count(WINDOW), &count("window: { tumbling: 300s, grace: 1m, retention: 1d }"));
    refused(&count(&format!("{WINDOW}, emit: final")), &count(WINDOW), "never be emitted");
    kept(&count(WINDOW), &count(&format!("{WINDOW}, emit: final")));
    let join = |how: &str| {
        format!("u: {{ stream: u }}\nn: {{ from: s, join: {{ with: u, grace: 0s, {how} }} }}")
    };
    refused(&join("within: 1m"), &join("within: 2m"), "window");
    refused(&join("within: 1m"), &join("within: 1m, type: left"), "from `inner` to `left`");
}

#[test]
fn a_changed_key_is_refused_however_far_upstream() {
    let grouped =
        |field: &str| format!("n: {{ from: s, count: {{}}, group_by: {{ field: {field} }} }}");
    refused(&grouped("a"), &grouped("b"), "from the field `a` to the field `b`");
    refused("n: { from: s, count: {} }", &grouped("a"), "key changes");
    let mapped =
        |how: &str| format!("m: {{ from: s, {how} }}\nk: {{ from: m, filter: p.f }}\n{COUNT_K}");
    refused(&mapped("map_values: p.v"), &mapped("map: p.m"), "to the function `m`");
    kept(&mapped("map_values: p.v"), &mapped("map: p.m, keep_key: true"));
    kept(&mapped("key_by: p.id"), &mapped("key_by: q.id"));
    let foreign = |field: &str| {
        format!(
            "u: {{ table: u }}\nn: {{ from: t, join: {{ with: u, by: {{ field: {field} }} }} }}"
        )
    };
    refused(&foreign("a"), &foreign("b"), "key changes");
}

#[test]
fn a_merge_may_gain_and_lose_inputs() {
    let one = "n: { from: s, count: {} }";
    let two = "n: { from: [s, k], count: {} }";
    kept(one, &format!("{BY_ID}\n{two}"));
    kept(&format!("{BY_ID}\n{two}"), one);
}

#[test]
fn a_new_join_that_would_change_an_inferred_key_is_refused() {
    let before = format!("{BY_ID}\n{COUNT_K}");
    let joined = |options: &str| {
        format!("{before}\nu: {{ table: u, {options} }}\nj: {{ from: k, join: {{ with: u }} }}")
    };
    refused(&before, &joined("key_format: long"), "key format changes from `string` to `long`");
    refused(&before, &joined("partitioner: p.place"), "from `murmur2` to the function `place`");
    kept(&before, &joined("partitioner: crc32"));
    kept(&before, &joined("partitioner: murmur2"));
}

#[test]
fn a_changed_format_kind_or_placement_is_refused() {
    let add = |options: &str| format!("n: {{ from: s, aggregate: p.add, {options} }}");
    refused(&add("to: a"), &add("value_format: bytes"), "value format");
    refused(&add("to: a"), &add("store: { kind: memory }"), "store kind");
    refused("n: { from: s, count: {} }", &add("to: a"), "from a count to an aggregate");
    kept(&add("to: a"), "n: { from: s, aggregate: q.add, to: b, store: { ttl: 1h } }");
    refused("n: { table: a }", "n: { table: a, store: { history: 1h } }", "a versioned table");
    refused("n: { table: a }", "n: { table: b }", "topic changes");
    let spread = |count: &str| format!("k: {{ from: s, repartition: {count} }}\n{COUNT_K}");
    refused(&spread("{ partitions: 4 }"), &spread("{ partitions: 8 }"), "partition count");
    kept("n: { from: s, count: {} }", &spread("{ partitions: 4 }"));
    let regrouped = |format: &str| {
        format!(
            "m: {{ from: t, map_values: p.v, value_format: {format} }}\nn: {{ from: m, count: {{}}, group_by: p.g }}"
        )
    };
    refused(&regrouped("json"), &regrouped("string"), "value format");
}

#[test]
fn orphaned_state_is_refused_with_both_fixes() {
    let history = History::new("n: { from: s, count: {} }");
    let plan = history.plan("m: { from: s, count: {} }", &[]);
    assert_refused(&plan, "orphan", "`was: n`");
    assert_refused(&plan, "orphan", "`--discard-state n`");
    assert_eq!(fate(&history.plan("", &["n"]), "n"), Fate::Discarded);
    assert_refused(&history.plan("", &["nn"]), "names nothing", "did you mean `n`?");
    let twice = "a: { from: s, count: {}, was: n }\nb: { from: s, count: {}, was: n }";
    assert_refused(&history.plan(twice, &[]), "and so does `a`", "remove one");
}

#[test]
fn a_processor_can_lose_one_store_and_keep_the_rest() {
    let process = |stores: &str| {
        format!("n: {{ from: s, process: {{ using: p.run, stores: {{ {stores} }} }} }}")
    };
    let mut history = History::new(&process("a: {}, b: {}"));
    assert_refused(&history.plan(&process("b: {}"), &[]), "no longer has", "--discard-state n.a`");
    let timers = history.plan(&process("a: {}, b: {}"), &["n._timers"]);
    assert_refused(&timers, "wrong without", "`--discard-state n`");
    history.deploy(&process("b: {}"), &["n.a"]);
    history.deploy(&process("a: {}, b: {}"), &[]);
    assert_eq!(
        ["n.a", "n.b", "n._timers"].map(|s| history.space(s)),
        ["n.a._3", "n.b", "n._timers"]
    );
}

#[test]
fn a_global_table_is_simply_read_again() {
    let mut history = History::new("n: { global: a }");
    assert_eq!(fate(&history.deploy("n: { global: b }", &[]), "n"), Fate::New);
    assert_eq!(history.space("n"), "n._2");
    assert_eq!(fate(&history.deploy("", &[]), "n"), Fate::Discarded);
}

#[test]
fn every_version_that_may_be_stored_needs_migrate() {
    let process = "n: { from: s, process: { using: p.run, stores: { a: {} } } }";
    for (file, store) in [("n: { from: s, aggregate: p.add }", "n"), (process, "n.a")] {
        let mut history = History::new(file);
        history.version = 2;
        assert_refused(&history.plan(file, &[]), "no `migrate`", "reads version 0");
        history.traits.migrate = true;
        assert_eq!(fate(&history.deploy(file, &[]), store), Fate::Migrated);
        assert_eq!(fate(&history.deploy(file, &[]), store), Fate::Kept);

        history.traits.migrate = false;
        assert_refused(&history.plan(file, &[]), "may have version 0", "--discard-state n");
        history.version = 0;
        assert_refused(&history.plan(file, &[]), "the older version 0", "reads version 2");
        assert_eq!(fate(&history.plan(file, &["n"]), store), Fate::Discarded);
        history.traits.migrate = true;
        let plan = history.deploy(file, &[]);
        assert!(plan.to_string().contains("must know the newer version 2"), "{plan}");
    }
}

#[test]
fn finish_may_not_change_how_an_accumulator_is_encoded() {
    let add = |format: &str| format!("n: {{ from: s, aggregate: p.add, value_format: {format} }}");
    let [mut json, mut text] = ["json", "string"].map(|format| History::new(&add(format)));
    json.traits.finish = true;
    text.traits.finish = true;
    assert_eq!(fate(&json.plan(&add("json"), &[]), "n"), Fate::Kept);
    assert_refused(&text.plan(&add("string"), &[]), "accumulator", "--discard-state n");
}

#[test]
fn a_registry_format_matters_for_keys_but_not_for_values() {
    let table = |kind: &str, formats: &str| {
        format!("^schema_registry: {{ url: 'http://registry' }}\nn: {{ {kind}: a, {formats} }}")
    };
    kept(&table("table", "value_format: json"), &table("table", "value_format: avro"));
    refused(&table("table", "key_format: json"), &table("table", "key_format: avro"), "key format");

    let mut history = History::new(&table("global", "key_format: avro"));
    let plan = history.deploy(&table("global", "key_format: avro, value_format: bytes"), &[]);
    assert_eq!(["n", "n._origins"].map(|store| fate(&plan, store)), [Fate::New; 2]);
}
