//! Accepts connections, and bounds what each may cost.

mod seat;
mod stall;

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use openssl::ssl::{Ssl, SslAcceptor};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_openssl::SslStream;
use weir_common::LogLimiter;

use self::stall::WriteTimeout;

pub use self::seat::Seat;

pub const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECTIONS: usize = 1024;
const SUBSCRIPTIONS: usize = 32_768;
const HEAD_BYTES: usize = 64 << 10;
/// Accepting fails when the process is out of files, which takes a moment to pass.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// Bounds on the number of connections, and on how long each may be idle.
#[derive(Clone, Copy)]
pub struct Limits {
    connections: usize,
    /// This many more get one request each, so that probes still pass. The rest wait.
    spare_connections: usize,
    /// Connections that carry a subscription count apart, so that they never crowd out queries.
    subscriptions: usize,
    /// The time allowed for a handshake, for the next request's head, and for room to write.
    idle_timeout: Duration,
    spare_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let spare_timeout = Duration::from_secs(1);
        // Callers must not be able to take the files that RocksDB needs.
        let files = open_file_limit().unwrap_or(usize::MAX);
        Self {
            connections: CONNECTIONS.min(files / 4),
            spare_connections: 64,
            subscriptions: SUBSCRIPTIONS.min(files / 2),
            idle_timeout: IDLE_TIMEOUT,
            spare_timeout,
        }
    }
}

fn open_file_limit() -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call only writes to `limit`, which outlives it.
    let is_known = unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) } == 0;
    is_known.then(|| limit.rlim_cur.try_into().ok())?
}

/// Serves a router on a socket, within [`Limits`].
pub struct Listener {
    pub router: Router,
    /// The router for the spare connections.
    pub when_crowded: Router,
    pub acceptor: Option<SslAcceptor>,
    pub limits: Limits,
}

impl Listener {
    /// Serves on the current runtime.
    pub fn spawn(self, socket: std::net::TcpListener) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        tokio::spawn(Arc::new(self).accept(TcpListener::from_std(socket)?));
        Ok(())
    }

    async fn accept(self: Arc<Self>, socket: TcpListener) {
        let Limits { connections, spare_connections, subscriptions, .. } = self.limits;
        let all = Arc::new(Semaphore::new(connections + spare_connections));
        let regular = Arc::new(Semaphore::new(connections));
        let subscriptions = Arc::new(Semaphore::new(subscriptions));
        let warnings = LogLimiter::new();
        while let Ok(room) = Arc::clone(&all).acquire_owned().await {
            let stream = match socket.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    if warnings.allows() {
                        tracing::warn!("cannot accept an HTTP connection: {error}");
                    }
                    sleep(PAUSE_AFTER_FAILURE).await;
                    continue;
                }
            };
            let listener = Arc::clone(&self);
            let regular = Arc::clone(&regular).try_acquire_owned().ok();
            if regular.is_none() && warnings.allows() {
                tracing::warn!("{connections} HTTP connections are open, so new ones get 503");
            }
            let seat = Seat::new(room, regular, Arc::clone(&subscriptions));
            tokio::spawn(async move {
                if let Err(error) = listener.connect(stream, seat).await {
                    tracing::debug!("an HTTP connection ended: {error}");
                }
            });
        }
    }

    async fn connect(&self, stream: TcpStream, seat: Seat) -> anyhow::Result<()> {
        let idle_timeout =
            if seat.is_spare() { self.limits.spare_timeout } else { self.limits.idle_timeout };
        stream.set_nodelay(true)?;
        let stream = WriteTimeout::new(stream, idle_timeout);
        let Some(acceptor) = &self.acceptor else {
            return Ok(self.serve(stream, &seat, idle_timeout).await?);
        };
        let mut stream = SslStream::new(Ssl::new(acceptor.context())?, stream)?;
        timeout(idle_timeout, Pin::new(&mut stream).accept()).await??;
        Ok(self.serve(stream, &seat, idle_timeout).await?)
    }

    async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        seat: &Seat,
        idle_timeout: Duration,
    ) -> hyper::Result<()> {
        let router = if seat.is_spare() { &self.when_crowded } else { &self.router };
        let router = TowerToHyperService::new(router.clone());
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(seat.clone());
            router.call(request)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(idle_timeout)
            .max_header_size(HEAD_BYTES)
            .keep_alive(!seat.is_spare())
            .serve_connection(TokioIo::new(stream), service);
        connection.await
    }
}

#[cfg(test)]
mod tests;
