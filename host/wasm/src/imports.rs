//! What a running guest can reach: the `host` and `state` interfaces, and WASI.

use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Engine, StoreContextMut, format_err};
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::{WasiCtxView, WasiView};
use weir_engine::guest::Host;
use weir_pipeline::topology::{FunctionId, Topology};

use crate::abi::{self, Level, Received};
use crate::context::PluginContext;
use crate::limits::MemoryBudget;
use crate::log::Origin;
use crate::message::shorten;
use crate::wasi::Wasi;

/// The prefix of an error line that says why the guest is about to trap.
const FATAL: &str = "fatal: ";
const STDERR_TAIL_BYTES: usize = 2048;

type Caller<'a> = StoreContextMut<'a, Sandbox>;

/// Returns a linker that has everything that a guest may import.
pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<Sandbox>> {
    let mut linker = Linker::new(engine);
    let mut host = linker.instance("weir:plugin/host@1.0.0")?;
    host.func_wrap("fetch", fetch)?;
    host.func_wrap("report", report)?;
    let mut state = linker.instance("weir:plugin/state@1.0.0")?;
    state.func_wrap("get", get)?;
    state.func_wrap("scan", scan)?;
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    // weir's own monotonic clock replaces the one that has just been linked.
    linker.allow_shadowing(true);
    monotonic_clock::add_to_linker::<_, HasSelf<Wasi>>(&mut linker, |sandbox| &mut sandbox.wasi)?;
    Ok(linker)
}

/// The host's side of one instance.
pub struct Sandbox {
    pub plugin: PluginContext,
    pub wasi: Wasi,
    pub memory: MemoryBudget,
    topology: Arc<Topology>,
    function: Option<FunctionId>,
    host: Option<BorrowedHost>,
    fatal: Option<String>,
}

/// The engine's [`Host`], for the length of one call. Wasmtime's store cannot hold a borrow.
pub struct BorrowedHost(NonNull<dyn Host>);

// SAFETY: `BorrowedHost::new` requires that it be used only on the thread that made it.
unsafe impl Send for BorrowedHost {}

impl BorrowedHost {
    /// # Safety
    /// The result must be used only on this thread, and only while `host` stays borrowed.
    pub unsafe fn new<'a>(host: &'a mut (dyn Host + 'a)) -> Self {
        let host = NonNull::from(host);
        // SAFETY: this changes only the lifetime, which the caller vouches for.
        Self(unsafe { std::mem::transmute::<NonNull<dyn Host + 'a>, NonNull<dyn Host>>(host) })
    }
}

impl Sandbox {
    pub fn new(plugin: PluginContext, topology: Arc<Topology>) -> Self {
        let memory = MemoryBudget::new(
            plugin.config.limits,
            Arc::clone(&plugin.telemetry.usage.memory_bytes),
        );
        Self {
            plugin,
            wasi: Wasi::new(),
            memory,
            topology,
            function: None,
            host: None,
            fatal: None,
        }
    }

    pub fn begin_call(&mut self, function: Option<FunctionId>, timeout: Duration) {
        self.function = function;
        self.wasi.begin_call(timeout);
    }

    pub fn lend(&mut self, host: BorrowedHost) {
        self.host = Some(host);
    }

    /// Gives the host back and logs what was printed. Returns what the guest said that could
    /// explain a trap: its fatal message, or else the end of its stderr.
    pub fn end_call(&mut self) -> Option<String> {
        self.host = None;
        let stdout = self.wasi.stdout.take();
        let stderr = self.wasi.stderr.take();
        for (printed, level) in [(&stdout, Level::Info), (&stderr, Level::Warn)] {
            if printed.dropped > 0 {
                self.log(Level::Warn, &format!("dropped {} bytes of output", printed.dropped));
            }
            String::from_utf8_lossy(&printed.bytes).lines().for_each(|line| self.log(level, line));
        }
        self.fatal.take().or_else(|| {
            let tail = &stderr.bytes[stderr.bytes.len().saturating_sub(STDERR_TAIL_BYTES)..];
            Some(String::from_utf8_lossy(tail).trim().to_owned()).filter(|tail| !tail.is_empty())
        })
    }

    fn origin(&self) -> Origin<'_> {
        let function = self.function.map(|function| &self.topology.functions[function]);
        Origin {
            plugin: &self.plugin.config.name,
            function: function.map_or("", |function| &function.name),
            node: function.map_or("", |function| &function.node),
        }
    }

    fn log(&self, level: Level, message: &str) {
        self.plugin.telemetry.log.write(self.origin(), level, message);
    }

    fn host(&mut self) -> wasmtime::Result<&mut dyn Host> {
        let lent =
            self.host.as_mut().ok_or_else(|| format_err!("asked for data while starting"))?;
        // SAFETY: the pointer is valid until `end_call` removes it; see `BorrowedHost::new`.
        Ok(unsafe { lent.0.as_mut() })
    }
}

impl WasiView for Sandbox {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.ctx()
    }
}

fn fetch(
    mut caller: Caller<'_>,
    (input, name): (u32, String),
) -> wasmtime::Result<(Option<abi::Column>,)> {
    Ok((caller.data_mut().host()?.fetch(input, &name).map(Into::into),))
}

fn report(
    mut caller: Caller<'_>,
    (lines, metrics): (Vec<abi::Line>, Vec<abi::Metric>),
) -> wasmtime::Result<()> {
    let sandbox = caller.data_mut();
    for line in lines {
        match (line.level, line.message.strip_prefix(FATAL)) {
            (Level::Error, Some(words)) => sandbox.fatal = Some(shorten(words.into())),
            (level, _) => sandbox.log(level, &line.message),
        }
    }
    for metric in metrics {
        if let Err(reason) = sandbox.plugin.telemetry.metrics.record(sandbox.origin(), &metric) {
            sandbox.log(Level::Warn, &format!("ignored the metric `{}`: {reason}", metric.name));
        }
    }
    Ok(())
}

fn get(
    mut caller: Caller<'_>,
    (store, keys): (u32, abi::Column),
) -> wasmtime::Result<(abi::Found,)> {
    let found = caller.data_mut().host()?.get(store, keys.receive()?);
    Ok((found.map_err(wasmtime::Error::msg)?.into(),))
}

fn scan(
    mut caller: Caller<'_>,
    (store, span, unsent): (u32, abi::Span, abi::Writes),
) -> wasmtime::Result<(abi::Page,)> {
    let page = caller.data_mut().host()?.scan(store, span.into(), unsent.receive()?);
    Ok((page.map_err(wasmtime::Error::msg)?.into(),))
}
