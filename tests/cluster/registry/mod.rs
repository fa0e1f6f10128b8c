//! The Schema Registry formats, against a real registry and Confluent's Python client.

mod copies;
mod debezium;
mod dev;
mod formats;
mod gate;
mod keys;
mod timestamps;
mod troubles;

use std::fs;
use std::process::Command;
use std::sync::OnceLock;

use parking_lot::{Mutex, MutexGuard};
use reqwest::blocking::Client;
use serde_json::{Value, json};
use weir_test_support::{Broker, PATIENCE, Process, free_port, repository};

use crate::app::App;

/// Apicurio Registry, through its Confluent-compatible API.
struct Registry {
    url: String,
    http: Client,
    _process: Process,
}

impl Registry {
    fn shared() -> &'static Self {
        static SHARED: OnceLock<Registry> = OnceLock::new();
        SHARED.get_or_init(|| {
            tool(&["setup"]);
            let port = free_port().to_string();
            let mut process = Process::spawn(&mut tool_command(&["serve", &port]));
            let url = format!("http://127.0.0.1:{port}/apis/ccompat/v6");
            let http = Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
            process.wait_for("the registry to answer", |_| {
                http.get(format!("{url}/subjects")).send().ok()?.error_for_status().ok()
            });
            Self { url, http, _process: process }
        })
    }

    /// Returns the schema's id.
    fn register(&self, subject: &str, kind: &str, schema: &str) -> u32 {
        let request = self.http.post(format!("{}/subjects/{subject}/versions", self.url));
        let answer = request.json(&json!({ "schema": schema, "schemaType": kind })).send().unwrap();
        let answer: Value = answer.error_for_status().unwrap().json().unwrap();
        answer["id"].as_u64().unwrap() as u32
    }

    fn latest(&self, subject: &str) -> Value {
        let url = format!("{}/subjects/{subject}/versions/latest", self.url);
        self.http.get(url).send().unwrap().json().unwrap()
    }
}

/// The registry's in-memory database can answer 500 to registrations that overlap.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock()
}

/// In Confluent's wire format.
fn framed(id: u32, payload: &[u8]) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes(), payload].concat()
}

fn tool_command(arguments: &[&str]) -> Command {
    let mut command = Command::new(repository().join("scripts/registry-tools"));
    command.args(arguments);
    command
}

#[track_caller]
fn tool(arguments: &[&str]) -> Vec<u8> {
    let output = tool_command(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Runs client.py, and returns what each consuming job read.
#[track_caller]
pub fn confluent(jobs: &[Value]) -> Vec<Vec<Value>> {
    let (registry, bootstrap) = (&Registry::shared().url, Broker::shared().bootstrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    let work = json!({ "registry": registry, "bootstrap": bootstrap, "jobs": jobs });
    fs::write(&file, work.to_string()).unwrap();
    serde_json::from_slice(&tool(&["client", file.path().to_str().unwrap()])).unwrap()
}

/// Its topics do not exist yet. Beside its file lies a copy of the directory `schemas`.
fn app(body: &str) -> App<'static> {
    let app = App::without_topics(Broker::shared(), body);
    let schemas = repository().join("tests/cluster/registry/schemas");
    let copy = Command::new("cp").arg("-R").arg(schemas).arg(app.file().parent().unwrap()).status();
    assert!(copy.unwrap().success());
    app
}

/// The same, for the shared registry.
fn app_with_registry(body: &str) -> App<'static> {
    app(&format!("schema_registry: {{ url: '{}' }}\n{body}", Registry::shared().url))
}
