//! One running copy of a plugin.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::Store;
use wasmtime::component::{self, ComponentNamedList, Lift, Lower, TypedFunc};
use weir_engine::guest::{Host, Trap};
use weir_pipeline::manifest::Manifest;
use weir_pipeline::topology::{FunctionId, Topology};

use crate::abi::{self, BatchRef, ColumnRef, Received};
use crate::component::{CompiledPlugin, wrong_contract};
use crate::imports::{BorrowedHost, Sandbox};
use crate::{limits, trap};

/// The least time that a plugin gets to start. A tight `limits.timeout` is meant for records, and
/// should not keep it from starting.
const MIN_START_TIMEOUT: Duration = Duration::from_secs(10);

type OverRows<'a, T> = TypedFunc<(u32, BatchRef<'a>), (T,)>;
type BindArguments<'a> = (&'a str, &'a str, &'a str);
type JoinArguments<'a> = (u32, BatchRef<'a>, ColumnRef<'a>, &'a [i32], &'a [i32]);

/// The functions that an instance exports. The lifetime is that of their arguments, and
/// `Exports<'static>` serves for any.
#[derive(Clone, Copy)]
pub struct Exports<'a> {
    describe: TypedFunc<(), (abi::Manifest,)>,
    bind: TypedFunc<BindArguments<'a>, (Result<abi::Bound, String>,)>,
    pub filter: OverRows<'a, abi::Selection>,
    pub map_values: OverRows<'a, abi::Cells>,
    pub flat_map: OverRows<'a, abi::Emitted>,
    pub branch: OverRows<'a, abi::Numbers>,
    pub select_key: OverRows<'a, abi::Cells>,
    pub select_timestamp: OverRows<'a, abi::Numbers>,
    pub select_partition: TypedFunc<(u32, BatchRef<'a>, u32), (abi::Numbers,)>,
    pub join: TypedFunc<JoinArguments<'a>, (abi::Cells,)>,
    pub fold: TypedFunc<(BatchRef<'a>, ColumnRef<'a>, abi::Plan<'a>), (abi::Folded,)>,
    pub migrate: TypedFunc<(u32, u32, ColumnRef<'a>, ColumnRef<'a>), (abi::Cells,)>,
    pub process: TypedFunc<(u32, abi::Events<'a>), (abi::Effects,)>,
}

/// A running copy of a plugin, with its own memory. It must be dropped after any [`Trap`].
pub struct Instance {
    store: Store<Sandbox>,
    pub exports: Exports<'static>,
}

impl Instance {
    pub fn start(plugin: &CompiledPlugin, topology: Arc<Topology>) -> Result<Self, String> {
        let component = &plugin.component;
        let mut store =
            Store::new(component.engine(), Sandbox::new(plugin.context.clone(), topology));
        store.limiter(|sandbox| &mut sandbox.memory);
        store.set_hostcall_fuel(limits::output_bytes(plugin.context.config.limits));
        let instance = set_up(&mut store, None, |store| component.instantiate(store))?;
        let exports = ExportFinder { store: &mut store, instance }.exports()?;
        Ok(Self { store, exports })
    }

    pub fn memory_bytes(&self) -> u64 {
        self.store.data().memory.spent_bytes
    }

    pub fn pace_clock(&mut self, step: Duration) {
        self.store.data_mut().wasi.pace_clock(step);
    }

    pub fn describe(&mut self) -> Result<Manifest, String> {
        let describe = self.exports.describe;
        Ok(set_up(&mut self.store, None, |store| describe.call(store, ()))?.0.into())
    }

    pub fn bind(&mut self, topology: &Topology, id: FunctionId) -> Result<abi::Bound, String> {
        let function = &topology.functions[id];
        let settings = self.store.data().plugin.config.settings.to_string();
        let arguments = (&*function.name, &*settings, &*function.binding.to_string());
        let Exports { bind, .. } = self.exports;
        set_up(&mut self.store, Some(id), |store| bind.call(store, arguments))?.0
    }

    pub fn call<Arguments, T>(
        &mut self,
        function: FunctionId,
        host: &mut dyn Host,
        export: TypedFunc<Arguments, (T,)>,
        arguments: Arguments,
    ) -> Result<T::Engine, Trap>
    where
        Arguments: ComponentNamedList + Lower,
        T: Received + Lift,
    {
        let timeout = self.store.data().plugin.config.limits.timeout;
        // SAFETY: `limited` runs the guest on this thread, and takes the host back before it
        // returns. Should it unwind instead, every later call lends its own host first.
        self.store.data_mut().lend(unsafe { BorrowedHost::new(host) });
        let call = |store: &mut Store<Sandbox>| export.call(store, arguments);
        let (result,) = limited(&mut self.store, Some(function), timeout, call)?;
        result.receive().map_err(|error| Trap::crashed(format!("returned a bad result: {error}")))
    }
}

/// Makes one of the calls that start a plugin, under the longer timeout for those.
fn set_up<T>(
    store: &mut Store<Sandbox>,
    function: Option<FunctionId>,
    call: impl FnOnce(&mut Store<Sandbox>) -> wasmtime::Result<T>,
) -> Result<T, String> {
    let timeout = store.data().plugin.config.limits.timeout.max(MIN_START_TIMEOUT);
    limited(store, function, timeout, call)
        .map_err(|trap| format!("failed while starting: {}", trap.message))
}

/// Makes a call into the guest under its limits, and explains a trap.
fn limited<T>(
    store: &mut Store<Sandbox>,
    function: Option<FunctionId>,
    timeout: Duration,
    call: impl FnOnce(&mut Store<Sandbox>) -> wasmtime::Result<T>,
) -> Result<T, Trap> {
    store.data_mut().begin_call(function, timeout);
    store.set_epoch_deadline(limits::ticks(timeout));
    let mut result = limits::with_stack(|| call(store));
    let sandbox = store.data_mut();
    let last_words = sandbox.end_call();
    if sandbox.wasi.overslept() {
        result = Err(wasmtime::Trap::Interrupt.into());
    }
    result.map_err(|error| trap::explain(&error, last_words, &sandbox.plugin.config, timeout))
}

/// Looks up an instance's exports, and checks their types.
struct ExportFinder<'a> {
    store: &'a mut Store<Sandbox>,
    instance: component::Instance,
}

impl ExportFinder<'_> {
    fn exports(&mut self) -> Result<Exports<'static>, String> {
        Ok(Exports {
            describe: self.find("setup", "describe")?,
            bind: self.find("setup", "bind")?,
            filter: self.find("stateless", "filter")?,
            map_values: self.find("stateless", "map-values")?,
            flat_map: self.find("stateless", "flat-map")?,
            branch: self.find("stateless", "branch")?,
            select_key: self.find("stateless", "select-key")?,
            select_timestamp: self.find("stateless", "select-timestamp")?,
            select_partition: self.find("stateless", "select-partition")?,
            join: self.find("stateless", "join")?,
            fold: self.find("aggregator", "fold")?,
            migrate: self.find("aggregator", "migrate")?,
            process: self.find("processor", "process")?,
        })
    }

    fn find<P, R>(&mut self, interface: &str, name: &str) -> Result<TypedFunc<P, R>, String>
    where
        P: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift,
    {
        let interface = format!("weir:plugin/{interface}@1.0.0");
        let mismatch = |problem: String| wrong_contract(&problem);
        let parent = self.instance.get_export_index(&mut *self.store, None, &interface);
        let index = parent
            .and_then(|parent| {
                self.instance.get_export_index(&mut *self.store, Some(&parent), name)
            })
            .ok_or_else(|| mismatch(format!("it does not export `{name}` of `{interface}`")))?;
        self.instance
            .get_typed_func(&mut *self.store, index)
            .map_err(|error| mismatch(format!("`{name}` of `{interface}` differs: {error:#}")))
    }
}
