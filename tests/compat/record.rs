//! Makes this release's directory.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;
use weir_test_support::{repository, wait_until, weir_binary};

use super::{APPLICATION, ARCHIVE, job, start_broker, succeed};
use crate::on_broker::{Job, ROUND_RECORDS, input, save, send};

const EXAMPLES: [&str; 2] = ["shop", "deduplicate"];

#[test]
#[ignore = "not a test: `make compat-record` runs it"]
fn record_this_release() {
    let release = repository().join("tests/compat").join(env!("CARGO_PKG_VERSION"));
    fs::create_dir(&release).expect("a version that has not been recorded");
    let (job, stored, input) = (job(&release), TempDir::new().unwrap(), input());
    fs::copy(Job::every_operator().pipeline, &job.pipeline).unwrap();
    build(&repository().join("tests/plugins/conformance"), &job.plugin);
    EXAMPLES.iter().for_each(|name| copy_example(name, &release.join("examples").join(name)));
    save(&input, &stored.path().join("events.jsonl"));

    let broker = start_broker(stored.path());
    job.create_topics(&broker, &input);
    let launch = job.launch(&broker, &stored.path().join("state"));
    send(&broker, &input[..ROUND_RECORDS]);
    let mut instance = launch.start();
    job.watch(&broker, &input).wait_for(&input[..ROUND_RECORDS]);
    succeed(job.command("deploy").env("KAFKA_BOOTSTRAP", broker.bootstrap()));
    assert!(instance.terminate().success());

    // Its last commit is its first of any size, which leaves the repartition topics unread.
    send(&broker, &input[ROUND_RECORDS..2 * ROUND_RECORDS]);
    let mut instance = launch.env("COMMIT_INTERVAL", "5m").start();
    instance.wait_ready();
    wait_until("records to be processed", || {
        let nodes = &instance.get("/v1/status").json()["nodes"];
        ["picked", "children"].iter().all(|node| nodes[node]["records"].as_u64() > Some(50))
    });
    assert!(instance.terminate().success());
    let is_unread = |topic: &String| {
        let offsets = broker.committed_offsets(APPLICATION, topic).into_iter();
        // The last offset is a transaction's marker.
        offsets.zip(broker.watermarks(topic)).any(|(at, all)| at.is_some_and(|at| at + 1 < all.end))
    };
    let topics = broker.topics().into_keys().filter(|topic| topic.starts_with(APPLICATION));
    let unread = Vec::from_iter(topics.filter(is_unread));
    assert!(unread.len() >= 4, "{unread:?}");
    drop(broker);

    let mut tar = Command::new("tar");
    tar.args(["--exclude=LOG*", "--sparse", "--numeric-owner", "-czf"]).arg(release.join(ARCHIVE));
    succeed(tar.args(["events.jsonl", "state", "kafka/data"]).current_dir(&stored));
}

/// A component names its source files, and should not say where they were.
fn build(source: &Path, component: &Path) {
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.unwrap_or_else(|| env::home_dir().unwrap().join(".cargo"));
    let registries = fs::read_dir(cargo_home.join("registry/src")).unwrap();
    let roots = registries.map(|entry| entry.unwrap().path()).chain([repository().into()]);
    let flags = roots.map(|root| format!("--remap-path-prefix={}=", root.display()));
    let flags: Vec<_> = flags.chain(["-Ctarget-feature=+simd128".into()]).collect();
    let mut build = Command::new(weir_binary());
    build.arg("build").arg(source).arg("-o").arg(component);
    build.env("CARGO_BUILD_BUILD_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/compat"));
    succeed(build.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")));
}

fn copy_example(name: &str, to: &Path) {
    fs::create_dir_all(to).unwrap();
    let source = repository().join("plugins").join(name);
    for entry in fs::read_dir(&source).unwrap() {
        let path = entry.unwrap().path();
        let copy = to.join(path.file_name().unwrap());
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("yaml" | "jsonl") => drop(fs::copy(&path, copy).unwrap()),
            Some("wasm") => build(&source, &copy),
            _ => {}
        }
    }
}
