//! The routes that read rows: what each request asks, and the shape of its answer.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::{Value, json};
use tokio::time::Instant;
use weir_engine::format;
use weir_engine::query::{Held, RowPosition, Span};
use weir_pipeline::topology::{StoreKind, StoreSpec};
use weir_runtime::query::View;

use crate::parameters::Parameters;
use crate::problem::Problem;
use crate::query::{Answer, Ask, LARGEST_PAGE, Position, QueriedStore, Query};
use crate::render::Object;
use crate::{Service, Shared};

const DEFAULT_PAGE: usize = 1000;
/// A commit takes milliseconds. After this, Kafka or a peer is in trouble and the caller should know.
const LOOKUP_TIME: Duration = Duration::from_secs(3);
/// The time allowed for a scan, and for reaching a `min_position`.
const LONG_TIME: Duration = Duration::from_secs(10);

pub const VALUE_PARAMETERS: &[&str] = &["as_of", "partition", "stale", "min_position", "key"];
pub const WINDOWS_PARAMETERS: &[&str] =
    &["start", "end", "limit", "cursor", "stale", "min_position", "key"];
pub const SCAN_PARAMETERS: &[&str] = &[
    "from",
    "to",
    "prefix",
    "start",
    "end",
    "limit",
    "cursor",
    "partition",
    "stale",
    "min_position",
];

/// The store that a path names.
pub type Store = Result<Path<String>, PathRejection>;
/// The store and the key that a path names.
pub type StoreAndKey = Result<Path<(String, String)>, PathRejection>;

/// What every route of a store starts from.
pub struct Request<'a> {
    service: &'a Service,
    view: Arc<View>,
    pub target: QueriedStore,
    stale: bool,
    pub partition: Option<u32>,
    seen: Position,
    pub deadline: Instant,
}

impl<'a> Request<'a> {
    pub fn new(
        service: &'a Service,
        store: &str,
        parameters: &Parameters,
    ) -> Result<Self, Problem> {
        let view = service.view()?;
        let seen: Option<Position> =
            parameters.parsed("min_position", "TOPIC:PARTITION:OFFSET, or several with commas")?;
        Ok(Self {
            service,
            target: QueriedStore::named(view.deployment(), store)?,
            view,
            stale: parameters.parsed("stale", "true or false")?.unwrap_or(false),
            partition: parameters.parsed("partition", "a partition's number")?,
            deadline: Instant::now() + if seen.is_some() { LONG_TIME } else { LOOKUP_TIME },
            seen: seen.unwrap_or_default(),
        })
    }

    /// Starts a request that a subscription makes, for an answer that has reached `seen`.
    pub fn internal(service: &'a Service, store: &str, seen: Position) -> Result<Self, Problem> {
        let view = service.view()?;
        let target = QueriedStore::named(view.deployment(), store)?;
        let deadline = Instant::now() + LONG_TIME;
        Ok(Self { service, view, target, stale: false, partition: None, seen, deadline })
    }

    pub async fn ask(&self, ask: Ask, partitions: &[u32]) -> Result<Answer, Problem> {
        let Self { service, view, target, stale, deadline, .. } = self;
        let query = Query { service, view, target, stale: *stale, deadline: *deadline };
        query.ask(ask, partitions, &self.seen).await
    }

    /// The answer for the first spelling of `key` that has rows. If none has, that rests on what
    /// every partition said.
    pub async fn ask_for_key(
        &self,
        key: &str,
        ask: impl Fn(Vec<u8>) -> Ask,
    ) -> Result<Answer, Problem> {
        let mut spellings = self.target.spellings(key)?.into_iter();
        let mut sources = Vec::new();
        loop {
            let key = spellings.next().unwrap_or_default();
            let partitions = self.target.place(&key, self.partition, self.deadline).await?;
            let mut answer = self.ask(ask(key), &partitions).await?;
            if answer.page.rows().next().is_some() || answer.page.cut().is_some() {
                return Ok(answer);
            }
            answer.sources.append(&mut sources);
            if spellings.len() == 0 {
                return Ok(answer);
            }
            sources = answer.sources;
        }
    }

    /// Whether this instance expects to answer for all of `partitions` itself.
    pub fn is_local(&self, partitions: &[u32]) -> bool {
        self.target.is_global() || partitions.iter().all(|&partition| self.view.serves(partition))
    }

    pub fn has_windows(&self) -> bool {
        matches!(self.target.spec().kind, StoreKind::Windowed(_))
    }

    pub fn refuse(&self, why: &str) -> Problem {
        Problem::bad_request(format!("`{}` {why}", self.target.spec().label))
    }

    pub fn write_key(&self, object: &mut Object, spot: &RowPosition) {
        object.formatted("key", self.target.spec().key_format, &spot.key);
    }

    fn write_value(&self, object: &mut Object, spot: &RowPosition, held: &Held) {
        if let Some((start, end)) = spot.window {
            object.field("start", start).field("end", end);
        }
        object.formatted("value", format::held(self.target.spec().value_format), &held.value);
    }

    pub fn write_row(&self, object: &mut Object, (spot, held): (&RowPosition, &Held)) {
        self.write_key(object, spot);
        self.write_value(object, spot, held);
        let partition = (!self.target.is_global()).then_some(spot.partition);
        object.field("timestamp", held.timestamp).field("partition", partition);
    }
}

/// What a request says of the pages that it wants.
struct Paging {
    limit: usize,
    starts: (i64, i64),
    from: Option<RowPosition>,
    /// Ties cursors to the store and the range.
    scope: Vec<u8>,
}

