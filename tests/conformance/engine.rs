//! weir's side: the parser, the engine and the real plugin, in this process.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use serde_json::json;
use weir_engine::record::Record;
use weir_engine::{Driver, DriverConfig, TaskError, headers};
use weir_pipeline::config::Pipeline;
use weir_pipeline::manifest::Manifest;
use weir_pipeline::topology::{TopicId, Topology};
use weir_pipeline::{FixedEnvironment, parse};
use weir_test_support::plugin;
use weir_wasm::{Plugins, WasmGuest};

use crate::case::{Case, Event, Outputs, Row, text};

/// How to run a case. Only `partitions` may change the outcome.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub partitions: u32,
    /// With 1, each record is also committed before the next arrives.
    pub batch_rows: usize,
    pub cache_bytes: usize,
    /// Whether to act on [`Event::Restart`].
    pub restarts: bool,
    /// A restart loses the stores, and rebuilds them.
    pub from_changelogs: bool,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            partitions: 1,
            batch_rows: 4096,
            cache_bytes: 1 << 20,
            restarts: true,
            from_changelogs: false,
        }
    }
}

#[derive(Default)]
pub struct Outcome {
    pub outputs: Outputs,
    /// What outputs, stores and counters hold, exactly, under a name for each.
    pub details: BTreeMap<String, Vec<String>>,
}

/// The error is what `weir check` would say.
pub fn compile(case: &Case) -> Result<Pipeline, String> {
    let file = case.pipeline_file(plugin("conformance").to_str().expect("a UTF-8 path"));
    let parsed = parse("case.yaml".as_ref(), file.as_bytes(), &FixedEnvironment::default())
        .map_err(|mistakes| mistakes.to_string())?;
    parsed.check_plugins(&loaded(parsed.pipeline()).1).map_err(|mistakes| mistakes.to_string())?;
    Ok(parsed.pipeline().clone())
}

/// Every case has the same component, which is compiled once.
fn loaded(pipeline: &Pipeline) -> &'static (Plugins, Vec<Manifest>) {
    static LOADED: OnceLock<(Plugins, Vec<Manifest>)> = OnceLock::new();
    LOADED.get_or_init(|| {
        let plugins = Plugins::load(&pipeline.plugins, None).expect("the plugin loads");
        let manifests = plugins.manifests();
        (plugins, manifests)
    })
}

pub fn guest(pipeline: &Pipeline) -> WasmGuest {
    let mut plugins = loaded(pipeline).0.clone();
    plugins.set_settings(0, pipeline.plugins[0].settings.clone());
    plugins.start(&pipeline.topology).expect("the functions bind")
}

/// The error is a failure of the engine itself, such as a panic.
pub fn run(case: &Case, pipeline: &Pipeline, plan: Plan) -> Result<Outcome, String> {
    let attempt = AssertUnwindSafe(|| {
        let mut session = Session::start(pipeline, plan);
        match session.play(&case.timeline(), plan) {
            Ok(()) => {}
            Err(TaskError::Halted(failure)) => session.note("halt", format!("{:?}", failure.rank)),
            Err(error) => return Err(error),
        }
        session.finish()
    });
    let outcome = catch_unwind(attempt).map_err(|_| "weir panicked".to_owned())?;
    outcome.map_err(|error| error.to_string())
}

struct Session<'a> {
    topology: &'a Topology,
    driver: Driver,
    guest: WasmGuest,
    now: i64,
    outcome: Outcome,
}

impl<'a> Session<'a> {
    fn start(
        pipeline: &'a Pipeline,
        Plan { partitions, batch_rows, cache_bytes, from_changelogs, .. }: Plan,
    ) -> Self {
        let config = DriverConfig {
            partitions,
            batch_rows,
            cache_bytes,
            keep_changelogs: from_changelogs,
            ..DriverConfig::default()
        };
        Self {
            topology: &pipeline.topology,
            driver: Driver::new(pipeline.topology.clone(), config).expect("equal partition counts"),
            guest: guest(pipeline),
            now: 0,
            outcome: Outcome::default(),
        }
    }

    fn play(&mut self, events: &[Event], plan: Plan) -> Result<(), TaskError> {
        for event in events {
            match event {
                Event::Record { topic, row } => {
                    deliver(self.topology, topic, row, |topic, record| {
                        self.driver.push(topic, record)
                    })
                }
                Event::Sleep(millis) => {
                    self.settle()?;
                    self.now += millis;
                    self.settle()?;
                }
                Event::Restart if plan.restarts => {
                    self.settle()?;
                    self.driver.restart()?;
                }
                Event::Restart => {}
            }
        }
        self.settle()
    }

    fn settle(&mut self) -> Result<(), TaskError> {
        let Self { topology, driver, guest, now, outcome } = self;
        driver.run(guest, *now, &mut |topic, partition, record| {
            let topic = &topology.topics[topic].name;
            let headers = format!("{partition} {}", record.headers.escape_ascii());
            outcome
                .details
                .entry(format!("partitions and headers of {topic}"))
                .or_default()
                .push(headers);
            outcome.outputs.entry(topic.clone()).or_default().push(row(record));
        })
    }

    fn note(&mut self, name: &str, detail: String) {
        self.outcome.details.entry(name.into()).or_default().push(detail);
    }

    fn finish(mut self) -> Result<Outcome, TaskError> {
        for (id, store) in
            self.topology.stores.iter().enumerate().filter(|(_, store)| store.queryable)
        {
            for entry in self.driver.entries(id, &mut self.guest)? {
                self.note(&format!("store {}", store.name), format!("{entry:?}"));
            }
        }
        for (node, counts) in self.driver.counters() {
            self.note(&format!("counters of {node}"), format!("{counts:?}"));
        }
        Ok(self.outcome)
    }
}

/// Hands a row to `take` as a record, unless shrinking has removed its topic.
pub fn deliver(
    topology: &Topology,
    topic: &str,
    row: &Row,
    take: impl FnOnce(TopicId, Record<'_>),
) {
    let value = row.value.as_ref().map(|value| json!(value).to_string());
    let [key, value] = [&row.key, &value].map(|text| text.as_deref().map(str::as_bytes));
    if let Some(topic) = topology.topics.iter().position(|known| known.name == topic) {
        take(topic, Record { key, value, headers: &[], timestamp: row.timestamp });
    }
}

pub fn row(record: Record<'_>) -> Row {
    let string = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let bound = |name: &str| {
        let (_, value) =
            headers::iter(record.headers).find(|(found, _)| *found == name.as_bytes())?;
        string(value?).parse().ok()
    };
    Row {
        key: record.key.map(string),
        window: bound(headers::WINDOW_START).zip(bound(headers::WINDOW_END)),
        value: record.value.map(|bytes| {
            // A dead letter may hold anything.
            serde_json::from_slice(bytes)
                .map_or_else(|_| bytes.escape_ascii().to_string(), |json| text(&json))
        }),
        timestamp: record.timestamp,
    }
}
