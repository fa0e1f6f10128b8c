//! Languages side by side in one pipeline, and one after another over the same state.

use serde_json::Value;

use crate::LANGUAGES;
use crate::language::{Language, load, pipeline_file};
use crate::run::Run;
use crate::stateless::through;

in_every_language!(every_language_carries_on_its_accumulators);

#[test]
fn one_pipeline_mixes_all_languages() {
    let plugins = LANGUAGES.iter().map(|language| (language.name, language.plugin()));
    let mut nodes = "in: { stream: in }\n".to_owned();
    let mut last = "in";
    for Language { name, .. } in LANGUAGES {
        nodes += &format!("{name}: {{ from: {last}, map_values: {name}.successor }}\n");
        last = name;
    }
    nodes += &format!("out: {{ from: {last}, to: out }}");
    let mut run = Run::of(load(&pipeline_file(&Value::from_iter(plugins), &nodes)));

    let (small, large, steps) = (1, (1 << 53) + 1, LANGUAGES.len());
    run.send("in", &[&format!("a={small}"), &format!("b={large}")]);
    assert_eq!(run.read("out"), [format!("a={}", small + steps), format!("b={}", large + steps)]);
}

fn every_language_carries_on_its_accumulators(first: &Language) {
    let (old, new) = (through("aggregate: p.old_tally"), through("aggregate: p.tally"));
    for second in LANGUAGES {
        let mut run = Run::new(first, &old);
        run.send("in", &["older=1"]);
        run.read("out");
        run.restart_with(first, &new);
        run.send("in", &["newer=2", "newer=3"]);
        run.read("out");

        run.restart_with(second, &new);
        run.send("in", &["older=10", "newer=10"]);
        assert_eq!(run.read("out"), [r#"older="11/2""#, r#"newer="15/3""#], "in {}", second.name);
    }
}
