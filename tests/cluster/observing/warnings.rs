//! Records that time makes disappear do not go unnoticed.

use weir_test_support::Record;

use super::app;

#[test]
fn a_late_record_is_logged_with_the_grace_that_it_needed() {
    let app = app(1);
    app.send_to(&app.input, [5000, 200].map(|time| Record::new("k", "{}").at(time)));
    app.start().wait_for_log(
        "node `secondly` turned away 1 late record, 4s800ms behind its stream time; \
         `grace: 4s1ms` would have kept it",
    );
}
