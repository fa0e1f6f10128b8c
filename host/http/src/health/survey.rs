//! The whole application at one time, put together from its instances' samples.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use weir_runtime::roster::{self, Member};
use weir_runtime::telemetry::status::TaskPhase;

use super::history::Point;
use super::sample::{Rates, Sample, TaskSample};
use crate::Service;

/// What is known of the application at one time.
#[derive(Default)]
pub struct Survey {
    pub at: i64,
    pub deployment: Option<u64>,
    /// The instances, by their ids.
    pub instances: BTreeMap<String, SurveyedInstance>,
    /// The tasks, by their numbers. There are none until this instance has joined the group.
    pub tasks: Vec<SurveyedTask>,
    /// The nodes that read a topic.
    pub sources: Vec<String>,
    /// The nodes that write one.
    pub sinks: Vec<String>,
}

/// One instance in a [`Survey`].
pub struct SurveyedInstance {
    /// What people call it: its address, if it has one.
    pub name: String,
    pub sample: Result<Sample, String>,
}

/// One task in a [`Survey`].
#[derive(Default)]
pub struct SurveyedTask {
    /// The name of the instance that has it, and what that says of it.
    pub run: Option<(String, TaskSample)>,
    /// How many fewer standbys it has than the pipeline asks for.
    pub missing_standbys: usize,
}

pub fn wall_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

impl Survey {
    /// Makes the survey of `members`, whose `samples` are in the same order.
    pub fn new(
        service: &Service,
        members: &[Member],
        samples: Vec<Result<Sample, String>>,
    ) -> Self {
        let instances = members.iter().zip(samples).map(|(member, sample)| {
            let name = member.address.clone().unwrap_or_else(|| member.instance.clone());
            (member.instance.clone(), SurveyedInstance { name, sample })
        });
        let mut survey = Self { at: wall_ms(), instances: instances.collect(), ..Self::default() };
        let Ok(view) = service.view() else { return survey };
        let deployment = view.deployment();
        survey.deployment = Some(deployment.number);
        for node in &deployment.application.summary().nodes {
            let is_source =
                !deployment.application.summary().links.iter().any(|it| it.to == node.name);
            survey.sources.extend(is_source.then(|| node.name.clone()));
            survey.sinks.extend((!node.to.is_empty()).then(|| node.name.clone()));
        }
        let stores = deployment.topology().stores.iter().filter(|it| it.changelog.is_some());
        let with_state =
            stores.map(|it| deployment.plan.layout.stages[it.stage]).max().unwrap_or(0);
        let standbys = deployment.application.pipeline().standbys as usize;
        let tasks = (0..view.tasks())
            .map(|task| survey.task(members, task, if task < with_state { standbys } else { 0 }));
        survey.tasks = tasks.collect();
        survey
    }

    fn task(&self, members: &[Member], task: u32, wanted_standbys: usize) -> SurveyedTask {
        let runs = self.samples().filter_map(|(name, it)| Some((name, it.tasks.get(&task)?)));
        let run = runs.min_by_key(|(_, it)| Reverse(it.is_served));
        let standbys = roster::standbys(members, task).into_iter().filter(|member| {
            let instance = self.instances.get(&member.instance);
            !member.active.contains(&task) && instance.is_some_and(|it| it.sample.is_ok())
        });
        SurveyedTask {
            run: run.map(|(name, it)| (name.to_owned(), it.clone())),
            missing_standbys: wanted_standbys.saturating_sub(standbys.count()),
        }
    }

    /// Iterates over the instances that have answered, with their names.
    pub fn samples(&self) -> impl Iterator<Item = (&str, &Sample)> {
        self.instances.values().filter_map(|it| Some((&*it.name, it.sample.as_ref().ok()?)))
    }

    /// Returns since when Kafka has not answered some instance.
    pub fn outage_since(&self) -> Option<i64> {
        self.samples().filter_map(|(_, it)| Some(self.at.saturating_sub(it.cut_off_ms?))).min()
    }

    /// Returns the lag at each node that reads an input, unless some task's is unknown.
    pub fn lags(&self) -> Option<BTreeMap<&str, i64>> {
        let mut sums = BTreeMap::new();
        for task in &self.tasks {
            for (node, lag) in task.run.as_ref()?.1.lags.as_ref()? {
                *sums.entry(&**node).or_default() += lag;
            }
        }
        (!self.tasks.is_empty()).then_some(sums)
    }

    pub fn lag(&self) -> Option<i64> {
        Some(self.lags()?.values().sum())
    }

    /// Returns each node's rates, unless some instance has not answered or may not be known yet.
    pub fn rates(&self) -> Option<BTreeMap<&str, Rates>> {
        self.deployment?;
        let mut sums = BTreeMap::<_, Rates>::new();
        for instance in self.instances.values() {
            for (node, rates) in &instance.sample.as_ref().ok()?.rates {
                let sum = sums.entry(&**node).or_default();
                sum.records += rates.records;
                for (reason, rate) in &rates.dropped {
                    *sum.dropped.entry(reason.clone()).or_default() += rate;
                }
            }
        }
        Some(sums)
    }

    pub fn point(&self) -> Point {
        let rates = self.rates();
        let passed_by = |nodes: &[String]| {
            let rates = rates.as_ref()?;
            Some(rounded(nodes.iter().filter_map(|it| rates.get(&**it)).map(|it| it.records).sum()))
        };
        let dropped = rates.as_ref().map(|rates| {
            let mut sums = BTreeMap::<String, f64>::new();
            for (reason, rate) in rates.values().flat_map(|it| &it.dropped) {
                let sum = sums.entry(reason.clone()).or_default();
                *sum = rounded(*sum + rate);
            }
            sums
        });
        let commits = || self.samples().map(|(_, sample)| sample.commits);
        let succeeded: u64 = commits().map(|it| it.succeeded).sum();
        let seconds: f64 = commits().map(|it| it.seconds).sum();
        Point {
            at: self.at,
            lag: self.lag(),
            read: passed_by(&self.sources),
            written: passed_by(&self.sinks),
            dropped,
            commit_ms: (succeeded > 0).then(|| rounded(1000.0 * seconds / succeeded as f64)),
            failed_commits: commits().map(|it| it.failed).sum(),
        }
    }
}

impl SurveyedTask {
    /// Returns why the task has halted, if it has.
    pub fn halt(&self) -> Option<&str> {
        let (_, task) = self.run.as_ref().filter(|(_, it)| it.phase == TaskPhase::Halted)?;
        Some(task.error.as_deref().unwrap_or_default())
    }
}

/// Rounds to two decimals, which keeps an hour's JSON short.
fn rounded(figure: f64) -> f64 {
    (figure * 100.0).round() / 100.0 + 0.0
}
