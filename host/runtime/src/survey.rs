//! Makes the [surveys](weir_engine::survey) by which an instance's tasks keep to the order of
//! time. One serves them all, and none is made unless a task wants it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use weir_common::LogLimiter;
use weir_engine::survey::{Scope, Survey, Surveyor};
use weir_kafka::{Cluster, KafkaError, Partition};
use weir_pipeline::topology::{Layout, TopicId, TopicRole};

use crate::deployment::Deployment;
use crate::deployment::current::CurrentDeployment;
use crate::error::RuntimeError;
use crate::settings::Settings;
use crate::sys::{self, CancelToken, Mutex, Signal, thread, wall_ms};
use crate::task_record::TaskRecord;
use crate::task_record::reader::TaskRecords;
use crate::telemetry::Telemetry;

/// The time between surveys that no record and no commit has called for.
const SLOWEST: Duration = Duration::from_millis(250);
/// A writer that has stood still for this long, and for several commits, holds no other back.
const STALL: Duration = Duration::from_secs(2);

/// A finished survey, with the time at which it began.
pub struct Published {
    pub survey: Survey,
    pub began: Instant,
}

/// What workers share with the thread that surveys.
#[derive(Default)]
pub struct Surveys {
    /// The last round that has begun.
    begun: AtomicU64,
    /// The round of `latest`.
    published: AtomicU64,
    /// One more than the highest round that a task has asked for since the last one began.
    wanted: AtomicU64,
    latest: Mutex<Option<Arc<Published>>>,
    /// Notified for each new survey.
    pub news: Signal,
    /// Notified when a task asks for one.
    requests: Signal,
}

impl Surveys {
    /// The first round that will begin after this call.
    pub fn next_round(&self) -> u64 {
        self.begun.load(Ordering::SeqCst) + 1
    }

    pub fn newer_than(&self, round: u64) -> Option<Arc<Published>> {
        (self.published.load(Ordering::Acquire) > round).then(|| self.latest.lock().clone())?
    }

    /// Asks for a survey of `round` at once, or for the next that may bring news if that has begun.
    pub fn want(&self, round: u64) {
        if self.wanted.fetch_max(round + 1, Ordering::AcqRel) <= round {
            self.requests.notify();
        }
    }

    fn publish(&self, published: Published) {
        let round = published.survey.round;
        *self.latest.lock() = Some(Arc::new(published));
        self.published.store(round, Ordering::Release);
        self.news.notify();
    }
}

/// The thread that makes the surveys.
pub struct SurveyThread {
    pub settings: Arc<Settings>,
    pub cluster: Arc<dyn Cluster>,
    pub current: Arc<CurrentDeployment>,
    pub surveys: Arc<Surveys>,
    /// The instance's telemetry, whose status tells which tasks are here.
    pub telemetry: Arc<Telemetry>,
}

impl SurveyThread {
    /// Surveys until it is cancelled, or finds that the topics have changed and asks for a rejoin.
    pub fn run(&self, cancel: &CancelToken) -> Result<(), RuntimeError> {
        let _requests = self.surveys.requests.subscribe();
        let mut records = None;
        loop {
            let deployment = self.current.get();
            let is_aligning = self.current.is_aligning();
            let scope = match is_aligning {
                true => Scope::whole(deployment.topology()),
                false => Scope::of(deployment.topology(), deployment.pipeline().idle.is_some()),
            };
            records = match records {
                _ if !scope.follows_commits => None,
                None => Some(TaskRecords::open(
                    &self.settings.application,
                    self.settings.tasks,
                    &*self.cluster,
                    cancel,
                )?),
                open => open,
            };
            let stall = STALL.max(5 * deployment.pipeline().commit_interval);
            let surveyor = Surveyor::new(stall.as_millis() as i64);
            let rounds = Rounds {
                thread: self,
                deployment,
                is_aligning,
                scope,
                surveyor,
                records: &mut records,
            };
            if let Some(change) = rounds.run(cancel)? {
                self.current.rejoin(&change);
                return Ok(());
            }
        }
    }
}

/// The surveys under one deployment.
struct Rounds<'a> {
    thread: &'a SurveyThread,
    deployment: Arc<Deployment>,
    is_aligning: bool,
    scope: Scope,
    surveyor: Surveyor,
    records: &'a mut Option<TaskRecords>,
}

