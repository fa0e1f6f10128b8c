//! The console in headless Chromium. `console.mjs` does the clicking and the asserting.

use std::process::Command;

use weir_test_support::{Process, Record, repository};

use super::NODES;
use crate::app::{App, numbered, ready, under_load};

#[test]
fn the_console_shows_a_running_application_and_keeps_records_as_text() {
    let app = App::new(2, &format!("http:\n  token: ${{TOKEN}}{NODES}"));
    let instance = ready(app.launch("a").env("TOKEN", "open-sesame").start());
    let markup = r#"{"html":"<img src=x onerror=alert(1)>","id":12345678901234567890}"#;
    let rows = (0..60).map(|number| Record::new(format!("row-{number:02}"), "{}"));
    app.send_to(&app.other, rows.chain([Record::new("<b>bold</b>", markup)]));
    under_load(app.broker, &app.input, 0, numbered, || {
        let mut browse = Command::new(repository().join("scripts/browser-tools"));
        browse.args(["run", "tests/cluster/observing/console.mjs"]);
        browse.env("WEIR_URL", format!("http://{}", instance.address()));
        let mut browser = Process::spawn(browse.env("WEIR_TOKEN", "open-sesame"));
        assert!(browser.wait_exit().success(), "{}", browser.output());
    });
}
