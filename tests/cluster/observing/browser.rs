//! Runs a script that drives Chromium, and does to the application what the script orders.

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use weir_test_support::{Process, repository, wait_for};

/// The token with which scripts sign in.
pub const TOKEN: &str = "open-sesame";

/// Runs `script` against the instance at `address`. `obey` carries out each of its orders, and
/// returns the reply.
pub fn browse(script: &str, address: &str, mut obey: impl FnMut(&str) -> String) {
    let replies = TempDir::new().unwrap();
    let mut command = Command::new(repository().join("scripts/browser-tools"));
    command.arg("run").arg(format!("tests/cluster/observing/{script}"));
    command.env("WEIR_URL", format!("http://{address}")).env("WEIR_TOKEN", TOKEN);
    let mut browser = Process::spawn(command.env("REPLIES", replies.path()));
    for number in 0.. {
        let order = wait_for("the script's next order, or its end", || {
            let log = browser.log();
            let lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            let order = lines.filter_map(|line| line.strip_prefix("order: ")).nth(number);
            order.map(|it| Some(it.to_owned())).or(browser.exit_status().map(|_| None))
        });
        let Some(order) = order else { break };
        let partial = replies.path().join("partial");
        fs::write(&partial, obey(&order)).unwrap();
        fs::rename(partial, replies.path().join(number.to_string())).unwrap();
    }
    let report = browser.output();
    assert!(browser.wait_exit().success() && report.contains("# fail 0"), "{report}");
    println!("{report}");
}
