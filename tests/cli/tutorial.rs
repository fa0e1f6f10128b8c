//! Follows docs/tutorial.md: runs its `console` blocks and applies its `diff` blocks.

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use weir_test_support::{PATIENCE, Process, free_port, repository, wait_until, weir_binary};

use crate::project::{BUILD_DIR, Project};

struct Reader {
    directory: PathBuf,
    kafka_port: u16,
    http: String,
    background: Vec<Process>,
}

impl Reader {
    fn command(&self, line: &str) -> Command {
        let (port, http) = (self.kafka_port, &self.http);
        let line = line.replace(":9092", &format!(":{port}"));
        let line = line.replace("weir dev", &format!("weir dev --port {port} --listen {http}"));
        let path = weir_binary().with_file_name("").display().to_string();
        let mut command = Command::new("sh");
        command.args(["-c", &line]).current_dir(&self.directory).env_remove("WEIR_LOG");
        command.env("PATH", format!("{path}:{}", env::var("PATH").unwrap())).env("WEIR_URL", http);
        command.env("CARGO_BUILD_BUILD_DIR", BUILD_DIR);
        command
    }

    /// The text that follows a command may come from it, or from one in the background.
    fn run(&mut self, line: &str, expected: &[&str]) {
        if let Some(directory) = line.strip_prefix("cd ") {
            self.directory.push(directory);
            // The starters' tests use the same build directory, at the same time.
            self.edit("Cargo.toml", "\"rules\"", "\"tutorial\"");
            return self.edit("pipeline.yaml", "rules.wasm", "tutorial.wasm");
        }
        let mut line = Some(line).filter(|line| !line.is_empty());
        if let Some(job) = line.take_if(|line| line.ends_with(" &")) {
            let job = format!("exec {}", job.trim_end_matches(" &"));
            self.background.push(Process::spawn(&mut self.command(&job)));
        }
        // A person is slower than a commit, so a question may be asked again.
        let is_question =
            |line: &&str| ["weir query", "weir status"].iter().any(|it| line.starts_with(it));
        let (mut own, deadline) = (String::new(), Instant::now() + PATIENCE / 2);
        wait_until("the tutorial's output", || {
            if let Some(command) = line {
                let output = self.command(command).output().unwrap();
                own = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
                line = line.filter(is_question);
                assert!(output.status.success() || line.is_some(), "{command}: {own}");
            }
            let others = self.background.iter().map(|job| job.output() + &job.log());
            let seen =
                if line.is_some() { own.clone() } else { others.chain([own.clone()]).collect() };
            let is_shown = shows(&seen, expected);
            assert!(is_shown || Instant::now() < deadline, "no {expected:#?} in:\n{seen}");
            is_shown
        });
    }

    fn edit(&self, file: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.directory.join(file)).unwrap();
        assert_eq!(text.matches(from).count(), 1, "{from:?} in:\n{text}");
        fs::write(self.directory.join(file), text.replace(from, to)).unwrap();
    }

    fn apply(&self, diff: &str) {
        for hunk in diff.split("--- ").skip(1) {
            let (file, lines) = hunk.split_once('\n').unwrap();
            let side = |without| -> String {
                let kept = lines.split_inclusive('\n').filter(|line| !line.starts_with(without));
                kept.map(|line| &line[1..]).collect()
            };
            self.edit(file, &side('+'), &side('-'));
        }
    }
}

fn shows(text: &str, expected: &[&str]) -> bool {
    let mut parts = expected.iter().flat_map(|line| line.split('…')).map(str::trim);
    parts.try_fold(text, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

#[test]
fn the_tutorial_works_as_written() {
    let project = Project::empty();
    let (kafka_port, http) = (free_port(), format!("127.0.0.1:{}", free_port()));
    let mut reader =
        Reader { directory: project.path().into(), kafka_port, http, background: Vec::new() };
    let tutorial = fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    for block in tutorial.split("```").skip(1).step_by(2) {
        let Some(transcript) = block.strip_prefix("console") else {
            reader.apply(block.strip_prefix("diff\n").unwrap());
            continue;
        };
        for step in transcript.split("\n$ ") {
            let mut lines = step.lines();
            reader.run(lines.next().unwrap_or(""), &lines.collect::<Vec<_>>());
        }
    }
    let [dev, tap] = &mut reader.background[..] else { panic!("other jobs than dev and tap") };
    assert!(tap.wait_exit().success() && dev.terminate().success());
}
