//! Decides which simulated thread runs next, and keeps the clock. Times are in microseconds.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::time::{Duration, Instant};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};

const STACK_BYTES: usize = 4 << 20;
const NEVER: u64 = u64::MAX;
/// How long a thread that could run may wait for its turn.
const JITTER: u64 = 200;

thread_local! {
    static SCHEDULER: RefCell<Option<Scheduler>> = const { RefCell::new(None) };
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// The simulated threads of one run, and its clock.
struct Scheduler {
    random: fastrand::Rng,
    origin: Instant,
    now: u64,
    /// The places of ended threads are used again, which at worst unparks a thread needlessly.
    fibers: Vec<Option<Fiber>>,
    /// When each of them runs next.
    due: Vec<u64>,
    /// Those times with their threads, among times that no longer hold.
    agenda: BinaryHeap<Reverse<(u64, usize)>>,
    current: usize,
    processes: Vec<ProcessState>,
    run: Run,
}

/// One simulated thread.
struct Fiber {
    name: String,
    process: Process,
    /// The thread's coroutine, which is absent while it runs.
    coroutine: Option<Coroutine<(), (), ()>>,
    yielder: *const Yielder<(), ()>,
    parked: bool,
    unparked: bool,
}

/// The name of a process, and until when it is frozen.
struct ProcessState {
    name: String,
    frozen_until: u64,
}

/// Threads that [`freeze`] together. A new thread belongs to the process that started it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(usize);

/// How a simulated run ended.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Run {
    /// A digest of which thread ran when.
    pub digest: u64,
    pub failure: Option<String>,
}

/// Runs `main` and the threads that it starts, until all have ended or the run fails.
pub fn run(seed: u64, limit: Duration, main: impl FnOnce() + 'static) -> Run {
    SCHEDULER.set(Some(Scheduler {
        random: fastrand::Rng::with_seed(seed),
        origin: Instant::now(),
        now: 0,
        fibers: Vec::new(),
        due: Vec::new(),
        agenda: BinaryHeap::new(),
        current: 0,
        processes: vec![ProcessState { name: "world".into(), frozen_until: 0 }],
        run: Run::default(),
    }));
    Process::WORLD.add_fiber("main", main);
    while let Some(mut coroutine) = with(|scheduler| scheduler.take_next(micros(limit))) {
        let ended = coroutine.resume(()) == CoroutineResult::Return(());
        with(|scheduler| {
            if ended {
                scheduler.fibers[scheduler.current] = None;
                SPARE_STACKS.with_borrow_mut(|stacks| stacks.push(coroutine.into_stack()));
            } else {
                scheduler.fiber().coroutine = Some(coroutine);
            }
        });
    }
    let Scheduler { fibers, run, .. } = SCHEDULER.take().expect("set above");
    // Unwinding the threads of a failed run would have them wait for each other.
    fibers.into_iter().flatten().for_each(std::mem::forget);
    run
}

impl Scheduler {
    fn fiber(&mut self) -> &mut Fiber {
        self.fibers[self.current].as_mut().expect("the current thread exists")
    }

    /// Has a thread run soon after `time`, unless it is to run earlier.
    fn schedule(&mut self, id: usize, time: u64) {
        let time = time.saturating_add(self.random.u64(1..JITTER));
        if time < self.due[id] {
            self.due[id] = time;
            self.agenda.push(Reverse((time, id)));
        }
    }

    /// Takes the thread that is to run first off the agenda.
    fn pop_earliest(&mut self) -> (usize, u64) {
        while let Some(Reverse((time, id))) = self.agenda.pop() {
            if self.due[id] == time {
                self.due[id] = NEVER;
                return (id, time);
            }
        }
        (0, NEVER)
    }

    fn take_next(&mut self, limit: u64) -> Option<Coroutine<(), (), ()>> {
        while self.run.failure.is_none() {
            let (next, time) = self.pop_earliest();
            if time > limit {
                let stuck = self.fibers.iter().flatten().map(|fiber| self.name_of(fiber));
                let stuck = stuck.collect::<Vec<_>>().join(", ");
                self.run.failure = (!stuck.is_empty()).then(|| format!("these never end: {stuck}"));
                break;
            }
            self.current = next;
            self.now = time;
            let Process(process) = self.fiber().process;
            self.fiber().parked = false;
            if self.processes[process].frozen_until > time {
                self.schedule(next, self.processes[process].frozen_until);
                continue;
            }
            self.run.digest =
                (self.run.digest ^ time ^ (next as u64) << 40).wrapping_mul(1_000_003);
            return self.fiber().coroutine.take();
        }
        None
    }

