//! The functions of the workloads in `tests/bench`. The Kafka Streams peer has their twins.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Bid {
    auction: u64,
    bidder: u64,
    price: u64,
    channel: String,
    url: String,
    date_time: i64,
    extra: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Summary {
    bids: u64,
    total: u64,
    highest: u64,
    leader: u64,
}

#[weir::plugin]
mod bench {
    #[map_values]
    fn to_euros(bid: Bid) -> Bid {
        Bid { price: bid.price * 908 / 1000, ..bid }
    }

    #[aggregator]
    fn summarize(summary: &mut Summary, bid: Bid) {
        summary.bids += 1;
        summary.total += bid.price;
        if bid.price > summary.highest {
            summary.highest = bid.price;
            summary.leader = bid.bidder;
        }
    }
}
