//! Follows a running side through its group's committed offsets.

use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use weir_test_support::{Broker, PATIENCE, Process, unwind_if_interrupted, wait_for};

use crate::feeder::Gate;
use crate::job::Job;
use crate::usage::{self, Cpu};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(20);
/// Several commit intervals, so that no record is still on its way through a repartition.
const SETTLED_AFTER: Duration = Duration::from_secs(1);
/// How the two sides end the names of the topics that they both write and read.
const REPARTITIONS: [&str; 4] = ["repartition", "-topic", ".subscriptions", ".answers"];

/// A side need not commit past markers and aborted records, and an input that has had nothing but
/// gates ends in those of all of them.
const SLACK_OFFSETS: i64 = 16 * Gate::OFFSETS;

#[derive(Clone, Copy)]
pub struct Moment {
    pub at: Instant,
    pub cpu: Cpu,
}

impl Moment {
    pub fn of(process: &Process) -> Self {
        Self { at: Instant::now(), cpu: usage::cpu(process.id()) }
    }
}

pub struct Progress<'a> {
    broker: &'a Broker,
    job: &'a Job<'a>,
    consumer: BaseConsumer,
    topics: Vec<String>,
    partitions: TopicPartitionList,
}

impl<'a> Progress<'a> {
    pub fn new(broker: &'a Broker, job: &'a Job<'a>) -> Self {
        let mut config = broker.client_config();
        // A `read_committed` client would back off whenever a transaction is being committed.
        config.set("group.id", job.application).set("isolation.level", "read_uncommitted");
        let consumer = config.create().expect("a consumer");
        let partitions = TopicPartitionList::new();
        let mut progress = Self { broker, job, consumer, topics: Vec::new(), partitions };
        for topic in job.inputs() {
            progress.follow(topic);
        }
        // Before the clock starts, finds the coordinator and lets it load its offsets topic.
        let offsets = wait_for("the group's offsets", || progress.try_committed().ok());
        assert_eq!(offsets.iter().sum::<i64>(), 0);
        progress
    }

    /// When the first record was committed.
    pub fn first_commit(&mut self, process: &mut Process) -> Instant {
        let started = Instant::now();
        while self.sample(process, started).iter().all(|&offset| offset == 0) {}
        let at = Instant::now();
        for topic in self.broker.topics().into_keys() {
            if self.job.owns(&topic) && REPARTITIONS.iter().any(|end| topic.ends_with(end)) {
                self.follow(topic);
            }
        }
        at
    }

    /// Waits until every record is processed, in repartition topics too. Returns the last commit.
    pub fn drain(&self, process: &mut Process) -> Moment {
        self.rest_where(process, |offsets| self.are_at_ends(offsets))
    }

    /// Waits until every record is processed, and the output has stood still for three commit
    /// intervals. Returns when it last grew, which a transaction's marker makes it do.
    pub fn drain_to_output(&self, process: &mut Process, commit_interval: Duration) -> Moment {
        let ends = || self.broker.watermarks(&self.job.output());
        let (mut output, mut last) = (ends(), Moment::of(process));
        let (mut offsets, mut moved) = (self.committed(), last.at);
        loop {
            let (offsets_now, output_now) = (self.sample(process, moved), ends());
            if output_now != output {
                (output, last) = (output_now, Moment::of(process));
                moved = last.at;
            } else if offsets_now != offsets {
                (offsets, moved) = (offsets_now, Instant::now());
            } else if moved.elapsed() > SETTLED_AFTER.max(3 * commit_interval)
                && self.are_at_ends(&offsets)
            {
                return last;
            }
        }
    }

    /// Waits until it gets no further, wherever that is.
    pub fn come_to_rest(&self, process: &mut Process) {
        self.rest_where(process, |_| true);
    }

    fn rest_where(&self, process: &mut Process, accepts: impl Fn(&[i64]) -> bool) -> Moment {
        let (mut offsets, mut last) = (self.committed(), Moment::of(process));
        loop {
            let now = self.sample(process, last.at);
            if now != offsets {
                (offsets, last) = (now, Moment::of(process));
            } else if last.at.elapsed() > SETTLED_AFTER && accepts(&offsets) {
                return last;
            }
        }
    }

    fn follow(&mut self, topic: String) {
        for element in self.broker.partition_list(&topic).elements() {
            self.partitions.add_partition(&topic, element.partition());
        }
        self.topics.push(topic);
    }

    fn sample(&self, process: &mut Process, last_commit: Instant) -> Vec<i64> {
        thread::sleep(SAMPLE_INTERVAL);
        unwind_if_interrupted();
        assert_eq!(process.exit_status(), None, "it ended before its input did");
        assert!(last_commit.elapsed() < PATIENCE, "it stalled");
        self.committed()
    }

    fn committed(&self) -> Vec<i64> {
        self.try_committed().expect("committed offsets")
    }

    fn try_committed(&self) -> KafkaResult<Vec<i64>> {
        let offsets = self.consumer.committed_offsets(self.partitions.clone(), PATIENCE)?;
        let number = |offset| if let Offset::Offset(at) = offset { at } else { 0 };
        Ok(offsets.elements().iter().map(|element| number(element.offset())).collect())
    }

    fn are_at_ends(&self, offsets: &[i64]) -> bool {
        let held = self.topics.iter().flat_map(|topic| self.broker.watermarks(topic));
        held.zip(offsets).all(|(held, offset)| held.end - offset <= SLACK_OFFSETS)
    }
}
