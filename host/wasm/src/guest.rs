//! The engine's [`Guest`], over instances that are replaced whenever they trap.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use wasmtime::component::{ComponentNamedList, Lift, Lower, TypedFunc};
use weir_engine::column::Column;
use weir_engine::guest::{
    Call, Checked, Effects, Emitted, Events, FoldPlan, Folded, FunctionInfo, Guest, Pairs, Trap,
    TrapKind,
};
use weir_pipeline::manifest::Manifest;
use weir_pipeline::topology::{FunctionId, Topology};

use crate::abi::{self, BatchRef, Received};
use crate::component::CompiledPlugin;
use crate::instance::{Exports, Instance};
use crate::message::shorten;
use crate::usage::Stopwatch;

/// One thread's instances of a topology's plugins.
pub struct WasmGuest {
    topology: Arc<Topology>,
    plugins: Vec<CompiledPlugin>,
    /// The instance of each plugin, which is absent if the plugin is unused or trapped in its last
    /// call.
    instances: Vec<Option<Instance>>,
    /// The handle of each function in its plugin's current instance.
    handles: Vec<u32>,
    infos: Vec<FunctionInfo>,
    stopwatches: Vec<Option<Arc<Stopwatch>>>,
}

/// A plugin could not start, or refused to run one of its functions at a node.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct BindError {
    /// The index in the topology of the function that cannot run.
    pub function: FunctionId,
    /// A message that names the function and its node, and gives the plugin's reason.
    pub message: String,
}

impl WasmGuest {
    pub(crate) fn start(
        plugins: &[CompiledPlugin],
        manifests: &[Manifest],
        topology: &Arc<Topology>,
    ) -> Result<Self, BindError> {
        let functions = topology.functions.len();
        let mut guest = Self {
            topology: topology.clone(),
            plugins: plugins.to_vec(),
            instances: plugins.iter().map(|_| None).collect(),
            handles: vec![0; functions],
            infos: vec![FunctionInfo::default(); functions],
            stopwatches: (topology.functions.iter())
                .map(|it| Some(plugins[it.plugin()?].context.telemetry.usage.stopwatch(&it.node)))
                .collect(),
        };
        let of_plugins = (topology.functions.iter().enumerate())
            .filter_map(|(id, function)| Some((id, function, function.plugin()?)));
        for (id, function, plugin) in of_plugins.clone() {
            let definitions = &manifests[plugin].definitions;
            let definition = definitions.iter().find(|defined| defined.name == function.name);
            let definition = definition.ok_or_else(|| guest.refusal(id, "no such function"))?;
            guest.infos[id].traits = definition.traits;
            guest.infos[id].state_version = definition.state_version;
        }
        for (id, _, plugin) in of_plugins {
            guest.instances[plugin] = Some(guest.take_instance(id)?.1);
        }
        Ok(guest)
    }

    /// Returns the size of the running instances' memories and tables.
    pub fn memory_bytes(&self) -> u64 {
        self.instances.iter().flatten().map(Instance::memory_bytes).sum()
    }

    /// Makes the running instances' monotonic clocks move by `step` at each reading. A garbage
    /// collector sizes its heap by that clock, so only then do two runs take the same memory.
    pub fn pace_clocks(&mut self, step: Duration) {
        self.instances.iter_mut().flatten().for_each(|instance| instance.pace_clock(step));
    }

    /// Takes the instance that runs `function`: the current one, or else a new one with its
    /// functions bound. It comes with the index of its plugin.
    fn take_instance(&mut self, function: FunctionId) -> Result<(usize, Instance), BindError> {
        let topology = &self.topology;
        let plugin = topology.functions[function].plugin();
        let plugin = plugin.ok_or_else(|| self.refusal(function, "it is no plugin's"))?;
        if let Some(instance) = self.instances[plugin].take() {
            return Ok((plugin, instance));
        }
        let mut instance = Instance::start(&self.plugins[plugin], topology.clone())
            .map_err(|reason| self.refusal(function, &reason))?;
        for id in
            (0..self.handles.len()).filter(|&id| topology.functions[id].plugin() == Some(plugin))
        {
            let bound = instance.bind(topology, id).map_err(|reason| self.refusal(id, &reason))?;
            self.handles[id] = bound.handle;
            self.infos[id].schedules = bound.schedules.into_iter().map(Into::into).collect();
        }
        Ok((plugin, instance))
    }

    fn refusal(&self, id: FunctionId, reason: &str) -> BindError {
        let function = &self.topology.functions[id];
        let settings = function.plugin().map(|it| &self.plugins[it].context.config.settings);
        let reason = shorten(settings.into_iter().fold(reason.into(), hide_settings));
        let message = format!("`{}` cannot run at `{}`: {reason}", function.label, function.node);
        BindError { function: id, message }
    }

