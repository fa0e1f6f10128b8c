//! The manual's examples are real.

use crate::support::parse;

const MANUAL: &str = include_str!("../../../../docs/pipeline.md");

pub fn examples() -> Vec<&'static str> {
    MANUAL.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect()
}

/// An example that starts at `nodes` leaves out the application and its plugin.
pub fn complete(example: &str) -> String {
    let head = "application: example\nplugins: { rules: { path: rules.wasm } }\n";
    if example.starts_with("nodes:") { format!("{head}{example}") } else { example.to_owned() }
}

#[test]
fn every_example_is_a_valid_pipeline() {
    assert!(!examples().is_empty());
    for example in examples() {
        parse(complete(example)).unwrap();
    }
}

#[test]
fn the_first_example_checks_as_shown() {
    let summary = parse(examples()[0]).unwrap().summary().to_string();
    assert!(MANUAL.contains(&summary), "the manual should show:\n{summary}");
}

#[test]
fn the_first_example_is_drawn_as_shown() {
    let parsed = parse(examples()[0]).unwrap();
    assert!(MANUAL.contains(parsed.flowchart()), "the manual should show:\n{}", parsed.flowchart());
}

#[test]
fn a_flowchart_names_ports_and_escapes_fields() {
    let nodes = r#"nodes:
  s: { stream: [a, b], to: a }
  r: { from: s, branch: { using: rules.f, ports: [x] } }
  k: { from: r.x, key_by: { field: '"<b>' } }"#;
    let parsed = parse(complete(nodes)).unwrap();
    for line in ["t1 --> n0", "n0 --> t0", r#"n1 -->|"x"| n2"#, "field #34;#60;b#62;\")"] {
        assert!(parsed.flowchart().contains(line), "{line} in:\n{}", parsed.flowchart());
    }
}
