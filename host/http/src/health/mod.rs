//! `/v1/health` and `/v1/history`: whether the application is well, and how its last hour went.
//!
//! Every two seconds each instance takes a [`sample`] of itself, and fetches its peers' latest.
//! Those make a [`survey`] of the whole application, from which come the [`findings`], and the
//! points and events of the [`history`]. So every instance has the whole history, a new one
//! inherits it, and neither route ever waits for a peer or for Kafka.

mod events;
mod findings;
mod history;
mod sample;
mod survey;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, MissedTickBehavior, interval};
use weir_runtime::roster::Member;

use self::events::EventTracker;
use self::findings::Severity;
use self::history::History;
use self::sample::{Sample, Sampler};
use self::survey::Survey;
use crate::parameters::Parameters;
use crate::problem::Problem;
use crate::{Service, Shared, application};

pub const PEER_SAMPLE_PATH: &str = "/v1/peer/sample";
pub const PEER_HISTORY_PATH: &str = "/v1/peer/history";
pub const HISTORY_PARAMETERS: &[&str] = &["since"];
const INTERVAL: Duration = Duration::from_secs(2);
const PEER_TIME: Duration = Duration::from_secs(2);
/// A sample that is older says nothing of the present.
const SAMPLE_LASTS: Duration = Duration::from_secs(10);
/// With more lag than this, processing has no time to spare.
const BUSY_LAG: i64 = 10_000;

/// What an instance has noted of itself and of the application.
#[derive(Default)]
pub struct Recorder {
    own: Mutex<Option<(Instant, Sample)>>,
    /// The answer of `/v1/health`, and when it was worked out.
    verdict: Mutex<Option<(Instant, Value)>>,
    history: Mutex<History>,
    is_busy: AtomicBool,
}

impl Recorder {
    /// Whether the application had a backlog when its lag was last known.
    pub fn is_busy(&self) -> bool {
        self.is_busy.load(Ordering::Relaxed)
    }

    fn own_sample(&self) -> Result<Sample, Problem> {
        match &*self.own.lock() {
            Some((at, sample)) if at.elapsed() < SAMPLE_LASTS => Ok(sample.clone()),
            Some(_) => Err(Problem::unavailable("it has stalled")),
            None => Err(Problem::unavailable("it has only just started")),
        }
    }
}

/// A sample as it travels to a peer.
#[derive(Serialize, Deserialize)]
pub struct SharedSample {
    sample: Sample,
    /// When the instance's history begins.
    history_from: Option<i64>,
}

/// Keeps the service's [`Recorder`] up to date, for as long as the server runs.
pub async fn record(service: Arc<Service>) {
    let recorder = &service.recorder;
    let mut sampler = Sampler::default();
    let mut tracker = EventTracker::default();
    let mut has_inherited = false;
    let mut ticks = interval(INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let own = sampler.take(&service).await;
        *recorder.own.lock() = Some((Instant::now(), own));
        let members = service.handle.roster().members();
        let answers = join_all(members.iter().map(|member| sample_of(&service, member))).await;
        if !has_inherited {
            has_inherited = inherit(&service, &members, &answers).await;
        }
        let samples = answers.into_iter().map(|answer| answer.map(|it| it.sample));
        let survey = Survey::new(&service, &members, samples.collect());
        if let Some(lag) = survey.lag() {
            recorder.is_busy.store(lag > BUSY_LAG, Ordering::Relaxed);
        }
        let mut history = recorder.history.lock();
        history.add(survey.point(), tracker.follow(&survey));
        survey.outage_since().into_iter().for_each(|since| history.forget_lag_since(since));
        let findings = findings::of(&survey, &history.recent());
        drop(history);
        let worst = findings.iter().map(|finding| finding.severity).max();
        let verdict = json!({
            "application": service.application,
            "state": match worst {
                Some(Severity::Failing) => "failing",
                Some(Severity::Degraded) => "degraded",
                Some(Severity::Note) | None => "well",
            },
            "findings": findings,
            "deployment": survey.deployment,
            "lag": survey.lag(),
            "rates": survey.rates(),
        });
        *recorder.verdict.lock() = Some((Instant::now(), verdict));
    }
}

async fn sample_of(service: &Service, member: &Member) -> Result<SharedSample, String> {
    if service.is_local(member) {
        return share(service).map_err(|problem| problem.message().to_owned());
    }
    service.access.peers.ask(member, PEER_SAMPLE_PATH, None, Instant::now() + PEER_TIME).await
}

fn share(service: &Service) -> Result<SharedSample, Problem> {
    let recorder = &service.recorder;
    Ok(SharedSample {
        sample: recorder.own_sample()?,
        history_from: recorder.history.lock().start(),
    })
}

/// Takes over what happened before this instance started, from the peer that knows most of it.
/// Returns whether it did.
async fn inherit(
    service: &Service,
    members: &[Member],
    answers: &[Result<SharedSample, String>],
) -> bool {
    let own_start = service.recorder.history.lock().start().unwrap_or(i64::MAX);
    let starts = members.iter().zip(answers).filter_map(|(member, answer)| {
        Some((answer.as_ref().ok()?.history_from.filter(|&start| start < own_start)?, member))
    });
    let Some((_, elder)) = starts.min_by_key(|&(start, _)| start) else { return false };
    let deadline = Instant::now() + PEER_TIME;
    let earlier = service.access.peers.ask(elder, PEER_HISTORY_PATH, None, deadline).await;
    earlier.map(|earlier| service.recorder.history.lock().prepend(earlier)).is_ok()
}

pub async fn sample_for_peer(State(service): Shared) -> Result<Json<SharedSample>, Problem> {
    share(&service).map(Json)
}

pub async fn history_for_peer(State(service): Shared) -> Json<History> {
    Json(service.recorder.history.lock().clone())
}

pub async fn now(State(service): Shared, parameters: Parameters) -> Result<Json<Value>, Problem> {
    parameters.allow(&[])?;
    let verdict = service.recorder.verdict.lock().clone();
    let (at, mut verdict) = verdict.ok_or_else(Problem::starting)?;
    verdict["age_ms"] = (at.elapsed().as_millis() as u64).into();
    Ok(Json(verdict))
}

pub async fn last_hour(
    State(service): Shared,
    parameters: Parameters,
) -> Result<Json<Value>, Problem> {
    parameters.allow(HISTORY_PARAMETERS)?;
    let since = parameters.time("since")?.unwrap_or(i64::MIN);
    let mut events = application::listing(&service).map_or(Vec::new(), |it| events::ordered(&it));
    let history = service.recorder.history.lock();
    let now = survey::wall_ms();
    events.retain(|event| event.at > now - history::KEPT_MS);
    events.extend(history.events().cloned());
    events.sort_by_key(|event| event.at);
    let points: Vec<_> = history.points().filter(|point| point.at > since).collect();
    Ok(Json(json!({ "now": now, "from": history.start(), "points": points, "events": events })))
}
