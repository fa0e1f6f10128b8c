//! What WASI gives a guest, and what it withholds.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use weir_engine::guest::{Trap, TrapKind};

use crate::harness::{Bench, config, texts};

fn answer(bench: &mut Bench, value: &str) -> Value {
    texts(&bench.map_values(&[value]).unwrap().result)[0].parse().unwrap()
}

#[test]
fn there_are_no_files_sockets_or_variables() {
    let seen = answer(&mut Bench::start(config("system"), "look_around"), "0");
    let nothing =
        json!({"variables": [], "arguments": [], "directories": 0, "tcp": false, "udp": false});
    assert_eq!(seen, nothing);
}

#[test]
fn there_are_clocks_and_random_numbers() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let look = || answer(&mut Bench::start(config("system"), "clock_and_dice"), "0");
    let (before, first, second) = (now(), look(), look());
    assert!((before..=now()).contains(&first[0].as_u64().unwrap()), "{first}");
    assert_ne!(first[1], second[1]);
    assert!(answer(&mut Bench::start(config("system"), "sleep"), "30").as_u64().unwrap() >= 30);
}

#[test]
fn a_sleep_ends_at_the_timeout() {
    let mut plugin = config("system");
    plugin.limits.timeout = Duration::from_secs(1);
    let mut bench = Bench::start(plugin, "sleep");
    assert_eq!(bench.map_values(&["86400000"]).unwrap_err().kind, TrapKind::TimedOut);
    assert!(answer(&mut bench, "0").is_u64());
}

#[test]
fn stderr_explains_a_crash() {
    let trap =
        Bench::start(config("system"), "abort").map_values(&["\"out of luck\""]).unwrap_err();
    assert_eq!(trap, Trap::crashed("out of luck"));
}
