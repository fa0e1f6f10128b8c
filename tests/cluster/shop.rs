//! The shop pipeline, as it is in `plugins/shop`, killed again and again under load.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use weir_test_support::{Broker, Instance, Launch, Reader, Record, plugin, repository, wait_until};

use crate::app::{Restore, query, ready, restores, stop, under_load};

const PARTITIONS: u16 = 3;
const CUSTOMERS: usize = 40;
const WINDOW_MS: i64 = 300_000;
const FIRST_WINDOW: i64 = 1_700_000_100_000;
const KILLS: i64 = 4;
const KILL_THAT_WIPES: i64 = 2;

struct Order {
    customer: String,
    amount: i64,
    placed_at: i64,
}

/// A round's orders lie on both sides of one window boundary, closer together than the grace
/// period. So none is late, however the tasks interleave, and each round closes a window.
fn order(round: i64, number: usize) -> Order {
    Order {
        customer: format!("c{}", number % CUSTOMERS),
        amount: 50 + (number * 37 % 251) as i64,
        placed_at: FIRST_WINDOW + round * WINDOW_MS + (number * 7919 % 20_000) as i64 - 10_000,
    }
}

fn to_record(number: usize, order: &Order) -> Record {
    let Order { customer, amount, placed_at } = order;
    let value = json!({ "id": number, "customer": { "id": customer }, "amount": amount, "placed_at": placed_at });
    Record::new(format!("o{number}"), value.to_string())
}

struct Shop<'a> {
    broker: &'a Broker,
    /// The large orders sent so far, by number.
    large: BTreeMap<usize, Order>,
    next: usize,
    enriched: Reader<'a>,
    seen: usize,
}

impl<'a> Shop<'a> {
    fn open(broker: &'a Broker) -> Self {
        for topic in ["orders", "customers", "enriched-orders", "spend-5m", "shop-dead-letters"] {
            broker.create_topic(topic, PARTITIONS);
        }
        let producer = broker.producer();
        for customer in (0..CUSTOMERS).map(|number| format!("c{number}")) {
            let value = json!({ "name": customer.to_uppercase() }).to_string();
            producer.send("customers", &Record::new(customer, value).at(1));
        }
        producer.flush();
        Self {
            broker,
            large: BTreeMap::new(),
            next: 0,
            enriched: broker.reader("enriched-orders"),
            seen: 0,
        }
    }

    /// Sends orders while `work` runs, and then waits until all have been enriched.
    fn round(&mut self, round: i64, work: impl FnOnce(&mut Self)) {
        let (broker, first) = (self.broker, self.next);
        let make = |number| to_record(number, &order(round, number));
        self.next = under_load(broker, "orders", first, make, || work(self));
        let sent = (first..self.next).map(|number| (number, order(round, number)));
        self.large.extend(sent.filter(|(_, order)| order.amount >= 100));
        self.await_results(self.large.len().saturating_sub(self.seen));
    }

    fn await_results(&mut self, more: usize) {
        let wanted = self.seen + more;
        wait_until("enriched orders", || {
            self.seen += self.enriched.available().len();
            self.seen >= wanted
        });
    }

    fn assert_enriched_once(&self) {
        let mut found = Vec::new();
        for record in self.broker.read_committed("enriched-orders") {
            let (value, customer) = (record.json(), record.key_text());
            assert_eq!(
                value["customer"],
                json!({ "id": customer, "name": customer.to_uppercase() })
            );
            found.push(value["id"].as_u64().unwrap() as usize);
        }
        found.sort_unstable();
        assert!(
            found.iter().eq(self.large.keys()),
            "{} results of {}",
            found.len(),
            self.large.len()
        );
    }

    fn assert_spend_once(&self, closed_before: i64) {
        let mut totals = BTreeMap::<_, (i64, u64)>::new();
        for order in self.large.values() {
            let start = order.placed_at - order.placed_at % WINDOW_MS;
            let total = totals.entry((order.customer.clone(), start)).or_default();
            *total = (total.0 + order.amount, total.1 + 1);
        }
        let expected: Vec<(_, Value)> = (totals.into_iter())
            .filter(|((_, start), _)| start + WINDOW_MS < closed_before)
            .map(|(window, (amount, orders))| {
                (window, json!({ "amount": amount, "orders": orders }))
            })
            .collect();
        let results = self.broker.wait_for_records("spend-5m", expected.len());
        let mut found: Vec<_> = (results.iter())
            .map(|record| {
                let start: i64 = record.header_text("weir.window.start").unwrap().parse().unwrap();
                ((record.key_text().to_owned(), start), record.json())
            })
            .collect();
        found.sort_by(|one, other| one.0.cmp(&other.0));
        assert_eq!(found, expected);
    }

    fn assert_store_agrees(&self, instance: &Instance) {
        for customer in (0..CUSTOMERS).map(|number| format!("c{number}")) {
            let count = self.large.values().filter(|order| order.customer == customer).count();
            let answer = query(instance, &format!("/v1/stores/order_counts/keys/{customer}"));
            assert_eq!(answer["value"], json!(count), "for {customer}");
        }
    }
}

#[test]
fn every_result_appears_once_through_kills_and_a_lost_disk() {
    let (broker, directory) = (Broker::shared(), TempDir::new().unwrap());
    let (file, state) = (directory.path().join("pipeline.yaml"), directory.path().join("state"));
    fs::copy(repository().join("plugins/shop/pipeline.yaml"), &file).unwrap();
    fs::copy(plugin("shop"), directory.path().join("rules.wasm")).unwrap();
    let mut shop = Shop::open(broker);
    let launch = Launch::new(&file, broker.bootstrap(), &state);
    let mut instance = ready(launch.start());

    let starts = |restored: &[Restore]| {
        let mut starts: Vec<_> = restored.iter().map(|restore| restore.from).collect();
        starts.sort_unstable();
        starts
    };
    for round in 0..KILLS {
        let mut saved = Vec::new();
        shop.round(round, |shop| {
            shop.await_results(1500);
            // A stop saves the state, and a kill loses only what has come since.
            assert!(instance.terminate().success());
            instance = ready(launch.start());
            saved = starts(&restores(&instance.log(), "order_counts"));
            shop.await_results(200);
            instance.kill();
            if round == KILL_THAT_WIPES {
                fs::remove_dir_all(&state).unwrap();
            }
            instance = ready(launch.start());
            shop.await_results(200);
        });
        let restored = restores(&instance.log(), "order_counts");
        let replayed: u64 = restored.iter().map(|restore| restore.records).sum();
        if round == KILL_THAT_WIPES {
            assert!(restored.iter().all(|restore| restore.from == 0), "{restored:?}");
            assert!(replayed > 2 * CUSTOMERS as u64, "{restored:?}");
        } else {
            assert!(restored.iter().all(|restore| restore.from > 0), "{restored:?}");
            assert!(
                starts(&restored).iter().zip(&saved).all(|(now, then)| now >= then),
                "{restored:?}"
            );
        }
    }

    shop.assert_store_agrees(&instance);
    stop(instance);
    shop.assert_enriched_once();
    shop.assert_spend_once(FIRST_WINDOW + (KILLS - 1) * WINDOW_MS);
    assert!(broker.read_committed("shop-dead-letters").is_empty());
}
