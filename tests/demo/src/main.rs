//! `make demo`: the shop pipeline on a real Kafka broker, from orders to a live swap.

mod shop;
mod swap;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use jiff::Timestamp;
use weir_test_support::{
    Broker, Instance, Launch, Record, repository, run_interruptibly, unwind_if_interrupted,
    wait_for,
};

use crate::shop::{MIN_AMOUNT, Order};

const PIPELINE: &str = "plugins/shop/pipeline.yaml";
/// One partition keeps the orders in time order, however much faster than life they arrive.
const TOPICS: [&str; 5] =
    ["orders:1", "customers:2", "enriched-orders:2", "spend-5m:2", "shop-dead-letters:1"];
const COUNT_PATH: &str = "/v1/stores/order_counts/keys/alice";
const PAUSE_BETWEEN_ORDERS: Duration = Duration::from_millis(40);
const RECORDS_SHOWN: usize = 4;

fn main() -> ExitCode {
    run_interruptibly(|| {
        tour();
        heading("Done. Kafka and weir have stopped, and their data is deleted.");
        println!("   The whole application is {PIPELINE} and plugins/shop/src/lib.rs.");
        println!(
            "   To start your own: eval \"$(make -s env)\"; target/release/weir new my-app --lang rust"
        );
        ExitCode::SUCCESS
    })
}

fn tour() {
    let broker = start_kafka();
    let state = tempfile::tempdir().expect("a temporary directory");

    heading(&format!("2. Starting the pipeline: weir run {PIPELINE}"));
    let launch = Launch::new(repository().join(PIPELINE), broker.bootstrap(), state.path());
    let mut weir = launch.start();
    weir.wait_ready();
    println!("   weir is ready at http://{}", weir.address());

    let orders = shop::orders();
    send_orders(&broker, &orders);
    let large: Vec<&Order> = orders.iter().filter(|order| order.is_large()).collect();
    show_enriched(&broker, large.len());
    show_spend(&broker, &large);
    let counted = show_count(&weir, &large);
    swap::tour(&broker, &weir, state.path(), large.len(), counted);
    assert!(weir.terminate().success(), "weir did not stop cleanly");
}

fn start_kafka() -> Broker {
    heading("1. Starting Apache Kafka: weir broker (the first start downloads it)");
    let arguments: Vec<&str> = TOPICS.iter().flat_map(|topic| ["--topic", topic]).collect();
    let broker = Broker::start(&arguments);
    println!("   Kafka is ready at {}. The topic `customers` holds:", broker.bootstrap());
    let producer = broker.producer();
    for customer in shop::customers() {
        producer.send("customers", &customer);
        show(&customer);
    }
    producer.flush();
    broker
}

fn send_orders(broker: &Broker, orders: &[Order]) {
    heading(&format!(
        "3. Playing {} orders, a quarter of an hour's worth, into `orders`",
        orders.len()
    ));
    let producer = broker.producer();
    for (index, order) in orders.iter().map(Order::record).enumerate() {
        unwind_if_interrupted();
        producer.send("orders", &order);
        if index < RECORDS_SHOWN {
            show(&order);
        }
        thread::sleep(PAUSE_BETWEEN_ORDERS);
    }
    producer.flush();
    println!("     ... and {} more", orders.len() - RECORDS_SHOWN);
}

fn show_enriched(broker: &Broker, expected: usize) {
    heading(&format!(
        "4. `enriched-orders`: orders of {MIN_AMOUNT} or more, joined with their customers"
    ));
    let mut enriched = broker.wait_for_records("enriched-orders", expected);
    enriched.sort_by_key(|record| record.timestamp);
    enriched.iter().take(RECORDS_SHOWN).for_each(show);
    println!("     ... and {} more", enriched.len() - RECORDS_SHOWN);
}

fn show_spend(broker: &Broker, large: &[&Order]) {
    heading("5. `spend-5m`: each customer's total, written once as its 5-minute window closes");
    let open_window = large.iter().map(|order| order.window()).max();
    let closed = large.iter().filter(|order| Some(order.window()) != open_window);
    let expected: BTreeSet<_> = closed.map(|order| (order.window(), order.customer)).collect();
    let totals = broker.wait_for_records("spend-5m", expected.len());
    let line = |total: &Record| {
        let [start, end] = ["weir.window.start", "weir.window.end"].map(|name| clock(total, name));
        format!("     {start} to {end}  {:<6} {}", total.key_text(), total.json())
    };
    let mut lines: Vec<String> = totals.iter().map(line).collect();
    lines.sort();
    println!("{}", lines.join("\n"));
    println!("   The last window stays open until a later order moves time on.");
}

fn show_count(weir: &Instance, large: &[&Order]) -> usize {
    heading("6. Asking the running pipeline how many large orders alice has placed");
    let expected = large.iter().filter(|order| order.customer == "alice").count();
    let answer = wait_for("the store to hold every order", || {
        Some(weir.get(COUNT_PATH)).filter(|answer| answer.json()["value"] == expected)
    });
    println!("     $ curl http://{}{COUNT_PATH}", weir.address());
    println!("     {}", answer.body.trim());
    expected
}

fn heading(text: &str) {
    let styled = io::stdout().is_terminal() && env::var_os("NO_COLOR").is_none();
    let (bold, plain) = if styled { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
    println!("\n{bold}{text}{plain}");
}

fn show(record: &Record) {
    println!("     {:<8} {}", record.key_text(), record.json());
}

/// The time of day in a header of epoch milliseconds.
fn clock(record: &Record, header: &str) -> String {
    let milliseconds = record.header_text(header).and_then(|text| text.parse().ok());
    let time = milliseconds.and_then(|ms| Timestamp::from_millisecond(ms).ok());
    time.expect("a window bound in milliseconds").strftime("%H:%M").to_string()
}
