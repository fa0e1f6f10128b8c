//! What runs: the current deployment's graph, and the deployments before it.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use weir_runtime::deployment_log::listing::Listing;

use crate::Shared;
use crate::problem::Problem;

pub async fn topology(State(service): Shared) -> Result<Json<Value>, Problem> {
    let deployment = service.view()?.deployment();
    let summary = deployment.application.summary();
    Ok(Json(
        json!({ "deployment": deployment.number, "nodes": summary.nodes, "links": summary.links }),
    ))
}

pub async fn deployments(State(service): Shared) -> Result<Json<Listing>, Problem> {
    service
        .handle
        .telemetry()
        .status
        .deployments
        .lock()
        .clone()
        .map(Json)
        .ok_or_else(Problem::starting)
}
