//! Accepts connections, and bounds what each may cost.

mod stall;

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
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

pub const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECTIONS: usize = 1024;
const HEAD_BYTES: usize = 64 << 10;
/// Accepting fails when the process is out of files, which takes a moment to pass.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// Bounds on the number of connections, and on how long each may be idle.
#[derive(Clone, Copy)]
pub struct Limits {
    connections: usize,
    /// This many more get one request each, so that probes still pass. The rest wait.
    spare_connections: usize,
    /// The time allowed for a handshake, for the next request's head, and for room to write.
    idle_timeout: Duration,
    spare_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let spare_timeout = Duration::from_secs(1);
        // Callers must not be able to take the files that RocksDB needs.
        let connections = open_file_limit().map_or(CONNECTIONS, |files| CONNECTIONS.min(files / 4));
        Self { connections, spare_connections: 64, idle_timeout: IDLE_TIMEOUT, spare_timeout }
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
        let Limits { connections, spare_connections, .. } = self.limits;
        let all = Arc::new(Semaphore::new(connections + spare_connections));
        let regular = Arc::new(Semaphore::new(connections));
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
            let seat = Arc::clone(&regular).try_acquire_owned();
            if seat.is_err() && warnings.allows() {
                tracing::warn!("{connections} HTTP connections are open, so new ones get 503");
            }
            tokio::spawn(async move {
                if let Err(error) = listener.connect(stream, seat.is_err()).await {
                    tracing::debug!("an HTTP connection ended: {error}");
                }
                drop((seat, room));
            });
        }
    }

    async fn connect(&self, stream: TcpStream, is_spare: bool) -> anyhow::Result<()> {
        let idle_timeout =
            if is_spare { self.limits.spare_timeout } else { self.limits.idle_timeout };
        stream.set_nodelay(true)?;
        let stream = WriteTimeout::new(stream, idle_timeout);
        let Some(acceptor) = &self.acceptor else {
            return Ok(self.serve(stream, is_spare, idle_timeout).await?);
        };
        let mut stream = SslStream::new(Ssl::new(acceptor.context())?, stream)?;
        timeout(idle_timeout, Pin::new(&mut stream).accept()).await??;
        Ok(self.serve(stream, is_spare, idle_timeout).await?)
    }

    async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        is_spare: bool,
        idle_timeout: Duration,
    ) -> hyper::Result<()> {
        let router = if is_spare { &self.when_crowded } else { &self.router };
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(idle_timeout)
            .max_header_size(HEAD_BYTES)
            .keep_alive(!is_spare)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
        connection.await
    }
}

#[cfg(test)]
mod tests;
