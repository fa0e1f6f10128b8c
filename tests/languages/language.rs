//! One port of the suite's plugin.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Once;

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use weir_application::Application;
use weir_test_support::{plugin, repository};

pub struct Language {
    pub name: &'static str,
    /// The file with the `fault:` comments, under `tests/plugins/suite/NAME`.
    source: &'static str,
    compiled: Once,
}

impl Language {
    pub const fn new(name: &'static str, source: &'static str) -> Self {
        Self { name, source, compiled: Once::new() }
    }

    /// The port as an entry of a pipeline's `plugins`. Compiling takes seconds, so one test
    /// does it, while the others wait to find the result in weir's cache.
    pub fn plugin(&self) -> Value {
        // Only the test of the timeout should meet it, however busy the machine is.
        let entry = json!({"path": self.component(), "limits": {"timeout": "2m"}});
        self.compiled.call_once(|| {
            load(&pipeline_file(&json!({"p": entry}), "in: { stream: in }"));
        });
        entry
    }

    fn component(&self) -> PathBuf {
        plugin(&format!("suite-{}", self.name))
    }

    /// `FILE:LINE` of the statement that causes a fault.
    pub fn place_of(&self, fault: &str) -> String {
        let path = repository().join("tests/plugins/suite").join(self.name).join(self.source);
        let (source, marker) = (fs::read_to_string(&path).unwrap(), format!("fault: {fault}"));
        let line = source.lines().position(|line| line.ends_with(&marker)).expect("a marked line");
        format!("{}:{}", Path::new(self.source).file_name().unwrap().display(), line + 1)
    }
}

/// `nodes` is YAML with one node on each line. Records that fail go to the topic `failed`.
pub fn pipeline_file(plugins: &Value, nodes: &str) -> NamedTempFile {
    let nodes: String = nodes.lines().map(|line| format!("  {}\n", line.trim())).collect();
    let head = "application: suite\non_error: { dead_letter: failed }";
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, format!("{head}\nplugins: {plugins}\nnodes:\n{nodes}")).unwrap();
    file
}

pub fn load(file: &NamedTempFile) -> Application {
    Application::load(file.path(), |_| Vec::new())
        .map_err(weir::Error::from)
        .unwrap_or_else(|error| panic!("{error}"))
}
