//! Decides what is wrong with the application, and says why.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use weir_runtime::telemetry::status::TaskPhase;

use super::history::Point;
use super::survey::Survey;

/// A lag that would take longer than this to work off is a backlog.
const BACKLOG_SECONDS: f64 = 60.0;
/// No smaller lag is a backlog, since transaction markers and one burst make as much.
const LEAST_BACKLOG: i64 = 1000;
/// From here on, a lag that keeps rising is a finding however fast the application runs.
const LEAST_RISING: i64 = 100_000;
/// A trend needs this many points.
const LEAST_POINTS: usize = 3;
/// Shorter waits for the order of time are part of normal work.
const LONG_WAIT_SECONDS: u64 = 10;
/// A few commits fail whenever the group changes.
const MANY_FAILED_COMMITS: u64 = 5;

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// It is worth knowing, and harms no result.
    Note,
    /// Results are late or at risk.
    Degraded,
    /// Some results do not come until someone acts.
    Failing,
}

/// One thing that is not as it should be.
#[derive(Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub code: &'static str,
    pub message: String,
    /// The node that it is about, if there is one.
    pub node: Option<String>,
}

impl Severity {
    fn of(self, code: &'static str, message: String) -> Finding {
        Finding { severity: self, code, message, node: None }
    }
}

/// Lists the findings, worst first. `recent` are the latest points, the survey's own included.
pub fn of(survey: &Survey, recent: &[&Point]) -> Vec<Finding> {
    let mut findings = of_instances(survey);
    findings.extend(of_tasks(survey));
    findings.extend(of_waits(survey));
    findings.extend(of_lag(survey, recent));
    let failed: u64 = recent.iter().map(|point| point.failed_commits).sum();
    if failed >= MANY_FAILED_COMMITS {
        let message =
            format!("{failed} commits failed in the last half minute. The log has the cause");
        findings.push(Severity::Degraded.of("commits", message));
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings
}

fn of_instances(survey: &Survey) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(since) = survey.outage_since() {
        let seconds = survey.at.saturating_sub(since) / 1000;
        let cut_off = survey.samples().filter(|(_, it)| it.cut_off_ms.is_some());
        let cut_off: Vec<_> = cut_off.map(|(name, _)| format!("instance {name}")).collect();
        findings.push(if cut_off.len() == survey.samples().count() {
            Severity::Failing.of("kafka", format!("Kafka has not answered for {seconds} s"))
        } else {
            let message = format!("Kafka has not answered {} for {seconds} s", cut_off.join(", "));
            Severity::Degraded.of("kafka", message)
        });
    } else if survey.tasks.is_empty() {
        let message = "This instance is starting, or waits for a topic. Its log says which";
        findings.push(Severity::Degraded.of("starting", message.into()));
    }
    let mut expiring = BTreeSet::new();
    for instance in survey.instances.values() {
        let name = &instance.name;
        match &instance.sample {
            Err(why) => findings.push(
                Severity::Degraded
                    .of("unreachable", format!("Instance {name} cannot be asked: {why}")),
            ),
            Ok(sample) => {
                if sample.notes.deployment.is_some_and(|it| it.drift) {
                    let message = format!("The pipeline file of {name} is not the one that runs");
                    findings.push(Severity::Note.of("drift", message));
                }
                expiring.extend(sample.notes.expiring.iter().flatten().map(|it| &it.topic));
            }
        }
    }
    findings.extend(expiring.into_iter().map(|topic| {
        let message = format!("Results in topic `{topic}` are older than its retention, so Kafka may delete them within minutes");
        Severity::Note.of("expiring", message)
    }));
    findings
}

fn of_tasks(survey: &Survey) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut troubles = BTreeMap::<_, Vec<_>>::new();
    for (number, task) in survey.tasks.iter().enumerate() {
        if let Some(why) = task.halt() {
            let halted =
                Severity::Failing.of("halted", format!("Partition {number} has halted: {why}"));
            findings.push(Finding { node: failed_node(why), ..halted });
        }
        let trouble = match task.run.as_ref().map(|(_, it)| (it.phase, it.is_served)) {
            None => Some(("unassigned", "not running on any instance that answers")),
            Some((TaskPhase::Paused, _)) => Some(("paused", "paused until `weir resume`")),
            Some((TaskPhase::Restoring, _)) => Some(("restoring", "restoring state")),
            Some((TaskPhase::Waiting | TaskPhase::HandingOver, _)) => {
                Some(("moving", "starting or moving"))
            }
            Some((TaskPhase::Running, false)) => {
                Some(("moving", "out of touch with the consumer group"))
            }
            Some((TaskPhase::Running | TaskPhase::Halted, _)) => None,
        };
        let unprotected = (task.missing_standbys > 0).then_some((
            "standbys",
            "fewer standbys than the pipeline asks for, so a failover would be slow",
        ));
        for trouble in trouble.into_iter().chain(unprotected) {
            troubles.entry(trouble).or_default().push(number);
        }
    }
    findings.extend(troubles.into_iter().map(|((code, what), tasks)| {
        Severity::Degraded.of(code, format!("{}: {what}", partitions(&tasks)))
    }));
    findings
}

/// Finds the node that a halt's report names first, as a failed record's does.
fn failed_node(report: &str) -> Option<String> {
    let (_, rest) = report.split_once("node `")?;
    Some(rest.split_once('`')?.0.to_owned())
}

