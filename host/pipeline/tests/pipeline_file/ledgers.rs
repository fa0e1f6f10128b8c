//! Ledgers that earlier versions stored. The files in `tests/ledgers` are never made again.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};
use weir_pipeline::manifest::{Definition, Manifest};
use weir_pipeline::plan::{self, Ledger, Plan, Proposal, Running};

use crate::deployments::History;
use crate::support::parse;

/// What the last code to write format 1 made of a pipeline, and of a change to it.
#[derive(Deserialize)]
struct Recorded {
    nodes: String,
    ledger: Value,
    changed: String,
    refusals: Vec<String>,
}

fn recorded() -> impl Iterator<Item = Recorded> {
    include_str!("../ledgers/format-1.jsonl").lines().map(|it| serde_json::from_str(it).unwrap())
}

fn read(stored: &Value) -> Result<Ledger, serde_json::Error> {
    serde_json::from_str(&stored.to_string())
}

fn refusals(plan: &Plan) -> Vec<String> {
    plan.refusals.iter().map(ToString::to_string).collect()
}

#[test]
fn format_1_plans_as_unchanged_and_refuses_a_change_in_the_same_words() {
    for old in recorded() {
        assert_eq!(old.ledger["format"], 1);
        let migrated = read(&old.ledger).unwrap();
        let mut history = History::new(&old.nodes);
        assert_eq!(&migrated, history.ledger(), "{}", old.nodes);
        history.set_ledger(migrated);
        assert!(history.plan(&old.nodes, &[]).changes_nothing(), "{}", old.nodes);
        assert_eq!(refusals(&history.plan(&old.changed, &[])), old.refusals);
    }
}

/// The manifest is deployment 2 in `tests/compat/0.1.0/stored.tar.gz`, byte for byte.
#[test]
fn the_ledger_that_release_0_1_0_stored_keeps_all_of_its_state() {
    let stored: Value =
        serde_json::from_str(include_str!("../ledgers/manifest-0.1.0.json")).unwrap();
    let file = stored["package"]["file"].as_str().unwrap();
    let ledger = read(&stored["ledger"]).unwrap();
    let digest = stored["ledger"]["functions"]["f.append"].as_str().unwrap();
    let plan_for = |text: &str| {
        let parsed = parse(text).unwrap();
        let functions = parsed.pipeline().topology.functions.iter();
        let definitions = functions.flat_map(|function| {
            ["aggregator", "processor"].map(|kind| Definition {
                name: function.name.clone(),
                kind: kind.into(),
                ..Definition::default()
            })
        });
        let proposal = Proposal {
            rebuild: None,
            imported: None,
            parsed: &parsed,
            manifests: &[Manifest { definitions: definitions.collect(), ..Manifest::default() }],
            digests: &[digest.to_owned()],
            discard: &[],
            deployment: ledger.deployment(),
        };
        plan::plan(Some(Running { file, ledger: &ledger }), proposal)
    };
    parse(file).unwrap().with_ledger(&ledger).unwrap();
    let same = plan_for(file);
    assert!(same.changes_nothing(), "{same}");
    assert_eq!(same.ledger(), Some(&ledger));

    let changed = plan_for(&file.replace("kind: memory", "kind: rocksdb"));
    let reasons = Vec::from_iter(changed.refusals.iter().map(|it| &*it.reason));
    let reason =
        "its store kind changes from `memory` to `rocksdb`, so its state would be left behind";
    assert_eq!(reasons, [reason]);
}

#[test]
fn format_2_has_fixed_names() {
    let written = recorded().map(|old| json!(read(&old.ledger).unwrap()));
    let mut meanings = Vec::new();
    for ledger in written {
        assert_eq!(ledger["format"], 2);
        assert_eq!(json!(read(&ledger).unwrap()), ledger);
        let stores = ledger["stores"].as_object().unwrap().values();
        meanings.extend(stores.map(|store| store["meaning"].clone()));
    }
    let names = |field: &str| {
        let values = meanings.iter().map(|meaning| &meaning[field]);
        let values =
            values.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), |all| all));
        let names =
            values.filter_map(|it| it.as_str().or_else(|| Some(it.as_object()?.keys().next()?)));
        Vec::from_iter(BTreeSet::from_iter(names)).join(" ")
    };
    assert_eq!(
        names("kind"),
        "aggregate buffer count global-table index processor table table-aggregate table-count \
         versioned-table"
    );
    assert_eq!(names("storage"), "memory rocksdb");
    assert_eq!(names("key_format"), "avro bytes double int json json-schema long protobuf string");
    assert_eq!(names("accumulator"), "json string");
    assert_eq!(names("join_type"), "inner left outer");
    assert_eq!(names("keyed_by"), "field function source");
    assert_eq!(names("partitioner"), "crc32 fnv1a function murmur2 none");
    assert_eq!(
        Vec::from_iter(meanings[0].as_object().unwrap().keys().cloned()).join(" "),
        "kind storage key_format value_format accumulator window join_type topic keyed_by \
         partitioner partitions holds_results"
    );
}

#[test]
fn a_damaged_meaning_is_an_error_that_names_its_store() {
    let old = recorded().next().unwrap().ledger;
    for ledger in [json!(read(&old).unwrap()), old] {
        for field in ["", "/kind", "/storage", "/key_format", "/keyed_by/0", "/partitioner"] {
            for damage in [json!(null), json!(7), json!([]), json!(""), json!("the function `")] {
                let mut ledger = ledger.clone();
                *ledger.pointer_mut(&format!("/stores/n/meaning{field}")).unwrap() = damage;
                let error = read(&ledger).unwrap_err().to_string();
                assert!(error.contains("record of `n` is damaged"), "{error}");
            }
        }
    }
}
