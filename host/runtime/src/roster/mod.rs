//! The instances of an application, as each announces itself in `APP.instances`.
//!
//! For queries it is only a hint of where to ask. The assignment decides who owns a task, and an owner's
//! lease whether it may answer.

mod announcement;
mod heartbeat;
mod liveness;
mod peers;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_common::LogLimiter;

use self::announcement::PROTOCOL;
use crate::assignment::Assignment;
use crate::error::RuntimeError;
use crate::sys::{self, CancelToken, Mutex, Signal, wall_ms};

pub(crate) use self::announcement::Seat;
pub use self::announcement::{Announcement, DeploymentProgress, check_address};
pub(crate) use self::heartbeat::Heartbeat;
pub use self::peers::Peers;

/// An instance on the roster. It dereferences to its latest [`Announcement`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub(crate) announcement: Arc<Announcement>,
    /// Whether it was heard from since this process started. Otherwise it may have died long ago.
    pub(crate) confirmed: bool,
    /// A number for each active task, which is larger for a later claim.
    claimed_at: Arc<BTreeMap<u32, u64>>,
}

impl Member {
    /// Whether it differs from `earlier` in more than lag and load.
    pub(crate) fn is_news_after(&self, earlier: &Self) -> bool {
        self.confirmed != earlier.confirmed
            || !Arc::ptr_eq(&self.announcement, &earlier.announcement)
                && self.announcement.is_news_after(earlier)
    }
}

impl Deref for Member {
    type Target = Announcement;

    fn deref(&self) -> &Announcement {
        &self.announcement
    }
}

/// This instance's announcement, and what it has heard of the others.
pub struct Roster {
    id: String,
    key: String,
    state: Mutex<State>,
    changes: Signal,
    assignment: Mutex<Arc<Assignment>>,
    reassignments: Signal,
}

/// The part of a roster that changes.
struct State {
    own: Announcement,
    members: Arc<[Member]>,
    version: u64,
    loaded: bool,
    has_news: bool,
    /// When it sent the last announcement that arrived.
    announced_at: Instant,
    /// When an announcement last ended a silence.
    silent_until: Option<Instant>,
}

impl Roster {
    /// Makes the roster of the instance `id`. It lists no other until the heartbeat thread runs.
    pub fn new(id: String, address: Option<String>) -> Self {
        let [incarnation, key] = [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string());
        let own = Announcement {
            instance: id.clone(),
            incarnation,
            started_at: wall_ms(),
            key: key.clone(),
            protocol: PROTOCOL,
            address,
            ..Announcement::default()
        };
        let members = Arc::default();
        let mut state = State {
            own,
            members,
            version: 0,
            loaded: false,
            has_news: false,
            announced_at: sys::now(),
            silent_until: None,
        };
        state.list(Vec::new());
        Self {
            id,
            key,
            state: Mutex::new(state),
            changes: Signal::default(),
            assignment: Mutex::default(),
            reassignments: Signal::default(),
        }
    }

    /// Makes the roster of a command. Once it is settled, its members are the instances that are
    /// alive.
    pub(crate) fn visitor() -> Self {
        let roster = Self::new(format!("visitor-{}", uuid::Uuid::new_v4().simple()), None);
        roster.update(|own| own.visitor = true);
        roster
    }

    /// Returns the `HOST:PORT` that this instance announces, if it has one.
    pub fn address(&self) -> Option<String> {
        self.state.lock().own.address.clone()
    }

    /// Returns this instance's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns the secret that peers must send to this instance.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Changes this instance's announcement. Lag alone waits for the next heartbeat.
    pub fn update(&self, change: impl FnOnce(&mut Announcement)) {
        let mut state = self.state.lock();
        let before = state.own.clone();
        change(&mut state.own);
        if state.own == before {
            return;
        }
        let others = state.members.iter().filter(|member| member.instance != self.id);
        let others = others.cloned().collect();
        state.list(others);
        state.has_news |= state.own.is_news_after(&before);
        self.changes.notify();
    }

    /// Returns the signal for any change to the members, or to how much is known of them.
    pub(crate) fn changes(&self) -> &Signal {
        &self.changes
    }

    /// Returns the latest assignment that this instance has read.
    pub fn assignment(&self) -> Arc<Assignment> {
        Arc::clone(&self.assignment.lock())
    }

    /// Returns the signal for a new [`Self::assignment`].
    pub(crate) fn reassignments(&self) -> &Signal {
        &self.reassignments
    }

