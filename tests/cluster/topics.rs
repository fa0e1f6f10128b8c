//! Topics that are missing, grow, or do not fit.

use weir_test_support::rdkafka::admin::{AdminOptions, NewPartitions};
use weir_test_support::{Broker, Launch, Record, wait_until};

use crate::app::{App, COPY, COUNT, KEYS, block_on, key, numbered, stop};
use crate::deploy::app_with;

pub fn grow_input(app: &App, partitions: usize) {
    let grown = [NewPartitions::new(&app.input, partitions)];
    block_on(app.admin().create_partitions(&grown, &AdminOptions::new())).unwrap();
    wait_until("the new partitions", || app.broker.topics()[&app.input] == partitions);
}

#[track_caller]
fn refusal(launch: &Launch) -> String {
    let mut instance = launch.start();
    assert_eq!(instance.wait_exit().code(), Some(2));
    instance.log()
}

#[test]
fn it_names_a_missing_topic_and_waits_for_it() {
    let app = App::without_topics(Broker::shared(), COPY);
    let [mut patient, mut impatient] = ["a", "b"].map(|name| app.launch(name).start());
    for instance in [&mut patient, &mut impatient] {
        instance.wait_for_log(&format!("topic `{}` does not exist", app.input));
        assert!(instance.log().contains("Create the pipeline's own topics"));
        assert_eq!([instance.get("/healthz").status, instance.get("/readyz").status], [200, 503]);
    }
    stop(impatient);
    app.create_topics(2);
    app.send(0..10);
    assert!(app.numbers(10).into_iter().eq(0..10));
}

#[test]
fn a_stateless_pipeline_grows_with_its_input_and_skips_none_of_it() {
    let app = App::new(1, "nodes: { events: { stream: IN, start: latest, to: OUT } }");
    let instance = app.start();
    app.send(0..30);
    grow_input(&app, 3);
    app.send_to(
        &app.input,
        (30..60).map(|number| numbered(number).on_partition(number as i32 % 3)),
    );
    assert!(app.numbers(60).into_iter().eq(0..60));
    stop(instance);
}

#[test]
fn a_changelog_that_would_lose_state_is_refused() {
    let app = App::new(2, COUNT);
    app.broker.create_topic(&app.internal("counts.changelog"), 2);
    assert!(refusal(&app.launch("a")).contains("has cleanup.policy=delete"));
}

#[test]
fn many_splits_and_merges_in_a_row_start_and_stop() {
    const STEPS: usize = 60;
    let step = |n: usize| {
        let split = format!(
            "  b{n}: {{ from: m{n}, branch: {{ using: p.sign, ports: [positive, negative] }} }}"
        );
        format!("{split}\n  m{}: {{ from: [b{n}.positive, b{n}.negative] }}\n", n + 1)
    };
    let body = format!(
        "plugins: {{ p: {{ path: kinds.wasm, settings: {{ minimum: 0 }} }} }}\nnodes:\n  m0: {{ stream: IN }}\n\
         {}  counts: {{ from: m{STEPS}, count: {{}}, emit: every, to: OUT }}",
        (0..STEPS).map(step).collect::<String>()
    );
    let app = app_with(2, &["kinds"], &body);
    app.send_to(&app.input, (0..KEYS).map(|n| Record::new(key(n), ["1", "-1"][n % 2])));
    let instance = app.start();
    app.assert_counted(KEYS);
    stop(instance);
}
