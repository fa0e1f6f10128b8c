//! The read-only HTTP interface: probes, metrics and store queries.

mod lookup;
mod metrics;
mod problem;
mod stores;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use axum::serve::ListenerExt;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::runtime::{Builder, Runtime};
use weir_pipeline::config::Http;
use weir_wasm::WasmGuest;

use self::problem::Problem;
use crate::Application;
use crate::runtime::view::Showcase;

/// Each may come to hold its own instance of every plugin.
const QUERY_THREADS: usize = 4;

struct Service {
    application: Application,
    showcase: Arc<Showcase>,
    host: String,
    /// Not in use at the moment. Queries need them for `finish` and for partitioner functions.
    guests: Mutex<Vec<WasmGuest>>,
}

type Shared = State<Arc<Service>>;

pub fn check(http: &Http, listen: Option<SocketAddr>, insecure: bool) -> Result<(), String> {
    if http.tls.is_some() {
        return Err(
            "this version cannot serve TLS: remove `http.tls`, and put a proxy in front".into()
        );
    }
    match listen.filter(|address| !address.ip().to_canonical().is_loopback()) {
        Some(address) if http.token.is_none() && !insecure => Err(format!(
            "anyone who can reach {address} could read all state: set `http.token` in the \
             pipeline, or pass --insecure"
        )),
        _ => Ok(()),
    }
}

/// Serves until it is dropped.
pub struct Server(Option<Runtime>);

impl Server {
    pub fn start(
        address: SocketAddr,
        application: Application,
        showcase: Arc<Showcase>,
    ) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(address).with_context(|| {
            format!("cannot listen on {address} (choose another with --listen)")
        })?;
        listener.set_nonblocking(true)?;
        let host = listener.local_addr()?.to_string();
        tracing::info!("serving HTTP on http://{host}");
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(QUERY_THREADS)
            .thread_name("weir-http")
            .thread_stack_size(4 << 20)
            .enable_all()
            .build()?;
        let listener = {
            let _context = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let service = Arc::new(Service { application, showcase, host, guests: Mutex::default() });
        runtime.spawn(axum::serve(listener, router(service)).into_future());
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

fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route("/metrics", get(metrics::render))
        .route("/v1/stores", get(stores::list))
        .route("/v1/stores/{store}/keys/{key}", get(stores::value))
        .route("/v1/stores/{store}/keys/{key}/windows", get(stores::windows))
        .route_layer(middleware::from_fn_with_state(Arc::clone(&service), authorize))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .fallback(async || Problem::no_route())
        .method_not_allowed_fallback(async || Problem::read_only())
        .with_state(service)
}

async fn ready(State(service): Shared) -> Result<&'static str, Problem> {
    match &*service.showcase.view.read() {
        Some(view) if view.is_ready() => Ok("ready\n"),
        Some(_) => Err(Problem::unavailable("joining the group, or restoring tasks")),
        None => Err(Problem::starting()),
    }
}

async fn authorize(
    State(service): Shared,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if let Some(token) = &service.application.pipeline().http.token {
        let offered = (request.headers().get(AUTHORIZATION))
            .and_then(|header| header.as_bytes().split_at_checked("Bearer ".len()))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "));
        // Digests, so that the time taken tells nothing of how much matched.
        if offered.is_none_or(|(_, offered)| Sha256::digest(offered) != Sha256::digest(token)) {
            return Err(Problem::unauthorized());
        }
    }
    Ok(next.run(request).await)
}

#[cfg(test)]
mod tests {
    use weir_pipeline::config::Tls;

    use super::*;

    #[test]
    fn beyond_loopback_takes_a_token_or_consent() {
        let [local, open] = ["127.0.0.1:1", "0.0.0.0:1"].map(|address| address.parse().ok());
        let with_token = Http { token: Some("secret".into()), tls: None };
        assert!(check(&Http::default(), local, false).is_ok());
        assert!(check(&Http::default(), open, false).unwrap_err().contains("--insecure"));
        assert!(check(&Http::default(), open, true).is_ok());
        assert!(check(&with_token, open, false).is_ok());
    }

    #[test]
    fn tls_is_refused_and_not_ignored() {
        let tls = Some(Tls { cert: "cert".into(), key: "key".into(), ca: None });
        assert!(check(&Http { token: None, tls }, None, false).unwrap_err().contains("`http.tls`"));
    }
}
