//! Does what `weir deploy` does, among the same mishaps: it deploys an edit, and may then undo it.

use std::sync::Arc;
use std::time::Duration;

use super::client::Client;
use super::coverage::{Event, note};
use super::disk::Image;
use super::host::Host;
use super::world::{STORM_MS, World};
use crate::Application;
use crate::os::simulated::{fail, one_in, random_millis, thread};
use crate::runtime::deploy::command::Command;
use crate::runtime::deploy::draft::Draft;
use crate::runtime::deploy::message::Origin;
use crate::runtime::patience::{Patience, Setback};
use crate::runtime::ports::Cluster;
use crate::runtime::roster::Roster;
use crate::runtime::view::Showcase;

const TIMEOUT: Duration = Duration::from_secs(2);

/// The host lives until the last command has ended.
pub fn start(world: &Arc<World>) -> Arc<Host> {
    let showcase = Showcase::new(Roster::visitor());
    let host = Arc::new(Host::new(world, "deployer", Image::blank(), showcase));
    let shared = Arc::clone(&host);
    host.process.spawn("main", move || {
        match deploy_and_undo(&shared) {
            Err(Setback::Cancelled) | Ok(()) => {}
            Err(setback) if shared.is_alive() => fail(format!("a deployment failed: {setback}")),
            Err(_) => {}
        }
        shared.end(Image::blank());
    });
    host
}

fn deploy_and_undo(host: &Arc<Host>) -> Result<(), Setback> {
    let scenario = &host.world.scenario;
    thread::sleep(random_millis(300..STORM_MS / 2));
    if !deploy(host, scenario.edited, &[])? {
        return Ok(());
    }
    note(Event::EditDeployed);
    thread::sleep(random_millis(0..STORM_MS / 4));
    let discard: Vec<_> = scenario.pipeline.added_state().map(String::from).into_iter().collect();
    if !one_in(3) && deploy(host, scenario.application, &discard)? && !discard.is_empty() {
        note(Event::RepartitionDrained);
    }
    Ok(())
}

/// Returns whether the application was activated.
fn deploy(
    host: &Arc<Host>,
    application: &Application,
    discard: &[String],
) -> Result<bool, Setback> {
    let cluster: Arc<dyn Cluster> = Arc::new(Client(Arc::clone(host)));
    let patience = &Patience::until(Arc::clone(&host.stop));
    let mut command = Command::start(application.pipeline(), &cluster, patience)?;
    let mut carry_out = || {
        let history = command.history(|| ())?;
        // The instances would take a first deployment from here for a file that they must replace.
        if history.number() == 0 {
            return Ok(false);
        }
        let draft = Draft::new(application, Origin::Deploy, discard, history, &*cluster, patience)?;
        let checked = draft.check(history, &*cluster, patience)?;
        let ending = command.deploy(&draft, &checked, TIMEOUT, &mut |_, _| ())?;
        tracing::info!("{ending:?}");
        Ok(ending.activated)
    };
    let outcome = carry_out();
    command.finish().and(outcome)
}
