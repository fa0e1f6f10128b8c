//! Does what an operator's commands do, among the same mishaps: it deploys an edit and may then undo it,
//! it deploys code that halts and then its fix, or it pauses and resumes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use weir_application::Application;
use weir_kafka::Cluster;
use weir_pipeline::config::Guarantee;

use super::checks;
use super::client::Client;
use super::coverage::{Event, Feature, note, note_feature};
use super::disk::Image;
use super::host::Host;
use super::scenario::Change;
use super::world::{STORM_MS, World};
use crate::deployment_log::intervention::{Action, Attribution};
use crate::deployment_log::message::Origin;
use crate::error::RuntimeError;
use crate::instance::InstanceHandle;
use crate::rollout::command::{Command, InstanceProgress};
use crate::rollout::draft::{Draft, StateOptions};
use crate::roster::Roster;
use crate::sys::simulated::{Process, fail, one_in, pick, random_millis};
use crate::sys::{CancelToken, thread};

/// Only the longer lets a drain outlast a partition that stalls or trickles.
const TIMEOUTS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(8)];
/// This many unread records count as a backlog.
const BACKLOG: usize = 10;

/// The flag is set when the last command has ended.
pub fn start(world: &Arc<World>) -> Arc<AtomicBool> {
    let is_done = Arc::new(AtomicBool::new(false));
    let world = Arc::clone(world);
    let shared = Arc::clone(&is_done);
    Process::WORLD.spawn("operator", move || {
        match &world.scenario.change {
            Some(Change::Edit { edited, added_state }) => {
                edit_and_undo(&world, edited, *added_state)
            }
            Some(Change::Fix { broken }) => break_and_fix(&world, broken),
            None if one_in(2) => pause_and_resume(&world),
            None => {}
        }
        shared.store(true, Ordering::Relaxed);
    });
    is_done
}

fn edit_and_undo(world: &Arc<World>, edited: &Application, added_state: Option<&'static str>) {
    thread::sleep(random_millis(300..STORM_MS / 2));
    if !deploy(world, edited, None) {
        return;
    }
    note(Event::EditDeployed);
    thread::sleep(random_millis(0..STORM_MS / 4));
    let original = &world.scenario.application;
    if !one_in(3) && deploy(world, original, added_state) && added_state.is_some() {
        note(Event::RepartitionDrained);
    }
}

/// Nothing runs without the first deployment, or ends without the second, so each is tried until
/// it succeeds.
fn break_and_fix(world: &Arc<World>, broken: &Application) {
    while !deploy(world, broken, None) {}
    thread::sleep(random_millis(STORM_MS / 3..STORM_MS));
    while !deploy(world, &world.scenario.application, None) {}
}

fn pause_and_resume(world: &Arc<World>) {
    let offsets = || {
        let broker = world.broker.lock();
        let of_task = |task| {
            let offsets = checks::commits(&broker, task).next().unwrap_or_default().offsets;
            // Passing a transaction's marker is no processing, so this counts records.
            let read = |topic: &str, offset| {
                broker.log(topic, task).map_or(0, |it| it.history_before(offset).len())
            };
            Vec::from_iter(
                offsets
                    .into_iter()
                    .map(|(topic, offset)| ((topic.clone(), task), read(&topic, offset))),
            )
        };
        (0..world.scenario.layout.tasks()).flat_map(of_task).collect::<BTreeMap<_, _>>()
    };
    thread::sleep(random_millis(300..STORM_MS / 2));
    if intervene(world, Action::Pause) {
        let before = offsets();
        thread::sleep(random_millis(0..STORM_MS / 2));
        // A task may gain an input in a pause, and commits where it will start that.
        let after = offsets();
        let has_moved = before.iter().any(|(input, offset)| after.get(input) != Some(offset));
        // Without transactions, a task that opens goes back to the group's offsets.
        if has_moved && world.scenario.application.pipeline().guarantee == Guarantee::ExactlyOnce {
            fail(format!("the records read went from {before:?} to {after:?} in a pause"));
        }
        note(Event::Paused);
    }
    while !intervene(world, Action::Resume) {}
}

/// Returns whether every instance has followed the order.
fn intervene(world: &Arc<World>, action: Action) -> bool {
    run_command(world, move |command, _, _| {
        match command.intervene(action, Attribution::default(), pick(&TIMEOUTS)) {
            Err(error) if error.to_string().starts_with("the order stands") => Ok(false),
            outcome => outcome.map(|_| true),
        }
    })
}

/// Returns whether the application was activated.
fn deploy(world: &Arc<World>, application: &Application, discard: Option<&str>) -> bool {
    let application = application.clone();
    let discard = Vec::from_iter(discard.map(String::from));
    let shared = Arc::clone(world);
    run_command(world, move |command, cluster, cancel| {
        let scenario = &shared.scenario;
        let history = command.history(|| ())?;
        if history.number() == 0 && scenario.instances_may_deploy() {
            return Ok(false);
        }
        let draft = Draft::new(
            &application,
            Origin::Deploy,
            &StateOptions { discard, ..Default::default() },
            history,
            cluster,
            cancel,
        )?;
        let checked = draft.check(history, cluster, cancel)?;
        let mut drains_backlog = false;
        let ending = command.deploy(&draft, &checked, pick(&TIMEOUTS), &mut |_, progress| {
            drains_backlog |= *progress == InstanceProgress::Draining
                && checks::unread_input(scenario, &shared.broker.lock()) >= BACKLOG;
        })?;
        tracing::info!("{ending:?}");
        if ending.activated && drains_backlog {
            note_feature(Feature::DrainedOnBacklog);
        }
        Ok(ending.activated)
    })
}

/// Runs `work` as a process of its own, which may crash. Returns whether it lived to succeed.
fn run_command(
    world: &Arc<World>,
    work: impl FnOnce(&mut Command<'_>, &dyn Cluster, &CancelToken) -> Result<bool, RuntimeError>
    + Send
    + 'static,
) -> bool {
    let handle = InstanceHandle::new(Roster::visitor());
    let host = Arc::new(Host::new(world, "deployer", Image::blank(), handle));
    let succeeded = Arc::new(AtomicBool::new(false));
    let shared = Arc::clone(&host);
    let outcome = Arc::clone(&succeeded);
    host.process.spawn("main", move || {
        let cluster: Arc<dyn Cluster> = Arc::new(Client(Arc::clone(&shared)));
        let cancel = &CancelToken::watching(Arc::clone(&shared.stop));
        let pipeline = shared.world.scenario.application.pipeline();
        let ended = Command::start(pipeline, &cluster, cancel).and_then(|mut command| {
            let outcome = work(&mut command, &*cluster, cancel);
            command.finish().and(outcome)
        });
        match ended {
            Ok(succeeded) => outcome.store(succeeded, Ordering::Relaxed),
            // A SIGTERM, which after the proposal comes with some advice.
            Err(error) if error.to_string().starts_with(&RuntimeError::Cancelled.to_string()) => {}
            Err(error) if shared.is_alive() => fail(format!("a command failed: {error}")),
            Err(_) => {}
        }
        shared.end(Image::blank());
    });
    while host.is_alive() {
        thread::park_timeout(Duration::MAX);
    }
    succeeded.load(Ordering::Relaxed)
}
