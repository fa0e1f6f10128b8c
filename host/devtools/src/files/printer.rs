//! Writes a file run's results to stdout, in order.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Context;
use weir_engine::parallel;
use weir_engine::record::{Record, Records};
use weir_pipeline::topology::TopicId;

use super::output;
use super::topics::Topics;

const MOST_WAITING_BYTES: usize = 4 << 20;
/// How many records a worker turns into lines at a time.
const SHARE: usize = 512;

/// Gathers results, and prints them as lines of JSON.
pub struct Printer {
    topics: Arc<Topics>,
    workers: usize,
    waiting: Records,
    waiting_topics: Vec<TopicId>,
    printed: u64,
    error: Option<io::Error>,
}

impl Printer {
    pub fn new(topics: Arc<Topics>, workers: usize) -> Self {
        let (waiting, waiting_topics) = Default::default();
        Self { topics, workers, waiting, waiting_topics, printed: 0, error: None }
    }

    pub fn printed(&self) -> u64 {
        self.printed
    }

    pub fn print(&mut self, topic: TopicId, record: Record<'_>) {
        self.waiting.push(record);
        self.waiting_topics.push(topic);
        if self.waiting.bytes() >= MOST_WAITING_BYTES {
            self.flush();
        }
    }

    /// Prints what came before any failure. False once nobody reads the output.
    pub fn finish_step(&mut self, result: anyhow::Result<()>) -> anyhow::Result<bool> {
        self.flush();
        result?;
        match self.error.take() {
            None => Ok(true),
            Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
            Some(error) => Err(error).context("cannot write the results"),
        }
    }

    fn flush(&mut self) {
        let count = self.waiting.len();
        let shares = (0..count).step_by(SHARE).map(|start| start..count.min(start + SHARE));
        let render = |rows| self.lines(rows);
        let others = std::iter::repeat_n(render, self.workers - 1);
        let texts = parallel::share(shares.collect(), render, others);
        if self.error.is_none() {
            self.error = texts.iter().try_for_each(|lines| io::stdout().write_all(lines)).err();
        }
        self.printed += count as u64;
        (self.waiting, self.waiting_topics) = Default::default();
    }

    fn lines(&self, rows: Range<usize>) -> Vec<u8> {
        let mut lines = Vec::new();
        for row in rows {
            let topic = self.waiting_topics[row];
            let record = self.waiting.get(row);
            output::push_record(&mut lines, &self.topics, topic, record);
            lines.push(b'\n');
        }
        lines
    }
}
