//! One life of an instance, as the network and the mishaps see it.
//!
//! A crashed instance loses Kafka and its disk at once. Its threads then wind down unseen.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use weir_kafka::KafkaError;

use super::coverage::note_mishap;
use super::disk::{Disk, Image};
use super::kafka::Broker;
use super::mishap::{Harm, Moment, Step};
use super::world::World;
use crate::instance::InstanceHandle;
use crate::sys::simulated::thread::Thread;
use crate::sys::simulated::{Process, elapsed, freeze, one_in, random, random_millis};
use crate::sys::thread;

pub struct Host {
    pub world: Arc<World>,
    pub process: Process,
    pub disk: Disk,
    pub handle: Arc<InstanceHandle>,
    pub stop: Arc<AtomicBool>,
    /// Unparked at moments when a wrong answer is most likely.
    pub querier: Mutex<Option<Thread>>,
    /// What the next life finds on the disk.
    pub legacy: Mutex<Option<Image>>,
    has_ended: AtomicBool,
    cut_off_until: Mutex<Duration>,
    /// Waits for this life to end.
    supervisor: Thread,
}

impl Host {
    pub fn new(world: &Arc<World>, name: &str, image: Image, handle: InstanceHandle) -> Self {
        Self {
            world: Arc::clone(world),
            process: Process::new(name),
            disk: Disk::new(image, &world.shelf),
            handle: Arc::new(handle),
            stop: Arc::default(),
            querier: Mutex::default(),
            legacy: Mutex::default(),
            has_ended: AtomicBool::new(false),
            cut_off_until: Mutex::default(),
            supervisor: thread::current(),
        }
    }

    pub fn image(&self) -> Image {
        self.disk.image(&self.world.shelf)
    }

    pub fn is_alive(&self) -> bool {
        !self.has_ended.load(Ordering::Relaxed)
    }

    pub fn check_alive(&self) -> Result<(), KafkaError> {
        self.is_alive().then_some(()).ok_or_else(|| KafkaError::Fatal("crashed".into()))
    }

    pub fn end(&self, legacy: Image) {
        *self.legacy.lock() = Some(legacy);
        self.has_ended.store(true, Ordering::Relaxed);
        self.stop.store(true, Ordering::Relaxed);
        self.supervisor.unpark();
    }

    pub fn cut_off_for(&self) -> Duration {
        let until = self.cut_off_until.lock().max(*self.world.unreachable_until.lock());
        until.saturating_sub(elapsed())
    }

    /// Lets an armed mishap strike. Returns its harm, since only the caller can do some kinds.
    pub fn reach(&self, moment: Moment, step: Step) -> Option<Harm> {
        let mishap = self.is_alive().then(|| self.world.take_mishap(moment, step))??;
        note_mishap(mishap);
        let world = &self.world;
        let spell = random_millis(100..if one_in(3) { 5500 } else { 3000 });
        match mishap.harm {
            Harm::Crash => self.end(self.image()),
            Harm::PowerCut => self.end(self.image().without_latest_writes()),
            Harm::DiskLoss => self.end(Image::blank()),
            Harm::Restart => self.stop.store(true, Ordering::Relaxed),
            Harm::Pause => freeze(self.process, spell),
            Harm::CutOff => *self.cut_off_until.lock() = elapsed() + spell,
            Harm::Outage => *world.unreachable_until.lock() = elapsed() + spell / 2,
            Harm::Stall => thread::sleep(spell),
            Harm::SlowMarkers => world.broker.lock().transactions.next_marker_delay = Some(spell),
            Harm::Rebalance => world.broker.lock().group.rebalance(),
            Harm::ExpiredOffsets => world.broker.lock().offsets.clear(),
            Harm::LostRequest
            | Harm::LostAnswer
            | Harm::LateRequest
            | Harm::RepeatedCommit
            | Harm::Fence
            | Harm::BrokenStore => {}
        }
        Some(mishap.harm)
    }

    /// One request and its answer.
    pub fn ask<T>(
        &self,
        step: Step,
        request: impl FnOnce(&mut Broker) -> Result<T, KafkaError>,
    ) -> Result<T, KafkaError> {
        self.exchange(step, self.reach(Moment::Before, step), request)
    }

    /// For a caller that has reached the step itself, and met `harm`.
    pub fn exchange<T>(
        &self,
        step: Step,
        harm: Option<Harm>,
        request: impl FnOnce(&mut Broker) -> Result<T, KafkaError>,
    ) -> Result<T, KafkaError> {
        thread::sleep(latency());
        self.check_alive()?;
        if matches!(harm, Some(Harm::LostRequest | Harm::LateRequest))
            || !self.cut_off_for().is_zero()
        {
            return Err(time_out());
        }
        let answer = self.world.serve(request);
        if step == Step::Commit && one_in(4) {
            self.querier.lock().iter().for_each(Thread::unpark);
        }
        self.reach(Moment::After, step);
        thread::sleep(latency());
        self.check_alive()?;
        if harm == Some(Harm::LostAnswer) || !self.cut_off_for().is_zero() {
            return Err(time_out());
        }
        answer
    }

    /// Has a request arrive whatever becomes of this instance meanwhile.
    pub fn deliver_late(&self, request: impl FnOnce(&mut Broker) + 'static) {
        let delay = random_millis(0..if one_in(4) { 3000 } else { 600 });
        self.world.spawn("network", move |world| {
            thread::sleep(delay);
            world.serve(request);
        });
    }
}

fn latency() -> Duration {
    Duration::from_micros(random(0..if one_in(20) { 30_000 } else { 2000 }) as u64)
}

fn time_out() -> KafkaError {
    thread::sleep(random_millis(50..500));
    KafkaError::Retriable("the broker has not answered".into())
}
