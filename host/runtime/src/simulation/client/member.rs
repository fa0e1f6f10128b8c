//! A member of the group. Like librdkafka, it has a thread that joins and sends heartbeats, and that
//! stands still in a rebalance until the application has polled its event.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use weir_kafka::{Census, Group, GroupEvent, KafkaError, Members, Producer, ProducerSpec};

use super::producer::SimulatedProducer;
use crate::simulation::host::Host;
use crate::simulation::kafka::coordinator::{
    Coordinator, Generation, Join, Refusal, SESSION_TIMEOUT,
};
use crate::simulation::mishap::Step;
use crate::sys::simulated::thread::Thread;
use crate::sys::simulated::{elapsed, random_millis};
use crate::sys::thread;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(300);

pub struct Membership {
    member: Arc<Member>,
    thread: Thread,
}

pub struct Member {
    pub host: Arc<Host>,
    waker: Waker,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    id: Option<String>,
    generation: Option<u32>,
    events: VecDeque<GroupEvent>,
    is_unpolled: bool,
    renewal: Option<Generation>,
    closing: bool,
}

/// The member's thread.
struct Protocol {
    member: Arc<Member>,
    static_id: Option<String>,
    heartbeat_due: Duration,
    heard_at: Duration,
}

/// The application has left, or crashed.
struct Closed;

impl Membership {
    pub fn start(host: &Arc<Host>, static_id: Option<&str>, waker: Waker) -> Self {
        let member = Arc::new(Member { host: Arc::clone(host), waker, state: Mutex::default() });
        let mut protocol = Protocol {
            member: Arc::clone(&member),
            static_id: static_id.map(str::to_owned),
            heartbeat_due: Duration::ZERO,
            heard_at: Duration::ZERO,
        };
        let thread = host.process.spawn("member", move || {
            while protocol.take_part_in_a_generation().is_ok() {}
            protocol.leave();
        });
        Self { member, thread }
    }
}

impl Group for Membership {
    fn poll(&mut self) -> Result<Option<GroupEvent>, KafkaError> {
        self.member.host.check_alive()?;
        let mut state = self.member.state.lock();
        let event = state.events.pop_front();
        if matches!(event, Some(GroupEvent::Joined { .. })) {
            state.is_unpolled = false;
            self.thread.unpark();
        }
        Ok(event)
    }

    fn census(&self) -> Arc<dyn Census> {
        self.member.clone()
    }

    fn renew(&mut self, member: &str) {
        let Some(generation) = self.member.generation_as(member) else {
            return self.member.push(GroupEvent::Renewed { accepted: false });
        };
        self.member.state.lock().renewal = Some(generation);
        self.thread.unpark();
    }

    fn producer(&self, spec: ProducerSpec) -> Box<dyn Producer> {
        Box::new(SimulatedProducer::new(&self.member, spec.transactional_id))
    }
}

impl Census for Member {
    fn take(&self) -> Result<Members, KafkaError> {
        let outside = || KafkaError::Retriable("this worker is not in touch with the group".into());
        let Generation { member, number } = self.state.lock().current().ok_or_else(outside)?;
        let (ids, is_stable) = self
            .host
            .ask(Step::Census, |broker| Ok((broker.group.members(), !broker.group.rebalancing)))?;
        ids.contains(&member)
            .then_some(Members { ids, generation: number as i32, is_stable })
            .ok_or_else(outside)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.member.state.lock().closing = true;
        self.thread.unpark();
    }
}

impl Member {
    /// The generation that this client knows of, provided that it is still `member`.
    pub fn generation_as(&self, member: &str) -> Option<Generation> {
        self.state.lock().current().filter(|generation| generation.member == member)
    }

    fn push(&self, event: GroupEvent) {
        self.state.lock().events.push_back(event);
        self.waker.wake_by_ref();
    }
}

impl State {
    fn current(&self) -> Option<Generation> {
        Some(Generation { member: self.id.clone()?, number: self.generation? })
    }
}

