//! Replaces the running code while alice goes on ordering.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use weir_test_support::{
    Broker, Instance, Process, plugin, repository, unwind_if_interrupted, wait_for, weir_binary,
};

use crate::shop::Order;
use crate::{COUNT_PATH, PAUSE_BETWEEN_ORDERS, PIPELINE, heading, show};

/// Before and after the switch.
const RECORDS_SHOWN: usize = 2;
/// A minute's worth, should the deployment take that long.
const MOST_ORDERS: usize = 1500;

/// `enriched` orders have been written so far, `counted` of them alice's.
pub fn tour(broker: &Broker, weir: &Instance, directory: &Path, enriched: usize, counted: usize) {
    heading(
        "7. Previewing plugins/loyalty, which awards points, and swapping it in while alice orders",
    );
    let (producer, mut sent) = (broker.producer(), 0);
    let mut order = || {
        unwind_if_interrupted();
        if sent < MOST_ORDERS {
            sent += 1;
            producer.send("orders", &Order::alice_again(sent as i64).record());
        }
        thread::sleep(PAUSE_BETWEEN_ORDERS);
    };
    (0..RECORDS_SHOWN).for_each(|_| order());
    broker.wait_for_records("enriched-orders", enriched + RECORDS_SHOWN);
    let file = write_edited(directory);
    let mut run = |name: &str, options: &[&str], status: i32| {
        println!("     $ weir {name} pipeline.yaml {}", options.join(" "));
        let mut command = Command::new(weir_binary());
        command.arg(name).arg(&file).args(options).env("KAFKA_BOOTSTRAP", broker.bootstrap());
        let mut command = Process::spawn(&mut command);
        while command.exit_status().is_none() {
            order();
        }
        assert_eq!(command.wait_exit().code(), Some(status), "{}", command.log());
        command
            .output()
            .lines()
            .filter(|line| !line.is_empty())
            .for_each(|line| println!("     {line}"));
    };
    run("diff", &["--wait", "1s", "--examples", "1"], 1);
    run("deploy", &[], 0);
    for _ in 0..RECORDS_SHOWN {
        sent += 1;
        producer.send("orders", &Order::alice_again(sent as i64).record());
    }
    producer.flush();

    heading("8. The same process has changed code between two orders, and kept counting");
    let mut records = broker.wait_for_records("enriched-orders", enriched + sent);
    records.sort_by_key(|record| record.timestamp);
    let switch = records.partition_point(|record| record.json()["points"].is_null());
    records[switch - RECORDS_SHOWN..switch + RECORDS_SHOWN].iter().for_each(show);
    let count = wait_for("the store to hold every order", || {
        Some(weir.get(COUNT_PATH).json()["value"].clone()).filter(|count| *count == counted + sent)
    });
    println!(
        "   alice had {counted} large orders and placed {sent} more. Her count is now {count}."
    );
}

fn write_edited(directory: &Path) -> PathBuf {
    let file = directory.join("pipeline.yaml");
    let loyalty = format!("plugins:\n  loyalty: {{ path: {:?} }}", plugin("loyalty"));
    let edited = (fs::read_to_string(repository().join(PIPELINE)).expect("the shop's pipeline"))
        .replace("path: rules.wasm", &format!("path: {:?}", plugin("shop")))
        .replace("plugins:", &loyalty)
        .replace("rules.enrich", "loyalty.enrich");
    fs::write(&file, edited).expect("a temporary file");
    file
}
