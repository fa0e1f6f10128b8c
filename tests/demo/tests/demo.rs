//! Runs the demo with the `weir` binary that was built beside it.

use std::net::TcpStream;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;
use weir_test_support::Process;

fn start_demo() -> (Process, TempDir) {
    let temporary = TempDir::new().unwrap();
    let mut command = Command::new(env::var_os("CARGO_BIN_EXE_weir-demo").unwrap());
    (Process::spawn(command.env("TMPDIR", temporary.path())), temporary)
}

#[track_caller]
fn assert_nothing_is_left(demo: &Process, temporary: &TempDir) {
    let output = demo.output();
    let port = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    let ports: Vec<u16> =
        output.split("ready at ").filter_map(|it| port(it.split_once("0.1:")?.1)).collect();
    assert_eq!(ports.len(), 2, "{output}");
    for port in ports {
        assert!(TcpStream::connect(("127.0.0.1", port)).is_err(), "port {port} is still open");
    }
    assert_eq!(fs::read_dir(temporary).unwrap().count(), 0);
}

#[test]
fn shows_enriched_orders_windowed_spend_a_query_and_a_live_swap() {
    let (mut demo, temporary) = start_demo();
    assert!(demo.wait_exit().success());
    let output = demo.output().split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        r#"alice {"customer":{"id":"alice","tier":"gold"},"amount":168,"#,
        r#"bob {"customer":{"id":"bob","tier":"silver"},"amount":323,"#,
        "... and 44 more",
        concat!(
            r#"closes 10:00 to 10:05 alice {"amount":1579,"orders":8} "#,
            r#"10:00 to 10:05 bob {"amount":1076,"orders":4} "#,
            r#"10:00 to 10:05 carol {"amount":781,"orders":4} "#,
            r#"10:05 to 10:10 alice {"amount":1847,"orders":8} "#,
            r#"10:05 to 10:10 bob {"amount":1050,"orders":6} "#,
            r#"10:05 to 10:10 carol {"amount":633,"orders":3} The last window"#,
        ),
        r#"/keys/alice {"key":"alice","value":22,"#,
        "value.points: absent -> ",
        "They differ. $ weir deploy",
        "added loyalty.enrich removed rules.enrich",
        "kept order_counts",
        "Deployment 2 runs on 1 instance.",
    ] {
        assert!(output.contains(expected), "expected {expected} in:\n{}", demo.output());
    }
    let (_, swap) = output.split_once("and kept counting").unwrap();
    let has_points = swap.split("alice {").skip(1).map(|order| order.contains("points"));
    assert!(has_points.eq([false, false, true, true]), "{swap}");
    let (_, count) = swap.split_once("alice had").unwrap();
    let numbers = count.split([' ', '.']).filter_map(|word| word.parse::<u32>().ok());
    let [22, more, now, ..] = Vec::from_iter(numbers)[..] else { panic!("{count}") };
    assert_eq!(now, 22 + more);
    assert_nothing_is_left(&demo, &temporary);
}

#[test]
fn cleans_up_after_ctrl_c() {
    let (mut demo, temporary) = start_demo();
    demo.wait_for("weir to start", |demo| demo.output().contains("weir is ready").then_some(()));
    demo.signal(libc::SIGINT);
    assert_eq!(demo.wait_exit().code(), Some(130));
    assert_eq!(demo.log(), "");
    assert_nothing_is_left(&demo, &temporary);
}
