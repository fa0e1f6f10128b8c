//! The read-only HTTP interface: store queries, status, taps, metrics and the console.

pub mod client;
#[cfg(any(test, fuzzing))]
pub mod fuzz;

mod application;
mod console;
mod copies;
mod listener;
mod metrics;
mod openapi;
mod parameters;
mod placement;
mod problem;
mod query;
mod render;
mod routes;
mod status;
mod stores;
mod tap;
mod tls;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread;

use anyhow::Context;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use openssl::ssl::SslAcceptor;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::runtime::{Builder, Runtime};
use weir_pipeline::config::Http;

use self::client::PeerClient;
use self::listener::{Limits, Listener};
use self::problem::Problem;
use self::routes::Route;
use crate::runtime::ports::Cluster;
use crate::runtime::roster::Member;
use crate::runtime::view::{Showcase, View};

const MOST_THREADS: usize = 8;
/// Only peers send bodies, which hold what fitted into a request's head.
const BODY_BYTES: usize = 512 << 10;

struct Service {
    application: String,
    showcase: Arc<Showcase>,
    cluster: Arc<dyn Cluster>,
    peers: Arc<PeerClient>,
    /// What answers call this instance.
    host: String,
}

type Shared = State<Arc<Service>>;

impl Service {
    fn view(&self) -> Result<Arc<View>, Problem> {
        self.showcase.view.read().clone().ok_or_else(Problem::starting)
    }

    fn is_local(&self, member: &Member) -> bool {
        member.instance == self.showcase.roster.id()
    }
}

/// A pipeline's `http` section, with its files read.
pub struct Access {
    token: Option<String>,
    acceptor: Option<SslAcceptor>,
    pub peers: Arc<PeerClient>,
}

impl Access {
    pub fn new(http: &Http, listen: Option<SocketAddr>, insecure: bool) -> Result<Self, String> {
        if let Some(address) = listen.filter(|address| !address.ip().to_canonical().is_loopback())
            && http.token.is_none()
            && !insecure
        {
            return Err(format!(
                "anyone who can reach {address} could read all state: set `http.token` in the \
                 pipeline, or pass --insecure"
            ));
        }
        let (acceptor, trust) = http.tls.as_ref().map(tls::load).transpose()?.unzip();
        let peers = Arc::new(PeerClient::new(http.token.clone(), trust));
        Ok(Self { token: http.token.clone(), acceptor, peers })
    }
}

pub fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address} (choose another with --listen)"))
}

/// Serves until it is dropped.
pub struct Server(Option<Runtime>);

impl Server {
    pub fn start(
        socket: TcpListener,
        application: String,
        access: &Access,
        showcase: Arc<Showcase>,
        cluster: Arc<dyn Cluster>,
    ) -> anyhow::Result<Self> {
        let address = socket.local_addr()?;
        let scheme = if access.acceptor.is_some() { "https" } else { "http" };
        tracing::info!("serving HTTP on {scheme}://{address}");
        let runtime = Builder::new_multi_thread()
            .worker_threads(
                thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS),
            )
            .thread_name("weir-http")
            .thread_stack_size(4 << 20)
            .enable_all()
            .build()?;
        let host = showcase.roster.address().unwrap_or_else(|| address.to_string());
        let peers = Arc::clone(&access.peers);
        let service = Arc::new(Service { showcase, cluster, peers, host, application });
        let listener = Listener {
            router: router(&service, access.token.as_deref()),
            when_crowded: mount(routes::probes())
                .fallback(async || Problem::crowded())
                .with_state(service),
            acceptor: access.acceptor.clone(),
            limits: Limits::default(),
        };
        let _context = runtime.enter();
        listener.spawn(socket)?;
        Ok(Self(Some(runtime)))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

fn router(service: &Arc<Service>, token: Option<&str>) -> Router {
    let guarded = mount(routes::guarded())
        .route(query::PEER_PATH, post(query::for_peer))
        .route(status::PEER_PATH, get(status::of_instance))
        .route(tap::PEER_PATH, post(tap::for_peer))
        .merge(copies::routes())
        .route_layer(DefaultBodyLimit::max(BODY_BYTES))
        .route_layer(middleware::from_fn_with_state(Arc::clone(service), metrics::time_request));
    let guarded = match token.map(|token| Sha256::digest(token).into()) {
        Some(digest) => guarded.route_layer(middleware::from_fn_with_state(digest, authorize)),
        None => guarded,
    };
    guarded
        .merge(mount(routes::probes()))
        .merge(mount(routes::public()))
        .route(console::ASSET_PATH, get(console::asset))
        .fallback(async || Problem::no_route())
        .method_not_allowed_fallback(async || Problem::read_only())
        .with_state(Arc::clone(service))
}

fn mount(routes: Vec<Route>) -> Router<Arc<Service>> {
    routes.into_iter().fold(Router::new(), |router, it| router.route(it.path, it.handler))
}

/// Compares digests, so that the time taken does not even tell the token's length.
async fn authorize(
    State(digest): State<[u8; 32]>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let offered = (request.headers().get(AUTHORIZATION))
        .and_then(|header| header.as_bytes().split_at_checked("Bearer ".len()))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "));
    if !offered.is_some_and(|(_, offered)| Sha256::digest(offered)[..].ct_eq(&digest).into()) {
        return Err(Problem::unauthorized());
    }
    Ok(next.run(request).await)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beyond_loopback_takes_a_token_or_consent() {
        let [local, open] = ["127.0.0.1:1", "0.0.0.0:1"].map(|address| address.parse().ok());
        let with_token = Http { token: Some("secret".into()), tls: None };
        let refusal = |http, listen, insecure| Access::new(http, listen, insecure).err();
        let without = Http::default();
        assert_eq!(refusal(&without, local, false), None);
        assert!(refusal(&without, open, false).unwrap().contains("--insecure"));
        assert_eq!(refusal(&without, open, true), None);
        assert_eq!(refusal(&with_token, open, false), None);
    }
}
