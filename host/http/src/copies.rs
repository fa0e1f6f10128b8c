//! Streams a task's database to a peer that is taking the task over.

use std::io::{self, Write};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::routing::get;
use bytes::Bytes;
use futures_util::stream;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Semaphore, mpsc, oneshot};
use weir_runtime::state::snapshot::{self, Snapshot};

use crate::Service;
use crate::problem::Problem;

/// A snapshot keeps files that compaction has replaced, so a peer that stalls must lose it.
const STALLED_AFTER: Duration = Duration::from_secs(30);
const CHUNKS_IN_FLIGHT: usize = 8;

static SENDERS: Semaphore = Semaphore::const_new(16);

pub fn routes() -> Router<Arc<Service>> {
    Router::new().route(&snapshot::path("{task}"), get(send))
}

async fn send(
    State(service): State<Arc<Service>>,
    task: Result<Path<u32>, PathRejection>,
) -> Result<Body, Problem> {
    let Path(task) = task?;
    let pool = service.handle.pool().ok_or_else(Problem::starting)?;
    let permit = (SENDERS.try_acquire())
        .map_err(|_| Problem::unavailable("too many copies are being sent already"))?;
    let (taken, outcome) = oneshot::channel();
    let (chunks, mut body) = mpsc::channel(CHUNKS_IN_FLIGHT);
    // A copy can take minutes, for which it must not hold one of the threads that answer queries.
    let sender = thread::Builder::new().name("weir-copy".into()).spawn(move || {
        let _permit = permit;
        let snapshot = Snapshot::take(&pool, task);
        drop(pool);
        // If the peer has gone, the first write tells.
        let _ = taken.send(snapshot.as_ref().map(Option::is_some).map_err(Clone::clone));
        if let Ok(Some(snapshot)) = snapshot
            && let Err(error) = snapshot.send(&mut Chunks(chunks))
        {
            tracing::info!(task, "stopped sending a copy: {error}");
        }
    });
    sender.map_err(Problem::failed)?;
    if !outcome.await.map_err(Problem::failed)?.map_err(Problem::failed)? {
        return Err(Problem::unavailable(format!("this instance has no copy of task {task}")));
    }
    // A body that ends early is told from a whole one by its own list of files.
    let next = move |context: &mut std::task::Context<'_>| {
        body.poll_recv(context).map(|chunk| chunk.map(io::Result::Ok))
    };
    Ok(Body::from_stream(stream::poll_fn(next)))
}

/// Passes what is written on to a response's body, in chunks.
struct Chunks(mpsc::Sender<Bytes>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Tokio's own timers panic once its runtime has stopped, which this thread may outlive.
        let mut chunk = Bytes::copy_from_slice(bytes);
        let deadline = Instant::now() + STALLED_AFTER;
        loop {
            match self.0.try_send(chunk) {
                Ok(()) => return Ok(bytes.len()),
                Err(TrySendError::Full(unsent)) if Instant::now() < deadline => chunk = unsent,
                Err(TrySendError::Full(_)) => return Err(io::Error::other("the peer has stalled")),
                Err(TrySendError::Closed(_)) => return Err(io::Error::other("the peer has gone")),
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
