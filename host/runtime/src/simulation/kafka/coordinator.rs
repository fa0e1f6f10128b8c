//! The group coordinator of the classic protocol, and the cooperative-sticky assignor.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::simulation::coverage::{Event, note};
use crate::sys::simulated::{Process, elapsed, random};

pub const SESSION_TIMEOUT: Duration = Duration::from_millis(1200);

#[derive(Default)]
pub struct Coordinator {
    generation: u32,
    rebalancing: bool,
    members: BTreeMap<String, Member>,
    last_member: u32,
    tokens: u32,
    /// Who was last given each token. Only the checks read it.
    pub holders: BTreeMap<u32, Process>,
}

struct Member {
    process: Process,
    static_id: Option<String>,
    deadline: Duration,
    /// Set while it waits for a rebalance to end, during which it cannot expire.
    claim: Option<Claim>,
    assignment: BTreeSet<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generation {
    pub member: String,
    pub number: u32,
}

/// The tokens that a client believes that it owns, and since which generation.
#[derive(Clone, Default)]
pub struct Claim {
    pub tokens: BTreeSet<u32>,
    pub generation: u32,
}

pub struct Join {
    /// Absent in a client's first request, and after it has lost its place.
    pub member: Option<String>,
    pub static_id: Option<String>,
    pub process: Process,
    pub claim: Claim,
    /// How many there are to share out.
    pub tokens: u32,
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
        self.tokens = join.tokens;
        let id = match join.member {
            Some(id) => id,
            None => {
                self.last_member += 1;
                let id = format!("member-{}", self.last_member);
                let is_same = |_: &String, member: &mut Member| {
                    join.static_id.is_some() && member.static_id == join.static_id
                };
                let replaced = self.members.extract_if(.., is_same).next();
                let takes_over = replaced.is_some() && !self.rebalancing;
                let member = Member {
                    process: join.process,
                    static_id: join.static_id,
                    deadline: elapsed() + SESSION_TIMEOUT,
                    claim: None,
                    assignment: replaced.map(|(_, old)| old.assignment).unwrap_or_default(),
                };
                self.members.insert(id.clone(), member);
                if takes_over {
                    note(Event::StaticMemberReplaced);
                    let tokens = self.members[&id].assignment.iter();
                    self.holders.extend(tokens.map(|&token| (token, join.process)));
                    return Ok(id);
                }
                id
            }
        };
        self.members.get_mut(&id).ok_or(Refusal::UnknownMember)?.claim = Some(join.claim);
        self.rebalance();
        Ok(id)
    }

    /// The generation that the member has joined, or `None` while others are awaited.
    pub fn joined(&self, member: &str) -> Result<Option<u32>, Refusal> {
        let member = self.members.get(member).ok_or(Refusal::UnknownMember)?;
        Ok(member.claim.is_none().then_some(self.generation))
    }

    pub fn sync(&mut self, generation: &Generation) -> Result<BTreeSet<u32>, Refusal> {
        self.heartbeat(generation)?;
        Ok(self.members[&generation.member].assignment.clone())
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
        self.members.retain(|_, member| member.claim.is_some() || member.deadline > now);
        if self.members.len() < before {
            note(Event::MemberEvicted);
            self.rebalance();
        }
        let watched = self.members.values().filter(|member| member.claim.is_none());
        watched.map(|member| member.deadline).min()
    }

    /// Starts a rebalance, and ends it if every member has joined.
    pub fn rebalance(&mut self) {
        self.rebalancing = self.members.values().any(|member| member.claim.is_none());
        if !self.rebalancing {
            self.generation += 1;
            let claims: Vec<_> = self.members.values_mut().flat_map(|m| m.claim.take()).collect();
            for (member, tokens) in self.members.values_mut().zip(assign(&claims, self.tokens)) {
                self.holders.extend(tokens.iter().map(|&token| (token, member.process)));
                member.assignment = tokens;
                member.deadline = elapsed() + SESSION_TIMEOUT;
            }
        }
    }
}

/// Even and sticky. A token that changes hands goes to nobody, until its owner has given it up.
fn assign(claims: &[Claim], tokens: u32) -> Vec<BTreeSet<u32>> {
    let owner = |token: u32| {
        let claimants = (0..claims.len()).filter(|&member| claims[member].tokens.contains(&token));
        claimants.max_by_key(|&member| claims[member].generation)
    };
    let owners: Vec<_> = (0..tokens).map(owner).collect();
    let owned_by = |member: usize| {
        (0..tokens)
            .zip(&owners)
            .filter(move |&(_, &owner)| owner == Some(member))
            .map(|(token, _)| token)
    };
    let mut order: Vec<_> = (0..claims.len()).collect();
    order.sort_by_cached_key(|&member| (Reverse(owned_by(member).count()), random(0..1000)));

    let mut free: Vec<_> = (0..tokens).filter(|&token| owners[token as usize].is_none()).collect();
    let mut shares = vec![BTreeSet::new(); claims.len()];
    for (rank, &member) in order.iter().enumerate() {
        let quota = (tokens as usize + claims.len() - 1 - rank) / claims.len();
        shares[member].extend(owned_by(member).take(quota));
        while shares[member].len() < quota && !free.is_empty() {
            shares[member].insert(free.swap_remove(random(0..free.len())));
        }
    }
    shares
}
