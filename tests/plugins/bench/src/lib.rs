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

#[derive(Serialize, Deserialize)]
struct Auction {
    id: u64,
    item_name: String,
    description: String,
    initial_bid: u64,
    reserve: u64,
    date_time: i64,
    expires: i64,
    seller: u64,
    category: u64,
}

#[derive(Serialize, Deserialize)]
struct Person {
    id: u64,
    name: String,
    email_address: String,
    credit_card: String,
    city: String,
    state: String,
    date_time: i64,
}

#[derive(Serialize)]
struct Offer {
    auction: u64,
    bidder: u64,
    price: u64,
    item_name: String,
    category: u64,
    meets_reserve: bool,
}

#[derive(Serialize)]
struct Listing {
    auction: u64,
    category: u64,
    name: String,
    city: String,
    state: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Visit {
    bids: u64,
    total: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Summary {
    bids: u64,
    total: u64,
    highest: u64,
    leader: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Totals {
    bids: u64,
    total: u64,
    highest: u64,
}

#[weir::plugin]
mod bench {
    #[map_values]
    fn to_euros(bid: Bid) -> Bid {
        Bid { price: bid.price * 908 / 1000, ..bid }
    }

    #[map_values]
    fn pass(value: &[u8]) -> &[u8] {
        value
    }

    #[filter]
    fn is_watched(bid: Bid) -> bool {
        bid.auction.is_multiple_of(123)
    }

    #[flat_map]
    fn words(line: &str) -> impl Iterator<Item = (&str, u32)> {
        line.split(' ').map(|word| (word, 1))
    }

    #[joiner]
    fn offer(bid: Bid, auction: Auction) -> Offer {
        Offer {
            auction: auction.id,
            bidder: bid.bidder,
            price: bid.price,
            item_name: auction.item_name,
            category: auction.category,
            meets_reserve: bid.price >= auction.reserve,
        }
    }

    #[key]
    fn seller(auction: Auction) -> String {
        auction.seller.to_string()
    }

    #[joiner]
    fn listing(auction: Auction, Person { name, city, state, .. }: Person) -> Listing {
        Listing { auction: auction.id, category: auction.category, name, city, state }
    }

    #[aggregator]
    fn visit(visit: &mut Visit, bid: &Bid) {
        visit.bids += 1;
        visit.total += bid.price;
    }

    #[merge(visit)]
    fn merge_visits(visit: &mut Visit, other: Visit) {
        visit.bids += other.bids;
        visit.total += other.total;
    }

    #[aggregator]
    fn totals(totals: &mut Totals, bid: &Bid) {
        totals.bids += 1;
        totals.total += bid.price;
        totals.highest = totals.highest.max(bid.price);
    }

    #[aggregator]
    fn summarize(summary: &mut Summary, bid: &Bid) {
        summary.bids += 1;
        summary.total += bid.price;
        if bid.price > summary.highest {
            summary.highest = bid.price;
            summary.leader = bid.bidder;
        }
    }
}
