//! The `/v1/stores` routes: reads each request, and shapes its answer.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use weir_engine::format;
use weir_engine::query::Entry;
use weir_pipeline::topology::{Format, StoreKind, StoreSpec};

use super::lookup::Lookup;
use super::problem::Problem;
use super::{Service, Shared};

const DEFAULT_PAGE: usize = 1000;
const LARGEST_PAGE: usize = 10_000;

type StoreAndKey = Result<Path<(String, String)>, PathRejection>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ValueParameters {
    as_of: Option<i64>,
    partition: Option<u32>,
    /// Permits a standby's answer. The owner's is always good enough.
    #[serde(rename = "stale")]
    _stale: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WindowParameters {
    start: Option<i64>,
    end: Option<i64>,
    limit: Option<usize>,
    /// Where the next page's first window starts.
    cursor: Option<i64>,
    #[serde(rename = "stale")]
    _stale: Option<bool>,
}

#[derive(Serialize)]
struct Row<'a> {
    key: Box<RawValue>,
    value: Box<RawValue>,
    timestamp: i64,
    partition: Option<u32>,
    host: &'a str,
    stale: bool,
}

#[derive(Serialize)]
struct Page {
    items: Vec<WindowRow>,
    cursor: Option<String>,
}

#[derive(Serialize)]
struct WindowRow {
    start: i64,
    end: i64,
    value: Box<RawValue>,
}

pub async fn list(State(service): Shared) -> Json<Value> {
    let topology = &service.application.pipeline().topology;
    let describe = |spec: &StoreSpec| {
        let kind = match spec.kind {
            _ if topology.stages[spec.stage].global => "global",
            StoreKind::Versioned { .. } => "versioned",
            StoreKind::Windowed(_) => "windowed",
            _ => "key-value",
        };
        let (key, value) = (spec.key_format.name(), spec.value_format.name());
        json!({ "name": spec.name, "kind": kind, "key_format": key, "value_format": value })
    };
    let items: Vec<_> =
        topology.stores.iter().filter(|spec| spec.queryable).map(describe).collect();
    Json(json!({ "items": items }))
}

pub async fn value(
    State(service): Shared,
    path: StoreAndKey,
    parameters: Result<Query<ValueParameters>, QueryRejection>,
) -> Result<Response, Problem> {
    let Query(ValueParameters { as_of, partition, .. }) = parameters?;
    look_up(service, path?, move |lookup, key, host| {
        let StoreSpec { name, kind, key_format, .. } = lookup.spec;
        match (kind, as_of) {
            (StoreKind::Windowed(_), _) => {
                return Err(Problem::bad_request(format!(
                    "`{name}` has windows: add /windows to the path"
                )));
            }
            (StoreKind::Versioned { .. }, _) | (_, None) => {}
            _ => {
                return Err(Problem::bad_request(format!(
                    "`as_of` needs `store: {{ history }}` on `{name}`"
                )));
            }
        }
        let found = lookup.find(key, partition, |reader, key, guest| match as_of {
            Some(time) => reader.get_as_of(key, time),
            None => reader.get(key, guest),
        })?;
        let (partition, entry) = found.ok_or_else(|| Problem::no_key(name))?;
        let (key, value) = (to_json(*key_format, &entry.key)?, value_of(lookup.spec, &entry)?);
        let row = Row { key, value, timestamp: entry.timestamp, partition, host, stale: false };
        Ok(Json(row).into_response())
    })
    .await
}

pub async fn windows(
    State(service): Shared,
    path: StoreAndKey,
    parameters: Result<Query<WindowParameters>, QueryRejection>,
) -> Result<Response, Problem> {
    let Query(WindowParameters { start, end, limit, cursor, .. }) = parameters?;
    let limit = limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=LARGEST_PAGE).contains(&limit) {
        return Err(Problem::bad_request(format!("`limit` must be from 1 to {LARGEST_PAGE}")));
    }
    let starts = start.max(cursor).unwrap_or(i64::MIN)..=end.unwrap_or(i64::MAX);
    look_up(service, path?, move |lookup, key, _| {
        let spec = lookup.spec;
        if !matches!(spec.kind, StoreKind::Windowed(_)) {
            return Err(Problem::bad_request(format!("`{}` has no windows", spec.name)));
        }
        let found = lookup.find(key, None, |reader, key, guest| {
            let entries = reader.windows(key, starts.clone(), limit + 1, guest)?;
            Ok((!entries.is_empty()).then_some(entries))
        })?;
        let entries = found.map(|(_, entries)| entries).unwrap_or_default();
        let mut rows = entries.iter().filter_map(|entry| Some((entry.window?, entry)));
        let items = rows.by_ref().take(limit).map(|(window, entry)| {
            Ok(WindowRow { start: window.start, end: window.end, value: value_of(spec, entry)? })
        });
        let items = items.collect::<Result<_, Problem>>()?;
        let cursor = rows.next().map(|(window, _)| window.start.to_string());
        Ok(Json(Page { items, cursor }).into_response())
    })
    .await
}

/// Stores and guests block, so `answer` runs on a thread of its own. It gets the key and the host.
async fn look_up(
    service: Arc<Service>,
    Path((store, key)): Path<(String, String)>,
    answer: impl FnOnce(&Lookup<'_>, &str, &str) -> Result<Response, Problem> + Send + 'static,
) -> Result<Response, Problem> {
    let work = move || answer(&Lookup::new(&service, &store)?, &key, &service.host);
    tokio::task::spawn_blocking(work).await.map_err(Problem::failed)?
}

fn value_of(spec: &StoreSpec, entry: &Entry) -> Result<Box<RawValue>, Problem> {
    to_json(format::held(spec.value_format), &entry.value)
}

fn to_json(format: Format, bytes: &[u8]) -> Result<Box<RawValue>, Problem> {
    let mut json = Vec::new();
    format::to_json(format, bytes, &mut json)
        .and_then(|()| serde_json::from_slice(&json).map_err(|error| error.to_string()))
        .map_err(|reason| Problem::failed(format!("the stored row has no form in JSON: {reason}")))
}
