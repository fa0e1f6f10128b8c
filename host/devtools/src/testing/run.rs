//! Runs a case, and holds what happened against what it expects.

use tracing::subscriber::{self, NoSubscriber};
use weir_common::Error;
use weir_engine::record::Record;
use weir_pipeline::topology::{StoreId, TopicId};

use super::plan::{Case, Step, Suite};
use super::row::{self, Row};
use super::{CaseOutcome, Failure};
use crate::files::output;
use crate::files::run::{self, FileRun};
use crate::files::topics::Topic;

/// What one step did.
#[derive(Default)]
struct Observed {
    output: Vec<(TopicId, Row)>,
    error: Option<String>,
    /// The rows of the stores that the step checks, in its order.
    stores: Vec<Vec<Row>>,
}

/// One run of a case, up to its first error.
struct Trace {
    steps: Vec<Observed>,
    /// Every record written and, at the end, every store entry.
    transcript: Vec<String>,
    drops: Vec<String>,
}

impl Suite {
    /// Runs one of the suite's cases, in batches and again one record at a time.
    pub fn run(&self, case: &Case) -> Result<CaseOutcome, Error> {
        let batched = self.trace(case, run::LARGE_BATCH)?;
        // The plugins' logs have been shown once already.
        let singly = subscriber::with_default(NoSubscriber::new(), || self.trace(case, 1))?;
        let mut failures = self.judge(case, &batched);
        if batched.transcript != singly.transcript {
            let message = "the results depend on the batch size (- one record at a time, + in \
                batches), or change from run to run: look for an accumulator that loses something \
                when it is serialized, or for use of globals, the clock or random numbers";
            let diff = Some(row::diff_lines(&singly.transcript, &batched.transcript));
            failures.push(Failure { line: case.line, message: message.into(), diff });
        }
        let passed = failures.is_empty();
        let file = self.path.clone();
        let name = case.name.clone();
        Ok(CaseOutcome { file, line: case.line, name, passed, failures, drops: batched.drops })
    }

    fn trace(&self, case: &Case, batch_rows: usize) -> Result<Trace, Error> {
        let topology = &case.application.pipeline().topology;
        let mut file_run =
            FileRun::start(&case.application, case.partitions, batch_rows, case.state.as_ref())?;
        let mut steps = Vec::new();
        let mut transcript = Vec::new();
        let mut clock_ms = case.clock_ms;
        for step in &case.steps {
            let mut observed = Observed::default();
            let mut collect = |topic, record: Record<'_>| {
                let mut line = Vec::new();
                output::push_record(&mut line, &self.topics, topic, record);
                observed.output.push((topic, Row::of(&line)));
                transcript.push(row::canonical(&line));
            };
            let result = act(&mut file_run, step, &mut clock_ms, &mut collect);
            observed.error = result.err().map(|error| format!("{error:#}"));
            for expected in &step.stores {
                observed.stores.push(rows(&mut file_run, expected.id));
            }
            let has_stopped = observed.error.is_some();
            steps.push(observed);
            if has_stopped {
                transcript.push("the pipeline failed".into());
                break;
            }
        }
        for (id, store) in topology.stores.iter().enumerate().filter(|(_, store)| store.queryable) {
            let show = |row: Row| format!("store `{}`: {row}", store.name);
            transcript.extend(rows(&mut file_run, id).into_iter().map(show));
        }
        Ok(Trace { steps, transcript, drops: file_run.drops() })
    }

    /// Stops after the first step that fails, since later ones would fail for the same reason.
    fn judge(&self, case: &Case, trace: &Trace) -> Vec<Failure> {
        for (step, observed) in case.steps.iter().zip(&trace.steps) {
            if let Some(failure) = judge_error(case, step, observed) {
                return vec![failure];
            }
            let mut failures = self.judge_output(case, step, &observed.output);
            for (expected, actual) in step.stores.iter().zip(&observed.stores) {
                let name = &case.application.pipeline().topology.stores[expected.id].name;
                let what = format!("the store `{name}`");
                failures.extend(compare(expected.line, &what, &expected.rows, actual));
            }
            if !failures.is_empty() {
                return failures;
            }
        }
        Vec::new()
    }

    /// A topic that the step does not name may hold anything, except dead letters.
    fn judge_output(&self, case: &Case, step: &Step, output: &[(TopicId, Row)]) -> Vec<Failure> {
        let judge = |(id, topic): (TopicId, &Topic)| {
            let actual =
                output.iter().filter(|record| record.0 == id).map(|record| record.1.clone());
            let what = format!("the topic `{}`", topic.name);
            let (line, expected) = match step.output.iter().find(|topic| topic.id == id) {
                Some(expected) => (expected.line, &expected.rows[..]),
                None if topic.written.is_none() => (case.line, &[][..]),
                None => return None,
            };
            compare(line, &what, expected, &actual.collect::<Vec<_>>())
        };
        self.topics.all().iter().enumerate().filter_map(judge).collect()
    }
}

fn act(
    file_run: &mut FileRun,
    step: &Step,
    clock_ms: &mut i64,
    sink: &mut run::Sink<'_>,
) -> anyhow::Result<()> {
    for batch in &step.input {
        file_run.feed(batch, *clock_ms, sink)?;
    }
    if let Some(stream_time) = step.advance_to {
        file_run.advance(stream_time, *clock_ms, sink)?;
    }
    if step.wait_ms > 0 {
        // Schedules count from when they first see the clock.
        file_run.tick(*clock_ms, sink)?;
        *clock_ms = clock_ms.saturating_add(step.wait_ms);
        file_run.tick(*clock_ms, sink)?;
    }
    if step.drain {
        file_run.drain(*clock_ms, sink)?;
    }
    Ok(())
}

/// Returns a store's rows, sorted. A plugin that fails to `finish` an entry shows as a row that
/// matches nothing.
fn rows(file_run: &mut FileRun, store: StoreId) -> Vec<Row> {
    let mut rows: Vec<_> = match file_run.entries(store) {
        Ok(entries) => entries.iter().map(|entry| Row::of(entry)).collect(),
        Err(error) => vec![Row::unreadable(&format!("{error:#}"))],
    };
    rows.sort();
    rows
}

fn judge_error(case: &Case, step: &Step, observed: &Observed) -> Option<Failure> {
    let (line, message) = match (&step.error, &observed.error) {
        (None, None) => return None,
        (Some((text, _)), Some(error)) if error.contains(text) => return None,
        (None, Some(error)) => (case.line, format!("the pipeline failed: {error}")),
        (Some((text, line)), None) => (*line, format!("expected an error with `{text}`, got none")),
        (Some((text, line)), Some(error)) => {
            (*line, format!("expected an error with `{text}`, got: {error}"))
        }
    };
    Some(Failure { line, message, diff: None })
}

fn compare(line: u64, what: &str, expected: &[Row], actual: &[Row]) -> Option<Failure> {
    let diff = Some(row::diff(expected, actual)?);
    Some(Failure { line, message: format!("{what} differs (- expected, + actual)"), diff })
}
