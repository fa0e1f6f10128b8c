//! What tells one deployment from another: its message, its files and its digests.

use std::fs;

use super::{Ended, app_with, tagging};

#[test]
fn a_deployment_says_who_made_it_and_why_and_gives_its_files_back() {
    let app = app_with(1, &["probe"], &tagging("first"));
    let schema = r#"{"type":"record","name":"Row","fields":[{"name":"n","type":"long"}]}"#;
    fs::create_dir(app.beside("schemas")).unwrap();
    fs::write(app.beside("schemas/row.avsc"), schema).unwrap();
    let first = tagging("first").replace(
        "stream: IN",
        "stream: IN, value_format: { format: avro, schema: schemas/row.avsc, registry: false }",
    );
    let why = "Größe \u{1b}[31m\nfor tax";
    app.deploy(&first, &["--message", why, "--author", "nightly"]).succeeded();
    app.deploy(&first.replace("first", "second"), &[]).succeeded();
    app.deploy(&first, &["--message", &"x".repeat(1001)]).failed(2, "at most 1000 characters");

    let listed = &app.deployments()["deployments"];
    assert_eq!([&listed[1]["author"], &listed[1]["message"]], ["nightly", why]);
    assert!(listed[0]["author"].is_string() && listed[0]["message"].is_null(), "{listed}");
    let text = app.weir("deployments", &[]).succeeded().output;
    assert!(text.ends_with("\n        nightly: Größe  [31m for tax\n"), "{text}");

    let directory = app.beside("one");
    let get = |number| {
        app.weir("deployments", &["--get", number, "--output", directory.to_str().unwrap()])
    };
    get("9").failed(2, "no deployment 9");
    get("1").succeeded();
    get("2").failed(2, "is not empty");
    Ended::of(&mut app.command("deploy", &directory.join("pipeline.yaml"), &[])).succeeded();
    let listed = &app.deployments()["deployments"];
    assert!(
        listed[0]["digest"] == listed[2]["digest"] && listed[0]["digest"] != listed[1]["digest"]
    );
}

#[test]
fn a_component_must_have_its_stated_digest_which_changes_no_deployment() {
    let app = app_with(1, &["probe"], &tagging("first"));
    let pinned = |digest: &str| {
        tagging("first").replace("settings:", &format!("sha256: {digest}, settings:"))
    };
    app.deploy(&tagging("first"), &[]).succeeded();
    let listed = app.deployments();
    let digest = listed["deployments"][0]["components"]["probe"].as_str().unwrap();

    app.deploy(&pinned(&"0".repeat(64)), &[]).failed(2, &format!("its digest is {digest}"));
    app.deploy(&pinned(&digest[1..]), &[]).failed(2, "64 hexadecimal digits");
    app.deploy(&pinned(&digest.to_uppercase()), &[]).succeeded();
    let listed = &app.deployments()["deployments"];
    assert!(listed[0]["number"] == 2 && listed[0]["digest"] == listed[1]["digest"], "{listed}");
}