impl Paging {
    fn new(
        request: &mut Request<'_>,
        parameters: &Parameters,
        key: Option<&str>,
    ) -> Result<Self, Problem> {
        request.deadline = Instant::now() + LONG_TIME;
        let start = parameters.time("start")?;
        let end = parameters.time("end")?;
        if !request.has_windows() && (key.is_some() || start.or(end).is_some()) {
            return Err(request.refuse("has no windows"));
        }
        let sizes = format!("from 1 to {LARGEST_PAGE}");
        let limit = parameters.parsed("limit", &sizes)?.unwrap_or(DEFAULT_PAGE);
        if !(1..=LARGEST_PAGE).contains(&limit) {
            return Err(Problem::bad_request(format!("`limit` must be {sizes}")));
        }
        let range = ["from", "to", "prefix"].map(|name| parameters.text(name));
        let scope = json!([request.target.spec().name, key, range, start, end, request.partition]);
        let scope = scope.to_string().into_bytes();
        let foreign =
            || Problem::bad_request("`cursor` is not from a page of this same store and range");
        let from = parameters
            .text("cursor")
            .map(|cursor| RowPosition::from_cursor(cursor, &scope).ok_or_else(foreign));
        let starts = (start.unwrap_or(i64::MIN), end.unwrap_or(i64::MAX));
        Ok(Self { limit, starts, from: from.transpose()?, scope })
    }

    fn ask(&self, prefix: &[u8], from: &[u8], to: Option<&[u8]>) -> Ask {
        let mut span = Span::new(prefix, from, to, self.starts);
        span.from = self.from.iter().cloned().fold(span.from, RowPosition::max);
        Ask::Rows { span, limit: self.limit }
    }

    fn respond(
        &self,
        answer: &Answer,
        write: impl Fn(&mut Object, (&RowPosition, &Held)),
    ) -> Response {
        let mut object = Object::new();
        object.list("items", answer.page.rows(), write);
        object.field("cursor", answer.page.next().map(|next| next.to_cursor(&self.scope)));
        object.respond(StatusCode::OK, &answer.sources)
    }
}

pub async fn list(State(service): Shared) -> Result<Json<Value>, Problem> {
    let deployment = service.view()?.deployment();
    let topology = deployment.topology();
    let describe = |spec: &StoreSpec| {
        let kind = match spec.kind {
            _ if topology.stages[spec.stage].global => "global",
            StoreKind::Versioned { .. } => "versioned",
            StoreKind::Windowed(_) => "windowed",
            _ => "key-value",
        };
        let key = spec.key_format.name();
        let value = spec.value_format.name();
        json!({ "name": spec.label, "kind": kind, "key_format": key, "value_format": value })
    };
    let items: Vec<_> =
        topology.stores.iter().filter(|spec| spec.queryable).map(describe).collect();
    Ok(Json(json!({ "items": items })))
}

pub async fn value(
    State(service): Shared,
    path: StoreAndKey,
    parameters: Parameters,
) -> Result<Response, Problem> {
    parameters.allow(VALUE_PARAMETERS)?;
    let Path((store, key)) = path?;
    let as_of = parameters.time("as_of")?;
    let request = Request::new(&service, &store, &parameters)?;
    if request.has_windows() {
        return Err(request.refuse("has windows: add /windows to the path"));
    }
    if as_of.is_some() && !matches!(request.target.spec().kind, StoreKind::Versioned { .. }) {
        return Err(request.refuse("needs `store: { history }` to answer `as_of`"));
    }
    let key = parameters.given("key").unwrap_or(&key);
    let answer = request.ask_for_key(key, |key| Ask::Row { key, as_of }).await?;
    let mut object = Object::new();
    let Some(row) = answer.page.rows().next() else {
        let message = format!("store `{store}` has no such key");
        object.field("error", json!({ "code": "no_such_key", "message": message }));
        return Ok(object.respond(StatusCode::NOT_FOUND, &answer.sources));
    };
    request.write_row(&mut object, row);
    let source = answer.sources.iter().find(|source| source.partition == row.0.partition);
    object.field("host", source.and_then(|source| source.host.as_ref()).unwrap_or(&service.host));
    Ok(object.respond(StatusCode::OK, &answer.sources))
}

pub async fn windows(
    State(service): Shared,
    path: StoreAndKey,
    parameters: Parameters,
) -> Result<Response, Problem> {
    parameters.allow(WINDOWS_PARAMETERS)?;
    let Path((store, key)) = path?;
    let key = parameters.given("key").unwrap_or(&key);
    let mut request = Request::new(&service, &store, &parameters)?;
    let paging = Paging::new(&mut request, &parameters, Some(key))?;
    let answer = request.ask_for_key(key, |key| paging.ask(&[], &key, Some(&key))).await?;
    Ok(paging.respond(&answer, |object, (spot, held)| request.write_value(object, spot, held)))
}

pub async fn scan(
    State(service): Shared,
    path: Store,
    parameters: Parameters,
) -> Result<Response, Problem> {
    parameters.allow(SCAN_PARAMETERS)?;
    let mut request = Request::new(&service, &path?.0, &parameters)?;
    let paging = Paging::new(&mut request, &parameters, None)?;
    let target = &request.target;
    let bound =
        |name| parameters.text(name).map(|text| target.key(text, &format!("`{name}`"))).transpose();
    let prefix = parameters.text("prefix").map(|text| target.prefix(text)).transpose()?;
    let from = bound("from")?.unwrap_or_default();
    let to = bound("to")?;
    let ask = paging.ask(&prefix.unwrap_or_default(), &from, to.as_deref());
    let answer = request.ask(ask, &target.chosen(request.partition)?).await?;
    Ok(paging.respond(&answer, |object, row| request.write_row(object, row)))
}
