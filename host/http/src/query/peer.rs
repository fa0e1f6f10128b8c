//! Forwards a question to a peer, and answers one. The JSON is between instances only, and
//! fields may be added to it.

use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request, State};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};
use weir_engine::query::{Held, RowPosition};
use weir_runtime::roster::Member;

use super::target::{Identity, QueriedStore};
use super::{Answer, Query, Question, Responder};
use crate::Shared;
use crate::problem::Problem;

pub const PATH: &str = "/v1/peer/query";
/// A peer gives up this much sooner, so that its reason arrives in time.
const WAY_BACK: Duration = Duration::from_millis(200);
const LONGEST: Duration = Duration::from_secs(10);

/// A question as it travels to a peer.
#[derive(Serialize, Deserialize)]
struct Forwarded {
    store: Identity,
    question: Question,
    partitions: Vec<u32>,
    stale: bool,
    within_ms: u64,
}

/// A peer's answer as it travels back.
#[derive(Serialize, Deserialize)]
pub struct Reply {
    rows: Vec<(RowPosition, Held)>,
    cut: Option<RowPosition>,
    sources: Vec<Responder>,
    refused: Vec<(u32, Problem)>,
}

impl Query<'_> {
    pub(super) async fn at_peer(
        self,
        peer: &Member,
        question: &Question,
        partitions: &[u32],
    ) -> Answer {
        let mut answer = Answer::new(&question.ask);
        match self.forward(peer, question, partitions).await {
            Ok(Reply { rows, cut, sources, refused }) => {
                cut.into_iter().for_each(|cut| answer.page.cut_at(cut));
                rows.into_iter().for_each(|(spot, held)| answer.page.add(spot, held));
                let with_host = |source| Responder { host: peer.address.clone(), ..source };
                answer.sources = sources.into_iter().map(with_host).collect();
                answer.refused = refused;
            }
            Err(why) => {
                let at = peer.address.as_ref().unwrap_or(&peer.instance);
                let problem = |task| {
                    Problem::unavailable(format!("cannot ask {at} for partition {task}: {why}"))
                };
                answer.refused = partitions.iter().map(|&task| (task, problem(task))).collect();
            }
        }
        answer
    }

    async fn forward(
        self,
        peer: &Member,
        question: &Question,
        partitions: &[u32],
    ) -> Result<Reply, String> {
        let within = self.deadline.saturating_duration_since(Instant::now() + WAY_BACK);
        let forwarded = Forwarded {
            store: self.target.identity(),
            question: question.clone(),
            partitions: partitions.to_vec(),
            stale: self.stale,
            within_ms: within.as_millis() as u64,
        };
        let body = serde_json::to_vec(&forwarded).map_err(|error| error.to_string())?;
        self.service.access.peers.ask(peer, PATH, Some(body), self.deadline).await
    }
}

pub async fn serve(State(service): Shared, request: Request) -> Result<Json<Reply>, Problem> {
    let body = timeout(LONGEST, Bytes::from_request(request, &())).await;
    let body =
        body.map_err(|_| Problem::bad_request("the request's body did not arrive in time"))??;
    let Forwarded { store, question, partitions, stale, within_ms } = serde_json::from_slice(&body)
        .map_err(|_| Problem::bad_request("this version of weir cannot read the question"))?;
    let view = service.view()?;
    let target = QueriedStore::identified(view.deployment(), &store)?;
    let deadline = Instant::now() + LONGEST.min(Duration::from_millis(within_ms));
    let query = Query { service: &service, view: &view, target: &target, stale, deadline };
    let Answer { page, sources, refused } = query.here(&question, &partitions).await;
    let cut = page.cut().cloned();
    Ok(Json(Reply { rows: page.into_rows().collect(), cut, sources, refused }))
}
