//! The routes that tell where a store's partitions are, going by the roster.

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};
use weir_engine::query::Span;
use weir_runtime::roster::{self, Member};

use crate::Shared;
use crate::parameters::Parameters;
use crate::problem::Problem;
use crate::query::Ask;
use crate::stores::{Request, Store, StoreAndKey};

pub const OWNER_PARAMETERS: &[&str] = &["partition", "key"];

pub async fn owner(
    State(service): Shared,
    path: StoreAndKey,
    parameters: Parameters,
) -> Result<Json<Value>, Problem> {
    parameters.allow(OWNER_PARAMETERS)?;
    let Path((store, key)) = path?;
    let request = Request::new(&service, &store, &parameters)?;
    let partition = partition_of(&request, parameters.given("key").unwrap_or(&key)).await?;
    if request.target.is_global() {
        return Ok(Json(json!({ "partition": null, "active": service.host, "standbys": [] })));
    }
    let members = service.handle.roster().members();
    let Some(&active) = roster::owners(&members, partition).first() else {
        return Err(Problem::between_owners(partition));
    };
    let standbys = roster::standbys(&members, partition).into_iter();
    let standbys = standbys.filter(|standby| standby.instance != active.instance);
    let standbys: Vec<_> = standbys.filter_map(|standby| standby.address.as_ref()).collect();
    Ok(Json(json!({ "partition": partition, "active": active.address, "standbys": standbys })))
}

/// Returns where the key is, or else where its first spelling would be. A processor's key has no
/// place of its own, so it must exist.
async fn partition_of(request: &Request<'_>, key: &str) -> Result<u32, Problem> {
    let spellings = request.target.spellings(key)?;
    let placed = request.target.place(&spellings[0], request.partition, request.deadline).await?;
    if let ([only], [_]) = (&*placed, &*spellings) {
        return Ok(*only);
    }
    let ask = |key: Vec<u8>| Ask::Rows {
        span: Span::new(&[], &key, Some(&key), (i64::MIN, i64::MAX)),
        limit: 1,
    };
    let answer = request.ask_for_key(key, ask).await?;
    let found = answer.page.rows().next().map(|(spot, _)| spot.partition);
    let has_place = placed.len() == 1 || request.target.spec().partitioner.is_some();
    found.or(placed.first().copied().filter(|_| has_place)).ok_or_else(|| {
        Problem::bad_request(
            "no partition holds that key, and in a processor's store any could: give `partition`",
        )
    })
}

pub async fn hosts(
    State(service): Shared,
    path: Store,
    parameters: Parameters,
) -> Result<Json<Value>, Problem> {
    parameters.allow(&[])?;
    let target = Request::new(&service, &path?.0, &parameters)?.target;
    let members = service.handle.roster().members();
    let owners: Vec<_> = (0..target.partitions())
        .filter_map(|partition| Some((partition, *roster::owners(&members, partition).first()?)))
        .collect();
    let describe = |member: &Member| {
        let active = owners.iter().filter(|(_, owner)| owner.instance == member.instance);
        let active: Vec<_> = active.map(|&(partition, _)| partition).collect();
        let standbys: Vec<_> =
            member.standbys.range(..target.partitions()).map(|(task, _)| task).collect();
        (target.is_global() || active.len() + standbys.len() > 0).then(|| {
            json!({ "instance": member.instance, "host": member.address, "active": active, "standbys": standbys })
        })
    };
    Ok(Json(json!({ "items": members.iter().filter_map(describe).collect::<Vec<_>>() })))
}
