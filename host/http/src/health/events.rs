//! Tells what has happened, by comparing surveys and by reading the deployment log's listing.

use std::collections::BTreeMap;

use weir_runtime::deployment_log::intervention::{Action, Attribution};
use weir_runtime::deployment_log::listing::Listing;

use super::findings::partitions;
use super::history::Event;
use super::survey::Survey;

/// Turns each survey into the events since the one before.
#[derive(Default)]
pub struct EventTracker {
    /// Each instance's name, and whether it answered, by its id.
    instances: Option<BTreeMap<String, (String, bool)>>,
    /// The instance that last had each task. A task that moves has none for a while.
    owners: BTreeMap<usize, String>,
    /// Why each halted task has halted.
    halts: BTreeMap<usize, String>,
    is_outage: bool,
}

/// The kind and the message of each of some events.
type Happenings = Vec<(&'static str, String)>;

impl EventTracker {
    pub fn follow(&mut self, survey: &Survey) -> Vec<Event> {
        let outage_since = survey.outage_since();
        let of_kafka =
            match (std::mem::replace(&mut self.is_outage, outage_since.is_some()), outage_since) {
                (false, Some(since)) => Some((since, ("outage", "Kafka stopped answering".into()))),
                (true, None) => Some((survey.at, ("recovery", "Kafka answers again".into()))),
                _ => None,
            };
        let others = [self.of_instances(survey), self.of_tasks(survey)].into_iter().flatten();
        let all = of_kafka.into_iter().chain(others.map(|it| (survey.at, it)));
        all.map(|(at, (kind, message))| Event { at, kind: kind.into(), message }).collect()
    }

    fn of_instances(&mut self, survey: &Survey) -> Happenings {
        let now = survey
            .instances
            .iter()
            .map(|(id, it)| (id.clone(), (it.name.clone(), it.sample.is_ok())));
        let now: BTreeMap<_, _> = now.collect();
        // Until this instance is in the group, it is only learning who was there already.
        let Some(before) =
            std::mem::replace(&mut self.instances, survey.deployment.map(|_| now.clone()))
        else {
            return Vec::new();
        };
        let changed = now.iter().filter_map(|(id, (name, answers))| {
            let what = match (before.get(id).map(|(_, answered)| answered), answers) {
                (None, _) => "joined",
                (Some(true), false) => "stopped answering",
                (Some(false), true) => "answers again",
                _ => return None,
            };
            Some((name, what))
        });
        let left = before.iter().filter(|(id, _)| !now.contains_key(*id));
        let all = changed.chain(left.map(|(_, (name, _))| (name, "left")));
        all.map(|(name, what)| ("instance", format!("Instance {name} {what}"))).collect()
    }

    fn of_tasks(&mut self, survey: &Survey) -> Happenings {
        let mut happenings = Happenings::new();
        let mut moves = BTreeMap::<_, Vec<_>>::new();
        for (number, task) in survey.tasks.iter().enumerate() {
            let Some((owner, _)) = task.run.as_ref().filter(|(_, it)| it.is_served) else {
                continue;
            };
            if let Some(before) = self.owners.insert(number, owner.clone()).filter(|it| it != owner)
            {
                moves.entry((before, owner)).or_default().push(number);
            }
            match (self.halts.remove(&number), task.halt()) {
                (before, Some(why)) if before.as_deref() != Some(why) => {
                    happenings.push(("halt", format!("Partition {number} halted: {why}")));
                }
                (Some(_), None) => {
                    happenings.push(("recovery", format!("Partition {number} goes on")))
                }
                _ => {}
            }
            self.halts.extend(task.halt().map(|why| (number, why.to_owned())));
        }
        let moves = moves.into_iter().map(|((from, to), tasks)| {
            ("move", format!("{} moved from {from} to {to}", partitions(&tasks)))
        });
        moves.chain(happenings).collect()
    }
}

/// Lists what people have ordered.
pub fn ordered(listing: &Listing) -> Vec<Event> {
    let event =
        |time: &str, kind: &str, what: String, Attribution { author, message }: &Attribution| {
            let author = author.as_ref().map_or(String::new(), |it| format!(" by {it}"));
            let message = message.as_ref().map_or(String::new(), |it| format!(": {it}"));
            let at = time.parse::<jiff::Timestamp>().ok()?.as_millisecond();
            Some(Event { at, kind: kind.into(), message: format!("{what}{author}{message}") })
        };
    let activated = listing.deployments.iter().rev().filter(|it| it.state != "proposed");
    let deployments = activated.filter_map(|it| {
        event(&it.time, "deployment", format!("Deployment {}", it.number), &it.attribution)
    });
    let interventions = listing.interventions.iter().rev().filter_map(|it| {
        let what = match it.action {
            Action::Pause => "Paused",
            Action::Resume => "Resumed",
            Action::Skip { .. } => "Records skipped",
            Action::Replay(_) => "Dead letters replayed",
            Action::Erase(_) => "A key erased",
        };
        event(&it.time, "intervention", what.into(), &it.attribution)
    });
    deployments.chain(interventions).collect()
}