    /// Runs `call` on the function's instance, and drops the instance if the call traps.
    fn with_instance<T>(
        &mut self,
        function: FunctionId,
        call: impl FnOnce(&mut Instance, &[u32]) -> Result<T, Trap>,
    ) -> Result<T, Trap> {
        let (plugin, mut instance) = self
            .take_instance(function)
            .map_err(|error| Trap { kind: TrapKind::Unavailable, message: error.message })?;
        let started = Instant::now();
        let result = call(&mut instance, &self.handles);
        self.stopwatches[function].iter().for_each(|it| it.add(started.elapsed()));
        let result = result?;
        self.instances[plugin] = Some(instance);
        Ok(result)
    }

    /// Calls an export. `choose` picks it, and makes its arguments from the function's handle and
    /// rows.
    fn call<'a, Arguments, T>(
        &mut self,
        call: Call<'a>,
        choose: impl FnOnce(Exports<'a>, u32, BatchRef<'a>) -> (TypedFunc<Arguments, (T,)>, Arguments),
    ) -> Result<T::Engine, Trap>
    where
        Arguments: ComponentNamedList + Lower,
        T: Received + Lift,
    {
        let rows = rows(&call);
        self.with_instance(call.function, |instance, handles| {
            let (export, arguments) = choose(instance.exports, handles[call.function], rows);
            instance.call(call.function, call.host, export, arguments)
        })
    }
}

fn rows<'a>(call: &Call<'a>) -> BatchRef<'a> {
    BatchRef { keys: call.keys.into(), values: call.values.into(), timestamps: call.timestamps }
}

/// Hides the settings that a plugin's message quotes. Parsers quote the text that they reject, and
/// a setting may be a secret.
fn hide_settings(message: String, settings: &Value) -> String {
    match settings {
        Value::String(text) if !text.is_empty() => {
            [format!("{text:?}"), format!("`{text}`"), format!("'{text}'")]
                .iter()
                .fold(message, |message, quoted| message.replace(quoted, "(hidden)"))
        }
        Value::Array(items) => items.iter().fold(message, hide_settings),
        Value::Object(members) => members.values().fold(message, hide_settings),
        _ => message,
    }
}

impl Guest for WasmGuest {
    fn info(&self, function: FunctionId) -> &FunctionInfo {
        &self.infos[function]
    }

    fn filter(&mut self, call: Call<'_>) -> Result<Checked<Vec<u32>>, Trap> {
        self.call(call, |exports, handle, rows| (exports.filter, (handle, rows)))
    }

    fn map_values(&mut self, call: Call<'_>) -> Result<Checked<Column>, Trap> {
        self.call(call, |exports, handle, rows| (exports.map_values, (handle, rows)))
    }

    fn flat_map(&mut self, call: Call<'_>) -> Result<Checked<Emitted>, Trap> {
        self.call(call, |exports, handle, rows| (exports.flat_map, (handle, rows)))
    }

    fn branch(&mut self, call: Call<'_>) -> Result<Checked<Vec<i64>>, Trap> {
        self.call(call, |exports, handle, rows| (exports.branch, (handle, rows)))
    }

    fn select_key(&mut self, call: Call<'_>) -> Result<Checked<Column>, Trap> {
        self.call(call, |exports, handle, rows| (exports.select_key, (handle, rows)))
    }

    fn select_timestamp(&mut self, call: Call<'_>) -> Result<Checked<Vec<i64>>, Trap> {
        self.call(call, |exports, handle, rows| (exports.select_timestamp, (handle, rows)))
    }

    fn select_partition(
        &mut self,
        call: Call<'_>,
        partitions: u32,
    ) -> Result<Checked<Vec<i64>>, Trap> {
        self.call(call, |exports, handle, rows| {
            (exports.select_partition, (handle, rows, partitions))
        })
    }

    fn join(&mut self, call: Call<'_>, pairs: Pairs<'_>) -> Result<Checked<Column>, Trap> {
        self.call(Call { host: call.host, ..call }, |exports, handle, rows| {
            (exports.join, (handle, rows, pairs.right.into(), pairs.lefts, pairs.rights))
        })
    }

    fn fold(&mut self, call: Call<'_>, slots: &Column, plan: &FoldPlan) -> Result<Folded, Trap> {
        let rows = rows(&call);
        self.with_instance(call.function, |instance, handles| {
            let handles: Vec<_> =
                plan.functions.iter().map(|&function| handles[function]).collect();
            let FoldPlan { ops, slots: step_slots, operands, .. } = plan;
            let plan = abi::Plan { handles: &handles, ops, slots: step_slots, operands };
            let Exports { fold, .. } = instance.exports;
            instance.call(call.function, call.host, fold, (rows, slots.into(), plan))
        })
    }

    fn migrate(&mut self, call: Call<'_>, version: u32) -> Result<Checked<Column>, Trap> {
        self.call(call, |exports, handle, rows| {
            (exports.migrate, (handle, version, rows.keys, rows.values))
        })
    }

    fn process(&mut self, call: Call<'_>, events: Events<'_>) -> Result<Effects, Trap> {
        let Events { kinds, stream_times, fences, wall_time } = events;
        self.call(Call { host: call.host, ..call }, |exports, handle, rows| {
            (
                exports.process,
                (handle, abi::Events { kinds, rows, stream_times, fences, wall_time }),
            )
        })
    }
}
