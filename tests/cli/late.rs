//! A run over files warns of late records.

use crate::project::Project;

fn project(grace: &str, history: &str) -> Project {
    Project::new(&format!(
        "nodes:
  events: {{ stream: in }}
  counts: {{ from: events, count: {{}}, window: {{ tumbling: 1m, grace: {grace} }} }}
  versions: {{ from: events, to_table: {{}}, store: {{ history: {history} }} }}"
    ))
}

fn events(times: impl IntoIterator<Item = i64>) -> String {
    let event = |time| format!("{{\"key\":\"k\",\"value\":1,\"timestamp\":{time}}}\n");
    times.into_iter().map(event).collect()
}

#[test]
fn the_warning_names_a_setting_that_keeps_the_record() {
    let events = events([300_000, 10_000]);
    project("30s", "1m").run(&events, &[]).exited(0).logged(&[
        "node `counts` turned away 1 late record, 4m50s behind its stream time; `grace: 4m1ms` would have kept it",
        "node `versions` turned away 1 late record, 4m50s behind its stream time; `history: 4m50s` would have kept it",
    ]);
    let run = project("4m1ms", "4m50s").run(&events, &[]).exited(0);
    assert!(!run.stderr.contains("late"), "{}", run.stderr);
}

#[test]
fn many_late_records_bring_few_warnings_that_count_them_all() {
    let run =
        project("0s", "1h").run(events([300_000].into_iter().chain(0..20_000)), &[]).exited(0);
    let count = |line: &str| line.split_once("turned away ")?.1.split(' ').next()?.parse().ok();
    let counts: Vec<u32> = run.stderr.lines().filter_map(count).collect();
    assert!(counts.len() <= 3 && counts.iter().sum::<u32>() == 20_000, "{}", run.stderr);
}
