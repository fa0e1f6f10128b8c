//! Does what `weir deploy` does, among the same mishaps: it deploys an edit and may then undo it, or
//! it deploys code that halts and then its fix.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use weir_application::Application;
use weir_kafka::Cluster;

use super::checks;
use super::client::Client;
use super::coverage::{Event, Feature, note, note_feature};
use super::disk::Image;
use super::host::Host;
use super::scenario::Change;
use super::world::{STORM_MS, World};
use crate::deployment_log::message::Origin;
use crate::error::RuntimeError;
use crate::instance::InstanceHandle;
use crate::rollout::command::{Command, InstanceProgress};
use crate::rollout::draft::Draft;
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
            None => {}
        }
        shared.store(true, Ordering::Relaxed);
    });
    is_done
}

fn edit_and_undo(world: &Arc<World>, edited: &Application, added_state: Option<&'static str>) {
    thread::sleep(random_millis(300..STORM_MS / 2));
    if !run_command(world, edited, None) {
        return;
    }
    note(Event::EditDeployed);
    thread::sleep(random_millis(0..STORM_MS / 4));
    let original = &world.scenario.application;
    if !one_in(3) && run_command(world, original, added_state) && added_state.is_some() {
        note(Event::RepartitionDrained);
    }
}

/// Nothing runs without the first deployment, or ends without the second, so each is tried until
/// it succeeds.
fn break_and_fix(world: &Arc<World>, broken: &Application) {
    while !run_command(world, broken, None) {}
    thread::sleep(random_millis(STORM_MS / 3..STORM_MS));
    while !run_command(world, &world.scenario.application, None) {}
}

/// Runs it as a process of its own, which may crash. Returns whether it activated the application.
fn run_command(world: &Arc<World>, application: &Application, discard: Option<&str>) -> bool {
    let handle = InstanceHandle::new(Roster::visitor());
    let host = Arc::new(Host::new(world, "deployer", Image::blank(), handle));
    let activated = Arc::new(AtomicBool::new(false));
    let application = application.clone();
    let discard = Vec::from_iter(discard.map(String::from));
    let shared = Arc::clone(&host);
    let outcome = Arc::clone(&activated);
    host.process.spawn("main", move || {
        match deploy(&shared, &application, &discard) {
            Ok(activated) => outcome.store(activated, Ordering::Relaxed),
            // A SIGTERM, which after the proposal comes with some advice.
            Err(error) if error.to_string().starts_with(&RuntimeError::Cancelled.to_string()) => {}
            Err(error) if shared.is_alive() => fail(format!("a deployment failed: {error}")),
            Err(_) => {}
        }
        shared.end(Image::blank());
    });
    while host.is_alive() {
        thread::park_timeout(Duration::MAX);
    }
    activated.load(Ordering::Relaxed)
}

/// Returns whether the application was activated.
fn deploy(
    host: &Arc<Host>,
    application: &Application,
    discard: &[String],
) -> Result<bool, RuntimeError> {
    let world = &host.world;
    let scenario = &host.world.scenario;
    let cluster: Arc<dyn Cluster> = Arc::new(Client(Arc::clone(host)));
    let cancel = &CancelToken::watching(Arc::clone(&host.stop));
    let mut command = Command::start(application.pipeline(), &cluster, cancel)?;
    let mut carry_out = || {
        let history = command.history(|| ())?;
        if history.number() == 0 && scenario.instances_may_deploy() {
            return Ok(false);
        }
        let draft = Draft::new(application, Origin::Deploy, discard, history, &*cluster, cancel)?;
        let checked = draft.check(history, &*cluster, cancel)?;
        let mut drains_backlog = false;
        let ending = command.deploy(&draft, &checked, pick(&TIMEOUTS), &mut |_, progress| {
            drains_backlog |= *progress == InstanceProgress::Draining
                && checks::unread_input(scenario, &world.broker.lock()) >= BACKLOG;
        })?;
        tracing::info!("{ending:?}");
        if ending.activated && drains_backlog {
            note_feature(Feature::DrainedOnBacklog);
        }
        Ok(ending.activated)
    };
    let outcome = carry_out();
    command.finish().and(outcome)
}
