//! What a function learns when it is attached to a node: settings, encodings, stores and ports.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::codec::Encoding;

pub struct Binding<'a> {
    pub(crate) settings: &'a str,
    pub(crate) node: &'a Node,
}

/// The `node` argument of `setup.bind`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub name: String,
    pub inputs: Vec<Encodings>,
    pub output: Encodings,
    pub stores: Vec<StoreSpec>,
    pub ports: Vec<Port>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Encodings {
    pub key: Encoding,
    pub value: Encoding,
}

#[derive(Deserialize)]
pub struct StoreSpec {
    pub name: String,
    pub key: Encoding,
    pub value: Encoding,
    #[serde(default)]
    pub read_only: bool,
}

#[derive(Deserialize)]
pub struct Port {
    pub name: String,
}

impl Binding<'_> {
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        // With no settings at all, a type whose fields have defaults should still work.
        let json = if self.settings == "null" { "{}" } else { self.settings };
        let settings: serde_json::Value = serde_json::from_str(json)?;
        serde_path_to_error::deserialize(settings).map_err(|error| {
            match error.path().iter().next() {
                Some(_) => format!(
                    "the plugin's settings are wrong at `{}`: {}",
                    error.path(),
                    error.inner()
                ),
                None => format!("the plugin's settings are wrong: {}", error.inner()),
            }
            .into()
        })
    }

    pub fn store(&self, name: &str, writes: bool) -> Result<usize> {
        self.node.store(name, writes)
    }
}

impl Node {
    #[inline]
    pub fn input(&self, input: usize) -> Encodings {
        self.inputs.get(input).copied().unwrap_or_default()
    }

    /// A parameter's name has `_` where a store's may have `-`.
    pub fn store(&self, name: &str, writes: bool) -> Result<usize> {
        let find = |same: &dyn Fn(&str) -> bool| self.stores.iter().position(|s| same(&s.name));
        let found =
            find(&|store| store == name).or_else(|| find(&|store| store.replace('-', "_") == name));
        match found {
            Some(store) if writes && self.stores[store].read_only => {
                Err(format!("`{name}` is in `reads`, so take it as a `Table`, not a `Store`")
                    .into())
            }
            Some(store) => Ok(store),
            None => {
                let known = list(self.stores.iter().map(|store| &store.name));
                let section = if writes { "stores" } else { "reads" };
                Err(format!("there is no store `{name}` ({known}); add it to `{section}`").into())
            }
        }
    }

    pub fn port(&self, name: &[u8]) -> Result<u32> {
        match self.ports.iter().position(|port| port.name.as_bytes() == name) {
            Some(port) => Ok(port as u32 + 1),
            None => {
                let known = list(self.ports.iter().map(|port| &port.name));
                let name = String::from_utf8_lossy(name);
                Err(format!("there is no port `{name}` ({known}); add it to `ports`").into())
            }
        }
    }
}

fn list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    format!("the node has {}", if names.is_empty() { "none".into() } else { names.join(", ") })
}
