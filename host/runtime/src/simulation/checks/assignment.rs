//! Once nothing goes wrong any more, tasks stop moving, and have the standbys that they should.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Verdict, same};
use crate::simulation::host::Host;
use crate::simulation::kafka::Broker;
use crate::simulation::scenario::Scenario;

pub fn assignment_is_settled(
    scenario: &Scenario,
    broker: &Mutex<Broker>,
    hosts: &[Arc<Host>],
) -> Verdict {
    let assignment = &broker.lock().owners.last.clone();
    same("tasks are still moving", assignment.moves.len(), 0)?;
    same("the assignment has other instances", assignment.instances.len(), hosts.len())?;
    let members = assignment.instances.values().flat_map(|it| it.members.keys().cloned());
    same("the assignment has other members", members.collect(), broker.lock().group.members())?;
    let tasks = hosts[0].handle.view().map_or(0, |view| view.tasks());
    same("tasks lack an owner", assignment.owners().count(), tasks as usize)?;
    let stores = scenario.topology().stores.iter().filter(|it| it.changelog.is_some());
    let stateful = stores.map(|it| scenario.layout.stages[it.stage]).max().unwrap_or(0);
    let wanted = (scenario.application.pipeline().standbys as usize).min(hosts.len() - 1);
    let mut counts = vec![0; stateful as usize];
    for host in hosts {
        let roster = host.handle.roster();
        let share = assignment.instances.get(roster.id()).ok_or("an instance has no share")?;
        let members = roster.members();
        let own = members.iter().find(|it| it.instance == roster.id()).unwrap();
        same("an instance has other tasks than its share", &own.running, &share.tasks().collect())?;
        same("an instance has other standbys than its share", &own.warm, &share.standbys)?;
        share.standbys.range(..stateful).for_each(|&task| counts[task as usize] += 1);
    }
    same("tasks lack standbys", counts, vec![wanted; stateful as usize])
}
