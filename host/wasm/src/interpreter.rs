//! Compiles the interpreter in a Python or JavaScript component once, and not again at each edit.
//!
//! Such a plugin is data in a snapshot of its interpreter's memory, so an edit changes the component
//! but hardly any function. Cranelift can look each function up by a digest of all that its native
//! code depends on. One cache entry holds the functions of each interpreter.
//!
//! A digest also covers what the compiling thread left behind from its last function. So about a
//! tenth miss at first, and the entry gains them under their other digests.

use std::borrow::Cow;
use std::collections::HashMap;
use std::mem;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::{Buf, BufMut, Bytes};
use wasmtime::component::Component;
use wasmtime::wasmparser::{Parser, Payload};
use wasmtime::{CacheStore, Config, Engine};

use crate::cache::{self, CacheEntry};
use crate::limits;

/// A module with this much code is taken for an interpreter. A compiled language seldom has as much,
/// and an entry for its functions would be of no use after an edit.
const MIN_CODE_BYTES: usize = 5 << 20;

/// An entry grows no further. It starts at about 40 MB.
const MAX_ENTRY_BYTES: usize = 96 << 20;

/// Compiles a component, by way of `cache_dir` if there is an interpreter in it.
pub fn compile(
    engine: &Engine,
    component: &[u8],
    cache_dir: Option<&Path>,
) -> wasmtime::Result<Component> {
    let code = largest_code_section(component).filter(|code| code.len() >= MIN_CODE_BYTES);
    let (Some(directory), Some(code)) = (cache_dir, code) else {
        return Component::from_binary(engine, component);
    };
    let entry = CacheEntry::for_functions(directory, engine, &cache::digest(code)?);
    let functions = Arc::new(Functions::read(&entry));
    let compiled = compile_with(engine, limits::config(), component, functions.clone())?;
    if let Err(error) = functions.write(&entry) {
        tracing::warn!("cannot keep the compiled interpreter for next time: {error:#}");
    }
    Ok(compiled)
}

fn largest_code_section(component: &[u8]) -> Option<&[u8]> {
    let payloads = Parser::new(0).parse_all(component).map_while(Result::ok);
    let sections = payloads.filter_map(|payload| match payload {
        Payload::CodeSectionStart { range, .. } => component.get(range),
        _ => None,
    });
    sections.max_by_key(|code| code.len())
}

fn compile_with(
    engine: &Engine,
    mut config: Config,
    component: &[u8],
    functions: Arc<Functions>,
) -> wasmtime::Result<Component> {
    // An engine has one store for life, so this component gets an engine of its own.
    let compiler = Engine::new(config.enable_incremental_compilation(functions)?)?;
    let code = compiler.precompile_component(component)?;
    // SAFETY: Wasmtime has just made this code, with the same settings. The functions that it took
    // from the cache passed the checks that a whole component's entry must.
    unsafe { Component::deserialize(engine, code) }
}

/// Compiled functions by Cranelift's keys. In an entry, each key and each function follows its length.
#[derive(Debug, Default)]
struct Functions {
    /// The entry as it was read, in which `known` lies.
    stored: Bytes,
    known: HashMap<Bytes, Bytes>,
    /// What has been compiled since, in the same form.
    added: Mutex<Vec<u8>>,
}

impl Functions {
    fn read(entry: &CacheEntry) -> Self {
        let stored = entry.read().map(Bytes::from).unwrap_or_default();
        let known = parse(stored.clone());
        known.map(|known| Self { stored, known, added: Mutex::default() }).unwrap_or_default()
    }

    /// Writes the entry, if enough was added to be worth it.
    fn write(&self, entry: &CacheEntry) -> anyhow::Result<()> {
        let mut added = mem::take(&mut *self.added());
        if added.len() <= self.stored.len() / 20 || self.stored.len() > MAX_ENTRY_BYTES {
            return Ok(());
        }
        added.extend_from_slice(&self.stored);
        entry.write(&added)
    }

    fn added(&self) -> MutexGuard<'_, Vec<u8>> {
        self.added.lock().expect("no panic while a function is added")
    }
}

fn parse(mut entry: Bytes) -> Option<HashMap<Bytes, Bytes>> {
    let part = |entry: &mut Bytes| {
        let length = usize::try_from(entry.try_get_u64_le().ok()?).ok()?;
        (length <= entry.len()).then(|| entry.split_to(length))
    };
    let mut functions = HashMap::new();
    while entry.has_remaining() {
        functions.insert(part(&mut entry)?, part(&mut entry)?);
    }
    Some(functions)
}

impl CacheStore for Functions {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        self.known.get(key).map(|function| Cow::Borrowed(&function[..]))
    }

    fn insert(&self, key: &[u8], function: Vec<u8>) -> bool {
        let mut entry = self.added();
        for part in [key, &function] {
            entry.put_u64_le(part.len() as u64);
            entry.put_slice(part);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use wasmtime::Store;
    use wasmtime::component::Linker;

    use super::*;

    /// A component whose function gives the first byte of its data, plus `addend`.
    fn component(data: &str, addend: u32) -> String {
        format!(
            r#"(component
                (core module $module (memory 1) (data (i32.const 0) "{data}")
                    (func (export "get") (result i32)
                        (i32.add (i32.load8_u (i32.const 0)) (i32.const {addend}))))
                (core instance $instance (instantiate $module))
                (func (export "get") (result u32) (canon lift (core func $instance "get"))))"#
        )
    }

    /// Returns what the component gives, and how many functions had to be compiled.
    fn run(entry: &CacheEntry, component: &str) -> (u32, usize) {
        let (engine, functions) = (limits::engine().unwrap(), Arc::new(Functions::read(entry)));
        // On one thread the digests are always the same.
        let mut config = limits::config();
        config.parallel_compilation(false);
        let component = compile_with(engine, config, component.as_bytes(), functions.clone());
        let compiled = parse(functions.added().clone().into()).unwrap().len();
        functions.write(entry).unwrap();

        let mut store = Store::new(engine, ());
        store.set_epoch_deadline(u32::MAX.into());
        let instance = Linker::new(engine).instantiate(&mut store, &component.unwrap()).unwrap();
        let get = instance.get_typed_func::<(), (u32,)>(&mut store, "get").unwrap();
        (get.call(&mut store, ()).unwrap().0, compiled)
    }

    #[test]
    fn only_new_functions_are_compiled_and_only_a_sound_entry_serves() {
        let directory = tempfile::tempdir().unwrap();
        let entry = CacheEntry::for_functions(directory.path(), limits::engine().unwrap(), "0");
        let (answer, all) = run(&entry, &component("a", 0));
        assert!(answer == 97 && all > 1, "{answer}, {all}");
        assert_eq!(run(&entry, &component("b", 0)), (98, 0));
        assert_eq!(run(&entry, &component("b", 5)), (103, 1));
        assert_eq!(run(&entry, &component("c", 5)), (104, 0));

        let path = fs::read_dir(directory.path()).unwrap().next().unwrap().unwrap().path();
        let mut damaged = fs::read(&path).unwrap();
        damaged[100] ^= 1;
        fs::write(path, damaged).unwrap();
        assert_eq!(run(&entry, &component("c", 0)), (99, all));
    }
}
