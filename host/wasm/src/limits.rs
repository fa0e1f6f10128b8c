//! Bounds on a guest's time, memory, stack and output.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use wasmtime::{Config, Engine, ResourceLimiter};
use weir_pipeline::config::Limits;

/// The interval of the clock thread. Time is counted in its ticks, not read from a clock, so that a
/// process that was suspended does not blame the record that it was working on.
const TICK: Duration = Duration::from_millis(10);
const GUEST_STACK_BYTES: usize = 1 << 20;
/// The stack that is kept for the host's own frames, when a guest calls it from the end of its
/// stack.
const HOST_STACK_BYTES: usize = 512 << 10;
const MIN_OUTPUT_BYTES: usize = 64 << 20;
/// The most that a call may return under any memory limit, since a cell's length has 31 bits.
const MAX_OUTPUT_BYTES: usize = 1 << 30;

/// Returns the process's one Wasmtime engine, with its clock running.
pub fn engine() -> Result<&'static Engine, String> {
    static ENGINE: OnceLock<Result<Engine, String>> = OnceLock::new();
    let start = || start_engine().map_err(|error| format!("cannot start WebAssembly: {error:#}"));
    ENGINE.get_or_init(start).as_ref().map_err(Clone::clone)
}

/// Returns the settings of that engine.
pub fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(GUEST_STACK_BYTES);
    config
}

fn start_engine() -> anyhow::Result<Engine> {
    let engine = Engine::new(&config())?;
    let clock = engine.clone();
    let tick = move || {
        loop {
            thread::sleep(TICK);
            clock.increment_epoch();
        }
    };
    thread::Builder::new().name("wasm-clock".into()).spawn(tick).context("no clock thread")?;
    Ok(engine)
}

/// How many ticks are sure to last `timeout`, given that the first may come at once.
pub fn ticks(timeout: Duration) -> u64 {
    u64::from(u32::try_from(timeout.as_nanos().div_ceil(TICK.as_nanos())).unwrap_or(u32::MAX)) + 1
}

/// How much a guest may hand to the host at once.
pub fn output_bytes(limits: Limits) -> usize {
    let quarter = usize::try_from(limits.memory_bytes / 4).unwrap_or(usize::MAX);
    quarter.clamp(MIN_OUTPUT_BYTES, MAX_OUTPUT_BYTES)
}

/// Guests run on the caller's stack. If too little of it is left for a guest to reach its own
/// limit first, this runs `call` on a temporary one.
pub fn with_stack<T>(call: impl FnOnce() -> T) -> T {
    let needed = GUEST_STACK_BYTES + HOST_STACK_BYTES;
    stacker::maybe_grow(needed, needed, call)
}

/// Holds all of an instance's memories and tables to one budget.
pub struct MemoryBudget {
    limit_bytes: u64,
    pub spent_bytes: u64,
    /// The memory of all the plugin's instances together.
    total_bytes: Arc<AtomicU64>,
}

#[derive(Debug, thiserror::Error)]
#[error("the memory limit was reached")]
pub struct OutOfMemory;

impl MemoryBudget {
    pub fn new(limits: Limits, total_bytes: Arc<AtomicU64>) -> Self {
        Self { limit_bytes: limits.memory_bytes, spent_bytes: 0, total_bytes }
    }

    /// Charges the budget. Beyond the limit it traps rather than refuses, since a guest would turn
    /// a refusal into a vaguer error.
    fn spend(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let spent = self.spent_bytes.checked_add(bytes as u64);
        self.spent_bytes = spent.filter(|&spent| spent <= self.limit_bytes).ok_or(OutOfMemory)?;
        self.total_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
        Ok(true)
    }
}

impl Drop for MemoryBudget {
    fn drop(&mut self) {
        self.total_bytes.fetch_sub(self.spent_bytes, Ordering::Relaxed);
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.spend(to.saturating_sub(from))
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.spend(to.saturating_sub(from).saturating_mul(size_of::<usize>()))
    }
}
