//! A test fixture whose results change if any one record is lost or repeated.

use serde::{Deserialize, Serialize};
use weir::{Key, Processor, Record, Result, Retain, Store};

const RING_EVERY_MS: i64 = 200;

#[derive(Deserialize)]
struct Settings {
    release: u32,
}

#[derive(Deserialize)]
struct Entry {
    /// No two entries have the same.
    n: u64,
    #[serde(default)]
    bytes: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct Total {
    count: u64,
    sum: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Hoard {
    total: Total,
    ballast: String,
}

#[weir::plugin]
mod ledger {
    /// Shows which deployment handled the record.
    #[map]
    fn stamp(settings: &Settings) -> Record {
        Record::unchanged().header("release", settings.release.to_string())
    }

    /// Also depends on the order of the entries.
    #[aggregator]
    fn chain(digest: &mut u32, entry: Entry) {
        *digest = digest.wrapping_mul(31).wrapping_add(entry.n as u32 + 1);
    }

    #[aggregator]
    fn total((count, sum): &mut (u64, u64), entry: Entry) {
        (*count, *sum) = (*count + 1, *sum + entry.n);
    }

    #[subtract(total)]
    fn retract((count, sum): &mut (u64, u64), entry: Entry) -> Retain {
        (*count, *sum) = (*count - 1, *sum - entry.n);
        if *count == 0 { Retain::Delete } else { Retain::Keep }
    }

    /// Gives what `total` gives. Its sum is stored doubled, so a value that is migrated never, or
    /// twice, shows.
    #[aggregator(version = 1)]
    fn later_total(total: &mut Total, entry: Entry) {
        *total = Total { count: total.count + 1, sum: total.sum + 2 * entry.n };
    }

    #[finish(later_total)]
    fn halve(total: &Total) -> (u64, u64) {
        (total.count, total.sum / 2)
    }

    #[migrate(later_total)]
    fn double(_version: u32, (count, sum): (u64, u64)) -> Total {
        Total { count, sum: 2 * sum }
    }

    /// Grows by each entry's `bytes`.
    #[aggregator]
    fn hoard(hoard: &mut Hoard, entry: Entry) {
        hoard.total = Total { count: hoard.total.count + 1, sum: hoard.total.sum + entry.n };
        hoard.ballast += &"x".repeat(entry.bytes);
    }

    #[finish(hoard)]
    fn weigh(hoard: &Hoard) -> (u64, u64, usize) {
        (hoard.total.count, hoard.total.sum, hoard.ballast.len())
    }

    /// Turns the key's alarm on or off.
    #[processor]
    fn alarm(on: bool, processor: &Processor) -> Result {
        let timer = processor.timer("ring");
        if on { timer.set_wall_clock(processor.wall_time()) } else { timer.cancel() }
    }

    /// Emits 1, 2, 3, ... by the clock alone.
    #[timer(alarm)]
    fn ring(Key(key): Key<&str>, rung: Store<String, u64>, processor: &Processor) -> Result {
        let count = rung.get(key)?.unwrap_or(0) + 1;
        rung.put(key, &count)?;
        processor.timer("ring").set_wall_clock(processor.wall_time() + RING_EVERY_MS)?;
        processor.emit(Record::new(count))
    }
}
