//! Calls one function of a built plugin, with the engine's part played by [`Engine`].

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use weir_engine::column::Column;
use weir_engine::guest::{Call, Checked, Found, Guest, Host, Page, RowFailure, Span, Trap, Writes};
use weir_pipeline::config::{Limits, Plugin};
use weir_pipeline::topology::{Code, Function, Topology};
use weir_wasm::{BindError, Plugins, WasmGuest};

/// Stands for a null cell in the tests' lists of text.
pub const NULL: &str = "<null>";

pub fn column(cells: impl IntoIterator<Item: AsRef<str>>) -> Column {
    let mut column = Column::default();
    for cell in cells {
        column.push(Some(cell.as_ref()).filter(|&cell| cell != NULL).map(str::as_bytes));
    }
    column
}

pub fn texts(column: &Column) -> Vec<&str> {
    column.iter().map(|cell| cell.map_or(NULL, |bytes| str::from_utf8(bytes).unwrap())).collect()
}

pub fn failures(failures: &[RowFailure]) -> Vec<(u32, &str)> {
    failures.iter().map(|failure| (failure.row, failure.message.as_str())).collect()
}

pub fn cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("sandbox-components")
}

pub fn config(name: &str) -> Plugin {
    // Only tests of the timeout should meet it, however busy the machine is.
    let limits = Limits { timeout: Duration::from_secs(120), ..Limits::default() };
    Plugin {
        name: name.into(),
        path: weir_test_support::plugin(name),
        sha256: None,
        settings: json!({}),
        limits,
    }
}

/// A node with the given encodings for its inputs' and its output's values.
pub fn node(inputs: &[&str], output: &str) -> Value {
    let inputs: Vec<_> =
        inputs.iter().map(|value| json!({"key": "string", "value": value})).collect();
    json!({"name": "here", "inputs": inputs, "output": {"key": "json", "value": output}})
}

pub fn json_node() -> Value {
    node(&["json", "json"], "json")
}

pub struct Bench {
    pub plugins: Plugins,
    pub guest: WasmGuest,
    pub engine: Engine,
}

impl Bench {
    /// Its functions' ids are their places in `functions`.
    pub fn try_start(plugin: Plugin, functions: &[&str], node: &Value) -> Result<Self, BindError> {
        let function = |&name: &&str| Function {
            code: Code::Plugin(0),
            name: name.into(),
            label: format!("{}.{name}", plugin.name),
            node: "here".into(),
            binding: node.clone(),
        };
        let topology =
            Topology { functions: functions.iter().map(function).collect(), ..Topology::default() };
        let plugins = Plugins::load(&[plugin], Some(&cache())).unwrap();
        Ok(Self { guest: plugins.start(&Arc::new(topology))?, plugins, engine: Engine::default() })
    }

    pub fn start(plugin: Plugin, function: &str) -> Self {
        Self::try_start(plugin, &[function], &json_node()).unwrap()
    }

    /// A function of `tests/plugins/kinds`.
    pub fn of(function: &str, node: &Value) -> Self {
        Self::try_start(config("kinds"), &[function], node).unwrap()
    }

    /// Calls function 0 through `method`. Row N has the timestamp 1000 + N.
    pub fn call_with_keys<T>(
        &mut self,
        keys: &Column,
        values: &Column,
        method: impl FnOnce(&mut WasmGuest, Call) -> T,
    ) -> T {
        let timestamps: Vec<_> = (1000..).take(keys.len()).collect();
        let call =
            Call { function: 0, keys, values, timestamps: &timestamps, host: &mut self.engine };
        method(&mut self.guest, call)
    }

    /// Row N has the key `kN`.
    pub fn call<T>(
        &mut self,
        values: &[&str],
        method: impl FnOnce(&mut WasmGuest, Call) -> T,
    ) -> T {
        let keys = column((0..values.len()).map(|row| format!("k{row}")));
        self.call_with_keys(&keys, &column(values), method)
    }

    pub fn map_values(&mut self, values: &[&str]) -> Result<Checked<Column>, Trap> {
        self.call(values, Guest::map_values)
    }
}

#[derive(Default)]
pub struct Engine {
    /// By input and name.
    pub fields: BTreeMap<(u32, &'static str), Column>,
    /// Values and state versions, by store and key.
    pub entries: BTreeMap<(u32, String), (String, u32)>,
    /// How often the guest called back.
    pub calls: usize,
}

impl Engine {
    pub fn set_numbers(&mut self, input: u32, name: &'static str, numbers: &[i64]) {
        let cells: Vec<_> = numbers.iter().map(|number| number.to_le_bytes()).collect();
        self.fields.insert((input, name), cells.iter().map(|cell| Some(&cell[..])).collect());
    }
}

fn found<'a>(entries: impl Iterator<Item = Option<&'a (String, u32)>>) -> Found {
    let (values, versions): (Vec<_>, _) = entries
        .map(|entry| entry.map_or((NULL, 0), |(value, version)| (&**value, *version)))
        .unzip();
    Found { values: column(values), versions }
}

impl Host for Engine {
    fn fetch(&mut self, input: u32, name: &str) -> Option<Column> {
        self.calls += 1;
        self.fields
            .iter()
            .find(|(field, _)| **field == (input, name))
            .map(|(_, cells)| cells.clone())
    }

    fn get(&mut self, store: u32, keys: Column) -> Result<Found, String> {
        self.calls += 1;
        if texts(&keys) == ["unreadable"] {
            return Err("the disk is on fire".into());
        }
        Ok(found(texts(&keys).into_iter().map(|key| self.entries.get(&(store, key.into())))))
    }

    /// Gives two entries at a time, and stamps writes with version 1.
    fn scan(&mut self, store: u32, span: Span, unsent: Writes) -> Result<Page, String> {
        let writes = unsent.stores.iter().zip(texts(&unsent.keys)).zip(texts(&unsent.values));
        for ((&store, key), value) in writes {
            match value {
                NULL => self.entries.remove(&(store, key.into())),
                value => self.entries.insert((store, key.into()), (value.into(), 1)),
            };
        }
        let bounds =
            span.start.as_deref().unwrap_or_default()..span.end.as_deref().unwrap_or(&[255]);
        let within =
            |(at, _): &(&(u32, String), _)| at.0 == store && bounds.contains(&at.1.as_bytes());
        let mut entries: Vec<_> = self.entries.iter().filter(within).collect();
        if span.reverse {
            entries.reverse();
        }
        let page = || entries.iter().take(2);
        let keys = column(page().map(|(at, _)| &at.1));
        Ok(Page { keys, found: found(page().map(|entry| Some(entry.1))), more: entries.len() > 2 })
    }
}
