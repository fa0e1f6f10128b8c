//! `/v1/nodes/N/tap`. The instance that is asked drains a tap on every instance a few times a
//! second, so the stream follows tasks that move and instances that join.

mod render;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use weir_common::sha256;
use weir_engine::tap::Tap;
use weir_pipeline::suggest;
use weir_runtime::roster::Member;
use weir_runtime::telemetry::taps::MOST_TAPS;

use crate::parameters::Parameters;
use crate::problem::Problem;
use crate::{Service, Shared};

pub const PEER_PATH: &str = "/v1/peer/tap";
pub const PARAMETERS: &[&str] = &["key"];
pub const BATCH_PARAMETERS: &[&str] = &["reader", "key"];
const INTERVAL: Duration = Duration::from_millis(250);
const PEER_TIME: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(5);
/// How often the same notice is given.
const NOTICE_INTERVAL: Duration = Duration::from_secs(10);

/// Names a tap, so that an instance opens it or keeps it open.
#[derive(Serialize, Deserialize)]
struct TapRequest {
    id: String,
    node: String,
    key: Option<String>,
}

/// What one instance's tap has caught since it was last drained.
#[derive(Serialize, Deserialize)]
pub struct TapEvents {
    /// The events. Each is JSON already, so that no number loses digits on the way.
    events: Vec<String>,
    was_full: bool,
}

/// The state of one client's stream of events.
struct TapStream {
    service: Arc<Service>,
    request: TapRequest,
    noticed: Vec<(String, Instant)>,
}

pub async fn follow(
    State(service): Shared,
    node: Result<Path<String>, PathRejection>,
    parameters: Parameters,
) -> Result<impl IntoResponse, Problem> {
    parameters.allow(PARAMETERS)?;
    let mut tap =
        TapStream::open(service, node?.0, &parameters, &uuid::Uuid::new_v4().to_string())?;
    // Whoever has the answer's head knows that the taps are open.
    let first = tap.round().await;
    let rounds = stream::unfold(tap, async |mut tap| {
        sleep(INTERVAL).await;
        Some((stream::iter(tap.round().await), tap))
    });
    let events = stream::iter(first).chain(rounds.flatten());
    let events = events.map(|data| Ok::<_, Infallible>(Event::default().data(data)));
    Ok(Sse::new(events).keep_alive(KeepAlive::new().interval(SILENCE)))
}

/// Makes one round for a reader that keeps asking. A browser has only six connections for all its
/// tabs, so the console cannot hold one for each tap.
pub async fn batch(
    State(service): Shared,
    node: Result<Path<String>, PathRejection>,
    parameters: Parameters,
) -> Result<impl IntoResponse, Problem> {
    parameters.allow(BATCH_PARAMETERS)?;
    let unnamed = || Problem::bad_request("`reader` must be some text that no other reader uses");
    let reader = parameters.text("reader").ok_or_else(unnamed)?;
    let events = TapStream::open(service, node?.0, &parameters, reader)?.round().await;
    Ok(([(CONTENT_TYPE, "application/json")], format!(r#"{{"items":[{}]}}"#, events.join(","))))
}

impl TapStream {
    /// Opens the reader's tap on this instance, or keeps it open.
    fn open(
        service: Arc<Service>,
        node: String,
        parameters: &Parameters,
        reader: &str,
    ) -> Result<Self, Problem> {
        let deployment = service.view()?.deployment();
        let nodes = &deployment.application.summary().nodes;
        let names: Vec<_> = nodes.iter().map(|node| &*node.name).collect();
        if !names.contains(&&*node) {
            let help = suggest::instead_of(&node, &names);
            return Err(Problem::no_node(format!("there is no node `{node}`; {help}")));
        }
        let key = parameters.given("key").map(str::to_owned);
        let id = sha256(format!("{:?}", (reader, &node, &key)).as_bytes());
        let request = TapRequest { id, node, key };
        keep(&service, &request)?;
        Ok(Self { service, request, noticed: Vec::new() })
    }

    async fn round(&mut self) -> Vec<String> {
        let members = self.service.handle.roster().members();
        let catches = join_all(members.iter().map(|member| self.ask(member))).await;
        self.noticed.retain(|(_, at)| at.elapsed() < NOTICE_INTERVAL);
        let mut events = Vec::new();
        for (member, catch) in members.iter().zip(catches) {
            let notice = match catch {
                Ok(TapEvents { events: caught, was_full }) => {
                    events.extend(caught);
                    was_full.then(|| "this is a sample: more records pass than are shown".into())
                }
                Err(why) => {
                    let at = member.address.as_ref().unwrap_or(&member.instance);
                    Some(format!("nothing is shown from {at}: {why}"))
                }
            };
            if let Some(notice) = notice.filter(|new| self.noticed.iter().all(|it| it.0 != *new)) {
                events.push(render::notice(&notice));
                self.noticed.push((notice, Instant::now()));
            }
        }
        events
    }

    async fn ask(&self, member: &Member) -> Result<TapEvents, String> {
        let Self { service, request, .. } = self;
        if service.is_local(member) {
            return drain(service, request).map_err(|problem| problem.message().to_owned());
        }
        let body = serde_json::to_vec(request).map_err(|error| error.to_string())?;
        service.access.peers.ask(member, PEER_PATH, Some(body), Instant::now() + PEER_TIME).await
    }
}

pub async fn for_peer(
    State(service): Shared,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<TapEvents>, Problem> {
    let request: TapRequest = serde_json::from_slice(&body?)
        .map_err(|_| Problem::bad_request("this version of weir cannot read the request"))?;
    drain(&service, &request).map(Json)
}

/// Opens this instance's tap, or keeps it open.
fn keep(service: &Service, TapRequest { id, node, key }: &TapRequest) -> Result<Arc<Tap>, Problem> {
    if key.is_some() && service.view()?.deployment().topology().shows_secret(node) {
        // Whether a key passes would tell that it has a row.
        let why =
            format!("`{node}` has rows of a store with `query: false`, so its tap takes no key");
        return Err(Problem::bad_request(why));
    }
    let tap =
        service.handle.telemetry().taps.keep(id, node, key.as_deref(), std::time::Instant::now());
    tap.ok_or_else(|| Problem::unavailable(format!("{MOST_TAPS} taps are open already")))
}

/// Takes what this instance's tap has caught, and keeps it open.
fn drain(service: &Service, request: &TapRequest) -> Result<TapEvents, Problem> {
    let deployment = service.view()?.deployment();
    let node = &request.node;
    let is_hidden = deployment.topology().shows_secret(node);
    let (sightings, was_full) = keep(service, request)?.take();
    let show = |sighting| {
        render::sighting(sighting, node, is_hidden, &deployment.application, &service.host)
    };
    Ok(TapEvents { events: sightings.iter().map(show).collect(), was_full })
}
