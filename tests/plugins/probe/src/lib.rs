//! A test fixture that shows which settings it runs with, and misbehaves on request.

use std::hint::black_box;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Settings {
    #[serde(default)]
    tag: Value,
}

#[derive(Serialize)]
struct Tagged<'a> {
    tag: &'a Value,
    value: &'a RawValue,
}

#[weir::plugin]
mod probe {
    #[map_values]
    fn tag<'a>(value: &'a RawValue, settings: &'a Settings) -> Tagged<'a> {
        Tagged { tag: &settings.tag, value }
    }

    #[map_values]
    fn misbehave(value: &RawValue) -> weir::Result<&RawValue> {
        obey(value).map(|()| value)
    }

    /// Gives a value the type that its `id` names.
    #[map]
    fn retype(value: Value) -> weir::Record {
        weir::Record::unchanged().header("weir.type", value["id"].as_str().unwrap_or_default())
    }

    /// Counts the values that behave. It counts first, so that a failure has something to undo.
    #[aggregator]
    fn count_behaved(count: &mut u64, value: &RawValue) -> weir::Result {
        *count += 1;
        obey(value)
    }

    /// Two large enough values overflow it.
    #[aggregator]
    fn sum(sum: &mut f64, value: f64) {
        *sum += value;
    }
}

/// Does what the field `do` says.
fn obey(value: &RawValue) -> weir::Result {
    #[derive(Deserialize)]
    struct Request {
        r#do: String,
    }
    let request = serde_json::from_str(value.get()).ok().filter(|_| value.get().starts_with('{'));
    match request.map(|Request { r#do }| r#do).as_deref() {
        Some("error") => return Err("asked to fail".into()),
        Some("panic") => panic!("asked to panic"),
        Some("spin") => while black_box(true) {},
        Some("grow") => loop {
            black_box(Vec::<u8>::with_capacity(1 << 20).leak());
        },
        Some("recurse") => drop(black_box(recurse(0))),
        _ => {}
    }
    Ok(())
}

#[inline(never)]
fn recurse(depth: u64) -> Vec<u64> {
    if black_box(true) { black_box(recurse(depth + 1)) } else { vec![depth] }
}