fn of_waits(survey: &Survey) -> Vec<Finding> {
    let waits = survey.tasks.iter().flat_map(|task| &task.run).flat_map(|(_, it)| &it.waiting);
    let mut waits: Vec<_> = waits.filter(|wait| wait.seconds >= LONG_WAIT_SECONDS).collect();
    waits.sort_by_key(|wait| (&wait.node, std::cmp::Reverse(wait.seconds)));
    waits.dedup_by_key(|wait| &wait.node);
    let findings = waits.into_iter().map(|wait| {
        let message = format!(
            "`{}` has waited {} s for partition {}, which may still bring earlier records",
            wait.node, wait.seconds, wait.held_by
        );
        Finding { node: Some(wait.node.clone()), ..Severity::Degraded.of("waiting", message) }
    });
    findings.collect()
}

fn of_lag(survey: &Survey, recent: &[&Point]) -> Option<Finding> {
    let (node, _) = survey.lags()?.into_iter().max_by_key(|&(_, lag)| lag)?;
    let message = format!("{}, most of it at `{node}`", describe_lag(recent)?);
    Some(Finding { node: Some(node.to_owned()), ..Severity::Degraded.of("lag", message) })
}

/// Says how the lag stands, if it is too high.
fn describe_lag(recent: &[&Point]) -> Option<String> {
    let lags: Vec<_> = recent.iter().filter_map(|point| point.lag).collect();
    let lasting = *lags.last_chunk::<LEAST_POINTS>()?.iter().min()?;
    let (first, last) = (&lags[..lags.len() / 3], &lags[lags.len() - lags.len() / 3..]);
    let is_rising = last.iter().min() > first.iter().max();
    let is_falling = last.iter().max() < first.iter().min();
    let rates = &recent[recent.len() - LEAST_POINTS..];
    let rate = rates.iter().filter_map(|point| point.read).fold(0.0, f64::max);
    let is_backlog = lasting >= LEAST_BACKLOG && lasting as f64 > BACKLOG_SECONDS * rate;
    let trend = match (is_rising, is_falling) {
        (true, _) => " and rising",
        (_, true) => " and falling",
        _ => "",
    };
    let lag = grouped(*lags.last()?);
    (is_backlog || (is_rising && lasting >= LEAST_RISING)).then(|| format!("Lag is {lag}{trend}"))
}

fn grouped(number: i64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Names some tasks, at the start of a sentence.
pub fn partitions(numbers: &[usize]) -> String {
    const NAMED: usize = 8;
    let named: Vec<_> = numbers.iter().take(NAMED).map(usize::to_string).collect();
    match numbers.len() {
        1 => format!("Partition {}", named[0]),
        ..=NAMED => format!("Partitions {}", named.join(", ")),
        all => format!("Partitions {} and {} more", named.join(", "), all - NAMED),
    }
}

#[cfg(test)]
mod tests {
    use weir_runtime::telemetry::status::OrderWait;

    use super::super::sample::TaskSample;
    use super::super::survey::SurveyedTask;
    use super::*;

    fn judged(lags: &[i64], rate: f64) -> Option<String> {
        let point = |&lag| Point { lag: Some(lag), read: Some(rate), ..Point::default() };
        let points: Vec<_> = lags.iter().map(point).collect();
        describe_lag(&Vec::from_iter(&points))
    }

    #[test]
    fn a_lag_counts_if_it_is_a_minute_of_work_or_is_large_and_rising() {
        let rising = [4_000_000, 4_500_000, 5_000_000];
        assert_eq!(judged(&rising, 500_000.0).unwrap(), "Lag is 5,000,000 and rising");
        assert_eq!(judged(&[9000, 8500, 8000], 20.0).unwrap(), "Lag is 8,000 and falling");
        assert_eq!(judged(&[2000, 2000, 2000], 0.0).unwrap(), "Lag is 2,000");
    }

    #[test]
    fn a_burst_or_a_fast_application_s_usual_lag_does_not() {
        assert_eq!(judged(&[0, 0, 900_000], 0.0), None);
        assert_eq!(judged(&[4, 4, 4], 0.0), None);
        assert_eq!(judged(&[150_000, 190_000, 140_000, 180_000, 150_000, 200_000], 1e6), None);
        assert_eq!(judged(&[5_000_000], 0.0), None);
    }

    #[test]
    fn only_a_node_s_longest_wait_is_named_and_only_if_it_is_long() {
        let wait = |(node, seconds): (&str, u64)| OrderWait {
            task: 0,
            node: node.into(),
            topic: "t".into(),
            held_by: 1,
            seconds,
        };
        let waiting = [("a", 12), ("b", 9), ("a", 40)].map(wait).into();
        let task = TaskSample {
            phase: TaskPhase::Running,
            is_served: true,
            error: None,
            lags: None,
            waiting,
        };
        let task = SurveyedTask { run: Some(("here".into(), task)), missing_standbys: 0 };
        let findings = of(&Survey { tasks: vec![task], ..Survey::default() }, &[]);
        let [finding] = &findings[..] else { panic!("{} findings", findings.len()) };
        assert_eq!(finding.node.as_deref(), Some("a"));
        assert!(finding.message.starts_with("`a` has waited 40 s for partition 1"));
    }
}
