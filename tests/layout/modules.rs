//! No module of the host depends on a sibling that depends on it, however indirectly.
//!
//! A module may use what its parent defines, since that is how one type is spread over files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use weir_test_support::repository;

/// A module's or an item's path from its crate's root.
type ItemPath = Vec<String>;

/// The tokens of each module, without comments and without its tests.
type Modules = BTreeMap<ItemPath, Vec<String>>;

fn read_modules(directory: &Path, parent: &[String], modules: &mut Modules) {
    for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let child = [parent, &[name.to_owned()]].concat();
        if matches!(name, "tests" | "simulation" | "main") {
            continue;
        } else if path.is_dir() {
            read_modules(&path, &child, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let own = if matches!(name, "mod" | "lib") { parent.to_vec() } else { child };
            modules.insert(own, tokens(&fs::read_to_string(path).unwrap()));
        }
    }
}

fn tokens(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    let spaced = code.map(|line| line.split("//").next().unwrap()).flat_map(|line| {
        let spaced = line.chars().map(|c| match c {
            _ if c.is_alphanumeric() || c == '_' => c.to_string(),
            _ => format!(" {c} "),
        });
        [spaced.collect::<String>().replace(" :  : ", " :: "), " ".into()]
    });
    spaced.collect::<String>().split_whitespace().map(str::to_owned).collect()
}

/// Expands a path, or a tree such as `a::{b, c::d}`, and returns the tokens that follow it.
fn expand<'a>(tokens: &'a [String], prefix: &[String], paths: &mut Vec<ItemPath>) -> &'a [String] {
    let mut path = prefix.to_vec();
    match tokens.first().map(String::as_str) {
        Some("{") => {
            let mut rest = tokens;
            while rest[0] != "}" && rest[1] != "}" {
                rest = expand(&rest[1..], prefix, paths);
                rest = if rest[0] == "as" { &rest[2..] } else { rest };
            }
            return &rest[if rest[0] == "}" { 1 } else { 2 }..];
        }
        Some("crate") => path.clear(),
        Some("super") => drop(path.pop()),
        Some("self") => {}
        _ => path.push(tokens[0].clone()),
    }
    if tokens.get(1).is_some_and(|next| next == "::") {
        return expand(&tokens[2..], &path, paths);
    }
    paths.push(path);
    &tokens[1..]
}

/// Each path into its own crate that a module names.
fn paths_in(module: &[String], modules: &Modules) -> Vec<ItemPath> {
    let tokens = &modules[module];
    let mut paths = Vec::new();
    for (index, window) in tokens.windows(3).enumerate() {
        let is_child = modules.contains_key(&[module, &window[1..2]].concat());
        let is_root = matches!(&*window[1], "crate" | "super" | "self") || is_child;
        if is_root && window[0] != "::" && window[2] == "::" {
            expand(&tokens[index + 1..], module, &mut paths);
        }
    }
    paths
}

/// The module that defines what `path` names, following what ancestors import or export.
fn home(path: &[String], modules: &Modules) -> ItemPath {
    let length = (0..=path.len()).rfind(|&length| modules.contains_key(&path[..length])).unwrap();
    let (module, item) = path.split_at(length);
    let mut imports = paths_in(module, modules).into_iter();
    match imports.find(|it| it.last() == item.first() && it[..it.len() - 1] != *module) {
        Some(import) => home(&import, modules),
        None => module.to_vec(),
    }
}

fn cycles(modules: &Modules) -> BTreeSet<String> {
    // Between the two siblings in which the user and the used lie, with an example.
    let mut edges = BTreeMap::new();
    for module in modules.keys() {
        for path in paths_in(module, modules) {
            let used = home(&path, modules);
            if let Some(split) = module.iter().zip(&used).position(|(a, b)| a != b) {
                let edge = (module[..=split].to_vec(), used[..=split].to_vec());
                edges.entry(edge).or_insert(format!(
                    "{} uses {}",
                    module.join("::"),
                    path.join("::")
                ));
            }
        }
    }
    let reaches = |from: &ItemPath, to: &ItemPath| {
        let mut seen = BTreeSet::new();
        let mut next = vec![from];
        while let Some(module) = next.pop() {
            let used = edges.keys().filter(|edge| edge.0 == *module).map(|edge| &edge.1);
            next.extend(used.filter(|&used| seen.insert(used)));
        }
        seen.contains(to)
    };
    edges.iter().filter(|((from, to), _)| reaches(to, from)).map(|(_, why)| why.clone()).collect()
}

#[test]
fn modules_form_no_cycle() {
    let mut found = BTreeMap::new();
    for directory in repository().join("host").read_dir().unwrap().map(Result::unwrap) {
        let mut modules = Modules::new();
        read_modules(&directory.path().join("src"), &[], &mut modules);
        found.insert(directory.file_name(), cycles(&modules));
    }
    found.retain(|_, cycles| !cycles.is_empty());
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_cycle_is_found_through_a_nested_module_and_an_export() {
    let with = |last: &str| {
        let files = [
            ("", "mod a; mod b; pub use a::{inner::Thing};"),
            ("a", "mod inner; use self::inner::Thing;"),
            ("a inner", "use crate::{b::{self, Other as Another}};"),
            ("b", last),
        ];
        let module = |path: &str| path.split_whitespace().map(str::to_owned).collect();
        cycles(&files.map(|(path, source)| (module(path), tokens(source))).into())
    };
    assert!(with("// use crate::Thing;").is_empty());
    assert!(with("fn f(_: crate::Thing) {}").contains("b uses Thing"));
}