impl Protocol {
    fn take_part_in_a_generation(&mut self) -> Result<(), Closed> {
        let Some(Ok(leads)) = self.join()? else { return Ok(()) };
        let Some(Generation { member, number }) = self.member.state.lock().current() else {
            return Ok(());
        };
        let event = GroupEvent::Joined { member, generation: number as i32, leads };
        tracing::debug!("{event:?}");
        self.member.state.lock().is_unpolled = true;
        self.member.push(event);
        // Meanwhile it ignores even an eviction, as librdkafka does.
        while self.member.state.lock().is_unpolled {
            self.tend()?;
        }
        while elapsed() - self.heard_at <= SESSION_TIMEOUT {
            if self.tend()?.is_some() {
                return Ok(());
            }
        }
        self.member.state.lock().id = None;
        Ok(())
    }

    /// `None` if an answer got lost. Renewals wait behind it, on the same connection.
    fn join(&mut self) -> Result<Option<Result<bool, Refusal>>, Closed> {
        let host = Arc::clone(&self.member.host);
        let join = Join {
            member: self.member.state.lock().id.clone(),
            static_id: self.static_id.clone(),
            process: host.process,
        };
        let member = match self.ask(Step::Join, |group| group.join(join))? {
            Some(Ok(member)) => member,
            other => return Ok(other.and_then(Result::err).map(Err)),
        };
        self.member.state.lock().id = Some(member.clone());
        let number = loop {
            self.check_open()?;
            let joined = host.world.broker.lock().group.joined(&member);
            match joined {
                Ok(Some(number)) => break number,
                Ok(None) => thread::sleep(random_millis(1..60)),
                Err(_) => return Ok(None),
            }
        };
        self.member.state.lock().generation = Some(number);
        let answer = self.ask(Step::Join, |group| group.sync(&Generation { member, number }))?;
        if matches!(answer, Some(Ok(_))) {
            self.heard_at = elapsed();
        }
        Ok(answer)
    }

    /// Sends a renewal or a heartbeat, or waits until one is due. Returns a heartbeat's refusal.
    fn tend(&mut self) -> Result<Option<Refusal>, Closed> {
        self.check_open()?;
        let renewal = self.member.state.lock().renewal.take();
        if let Some(generation) = renewal {
            let answer = self.ask(Step::Renew, |group| group.renew(&generation))?;
            self.member.push(GroupEvent::Renewed { accepted: answer == Some(Ok(())) });
            return Ok(None);
        }
        if elapsed() < self.heartbeat_due {
            thread::park_timeout(self.heartbeat_due - elapsed());
            return Ok(None);
        }
        self.heartbeat_due = elapsed() + HEARTBEAT_INTERVAL;
        let generation = self.member.state.lock().current();
        let Some(generation) = generation else { return Ok(Some(Refusal::UnknownMember)) };
        let answer = self.ask(Step::Heartbeat, |group| group.heartbeat(&generation))?;
        if matches!(answer, Some(Ok(()) | Err(Refusal::Rebalancing))) {
            self.heard_at = elapsed();
        }
        Ok(answer.and_then(Result::err))
    }

    /// `None` if no answer came.
    fn ask<T>(
        &self,
        step: Step,
        request: impl FnOnce(&mut Coordinator) -> Result<T, Refusal>,
    ) -> Result<Option<Result<T, Refusal>>, Closed> {
        self.check_open()?;
        let answer = self.member.host.ask(step, |broker| Ok(request(&mut broker.group))).ok();
        if matches!(answer, Some(Err(Refusal::UnknownMember))) {
            self.member.state.lock().id = None;
        }
        Ok(answer)
    }

    fn check_open(&self) -> Result<(), Closed> {
        let is_open = self.member.host.is_alive() && !self.member.state.lock().closing;
        is_open.then_some(()).ok_or(Closed)
    }

    /// A static member keeps its place for its next life.
    fn leave(&self) {
        let id = self.member.state.lock().id.take().filter(|_| self.static_id.is_none());
        let host = &self.member.host;
        if let Some(id) = id.filter(|_| host.is_alive() && host.cut_off_for().is_zero()) {
            host.world.serve(|broker| broker.group.leave(&id));
        }
    }
}