impl Rounds<'_> {
    /// Surveys until it must be set up afresh. Returns the change to the topics, if that is the
    /// cause.
    fn run(mut self, cancel: &CancelToken) -> Result<Option<String>, RuntimeError> {
        let surveys = &self.thread.surveys;
        let pipeline = self.deployment.pipeline();
        let least = (pipeline.commit_interval / 10).clamp(Duration::from_millis(1), SLOWEST / 10);
        let has_idle = pipeline.idle.is_some();
        let warnings = LogLimiter::new();
        // The first is due as soon as it is wanted.
        let mut last = sys::now();
        let mut has_news = true;
        let mut fastest = least;
        while Arc::ptr_eq(&self.thread.current.get(), &self.deployment)
            && self.thread.current.is_aligning() == self.is_aligning
        {
            cancel.check()?;
            match self.records.as_mut().map_or(Ok(false), TaskRecords::follow) {
                Err(KafkaError::OutOfRange) => {
                    *self.records = None;
                    return cancel.sleep(SLOWEST).map(|()| None);
                }
                followed => has_news |= followed?,
            }
            let wanted = surveys.wanted.load(Ordering::Acquire).checked_sub(1);
            let pause = match wanted {
                Some(round) if has_news || round >= surveys.next_round() => Some(fastest),
                Some(_) => Some(SLOWEST),
                None => has_idle.then_some(SLOWEST),
            };
            let wait =
                pause.map_or(SLOWEST, |it| (last + it).saturating_duration_since(sys::now()));
            if !wait.is_zero() {
                thread::park_timeout(wait);
                continue;
            }
            last = sys::now();
            has_news = false;
            let surveyed = self.survey();
            // With many partitions, or a busy broker, surveys must not crowd out the commits.
            fastest = ((sys::now() - last) * 3).clamp(least, SLOWEST);
            match surveyed {
                Ok(None) => {}
                Ok(change) => return Ok(change),
                Err(KafkaError::Retriable(problem)) => {
                    if warnings.allows() {
                        tracing::warn!("{problem}; records that need order wait meanwhile");
                    }
                    surveys.want(0);
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }

    /// Makes one survey, or returns how the topics have changed.
    fn survey(&mut self) -> Result<Option<String>, KafkaError> {
        let shared = self.thread;
        let plan = &self.deployment.plan;
        let topology = self.deployment.topology();
        let began = sys::now();
        shared.surveys.wanted.store(0, Ordering::Release);
        let round = shared.surveys.begun.fetch_add(1, Ordering::SeqCst) + 1;
        let partition = |topic: TopicId, task| Partition::new(&topology.topics[topic].name, task);
        let ends = shared.cluster.ends(&self.partitions(partition))?;

        // A partition that was added before the ends were read may hold earlier records.
        let sources = self.scope.upstream.iter().map(|&topic| &topology.topics[topic]);
        let sources = sources.filter(|topic| topic.role == TopicRole::External);
        let sources = sources.map(|topic| &*topic.name);
        let sources: Vec<_> = sources.filter(|&name| plan.topics.contains_key(name)).collect();
        if let Some(change) = plan.change_among(&sources, &*shared.cluster)? {
            return Ok(Some(change));
        }
        // Offsets in a topic that has since been replaced say nothing of the new one. And what a
        // task has rerouted is not done, though its source's offset says so.
        let is_current = |record: &&TaskRecord| {
            let ids = &record.metadata.topics;
            record.metadata.reroutes <= plan.routes.rerouted().len()
                && sources
                    .iter()
                    .all(|&name| ids.get(name).is_none_or(|id| id == plan.topic_id(name)))
        };
        let records = self.records.iter().flat_map(TaskRecords::last);
        let commits: Vec<_> = records.map(|it| Some(&it.filter(is_current)?.progress)).collect();
        // A pattern's topic that is missing counts as one empty partition, which holds no one back.
        let mut layout = Layout::clone(&plan.layout);
        layout.topics.iter_mut().for_each(|count| *count = (*count).max(1));
        let end = |topic: TopicId, task| match plan.layout.topics[topic] {
            0 => Some(0),
            _ => ends.get(&partition(topic, task)).copied(),
        };
        let survey = self.surveyor.survey(round, (topology, &layout), &commits, end, wall_ms());
        shared.surveys.publish(Published { survey, began });
        Ok(None)
    }

    fn partitions(&self, name: impl Fn(TopicId, u32) -> Partition) -> Vec<Partition> {
        let counts = &self.deployment.plan.layout.topics;
        let tasks = self.thread.telemetry.status.task_numbers();
        let own = self.scope.own.iter().flat_map(|&topic| {
            tasks.iter().filter(move |&&task| task < counts[topic]).map(move |&task| (topic, task))
        });
        let upstream = self.scope.upstream.iter();
        let upstream =
            upstream.flat_map(|&topic| (0..counts[topic]).map(move |task| (topic, task)));
        let all: BTreeSet<_> = own.chain(upstream).collect();
        all.into_iter().map(|(topic, task)| name(topic, task)).collect()
    }
}
