//! Asks the owners of a store's partitions which keys have changed, and answers that question.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use weir_engine::query::ChangedKeys;
use weir_runtime::query::{Reading, View};
use weir_runtime::roster;

use crate::problem::Problem;
use crate::query::QueriedStore;
use crate::{Service, Shared};

pub const PATH: &str = "/v1/peer/changes";
const PEER_TIME: Duration = Duration::from_secs(1);

/// How far a partition has come. It means the same at every instance.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    deployment: u64,
    /// The number of the task's last commit. For global tables, it is the sum of their offsets.
    commit: u64,
}

/// What has happened to one partition since a [`Version`].
#[derive(Serialize, Deserialize)]
pub struct Changes {
    pub version: Version,
    /// The keys that have changed, or `None` if any may have.
    pub keys: Option<Vec<Arc<ChangedKeys>>>,
}

/// The question to one owner.
#[derive(Serialize, Deserialize)]
struct ChangesRequest {
    store: String,
    /// The last version that is known of each partition.
    since: BTreeMap<u32, Option<Version>>,
}

/// Returns the changes of each partition whose owner answers.
pub async fn gather(
    service: &Service,
    view: &View,
    target: &QueriedStore,
    known: &BTreeMap<u32, Version>,
) -> BTreeMap<u32, Changes> {
    let store = &target.spec().label;
    if target.is_global() {
        let changes = view.read(None, false, |reading| of_global(reading, known.get(&0)));
        return changes.into_iter().map(|changes| (0, changes)).collect();
    }
    let members = service.handle.roster().members();
    let mut requests = BTreeMap::new();
    for partition in 0..target.partitions() {
        // A former owner's claim may linger, and it then gives no answer.
        for owner in roster::owners(&members, partition) {
            let request =
                || (owner, ChangesRequest { store: store.clone(), since: BTreeMap::new() });
            let (_, request) = requests.entry(&owner.instance).or_insert_with(request);
            request.since.insert(partition, known.get(&partition).copied());
        }
    }
    let answers = requests.into_values().map(async |(owner, request)| {
        if service.is_local(owner) {
            return Some(here(view, &request));
        }
        let body = serde_json::to_vec(&request).ok();
        service.access.peers.ask(owner, PATH, body, Instant::now() + PEER_TIME).await.ok()
    });
    join_all(answers).await.into_iter().flatten().flatten().collect()
}

fn of_global(reading: &Reading<'_>, since: Option<&Version>) -> Changes {
    let commit =
        reading.global.into_iter().flatten().map(|(_, offset)| offset.unsigned_abs()).sum();
    let version = Version { deployment: reading.deployment.number, commit };
    Changes { version, keys: (since == Some(&version)).then(Vec::new) }
}

fn here(view: &View, ChangesRequest { store, since }: &ChangesRequest) -> BTreeMap<u32, Changes> {
    let changes = since.iter().filter_map(|(&task, since)| {
        let version = |reading: &Reading<'_>| Version {
            deployment: reading.deployment.number,
            commit: reading.progress.commit_number(),
        };
        let version = view.read(Some(task), false, version).ok()?;
        let since = since.filter(|since| since.deployment == version.deployment);
        let keys =
            view.journal(task)?.between(store, since.unwrap_or(version).commit, version.commit);
        Some((task, Changes { version, keys: since.and(keys) }))
    });
    changes.collect()
}

pub async fn serve(
    State(service): Shared,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<BTreeMap<u32, Changes>>, Problem> {
    let request: ChangesRequest = serde_json::from_slice(&body?)
        .map_err(|_| Problem::bad_request("this version of weir cannot read the request"))?;
    let view = service.view()?;
    QueriedStore::named(view.deployment(), &request.store)?;
    Ok(Json(here(&view, &request)))
}
