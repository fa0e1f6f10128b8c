//! The part of WASI that guests get: clocks, random numbers, and output that goes to the log.
//!
//! Every other interface links, since language runtimes import them all, but grants nothing:
//! there is no directory, network address, argument or environment variable.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime::component::{Resource, ResourceTable};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::clocks::WasiClocksCtxView;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::{DynPollable, OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

/// How much of each stream is kept during one call.
const CAPTURE_BYTES: usize = 64 << 10;
/// Handles live in the host's memory, beyond the reach of the guest's limit.
const MAX_HANDLES: usize = 10_000;

/// One instance's WASI state.
pub struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
    pub stdout: Capture,
    pub stderr: Capture,
    call_started: Instant,
    timeout: Duration,
    sleep_was_cut: bool,
    /// The clock's last reading and its step, if it has been taken off real time.
    pace: Option<(u64, u64)>,
}

impl Wasi {
    pub fn new() -> Self {
        let stdout = Capture::default();
        let stderr = Capture::default();
        let mut builder = WasiCtx::builder();
        builder.stdout(stdout.clone()).stderr(stderr.clone());
        builder.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        Self {
            context: builder.build(),
            table,
            stdout,
            stderr,
            call_started: Instant::now(),
            timeout: Duration::ZERO,
            sleep_was_cut: false,
            pace: None,
        }
    }

    pub fn begin_call(&mut self, timeout: Duration) {
        self.call_started = Instant::now();
        self.timeout = timeout;
        self.sleep_was_cut = false;
    }

    /// Takes the monotonic clock off real time. See [`crate::WasmGuest::pace_clocks`].
    pub fn pace_clock(&mut self, step: Duration) {
        // Later than any reading so far.
        const START: u64 = 24 * 60 * 60 * 1_000_000_000;
        self.pace = Some((START, step.as_nanos() as u64));
    }

    /// Whether a sleep was cut short at the call's timeout, so that the call's result must not
    /// count.
    pub fn overslept(&self) -> bool {
        self.sleep_was_cut && self.call_started.elapsed() >= self.timeout
    }

    fn clocks(&mut self) -> WasiClocksCtxView<'_> {
        WasiClocksCtxView { ctx: self.context.clocks(), table: &mut self.table }
    }
}

impl WasiView for Wasi {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.context, table: &mut self.table }
    }
}

/// Only running code can be interrupted, so no sleep may outlast the call's timeout.
impl monotonic_clock::Host for Wasi {
    fn now(&mut self) -> wasmtime::Result<u64> {
        let Some((reading, step)) = &mut self.pace else { return self.clocks().now() };
        *reading += *step;
        Ok(*reading)
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        self.clocks().resolution()
    }

    fn subscribe_instant(&mut self, when: u64) -> wasmtime::Result<Resource<DynPollable>> {
        let nanoseconds = when.saturating_sub(self.now()?);
        self.subscribe_duration(nanoseconds)
    }

    fn subscribe_duration(&mut self, nanoseconds: u64) -> wasmtime::Result<Resource<DynPollable>> {
        let remaining = self.timeout.saturating_sub(self.call_started.elapsed());
        let remaining = u64::try_from(remaining.as_nanos()).unwrap_or(u64::MAX);
        self.sleep_was_cut |= nanoseconds > remaining;
        self.clocks().subscribe_duration(nanoseconds.min(remaining))
    }
}

/// The latest bytes written to stdout or stderr. Writing never blocks or fails.
#[derive(Clone, Default)]
pub struct Capture(Arc<Mutex<Captured>>);

/// What a guest has written to one stream during a call.
#[derive(Default)]
pub struct Captured {
    pub bytes: Vec<u8>,
    /// How many earlier bytes were dropped to make room.
    pub dropped: usize,
}

impl Capture {
    pub fn take(&self) -> Captured {
        std::mem::take(&mut self.lock())
    }

    fn append(&self, bytes: &[u8]) {
        let mut captured = self.lock();
        captured.bytes.extend_from_slice(bytes);
        if captured.bytes.len() > 2 * CAPTURE_BYTES {
            let excess = captured.bytes.len() - CAPTURE_BYTES;
            captured.bytes.drain(..excess);
            captured.dropped += excess;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Captured> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl IsTerminal for Capture {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Capture {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Capture {
    async fn ready(&mut self) {}
}

impl OutputStream for Capture {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.append(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(CAPTURE_BYTES)
    }
}

impl AsyncWrite for Capture {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.append(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
