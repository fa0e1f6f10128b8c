//! What tumbling windows over each auction's bids must hold, worked out from the input alone.

use std::collections::HashMap;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rdkafka::Message;
use serde::Deserialize;
use weir_test_support::{Broker, unwind_if_interrupted};

use crate::events::{self, Generate};
use crate::job::Job;

/// As `pipelines/regrouped-window.yaml` has it.
const WINDOW_MS: i64 = 10_000;

/// By auction and window start.
pub type Windows = HashMap<(u64, i64), Totals>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Totals {
    pub bids: u64,
    pub total: u64,
}

/// How a run's last results compare with its input. Both shares are 1 if they are right.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Accuracy {
    pub windows_right: f64,
    pub bids_counted: f64,
}

impl Accuracy {
    pub const EXACT: Self = Self { windows_right: 1.0, bids_counted: 1.0 };

    /// For a job on `pipelines/regrouped-window.yaml` that has processed this many records.
    pub fn of_output(broker: &Broker, job: &Job<'_>, records: u64) -> Self {
        let mut found = Windows::new();
        broker.reader(&job.output()).catch_up(|message| {
            unwind_if_interrupted();
            let (auction, start) =
                message.key().and_then(<[u8]>::split_last_chunk).expect("a windowed key");
            let auction = serde_json::from_slice(auction).expect("an auction");
            let totals = serde_json::from_slice(message.payload().expect("a value"));
            found.insert((auction, i64::from_be_bytes(*start)), totals.expect("totals"));
        });
        Self::of(&found, &of_input(job.workload.generate, records, WINDOW_MS))
    }

    fn of(found: &Windows, expected: &Windows) -> Self {
        let right = expected.iter().filter(|(window, totals)| found.get(window) == Some(totals));
        let bids = |windows: &Windows| windows.values().map(|it| it.bids).sum::<u64>() as f64;
        Self {
            windows_right: right.count() as f64 / expected.len().max(found.len()) as f64,
            bids_counted: bids(found) / bids(expected),
        }
    }
}

pub fn of_input(generate: Generate, records: u64, window_ms: i64) -> Windows {
    #[derive(Deserialize)]
    struct Bid {
        auction: u64,
        price: u64,
    }

    let (mut windows, mut random) = (Windows::new(), SmallRng::seed_from_u64(events::SEED));
    for index in 0..records {
        unwind_if_interrupted();
        let value = generate(index, &mut random).1.value.expect("a value");
        let Bid { auction, price } = serde_json::from_slice(&value).expect("a bid");
        let start = events::timestamp(index) / window_ms * window_ms;
        let totals = windows.entry((auction, start)).or_default();
        totals.bids += 1;
        totals.total += price;
    }
    windows
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each pair is an auction and its bids, at a price of 1.
    fn windows(auctions: &[(u64, u64)]) -> Windows {
        auctions.iter().map(|&(id, bids)| ((id, 0), Totals { bids, total: bids })).collect()
    }

    #[test]
    fn a_window_that_is_short_missing_or_surplus_is_not_right() {
        let expected = windows(&[(1, 6), (2, 2)]);
        let shares = |found: &[(u64, u64)]| {
            let accuracy = Accuracy::of(&windows(found), &expected);
            (accuracy.windows_right, accuracy.bids_counted)
        };
        assert_eq!(Accuracy::of(&expected, &expected), Accuracy::EXACT);
        assert_eq!(shares(&[(1, 2), (2, 2)]), (0.5, 0.5));
        assert_eq!(shares(&[(1, 6)]), (0.5, 0.75));
        assert_eq!(shares(&[(1, 6), (2, 2), (3, 0), (4, 0)]), (0.5, 1.0));
    }
}
