//! The group coordinator of the classic protocol. Its assignor keeps the lead where it is.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::simulation::coverage::{Event, note};
use crate::simulation::scenario::APPLICATION;
use crate::sys::simulated::{Process, elapsed, random};

pub const SESSION_TIMEOUT: Duration = Duration::from_millis(1200);

#[derive(Default)]
pub struct Coordinator {
    generation: u32,
    pub rebalancing: bool,
    members: BTreeMap<String, Member>,
    last_member: u32,
    /// The process of each member that there has been. Only the checks read it.
    pub processes: BTreeMap<String, Process>,
}

struct Member {
    static_id: Option<String>,
    deadline: Duration,
    /// Set while it waits for a rebalance to end, during which it cannot expire.
    is_waiting: bool,
    leads: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generation {
    pub member: String,
    pub number: u32,
}

pub struct Join {
    /// Absent in a client's first request, and after it has lost its place.
    pub member: Option<String>,
    pub static_id: Option<String>,
    pub process: Process,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    UnknownMember,
    IllegalGeneration,
    Rebalancing,
}

impl Coordinator {
    /// Returns the member's id. The rest of the answer comes from [`Self::joined`].
    pub fn join(&mut self, join: Join) -> Result<String, Refusal> {
        let id = match join.member {
            Some(id) => id,
            None => {
                self.last_member += 1;
                let id = format!("{APPLICATION}.member-{}", self.last_member);
                self.processes.insert(id.clone(), join.process);
                let is_same = |_: &String, member: &mut Member| {
                    join.static_id.is_some() && member.static_id == join.static_id
                };
                let replaced = self.members.extract_if(.., is_same).next();
                let takes_over = replaced.is_some() && !self.rebalancing;
                let member = Member {
                    static_id: join.static_id,
                    deadline: elapsed() + SESSION_TIMEOUT,
                    is_waiting: false,
                    leads: replaced.is_some_and(|(_, old)| old.leads),
                };
                self.members.insert(id.clone(), member);
                if takes_over {
                    note(Event::StaticMemberReplaced);
                    return Ok(id);
                }
                id
            }
        };
        self.members.get_mut(&id).ok_or(Refusal::UnknownMember)?.is_waiting = true;
        self.rebalance();
        Ok(id)
    }

    /// The generation that the member has joined, or `None` while others are awaited.
    pub fn joined(&self, member: &str) -> Result<Option<u32>, Refusal> {
        let member = self.members.get(member).ok_or(Refusal::UnknownMember)?;
        Ok((!member.is_waiting).then_some(self.generation))
    }

    pub fn members(&self) -> BTreeSet<String> {
        self.members.keys().cloned().collect()
    }

    /// Returns whether the member leads.
    pub fn sync(&mut self, generation: &Generation) -> Result<bool, Refusal> {
        self.heartbeat(generation)?;
        Ok(self.members[&generation.member].leads)
    }

    pub fn heartbeat(&mut self, generation: &Generation) -> Result<(), Refusal> {
        self.renew(generation)?;
        if self.rebalancing { Err(Refusal::Rebalancing) } else { Ok(()) }
    }

    /// Restarts the member's timer, whether or not the group is rebalancing.
    pub fn renew(&mut self, generation: &Generation) -> Result<(), Refusal> {
        self.check(generation)?;
        if let Some(member) = self.members.get_mut(&generation.member) {
            member.deadline = elapsed() + SESSION_TIMEOUT;
        }
        Ok(())
    }

    pub fn check(&self, generation: &Generation) -> Result<(), Refusal> {
        if !self.members.contains_key(&generation.member) {
            Err(Refusal::UnknownMember)
        } else if generation.number != self.generation {
            Err(Refusal::IllegalGeneration)
        } else {
            Ok(())
        }
    }

    pub fn leave(&mut self, member: &str) {
        if self.members.remove(member).is_some() {
            self.rebalance();
        }
    }

    /// Evicts the members that have been silent for too long. Returns when the next will have.
    pub fn expire(&mut self, now: Duration) -> Option<Duration> {
        let before = self.members.len();
        self.members.retain(|_, member| member.is_waiting || member.deadline > now);
        if self.members.len() < before {
            note(Event::MemberEvicted);
            self.rebalance();
        }
        let watched = self.members.values().filter(|member| !member.is_waiting);
        watched.map(|member| member.deadline).min()
    }

    /// Starts a rebalance, and ends it if every member has joined.
    pub fn rebalance(&mut self) {
        self.rebalancing = self.members.values().any(|member| !member.is_waiting);
        if !self.rebalancing {
            self.generation += 1;
            let is_vacant = !self.members.is_empty() && self.members.values().all(|it| !it.leads);
            let leader = is_vacant.then(|| random(0..self.members.len()));
            for (index, member) in self.members.values_mut().enumerate() {
                member.is_waiting = false;
                member.leads |= leader == Some(index);
                member.deadline = elapsed() + SESSION_TIMEOUT;
            }
        }
    }
}
