//! The routes that users may call. The router and `/openapi.json` are both made from this list.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{MethodRouter, get};
use serde_json::Value;

use crate::openapi::{self, Content, Operation};
use crate::parameters::Parameters;
use crate::problem::Problem;
use crate::{
    Service, Shared, application, console, health, metrics, placement, status, stores, tap, watch,
};

const EVENTS: Content = Content::Other("text/event-stream");
const READY_PARAMETERS: &[&str] = &["stale"];

/// A route's handler, with what `/openapi.json` says of it.
pub struct Route {
    pub operation: Operation,
    pub handler: MethodRouter<Arc<Service>>,
}

fn route(
    path: &'static str,
    summary: &'static str,
    answer: Content,
    handler: MethodRouter<Arc<Service>>,
) -> Route {
    Route { operation: Operation { path, summary, parameters: &[], answer }, handler }
}

impl Route {
    fn taking(self, parameters: &'static [&'static str]) -> Self {
        Self { operation: Operation { parameters, ..self.operation }, ..self }
    }
}

/// Lists the routes that need either token.
pub fn guarded() -> Vec<Route> {
    use Content::{Json, Other};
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
            "/v1/health",
            "Whether the application is well, and why not, with each node's rate",
            Json("Health"),
            get(health::now),
        ),
        route(
            "/v1/history",
            "The last hour's lag, rates and commit times, and what happened in it",
            Json("History"),
            get(health::last_hour),
        )
        .taking(health::HISTORY_PARAMETERS),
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

/// Lists the routes that need either token, and also take `http.read_token` in the URL.
pub fn subscriptions() -> Vec<Route> {
    vec![
        route(
            "/v1/stores/{store}/keys/{key}/watch",
            "One key's rows, and then their changes. Each unnamed event's data is a WatchEvent",
            EVENTS,
            get(watch::key),
        )
        .taking(watch::KEY_PARAMETERS),
        route(
            "/v1/stores/{store}/watch",
            "The rows under a prefix, and then their changes, in the same form",
            EVENTS,
            get(watch::prefix),
        )
        .taking(watch::PREFIX_PARAMETERS),
    ]
}

/// Lists the routes that need `http.token` itself.
pub fn privileged() -> Vec<Route> {
    vec![
        route(
            "/v1/deployments/{number}",
            "A deployment's pipeline, and how it differs from the one before",
            Content::Json("Deployment"),
            get(application::deployment),
        ),
        route(
            "/v1/nodes/{node}/tap",
            "A sample of what a node takes, gives and drops. Each event's data is a TapEvent",
            EVENTS,
            get(tap::follow),
        )
        .taking(tap::PARAMETERS),
        route(
            "/v1/nodes/{node}/tap/batch",
            "What the same tap has caught since this reader last asked",
            Content::Json("TapBatch"),
            get(tap::batch),
        )
        .taking(tap::BATCH_PARAMETERS),
    ]
}

/// Lists the routes that need no token, and are answered however many connections there are.
pub fn probes() -> Vec<Route> {
    let text = Content::Other("text/plain");
    vec![
        route("/healthz", "Whether the process lives", text, get("ok\n")),
        route("/readyz", "Whether it is in the group, with its tasks restored", text, get(ready))
            .taking(READY_PARAMETERS),
    ]
}

/// Lists the routes that hold nothing of an application, and so need no token either.
pub fn public() -> Vec<Route> {
    let html = Content::Other("text/html");
    let json = Content::Other("application/json");
    vec![
        route("/", "The console", html, get(console::index)),
        route("/openapi.json", "This description", json, get(description)),
    ]
}

fn document() -> Result<Value, Problem> {
    let guarded = guarded().into_iter().chain(subscriptions()).chain(privileged());
    let guarded = guarded.map(|route| route.operation);
    let open = probes().into_iter().chain(public()).map(|route| route.operation);
    openapi::document(guarded, open)
}

async fn description() -> Result<axum::Json<Value>, Problem> {
    document().map(axum::Json)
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn references(value: &Value) -> Vec<&str> {
        match value {
            Value::Object(members) => {
                let own = members.get("$ref").and_then(Value::as_str);
                members.values().flat_map(references).chain(own).collect()
            }
            Value::Array(items) => items.iter().flat_map(references).collect(),
            _ => Vec::new(),
        }
    }

    #[test]
    fn the_components_are_exactly_those_that_the_routes_use() {
        let Ok(document) = document() else { panic!("components.json is not JSON") };
        let mut unvisited = references(&document["paths"]);
        // An event stream has no schema, so only a route's summary names that of its events.
        unvisited.push("#/components/schemas/WatchEvent");
        let mut used = BTreeSet::new();
        while let Some(reference) = unvisited.pop() {
            let Some(component) = document.pointer(&reference[1..]) else {
                panic!("{reference} is missing");
            };
            if used.insert(reference) {
                unvisited.extend(references(component));
            }
        }
        for kind in ["parameters", "responses", "schemas"] {
            for name in document["components"][kind].as_object().unwrap().keys() {
                let reference = format!("#/components/{kind}/{name}");
                assert!(used.contains(reference.as_str()), "no route uses {reference}");
            }
        }
    }
}
