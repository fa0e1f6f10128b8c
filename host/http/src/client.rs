//! Calls an instance, from a peer or from the command line.

use std::collections::HashMap;
use std::error::Error;
use std::io::Read;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, StatusCode, blocking};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use weir_kafka::KafkaError;
use weir_runtime::roster::{Member, Peers};

use crate::listener::IDLE_TIMEOUT;

pub use crate::tls::Trust;

/// Carries the key that the called instance has announced.
pub(super) const PEER_KEY: &str = "weir-peer-key";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const STALL_TIMEOUT: Duration = Duration::from_secs(10);
/// More requests wait their turn, so that one instance cannot use up another's connections.
const CONNECTIONS_PER_PEER: usize = 32;
/// How long a peer that did not answer is asked last.
const SUSPECT_FOR: Duration = Duration::from_secs(2);
const REFUSAL_BYTES: u64 = 4096;

/// Starts to build a client that sends `token`. It follows no redirect, so the token goes only
/// where it was meant to.
pub fn builder(token: Option<&str>, trust: Option<Trust>) -> Result<ClientBuilder, String> {
    let mut headers = HeaderMap::new();
    if let Some(token) = token {
        let mut value = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| "the token has characters that no header can carry")?;
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
    }
    let builder = Client::builder().no_proxy().redirect(Policy::none()).default_headers(headers);
    Ok(match trust {
        Some(Trust::Only(authorities)) => builder.tls_certs_only(authorities),
        Some(Trust::SystemAnd(authorities)) => builder.tls_certs_merge(authorities),
        None => builder,
    })
}

/// Returns the cause that tells what to fix. That is the innermost, unless an outer one repeats it
/// and says more.
pub fn cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    let fullest = |inner: String, outer: String| if outer.contains(&inner) { outer } else { inner };
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    causes.into_iter().rev().reduce(fullest).unwrap_or_default()
}

/// Returns the message in the body of an error answer.
pub fn refusal(status: StatusCode, body: &[u8]) -> String {
    let body: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    body["error"]["message"].as_str().map_or_else(|| format!("it answers {status}"), Into::into)
}

/// Calls peers, and keeps its connections open. Its clients are made at first use, which a lone
/// instance never has.
pub struct PeerClient {
    token: Option<String>,
    trust: Option<Trust>,
    for_queries: OnceLock<Result<Client, String>>,
    for_copies: OnceLock<Result<blocking::Client, String>>,
    peers: Mutex<HashMap<String, Peer>>,
}

/// The recent use of one peer's address.
struct Peer {
    turns: Arc<Semaphore>,
    failed_at: Option<Instant>,
    used_at: Instant,
}

impl PeerClient {
    pub(super) fn new(token: Option<String>, trust: Option<Trust>) -> Self {
        let (for_queries, for_copies, peers) = Default::default();
        Self { token, trust, for_queries, for_copies, peers }
    }

    fn builder(&self) -> Result<ClientBuilder, String> {
        let builder = builder(self.token.as_deref(), self.trust.clone())?;
        // The pool must give up a connection before the server does.
        Ok(builder.connect_timeout(CONNECT_TIMEOUT).pool_idle_timeout(IDLE_TIMEOUT / 2))
    }

    fn url(&self, address: &str, path: &str) -> String {
        format!("{}://{address}{path}", if self.trust.is_some() { "https" } else { "http" })
    }

    pub(super) fn is_suspect(&self, address: &str) -> bool {
        let failed_at = self.peers.lock().get(address).and_then(|peer| peer.failed_at);
        failed_at.is_some_and(|at| at.elapsed() < SUSPECT_FOR)
    }

    /// Posts `body` if there is one.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        member: &Member,
        path: &str,
        body: Option<Vec<u8>>,
        deadline: Instant,
    ) -> Result<T, String> {
        let address = member.address.as_deref().ok_or("it runs without --advertise")?;
        let build = || self.builder()?.build().map_err(|error| cause(&error));
        let client = self.for_queries.get_or_init(build).as_ref()?;
        let url = self.url(address, path);
        let turns = self.turns(address);
        let exchange = async {
            let _turn = turns.acquire().await;
            let request = match body {
                Some(body) => client.post(url).body(body),
                None => client.get(url),
            };
            let response = request.header(PEER_KEY, &member.key).send().await?;
            Ok((response.status(), response.bytes().await?))
        };
        let outcome = match timeout_at(deadline, exchange).await {
            Ok(outcome) => outcome.map_err(|error| cause(&error)),
            Err(_) => Err("it did not answer in time".into()),
        };
        if let Some(peer) = self.peers.lock().get_mut(address) {
            peer.failed_at = outcome.is_err().then(Instant::now);
        }
        match outcome? {
            (StatusCode::OK, body) => serde_json::from_slice(&body)
                .map_err(|_| "its answer is not one that this version of weir reads".into()),
            (status, body) => Err(peer_refusal(status, &body)),
        }
    }

    fn turns(&self, address: &str) -> Arc<Semaphore> {
        let mut peers = self.peers.lock();
        let used_at = Instant::now();
        if let Some(peer) = peers.get_mut(address) {
            peer.used_at = used_at;
            return Arc::clone(&peer.turns);
        }
        peers.retain(|_, peer| peer.used_at.elapsed() < IDLE_TIMEOUT);
        let turns = Arc::new(Semaphore::new(CONNECTIONS_PER_PEER));
        peers.insert(address.into(), Peer { turns: Arc::clone(&turns), failed_at: None, used_at });
        turns
    }
}

fn peer_refusal(status: StatusCode, body: &[u8]) -> String {
    match status {
        StatusCode::UNAUTHORIZED => "it has a different `http.token`".into(),
        StatusCode::FORBIDDEN => "another process has that address now".into(),
        _ => refusal(status, body),
    }
}

impl Peers for PeerClient {
    fn get(&self, member: &Member, path: &str) -> Result<Box<dyn Read + Send>, KafkaError> {
        let address = member.address.as_deref().unwrap_or_default();
        let failed =
            |why: &str| KafkaError::Retriable(format!("cannot use the peer at {address}: {why}"));
        // This client's timeout starts again with each read.
        let build = || {
            let builder = blocking::ClientBuilder::from(self.builder()?).timeout(STALL_TIMEOUT);
            builder.build().map_err(|error| cause(&error))
        };
        let client = self.for_copies.get_or_init(build).as_ref().map_err(|why| failed(why))?;
        let response = client.get(self.url(address, path)).header(PEER_KEY, &member.key).send();
        let response = response.map_err(|error| failed(&cause(&error)))?;
        let status = response.status();
        if status == StatusCode::OK {
            return Ok(Box::new(response));
        }
        let mut body = Vec::new();
        // Without a body, the status is the message.
        drop(response.take(REFUSAL_BYTES).read_to_end(&mut body));
        Err(failed(&peer_refusal(status, &body)))
    }
}
