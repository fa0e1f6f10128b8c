//! An answer comes from the task's owner, and shows the last commit: nothing older, nothing newer.
//! A standby's answer may be older.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weir_engine::guest::Guest;
use weir_engine::query::{Entry, Reader};
use weir_engine::store::Store;
use weir_pipeline::topology::StoreKind;
use weir_wasm::WasmGuest;

use super::outcome::commits;
use super::promised::last_values;
use super::{Verdict, drop_expired, is_committed_prefix, replay, same, show};
use crate::query::{Changing, Reading, Unavailable};
use crate::simulation::coverage::{Event, Feature, note, note_feature};
use crate::simulation::host::Host;
use crate::simulation::scenario::Scenario;
use crate::sys::simulated::{fail, one_in, random, random_millis};
use crate::sys::thread;

struct Query<'a> {
    host: &'a Host,
    /// Taken modulo the number of stores, which depends on the task's deployment.
    store: usize,
    task: u32,
}

/// By deployment, since each numbers its functions in its own way.
type Guests = BTreeMap<u64, WasmGuest>;

pub fn keep_querying(host: &Host) {
    let scenario = &host.world.scenario;
    let mut guests = Guests::new();
    while host.is_alive() && !scenario.topology().stores.is_empty() {
        let task = random(0..scenario.layout.tasks() as usize) as u32;
        Query { host, store: random(0..60), task }.ask(!one_in(3), &mut guests);
        let members = host.handle.roster().members();
        if members.iter().flat_map(|member| &member.deployment).any(|it| !it.halted.is_empty()) {
            note_feature(Feature::Halted);
        }
        thread::park_timeout(random_millis(0..1000));
    }
}

/// They must also agree on the deployment.
pub fn every_task_answers(scenario: &Scenario, hosts: &[Arc<Host>]) -> Verdict {
    let views = hosts.iter().filter_map(|host| host.handle.view());
    let deployments: BTreeSet<_> = views.map(|view| view.deployment().number).collect();
    let mut guests = Guests::new();
    for (store, spec) in
        scenario.topology().stores.iter().enumerate().filter(|it| it.1.changelog.is_some())
    {
        for task in 0..scenario.layout.stages[spec.stage] {
            let mut ask = |host: &Arc<Host>| Query { host, store, task }.ask(false, &mut guests);
            let answered_under: BTreeSet<_> = hosts.iter().filter_map(&mut ask).collect();
            same(
                &format!("task {task} does not answer under the deployment"),
                &answered_under,
                &deployments,
            )?;
        }
    }
    Ok(())
}

impl Query<'_> {
    /// Returns the deployment under which the instance answered, if it did. A wrong answer fails the run.
    fn ask(&self, stale: bool, guests: &mut Guests) -> Option<u64> {
        let Self { host, task, .. } = *self;
        let view = host.handle.view()?;
        let judge = |reading: &Reading<'_>| {
            let deployment = reading.deployment;
            let guest =
                guests.entry(deployment.number).or_insert_with(|| deployment.guest().unwrap());
            (deployment.number, self.judge(reading, guest))
        };
        match view.read(Some(task), stale, judge) {
            Ok((deployment, Some((event, verdict)))) if host.is_alive() => {
                note(event);
                let wrong = |why| fail(format!("a query of task {task} was answered, but {why}"));
                verdict.unwrap_or_else(wrong);
                return Some(deployment);
            }
            Err(Unavailable::LeaseLapsed) if !self.is_holder() => note(Event::FormerOwnerRefused),
            _ => {}
        }
        None
    }

    fn is_holder(&self) -> bool {
        let broker = self.host.world.broker.lock();
        broker
            .owners
            .members
            .get(&self.task)
            .is_some_and(|it| broker.group.processes[it] == self.host.process)
    }

    /// `None` if HTTP would wait, or give an error.
    fn judge(&self, reading: &Reading<'_>, guest: &mut dyn Guest) -> Option<(Event, Verdict)> {
        let world = &self.host.world;
        let topology = reading.deployment.topology();
        let id = self.store % topology.stores.len();
        let spec = &topology.stores[id];
        if spec.changelog.is_none()
            || self.task >= reading.deployment.plan.layout.stages[spec.stage]
        {
            return None;
        }
        let store = reading.stores.holding(spec);
        let rows = Reader::new(topology, id, store, reading.progress).all(guest).ok()?;
        Some(match reading.changing {
            Changing::Anything => return None,
            _ if reading.standby.is_some() => (
                Event::StandbyAnswered,
                is_committed_prefix(world, self.task, &spec.name, &**store),
            ),
            _ if !self.is_holder() => {
                (Event::OwnerAnswered, Err("it has been given to another instance".into()))
            }
            Changing::Nothing => (Event::OwnerAnswered, self.is_last_commit(rows, reading, guest)),
            Changing::Only(_) => {
                (Event::AnsweredInMidCommit, self.is_last_commit(rows, reading, guest))
            }
        })
    }

    fn is_last_commit(
        &self,
        mut rows: Vec<Entry>,
        reading: &Reading<'_>,
        guest: &mut dyn Guest,
    ) -> Verdict {
        let broker = self.host.world.broker.lock();
        let scenario = &self.host.world.scenario;
        let topology = reading.deployment.topology();
        let progress = reading.progress;
        let id = self.store % topology.stores.len();
        let spec = &topology.stores[id];
        let changelog = broker.log(spec.changelog.as_ref().unwrap(), self.task).unwrap();
        let store: Arc<dyn Store> = Arc::new(replay(&spec.name, &changelog.history));
        let mut committed = Reader::new(topology, id, &store, progress).all(guest).unwrap();
        if spec.kind == StoreKind::JoinWindow {
            drop_expired(&mut committed, &spec.name, progress);
            drop_expired(&mut rows, &spec.name, progress);
        }
        if let Changing::Only(changed) = reading.changing {
            rows.retain(|row| !changed.covers(spec, &row.key));
            committed.retain(|row| !changed.covers(spec, &row.key));
            return same("its state is not the committed one", rows, committed);
        }
        same("its state is not the committed one", &rows, &committed)?;
        if let Some(committed) = commits(&broker, self.task).next() {
            // A deployment may have brought inputs, or taken some away.
            let mut offsets = progress.offsets.iter();
            offsets.try_for_each(|(topic, offset)| {
                let committed = committed.offsets.get(topic).unwrap_or(offset);
                same("its position is not the committed one", offset, committed)
            })?;
        }
        if scenario.outputs.iter().all(|(topic, _)| *topic != spec.name) {
            return Ok(());
        }
        let output = broker.log(&spec.name, self.task).unwrap().history.iter();
        let state: BTreeMap<_, _> =
            rows.iter().map(|row| (show(&row.key), show(&row.value))).collect();
        same(
            "its state disagrees with its output",
            state,
            last_values(output.map(|one| &*one.message)),
        )
    }
}
