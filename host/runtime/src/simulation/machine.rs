//! Runs the real [`Instance`], and starts it again whenever it ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use weir_engine::store::StoreFactory;

use super::checks;
use super::client::Client;
use super::disk::{self, Image};
use super::host::Host;
use super::world::World;
use crate::instance::{Instance, InstanceHandle};
use crate::roster::Roster;
use crate::sys::simulated::{Process, fail, one_in, pick, random_millis};
use crate::sys::thread;

pub struct Machine {
    name: String,
    workers: usize,
    zone: &'static str,
    host: Mutex<Option<Arc<Host>>>,
    stopping: AtomicBool,
    stopped: AtomicBool,
}

impl Machine {
    pub fn start(world: &Arc<World>, number: usize, delay: Duration) -> Arc<Self> {
        let machine = Arc::new(Self {
            name: format!("m{number}"),
            workers: if one_in(4) { 2 } else { 1 },
            zone: pick(&["east", "west"]),
            host: Mutex::default(),
            stopping: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
        });
        let shared = Arc::clone(&machine);
        let world = Arc::clone(world);
        Process::WORLD.spawn(&machine.name, move || {
            thread::sleep(delay);
            shared.supervise(&world);
        });
        machine
    }

    /// Its instance, if that is up and says that it is ready.
    pub fn ready(&self) -> Option<Arc<Host>> {
        let host = self.host.lock().clone()?;
        let view = host.handle.view()?;
        (view.is_ready() && !host.stop.load(Ordering::Relaxed)).then_some(host)
    }

    pub fn stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
        self.host.lock().iter().for_each(|host| host.stop.store(true, Ordering::Relaxed));
    }

    /// Crashes its instance, for good.
    pub fn kill(&self) {
        self.stopping.store(true, Ordering::Relaxed);
        self.host.lock().iter().for_each(|host| host.end(host.image()));
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    fn supervise(&self, world: &Arc<World>) {
        let mut image = Image::blank();
        for life in 0.. {
            let name = format!("{}.{life}", self.name);
            let id = if world.scenario.static_membership { &self.name } else { &image.instance };
            let handle = InstanceHandle::new(Roster::new(id.clone(), Some(format!("{name}:1"))));
            handle.roster().update(|own| {
                (own.is_static, own.zone) =
                    (world.scenario.static_membership, Some(self.zone.into()))
            });
            let host = Arc::new(Host::new(world, &name, image, handle));
            world.hosts.lock().insert(format!("{name}:1"), Arc::downgrade(&host));
            self.launch(&host);
            *self.host.lock() = Some(Arc::clone(&host));
            while host.is_alive() {
                thread::park_timeout(Duration::MAX);
            }
            *self.host.lock() = None;
            image = host.legacy.lock().take().unwrap();
            thread::sleep(random_millis(0..if one_in(2) { 300 } else { 3000 }));
            if self.stopping.load(Ordering::Relaxed) {
                break;
            }
        }
        self.stopped.store(true, Ordering::Relaxed);
    }

    fn launch(&self, host: &Arc<Host>) {
        let scenario = &host.world.scenario;
        let stores: Arc<dyn StoreFactory> = Arc::new(disk::Factory(Arc::clone(host)));
        let instance = Instance {
            file: scenario.application.clone().into(),
            may_deploy: scenario.instances_may_deploy(),
            cluster: Arc::new(Client(Arc::clone(host))),
            state: Arc::clone(&host.disk.state),
            stores: Box::new(move |_| Ok(Arc::clone(&stores))),
            workers: self.workers,
            handover_timeout: Duration::from_secs(3),
            handle: Arc::clone(&host.handle),
            peers: Arc::new(Client(Arc::clone(host))),
        };
        let shared = Arc::clone(host);
        host.process.spawn("main", move || {
            let outcome = instance.run(Arc::clone(&shared.stop));
            if shared.is_alive() {
                outcome.unwrap_or_else(|error| fail(format!("the instance failed: {error}")));
                shared.end(shared.image());
            }
        });
        let shared = Arc::clone(host);
        let querier = host.process.spawn("querier", move || checks::keep_querying(&shared));
        *host.querier.lock() = Some(querier);
    }
}
