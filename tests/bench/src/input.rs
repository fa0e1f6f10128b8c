//! Generated input, the same on every run.

use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde::Serialize;
use weir_test_support::{Broker, Producer, Record, unwind_if_interrupted};

use crate::settings::COMPRESSION;

pub struct Input {
    pub name: &'static str,
    generate: fn(index: u64, &mut SmallRng) -> Record,
}

impl Input {
    pub fn write(&self, broker: &Broker, topic: &str, partitions: u16, records: u64) {
        eprintln!("Writing {records} records to {topic}");
        broker.create_topic(topic, partitions);
        let mut config = broker.client_config();
        config.set("compression.type", COMPRESSION).set("linger.ms", "100");
        config.set("batch.size", "131072");
        let producer = Producer::new(config);
        let mut random = SmallRng::seed_from_u64(1);
        for index in 0..records {
            unwind_if_interrupted();
            producer.send(topic, &(self.generate)(index, &mut random));
        }
        producer.flush();
    }
}

/// Bids with Nexmark's fields, keyed by auction.
pub const BIDS: Input = Input { name: "bids", generate: bid };

const AUCTIONS: u64 = 50_000;
/// These get half of all bids.
const HOT_AUCTIONS: u64 = 500;
const BIDDERS: u64 = 1_000_000;
const CHANNELS: [&str; 4] = ["web", "android", "ios", "partner"];
const FIRST_TIMESTAMP: i64 = 1_700_000_000_000;
const BIDS_PER_MILLISECOND: u64 = 10;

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

fn bid(index: u64, random: &mut SmallRng) -> Record {
    let candidates = if random.random_bool(0.5) { HOT_AUCTIONS } else { AUCTIONS };
    let auction = 100_000 + random.random_range(0..candidates);
    let channel = CHANNELS[random.random_range(0..CHANNELS.len())];
    let bid = Bid {
        auction,
        bidder: random.random_range(0..BIDDERS),
        price: random.random_range(100..10_000_000),
        channel,
        url: format!("https://auctions.example/items/{auction}?from={channel}"),
        date_time: FIRST_TIMESTAMP + (index / BIDS_PER_MILLISECOND).cast_signed(),
        extra: Alphanumeric.sample_string(random, 40),
    };
    let json = serde_json::to_vec(&bid).expect("a bid is JSON");
    Record::new(auction.to_string(), json).at(bid.date_time)
}