    fn name_of(&self, fiber: &Fiber) -> String {
        format!("{}/{}", self.processes[fiber.process.0].name, fiber.name)
    }
}

fn with<T>(work: impl FnOnce(&mut Scheduler) -> T) -> T {
    SCHEDULER.with_borrow_mut(|scheduler| work(scheduler.as_mut().expect("not in a simulation")))
}

fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_micros()).unwrap_or(NEVER)
}

impl Process {
    /// Never frozen.
    pub const WORLD: Self = Self(0);

    pub fn new(name: &str) -> Self {
        with(|scheduler| {
            scheduler.processes.push(ProcessState { name: name.into(), frozen_until: 0 });
            Self(scheduler.processes.len() - 1)
        })
    }

    pub(super) fn current() -> Self {
        with(|scheduler| scheduler.fiber().process)
    }

    /// Adds a thread to the process, and returns its id. A panic in `work` fails the run.
    pub(super) fn add_fiber(self, name: &str, work: impl FnOnce() + 'static) -> usize {
        let stack = SPARE_STACKS.with_borrow_mut(Vec::pop);
        let stack = stack.unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("out of memory"));
        // A coroutine's closure must be small.
        let work = Box::new(work);
        let coroutine = Coroutine::with_stack(stack, move |yielder: &Yielder<(), ()>, ()| {
            with(|scheduler| scheduler.fiber().yielder = yielder);
            if panic::catch_unwind(AssertUnwindSafe(work)).is_err() {
                fail("it panicked".into());
            }
        });
        let name = name.to_owned();
        let coroutine = Some(coroutine);
        let yielder = ptr::null();
        let fiber =
            Fiber { name, process: self, coroutine, yielder, parked: false, unparked: false };
        with(|scheduler| {
            let id = scheduler.fibers.iter().position(Option::is_none).unwrap_or_else(|| {
                scheduler.fibers.push(None);
                scheduler.due.push(NEVER);
                scheduler.due.len() - 1
            });
            scheduler.fibers[id] = Some(fiber);
            scheduler.schedule(id, scheduler.now);
            id
        })
    }
}

/// Stops a process for a while, as SIGSTOP and a later SIGCONT do. That includes the caller, if it
/// is in the process.
pub fn freeze(process: Process, duration: Duration) {
    with(|scheduler| {
        let until = &mut scheduler.processes[process.0].frozen_until;
        *until = (scheduler.now + micros(duration)).max(*until);
    });
    sleep(Duration::ZERO);
}

/// Ends the run when the calling thread next waits. The first failure stands.
pub fn fail(reason: String) {
    let failure = format!("at {:.3?} in {}: {reason}", elapsed(), name());
    with(|scheduler| scheduler.run.failure.get_or_insert(failure).len());
}

/// Returns the name of the calling thread, with its process.
pub fn name() -> String {
    with(|scheduler| {
        let fiber = scheduler.fibers[scheduler.current].as_ref();
        fiber.map(|fiber| scheduler.name_of(fiber)).unwrap_or_default()
    })
}

pub fn random(range: Range<usize>) -> usize {
    with(|scheduler| scheduler.random.u64(range.start as u64..range.end as u64) as usize)
}

pub fn elapsed() -> Duration {
    Duration::from_micros(with(|scheduler| scheduler.now))
}

pub(super) fn is_active() -> bool {
    SCHEDULER.with_borrow(Option::is_some)
}

pub(super) fn instant() -> Option<Instant> {
    SCHEDULER.with_borrow(|scheduler| {
        scheduler.as_ref().map(|scheduler| scheduler.origin + Duration::from_micros(scheduler.now))
    })
}

pub(super) fn current() -> usize {
    with(|scheduler| scheduler.current)
}

pub(super) fn sleep(duration: Duration) {
    let yielder = with(|scheduler| {
        let end = scheduler.now.saturating_add(micros(duration));
        scheduler.schedule(scheduler.current, end);
        scheduler.fiber().yielder
    });
    // SAFETY: the yielder is that of the coroutine which runs now, and lives on its stack.
    unsafe { &*yielder }.suspend(());
}

pub(super) fn park(timeout: Duration) {
    let woken_already = with(|scheduler| {
        let fiber = scheduler.fiber();
        fiber.parked = !fiber.unparked;
        fiber.unparked
    });
    sleep(if woken_already { Duration::ZERO } else { timeout });
    with(|scheduler| scheduler.fiber().unparked = false);
}

pub(super) fn unpark(id: usize) {
    with(|scheduler| {
        let Some(fiber) = &mut scheduler.fibers[id] else { return };
        fiber.unparked = true;
        if std::mem::take(&mut fiber.parked) {
            scheduler.schedule(id, scheduler.now);
        }
    });
}
