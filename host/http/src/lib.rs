//! The read-only HTTP interface: store queries, subscriptions, status, taps, metrics and the console.

#![warn(missing_docs)]

pub mod client;

mod access;
mod application;
mod console;
mod copies;
mod cors;
mod health;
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
mod watch;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread;

use anyhow::Context;
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use weir_kafka::{Cluster, Offsets};
use weir_runtime::instance::InstanceHandle;
use weir_runtime::query::View;
use weir_runtime::roster::Member;

use crate::listener::{Limits, Listener};
use crate::problem::Problem;
use crate::routes::Route;

pub use self::access::Access;
pub use self::query::Position;

const MOST_THREADS: usize = 8;
/// The size of the largest body. Only peers send bodies, which hold what fitted into a request's
/// head.
const BODY_BYTES: usize = 512 << 10;

/// What every handler knows of its instance.
struct Service {
    application: String,
    handle: Arc<InstanceHandle>,
    cluster: Arc<dyn Cluster>,
    access: Access,
    /// What answers call this instance.
    host: String,
    /// Where the inputs ended when Kafka last told.
    ends: Mutex<Offsets>,
    recorder: health::Recorder,
    subscriptions: watch::Subscriptions,
    packages: application::Packages,
}

/// The extractor by which a handler gets the [`Service`].
type Shared = State<Arc<Service>>;

impl Service {
    fn view(&self) -> Result<Arc<View>, Problem> {
        self.handle.view().ok_or_else(Problem::starting)
    }

    fn is_local(&self, member: &Member) -> bool {
        member.instance == self.handle.roster().id()
    }
}

/// Opens the socket for a [`Server`], so that a taken address is an error before anything starts.
pub fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address} (choose another with --listen)"))
}

/// The HTTP server of one instance. It serves until it is dropped.
pub struct Server(Option<Runtime>);

impl Server {
    /// Starts to serve the instance `handle` on `socket`, on threads of its own.
    pub fn start(
        socket: TcpListener,
        application: String,
        access: &Access,
        handle: Arc<InstanceHandle>,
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
        let host = handle.roster().address().unwrap_or_else(|| address.to_string());
        let access = access.clone();
        let acceptor = access.acceptor.clone();
        let service = Arc::new(Service {
            handle,
            cluster,
            access,
            host,
            application,
            ends: Mutex::default(),
            recorder: health::Recorder::default(),
            subscriptions: watch::Subscriptions::default(),
            packages: application::Packages::default(),
        });
        runtime.spawn(health::record(Arc::clone(&service)));
        let listener = Listener {
            router: router(&service),
            when_crowded: mount(routes::probes())
                .fallback(async || Problem::crowded())
                .with_state(service),
            acceptor,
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

fn router(service: &Arc<Service>) -> Router {
    let state = || Arc::clone(service);
    let timed = || from_fn_with_state(state(), metrics::time_request);
    let for_peers = copies::routes()
        .route(query::PEER_PATH, post(query::for_peer))
        .route(status::PEER_PATH, get(status::of_instance))
        .route(tap::PEER_PATH, post(tap::for_peer))
        .route(health::PEER_SAMPLE_PATH, get(health::sample_for_peer))
        .route(health::PEER_HISTORY_PATH, get(health::history_for_peer))
        .route(watch::PEER_PATH, post(watch::for_peer))
        .route_layer(DefaultBodyLimit::max(BODY_BYTES))
        .route_layer(timed())
        .route_layer(from_fn_with_state(state(), access::peers_alone));
    let privileged = (mount(routes::privileged()).route_layer(timed()))
        .route_layer(from_fn_with_state(state(), access::full_token));
    let subscriptions = (mount(routes::subscriptions()).route_layer(timed()))
        .route_layer(from_fn_with_state(state(), access::subscriber));
    (mount(routes::guarded()).route_layer(timed()))
        .route_layer(from_fn_with_state(state(), access::either_token))
        .merge(subscriptions)
        .merge(privileged)
        .merge(for_peers)
        .merge(mount(routes::probes()))
        .merge(mount(routes::public()))
        .route(console::ASSET_PATH, get(console::asset))
        .fallback(async || Problem::no_route())
        .method_not_allowed_fallback(async || Problem::read_only())
        .layer(from_fn_with_state(state(), cors::allow))
        .layer(from_fn_with_state(state(), access::known_host))
        .with_state(state())
}

fn mount(routes: Vec<Route>) -> Router<Arc<Service>> {
    routes.into_iter().fold(Router::new(), |router, it| router.route(it.operation.path, it.handler))
}