    /// Takes an assignment, unless it has had a later one: a task that was released must not open again.
    pub(crate) fn follow(&self, assignment: Arc<Assignment>) {
        let mut known = self.assignment.lock();
        if assignment.revision > known.revision {
            *known = assignment;
            self.reassignments.notify();
        }
    }

    /// Returns the tasks that this instance's workers have.
    pub(crate) fn own_tasks(&self) -> BTreeSet<u32> {
        self.state.lock().own.active.clone()
    }

    /// Whether the instance was given its id, and so is a static member of the group.
    pub(crate) fn is_static(&self) -> bool {
        self.state.lock().own.is_static
    }

    /// Returns the ids of the instances that are alive, once they are known.
    pub(crate) fn live_instances(&self) -> Option<BTreeSet<String>> {
        let state = self.state.lock();
        state.loaded.then(|| state.members.iter().map(|member| member.instance.clone()).collect())
    }

    /// Returns the instances that have not expired, this one included, in order of their ids.
    pub fn members(&self) -> Arc<[Member]> {
        Arc::clone(&self.state.lock().members)
    }

    /// Whether others may have taken this instance for dead at any time since `since`.
    pub(crate) fn was_silent_since(&self, since: Instant, failover_timeout: Duration) -> bool {
        let state = self.state.lock();
        state.is_silent(failover_timeout) || state.silent_until >= Some(since)
    }

    /// Whether all has been read that was announced before this process started.
    pub(crate) fn is_loaded(&self) -> bool {
        self.state.lock().loaded
    }

    /// Whether each instance has since been heard from, or has expired.
    pub(crate) fn is_settled(&self) -> bool {
        let state = self.state.lock();
        state.loaded && state.members.iter().all(|member| member.confirmed)
    }

    /// Waits until no instance of an earlier protocol is alive. A [`Heartbeat`] must be running.
    pub(crate) fn outlast_older(&self, cancel: &CancelToken) -> Result<(), RuntimeError> {
        let warnings = LogLimiter::new();
        let _changes = self.changes.subscribe();
        loop {
            let is_loaded = self.is_loaded();
            let members = self.members();
            match members.iter().find(|member| member.protocol < PROTOCOL) {
                None if is_loaded => return Ok(()),
                Some(older) if older.confirmed && warnings.allows() => tracing::warn!(
                    "waiting for instance `{}` to stop: it runs an older weir, whose tasks cannot \
                     work with this one's. Stop every instance of that version",
                    older.instance
                ),
                _ => {}
            }
            cancel.park()?;
        }
    }
}

impl State {
    /// Others allow twice as long, by their own clocks.
    fn is_silent(&self, failover_timeout: Duration) -> bool {
        sys::now() - self.announced_at >= failover_timeout / 2
    }

    /// Notes the arrival of the announcement that was sent at `sent_at`.
    fn note_announced(&mut self, sent_at: Instant, failover_timeout: Duration) {
        if self.is_silent(failover_timeout) {
            self.silent_until = Some(sys::now());
        }
        self.announced_at = sent_at;
    }

    fn list(&mut self, mut members: Vec<Member>) {
        let listed = self
            .members
            .iter()
            .find(|it| it.instance == self.own.instance && *it.announcement == self.own);
        let own = listed.cloned().unwrap_or_else(|| {
            let claimed_at =
                Arc::new(self.own.active.iter().map(|&task| (task, u64::MAX)).collect());
            Member { announcement: Arc::new(self.own.clone()), confirmed: true, claimed_at }
        });
        members.extend(Some(own).filter(|own| !own.visitor));
        members.sort_by(|a, b| a.instance.cmp(&b.instance));
        if *self.members != *members {
            (self.members, self.version) = (members.into(), self.version + 1);
        }
    }
}

/// Returns the members that say they own `task`, the likeliest first. A dead owner's claim stays
/// for a while.
pub fn owners(members: &[Member], task: u32) -> Vec<&Member> {
    let mut owners: Vec<_> =
        members.iter().filter(|member| member.active.contains(&task)).collect();
    owners.sort_by_key(|member| Reverse((member.confirmed, member.claimed_at.get(&task).copied())));
    owners
}

/// Returns the members that keep a standby of `task`, the least behind first.
pub fn standbys(members: &[Member], task: u32) -> Vec<&Member> {
    let standbys = members.iter().filter(|member| member.standbys.contains_key(&task));
    let mut standbys: Vec<_> = standbys.collect();
    standbys.sort_by_key(|member| member.standbys[&task].unwrap_or(u64::MAX));
    standbys
}
