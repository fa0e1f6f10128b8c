//! The routes that users may call. The router and `/openapi.json` are both made from this list.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{MethodRouter, get};

use crate::parameters::Parameters;
use crate::problem::Problem;
use crate::{Service, Shared, application, metrics, openapi, placement, status, stores, tap};

const READY_PARAMETERS: &[&str] = &["stale"];

pub struct Route {
    pub path: &'static str,
    pub summary: &'static str,
    /// Of the query string.
    pub parameters: &'static [&'static str],
    pub answer: Answer,
    pub handler: MethodRouter<Arc<Service>>,
}

#[derive(Clone, Copy)]
pub enum Answer {
    /// With the name of its schema.
    Json(&'static str),
    /// With its media type.
    Other(&'static str),
}

fn route(
    path: &'static str,
    summary: &'static str,
    answer: Answer,
    handler: MethodRouter<Arc<Service>>,
) -> Route {
    Route { path, summary, parameters: &[], answer, handler }
}

impl Route {
    fn taking(self, parameters: &'static [&'static str]) -> Self {
        Self { parameters, ..self }
    }
}

/// Those that need either token.
pub fn guarded() -> Vec<Route> {
    use Answer::{Json, Other};
    vec![
        route("/v1/stores", "The stores that can be queried", Json("Stores"), get(stores::list)),
        route(
            "/v1/stores/{store}/keys",
            "A page of rows from all instances, in key order",
            Json("Rows"),
            get(stores::scan),
        )
        .taking(stores::SCAN_PARAMETERS),
        route("/v1/stores/{store}/keys/{key}", "One key's row", Json("Row"), get(stores::value))
            .taking(stores::VALUE_PARAMETERS),
        route(
            "/v1/stores/{store}/keys/{key}/windows",
            "A page of one key's windows, oldest first",
            Json("Windows"),
            get(stores::windows),
        )
        .taking(stores::WINDOWS_PARAMETERS),
        route(
            "/v1/stores/{store}/keys/{key}/owner",
            "The instances that hold a key",
            Json("Owner"),
            get(placement::owner),
        )
        .taking(placement::OWNER_PARAMETERS),
        route(
            "/v1/stores/{store}/hosts",
            "The instances that hold a store",
            Json("Hosts"),
            get(placement::hosts),
        ),
        route(
            "/v1/status",
            "Instances, tasks, lag and restores",
            Json("Status"),
            get(status::of_application),
        ),
        route(
            "/v1/topology",
            "The current deployment's nodes and links",
            Json("Topology"),
            get(application::topology),
        ),
        route(
            "/v1/deployments",
            "The current deployment and those before it",
            Json("Deployments"),
            get(application::deployments),
        ),
        route("/metrics", "This instance's metrics", Other(metrics::FORMAT), get(metrics::render)),
    ]
}

/// Those that need `http.token` itself.
pub fn taps() -> Vec<Route> {
    vec![
        route(
            "/v1/nodes/{node}/tap",
            "A sample of what a node takes, gives and drops. Each event's data is a TapEvent",
            Answer::Other("text/event-stream"),
            get(tap::follow),
        )
        .taking(tap::PARAMETERS),
    ]
}

/// Those that need no token, and are answered however many connections there are.
pub fn probes() -> Vec<Route> {
    let text = Answer::Other("text/plain");
    vec![
        route("/healthz", "Whether the process lives", text, get("ok\n")),
        route("/readyz", "Whether it is in the group, with its tasks restored", text, get(ready))
            .taking(READY_PARAMETERS),
    ]
}

/// Those that hold nothing of an application, and so need no token either.
pub fn public() -> Vec<Route> {
    let html = Answer::Other("text/html");
    let json = Answer::Other("application/json");
    vec![
        route("/", "The console", html, get(super::console::index)),
        route("/openapi.json", "This description", json, get(openapi::document)),
    ]
}

async fn ready(State(service): Shared, parameters: Parameters) -> Result<&'static str, Problem> {
    parameters.allow(READY_PARAMETERS)?;
    let stale = parameters.parsed("stale", "true or false")?;
    let view = service.view()?;
    let is_ready = if stale == Some(true) { view.is_ready_for_stale() } else { view.is_ready() };
    is_ready
        .then_some("ready\n")
        .ok_or_else(|| Problem::unavailable("joining the group, or restoring tasks"))
}
