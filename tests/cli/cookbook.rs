//! docs/cookbook.md shows the pipelines in `examples/`, which pass their cases.

use std::collections::BTreeMap;
use std::fs;

use weir_test_support::repository;

use crate::project::Project;

/// Each pipeline, by its directory's name.
fn examples() -> BTreeMap<String, String> {
    let directories = fs::read_dir(repository().join("examples")).unwrap().map(Result::unwrap);
    let examples = BTreeMap::from_iter(directories.map(|directory| {
        let pipeline = fs::read_to_string(directory.path().join("pipeline.yaml")).unwrap();
        (directory.file_name().into_string().unwrap(), pipeline)
    }));
    for name in ["clickstream", "daily-revenue", "debezium-join"] {
        assert!(examples.contains_key(name), "{name}");
    }
    examples
}

#[test]
fn the_page_shows_each_example_as_it_is() {
    let page = fs::read_to_string(repository().join("docs/cookbook.md")).unwrap();
    let shown = BTreeMap::from_iter(page.split("\n## ").skip(1).map(|section| {
        let between = |start, end| section.split_once(start).unwrap().1.split(end).next().unwrap();
        (between("(../examples/", ")").to_owned(), between("```yaml\n", "```").to_owned())
    }));
    assert_eq!(shown, examples());
    assert_eq!(page.matches("```yaml").count(), shown.len());
}

#[test]
fn each_example_fits_twenty_lines_and_has_no_plugin() {
    for (name, pipeline) in examples() {
        assert!(pipeline.lines().count() <= 20 && !pipeline.contains("plugins:"), "{name}");
    }
}

#[test]
fn each_example_passes_its_cases() {
    let directory = repository().join("examples");
    let result = Project::empty().weir(&["test", directory.to_str().unwrap()]).exited(0);
    for name in examples().keys() {
        let cases = format!("{name}/pipeline.test.yaml");
        assert!(result.stdout.contains(&cases), "no {cases} in:\n{}", result.stdout);
    }
}
