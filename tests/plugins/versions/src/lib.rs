//! A test fixture with one count in three state versions, as successive deployments would have it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir::Result;

#[derive(Deserialize)]
struct Settings {
    #[serde(default)]
    shift: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct Tens {
    tens: u64,
}

#[weir::plugin]
mod versions {
    #[aggregator]
    fn plain(count: &mut u64) {
        *count += 1;
    }

    #[aggregator(version = 1)]
    fn in_tens(count: &mut Tens) {
        count.tens += 10;
    }

    #[finish(in_tens)]
    fn from_tens(count: &Tens) -> u64 {
        count.tens / 10
    }

    #[migrate(in_tens)]
    fn to_tens(version: u32, count: u64) -> Result<Tens> {
        if version == 0 { Ok(Tens { tens: count * 10 }) } else { Err("a newer version".into()) }
    }

    #[aggregator(version = 2)]
    fn in_strokes(strokes: &mut String) {
        strokes.push('|');
    }

    #[finish(in_strokes)]
    #[expect(clippy::ptr_arg, reason = "it takes the accumulator's own type")]
    fn from_strokes(strokes: &String) -> usize {
        strokes.len()
    }

    #[migrate(in_strokes)]
    fn to_strokes(version: u32, stored: Value) -> Result<String> {
        let count = match version {
            0 => stored.as_u64(),
            1 => stored["tens"].as_u64().map(|tens| tens / 10),
            _ => None,
        };
        Ok("|".repeat(count.ok_or("not the value of that version")? as usize))
    }

    #[partitioner]
    fn by_length(key: &str, partitions: u32, settings: &Settings) -> u32 {
        (key.len() as u32 + settings.shift) % partitions
    }
}
