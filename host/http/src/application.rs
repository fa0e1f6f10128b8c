//! What runs: the current deployment's graph, the deployments before it, and what each changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use parking_lot::Mutex;
use serde_json::{Value, json};
use weir_application::Package;
use weir_pipeline::definitions::{definitions, masked};
use weir_runtime::deployment_log::files;
use weir_runtime::deployment_log::listing::{ListedDeployment, Listing};
use weir_runtime::sys::CancelToken;

use crate::problem::Problem;
use crate::{Service, Shared};

/// The packages of listed deployments that have been fetched from Kafka.
#[derive(Default)]
pub struct Packages {
    by_digest: Mutex<BTreeMap<String, Arc<Package>>>,
    /// Held for a download, since each has a Kafka client of its own.
    download: Arc<tokio::sync::Mutex<()>>,
}

pub async fn topology(State(service): Shared) -> Result<Json<Value>, Problem> {
    let deployment = service.view()?.deployment();
    let summary = deployment.application.summary();
    Ok(Json(
        json!({ "deployment": deployment.number, "nodes": summary.nodes, "links": summary.links }),
    ))
}

pub fn listing(service: &Service) -> Result<Listing, Problem> {
    service.handle.telemetry().status.deployments.lock().clone().ok_or_else(Problem::starting)
}

pub async fn deployments(State(service): Shared) -> Result<Json<Listing>, Problem> {
    listing(&service).map(Json)
}

pub async fn deployment(
    State(service): Shared,
    number: Result<Path<String>, PathRejection>,
) -> Result<Json<Value>, Problem> {
    let Path(number) = number?;
    let listed = listing(&service)?.deployments;
    (service.packages.by_digest.lock())
        .retain(|digest, _| listed.iter().any(|it| it.digest == *digest));
    let mut from_it = listed.iter().skip_while(|it| it.number.to_string() != number);
    let own = from_it.next().ok_or_else(|| {
        Problem::no_deployment(format!(
            "there is no deployment `{number}` among those that are kept"
        ))
    })?;
    let own_package = package(&service, own).await?;
    // A deployment whose predecessor cannot be fetched is still worth showing.
    let earlier = match from_it.next() {
        Some(earlier) => package(&service, earlier).await.ok().map(|it| (earlier.number, it)),
        None => None,
    };
    let shown = definitions(&own_package.file).into_iter();
    let shown: serde_json::Map<_, _> = shown.map(|it| (it.path, masked(&it.text).into())).collect();
    Ok(Json(json!({
        "number": own.number,
        "pipeline": masked(&own_package.file),
        "definitions": shown,
        "compared_with": earlier.as_ref().map(|(number, _)| number),
        "changes": earlier.map_or(Vec::new(), |(_, earlier)| changes(&earlier, &own_package)),
    })))
}

async fn package(
    service: &Arc<Service>,
    deployment: &ListedDeployment,
) -> Result<Arc<Package>, Problem> {
    let running = service.view().ok().map(|view| view.deployment().application.package());
    if let Some(running) = running.filter(|it| it.digest() == deployment.digest) {
        return Ok(Arc::new(running));
    }
    let turn = Arc::clone(&service.packages.download).lock_owned().await;
    if let Some(known) = service.packages.by_digest.lock().get(&deployment.digest) {
        return Ok(Arc::clone(known));
    }
    let (service, deployment) = (Arc::clone(service), deployment.clone());
    let download = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let cancel = CancelToken::without_retries();
        let package =
            files::package_of(&service.application, &deployment, &*service.cluster, &cancel);
        // Kafka's own message may quote the pipeline's settings.
        let package = Arc::new(package.map_err(|_| {
            let number = deployment.number;
            Problem::unavailable(format!("Kafka does not give the files of deployment {number}"))
        })?);
        service.packages.by_digest.lock().insert(deployment.digest, Arc::clone(&package));
        Ok(package)
    });
    download.await.map_err(Problem::failed)?
}

/// Lists each part that differs. Texts are compared before they are masked.
fn changes(before: &Package, after: &Package) -> Vec<Value> {
    let [before, after] = [before, after].map(parts);
    let paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let changed = paths.into_iter().filter(|&path| before.get(path) != after.get(path));
    let describe = |path: &String| {
        let [before, after] = [&before, &after].map(|parts| parts.get(path).map(|it| masked(it)));
        json!({ "path": path, "before": before, "after": after })
    };
    changed.map(describe).collect()
}

fn parts(package: &Package) -> BTreeMap<String, String> {
    let of_file = definitions(&package.file).into_iter().map(|it| (it.path, it.text));
    let named =
        |kind: &str, (name, text): (&String, &String)| (format!("{kind}.{name}"), text.clone());
    of_file
        .chain(package.components.iter().map(|it| named("components", it)))
        .chain(package.schemas.iter().map(|it| named("schemas", it)))
        .collect()
}
