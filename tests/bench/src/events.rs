//! Generated events with the fields of the Nexmark benchmark, the same on every run.

use rand::RngExt;
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::SmallRng;
use serde::Serialize;
use weir_test_support::Record;

/// Makes the event with this index: the name of its input, and its record without a timestamp.
pub type Generate = fn(index: u64, &mut SmallRng) -> (&'static str, Record);

pub const BIDS: &str = "bids";
pub const AUCTIONS: &str = "auctions";
pub const PEOPLE: &str = "people";
pub const LINES: &str = "lines";

pub const SEED: u64 = 1;
pub const EVENTS_PER_MILLISECOND: u64 = 10;
pub const MANY_BIDDERS: u64 = 10_000_000;
/// How many events of [`auctions_then_bids`] are auctions.
pub const AUCTIONS_FIRST: u64 = OPEN_AUCTIONS + 1000 * EVENTS_PER_MILLISECOND;

const FIRST_TIMESTAMP: i64 = 1_700_000_000_000;
const FIRST_ID: u64 = 100_000;
const OPEN_AUCTIONS: u64 = 50_000;
/// These get half of all bids.
const HOT_AUCTIONS: u64 = 500;
const BIDDERS: u64 = 1_000_000;
const CHANNELS: [&str; 4] = ["web", "android", "ios", "partner"];
const STATES: [&str; 6] = ["AZ", "CA", "ID", "OR", "WA", "WY"];

pub fn timestamp(index: u64) -> i64 {
    FIRST_TIMESTAMP + (index / EVENTS_PER_MILLISECOND).cast_signed()
}

pub fn bids_by_auction(index: u64, random: &mut SmallRng) -> (&'static str, Record) {
    let auction = open_auction(random);
    (BIDS, keyed(auction, &bid(index, auction, random.random_range(0..BIDDERS), random)))
}

/// About 20,000 bidders are present at a time, and each places about 50 bids before leaving.
pub fn bids_by_visitor(index: u64, random: &mut SmallRng) -> (&'static str, Record) {
    let bidder = index / 50 + random.random_range(0..20_000);
    (BIDS, keyed(bidder, &bid(index, open_auction(random), bidder, random)))
}

/// Every bidder once, in a scattered order, and from then on any of them.
pub fn bids_by_many(index: u64, random: &mut SmallRng) -> (&'static str, Record) {
    const COPRIME_STRIDE: u64 = 6_180_339;
    let bidder = match index {
        ..MANY_BIDDERS => index * COPRIME_STRIDE % MANY_BIDDERS,
        _ => random.random_range(0..MANY_BIDDERS),
    };
    (BIDS, keyed(bidder, &bid(index, open_auction(random), bidder, random)))
}

/// Every bid has a bidder of its own, in a scattered order.
pub fn bids_for_one_auction(index: u64, random: &mut SmallRng) -> (&'static str, Record) {
    let bidder = (index as u32).wrapping_mul(0x9e37_79b1).into();
    (BIDS, keyed(FIRST_ID, &bid(index, FIRST_ID, bidder, random)))
}

/// The table is whole a second before the first bid, so the results do not depend on a race.
pub fn auctions_then_bids(index: u64, random: &mut SmallRng) -> (&'static str, Record) {
    if index >= AUCTIONS_FIRST {
        return bids_by_auction(index, random);
    }
    let id = FIRST_ID + index % OPEN_AUCTIONS;
    (AUCTIONS, keyed(id, &auction(index, id, random.random_range(0..BIDDERS), random)))
}

/// A new auction for every 15 bids, each of which is for one of the last 1,000 auctions.
pub fn auctions_among_bids(index: u64, random: &mut SmallRng) -> (&'static str, Record) {
    let (newest, someone) = (FIRST_ID + index / 16, random.random_range(0..BIDDERS));
    if index.is_multiple_of(16) {
        return (AUCTIONS, keyed(newest, &auction(index, newest, someone, random)));
    }
    let id = newest - random.random_range(0..1000);
    (BIDS, keyed(id, &bid(index, id, someone, random)))
}

/// A new person for every 3 auctions, each of which is sold by one of the last 1,000 people.
pub fn people_among_auctions(index: u64, random: &mut SmallRng) -> (&'static str, Record) {
    let newest = FIRST_ID + index / 4;
    if index.is_multiple_of(4) {
        return (PEOPLE, keyed(newest, &person(index, newest, random)));
    }
    let (id, seller) = (FIRST_ID + index, newest - random.random_range(0..1000));
    (AUCTIONS, keyed(id, &auction(index, id, seller, random)))
}

/// Ten words of 50,000, where the word of rank N has a chance of about 1/N, as in real text.
pub fn lines(index: u64, random: &mut SmallRng) -> (&'static str, Record) {
    let words = [(); 10].map(|()| word(50_000_f64.powf(random.random()) as u64));
    (LINES, Record::new(index.to_string(), words.join(" ")))
}

fn word(rank: u64) -> String {
    let syllables = std::iter::successors(Some(rank), |rest| (*rest >= 100).then_some(rest / 100));
    let letters = syllables.flat_map(|rest| {
        [b"bcdfghjklmnpqrstvwxz"[(rest % 20) as usize], b"aeiou"[(rest / 20 % 5) as usize]]
    });
    letters.map(char::from).collect()
}

fn open_auction(random: &mut SmallRng) -> u64 {
    let candidates = if random.random_bool(0.5) { HOT_AUCTIONS } else { OPEN_AUCTIONS };
    FIRST_ID + random.random_range(0..candidates)
}

fn keyed(id: u64, value: &impl Serialize) -> Record {
    Record::new(id.to_string(), serde_json::to_vec(value).expect("an event is JSON"))
}

#[derive(Serialize)]
struct Bid {
    auction: u64,
    bidder: u64,
    price: u64,
    channel: &'static str,
    url: String,
    date_time: i64,
    extra: String,
}

fn bid(index: u64, auction: u64, bidder: u64, random: &mut SmallRng) -> Bid {
    let channel = CHANNELS[random.random_range(0..CHANNELS.len())];
    Bid {
        auction,
        bidder,
        price: random.random_range(100..10_000_000),
        channel,
        url: format!("https://auctions.example/items/{auction}?from={channel}"),
        date_time: timestamp(index),
        extra: Alphanumeric.sample_string(random, 40),
    }
}

#[derive(Serialize)]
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

fn auction(index: u64, id: u64, seller: u64, random: &mut SmallRng) -> Auction {
    let initial_bid = random.random_range(100..1_000_000);
    Auction {
        id,
        item_name: Alphanumeric.sample_string(random, 20),
        description: Alphanumeric.sample_string(random, 100),
        initial_bid,
        reserve: initial_bid * 2,
        date_time: timestamp(index),
        expires: timestamp(index) + 600_000,
        seller,
        category: random.random_range(10..15),
    }
}

#[derive(Serialize)]
struct Person {
    id: u64,
    name: String,
    email_address: String,
    credit_card: String,
    city: String,
    state: &'static str,
    date_time: i64,
}

fn person(index: u64, id: u64, random: &mut SmallRng) -> Person {
    Person {
        id,
        name: format!("customer {id}"),
        email_address: format!("{id}@auctions.example"),
        credit_card: Alphanumeric.sample_string(random, 19),
        city: word(random.random_range(10_000..10_500)),
        state: STATES[random.random_range(0..STATES.len())],
        date_time: timestamp(index),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    #[test]
    fn each_rank_has_a_word_of_its_own() {
        assert_eq!((1..50_000).map(super::word).collect::<HashSet<_>>().len(), 49_999);
    }
}
