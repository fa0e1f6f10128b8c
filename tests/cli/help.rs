//! What every command has in common: its help, and its logs.

use serde_json::Value;

use crate::project::{COPY, Project};

#[test]
fn every_command_has_an_example_whose_options_it_takes() {
    let project = Project::empty();
    let overview = project.weir(&["--help"]).exited(0).stdout;
    let listed = overview.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names = listed.lines().filter(|line| !line.starts_with("   "));
    let names: Vec<_> = names.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(names.contains(&"tap"), "{names:?}");
    let commands = names.into_iter().filter(|name| !["help", "state"].contains(name));
    for name in commands.chain(["state export", "state import"]) {
        let words: Vec<_> = name.split(' ').chain(["--help"]).collect();
        let help = project.weir(&words).exited(0).stdout;
        let (options, examples) = help.split_once("\nExample").unwrap_or_else(|| panic!("{help}"));
        assert!(examples.contains(&format!("weir {name}")), "{help}");
        for flag in examples.split_whitespace().filter(|word| word.starts_with("--")) {
            assert!(options.contains(flag), "{flag} in {help}");
        }
    }
}

#[test]
fn json_logs_have_an_object_on_each_line_to_the_last() {
    let project = Project::new(COPY);
    let logs = |events: &str, status| -> Vec<Value> {
        let log = project.run(events, &["--log-format", "json"]).exited(status).stderr;
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let [read] = &logs(r#"{"value":1}"#, 0)[..] else { panic!("not one line") };
    assert!(
        read["level"] == "INFO" && read["message"] == "read 1 record, wrote 1 record",
        "{read}"
    );
    let [failure] = &logs("nonsense", 2)[..] else { panic!("not one line") };
    assert!(failure["level"] == "ERROR" && failure["timestamp"].is_string(), "{failure}");
    assert!(failure["message"].as_str().unwrap().contains("events.jsonl:1"), "{failure}");
}
