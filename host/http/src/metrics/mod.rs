//! Answers `/metrics`. Every label is a name from the pipeline, a partition or one of a few words.

mod exposition;

use std::collections::BTreeMap;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use weir_runtime::deployment::Deployment;
use weir_runtime::telemetry::metrics::{Metrics, Timings};
use weir_wasm::MetricValue::{self, Counter, Gauge};

use self::exposition::{Exposition, Labels};
use crate::problem::Problem;
use crate::status::{self, InstanceReport};
use crate::{Service, Shared};

pub const FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn render(State(service): Shared) -> Result<impl IntoResponse, Problem> {
    let mut exposition = Exposition::default();
    add_counts(&mut exposition, &service.handle.telemetry().metrics);
    add_timings(&mut exposition, &service.handle.telemetry().metrics);
    add_tasks(&mut exposition, &status::own_report(&service).await, &service);
    if let Ok(view) = service.view() {
        add_plugins(&mut exposition, &view.deployment());
    }
    Ok(([(CONTENT_TYPE, FORMAT)], exposition.into_text().map_err(Problem::failed)?))
}

pub async fn time_request(State(service): Shared, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map(|path| path.as_str().to_owned());
    let started = Instant::now();
    let response = next.run(request).await;
    let label = (route.unwrap_or_default(), response.status().as_u16());
    service.handle.telemetry().metrics.requests.observe(label, started.elapsed());
    response
}

fn label(name: &'static str, value: impl ToString) -> Labels {
    vec![(name, value.to_string())]
}

fn add_counts(exposition: &mut Exposition, metrics: &Metrics) {
    let nodes = metrics.nodes.lock().clone();
    let caches = metrics.caches.lock().clone();
    let records = nodes.iter().map(|(node, it)| (label("node", node), Counter(it.records as f64)));
    exposition.add("records", "Records that a node passed on.", records);
    let drops = nodes.iter().flat_map(|(node, counts)| {
        counts.drops().map(move |(reason, count)| {
            ([label("node", node), label("reason", reason.name())].concat(), Counter(count as f64))
        })
    });
    exposition.add("dropped_records", "Records that went no further.", drops);
    let hits = caches.iter().map(|(store, it)| (label("store", store), Counter(it.hits as f64)));
    exposition.add("cache_hits", "Lookups of a key that the cache answered.", hits);
    let misses =
        caches.iter().map(|(store, it)| (label("store", store), Counter(it.misses as f64)));
    exposition.add("cache_misses", "Keys that were read from the store.", misses);
}

fn add_timings(exposition: &mut Exposition, metrics: &Metrics) {
    fn series<Label: Ord + Clone>(
        timings: &Timings<Label>,
        labels: impl Fn(Label) -> Labels,
    ) -> Vec<(Labels, MetricValue)> {
        let all = timings.snapshot().into_iter();
        all.map(|(label, it)| (labels(label), MetricValue::Histogram(it.into()))).collect()
    }
    let commits = series(&metrics.commits, |outcome| label("outcome", outcome));
    exposition.add(
        "commit_seconds",
        "Transactions, from their start until they are applied.",
        commits,
    );
    let restores = series(&metrics.restores, |source| label("source", source));
    exposition.add("restore_seconds", "Replays of a changelog, and copies from a peer.", restores);
    let requests = series(&metrics.requests, |(route, status)| {
        [label("route", route), label("status", status)].concat()
    });
    exposition.add("request_seconds", "HTTP requests, those of peers included.", requests);
}

fn add_tasks(exposition: &mut Exposition, report: &InstanceReport, service: &Service) {
    let flag = |is_so: bool| Gauge(u8::from(is_so).into());
    let about =
        [label("application", &service.application), label("version", env!("CARGO_PKG_VERSION"))];
    exposition.add("info", "Always 1.", [(about.concat(), flag(true))]);
    exposition.add("ready", "Whether /readyz succeeds.", [(Labels::new(), flag(report.ready))]);
    let subscriptions = Gauge(service.subscriptions.count() as f64);
    exposition.add("subscriptions", "Open subscriptions.", [(Labels::new(), subscriptions)]);
    let phases = report.tasks.iter().map(|(task, it)| {
        ([label("task", task), label("phase", it.phase.name())].concat(), flag(true))
    });
    exposition.add("task_phase", "This instance's tasks.", phases);
    let lags = (report.tasks.iter())
        .filter_map(|(task, it)| Some((label("task", task), Gauge(it.lag()? as f64))));
    exposition.add(
        "lag_records",
        "Offsets between a task's last commit and its inputs' ends.",
        lags,
    );
    let waits = report.tasks.values().flat_map(|it| &it.waiting).map(|it| {
        let labels =
            [label("task", it.task), label("node", &it.node), label("held_by", it.held_by)];
        (labels.concat(), it.seconds)
    });
    // A zero tells a task that waits for nothing from one that is not reported.
    let unhindered = report.tasks.iter().filter(|(_, it)| it.waiting.is_empty());
    let unhindered = unhindered.map(|(task, _)| (label("task", task), 0));
    // Two inputs of one node may wait for the same task.
    let waits: BTreeMap<_, _> = waits.chain(unhindered).collect();
    let waits = waits.into_iter().map(|(labels, seconds)| (labels, Gauge(seconds as f64)));
    exposition.add(
        "waiting_seconds",
        "How long a node has waited for another task's input.",
        waits,
    );

    let pool = service.handle.pool();
    let sizes = pool.iter().flat_map(|pool| {
        pool.copies().into_iter().filter_map(move |task| {
            let bytes = pool.snapshot_bytes(task)?;
            Some((label("task", task), Gauge(bytes as f64)))
        })
    });
    exposition.add("state_bytes", "The table files of a task's or standby's RocksDB.", sizes);

    let status = report.notes.deployment;
    let number = status.map(|it| (Labels::new(), Gauge(it.number as f64)));
    exposition.add("deployment", "The oldest deployment that a task here runs.", number);
    let drift = status.map(|it| (Labels::new(), flag(it.drift)));
    exposition.add(
        "deployment_drift",
        "Whether this instance's file differs from what runs.",
        drift,
    );
}

fn add_plugins(exposition: &mut Exposition, deployment: &Deployment) {
    let plugins = deployment.application.plugins();
    let usage = plugins.usage();
    let busy = usage.iter().flat_map(|plugin| {
        plugin.busy.iter().map(|(node, time)| {
            let labels = [label("plugin", &plugin.plugin), label("node", node)].concat();
            (labels, Counter(time.as_secs_f64()))
        })
    });
    exposition.add("guest_seconds", "Time spent in a plugin's functions.", busy);
    let memory =
        usage.iter().map(|it| (label("plugin", &it.plugin), Gauge(it.memory_bytes as f64)));
    exposition.add("guest_memory_bytes", "The memory of all of a plugin's instances.", memory);

    let mut counters = Vec::new();
    let mut gauges = Vec::new();
    let mut histograms = Vec::new();
    for metric in plugins.metrics() {
        let labels = vec![("plugin", metric.plugin), ("node", metric.node), ("name", metric.name)];
        let family = match metric.value {
            Counter(_) => &mut counters,
            Gauge(_) => &mut gauges,
            MetricValue::Histogram(_) => &mut histograms,
        };
        family.push((labels, metric.value));
    }
    exposition.add("plugin_counter", "What plugins count.", counters);
    exposition.add("plugin_gauge", "What plugins gauge.", gauges);
    exposition.add("plugin_histogram", "What plugins observe.", histograms);
}
