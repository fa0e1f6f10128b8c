//! The thread that follows `APP.assignment`, and writes it while one of its workers leads the group.
//!
//! | Module | Job |
//! |---|---|
//! | `log` | Reads the topic, and writes to it so that of two leaders only one succeeds |
//! | `step` | Makes the next assignment from the last, the roster and the group's members |
//! | `loads` | Decides when measured load is a reason to move tasks |
//!
//! Workers follow it in `worker/rebalance.rs`, and standbys in `standby/duty.rs`.

mod loads;
mod log;
mod step;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use weir_common::LogLimiter;
use weir_kafka::{Census, Cluster, KafkaError, Members};

use self::loads::LoadWatch;
use self::log::AssignmentLog;
use self::step::{Facts, Shape};
use crate::assignment::Assignment;
use crate::deployment::current::CurrentDeployment;
use crate::error::RuntimeError;
use crate::roster::{Member, Roster};
use crate::settings::Settings;
use crate::sys::{self, CancelToken, Mutex, Signal, wall_ms};

/// How often the leader looks again, though it has heard nothing new.
const REVIEW_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// Tells the assignor whether one of this instance's workers leads the group.
#[derive(Default)]
pub struct Leadership {
    /// That worker, and the way to list the group.
    lead: Mutex<Option<(usize, Arc<dyn Census>)>>,
    /// Whether there has been a rebalance since the assignor last looked.
    has_rebalanced: AtomicBool,
    changes: Signal,
}

impl Leadership {
    /// Notes whether `worker` leads after a rebalance.
    pub fn set(&self, worker: usize, census: Option<Arc<dyn Census>>) {
        let mut lead = self.lead.lock();
        let others = lead.take().filter(|&(leader, _)| leader != worker);
        *lead = census.map(|census| (worker, census)).or(others);
        self.has_rebalanced.store(true, Ordering::Release);
        self.changes.notify();
    }
}

/// The thread's work.
pub struct Assignor {
    pub settings: Arc<Settings>,
    pub cluster: Arc<dyn Cluster>,
    pub current: Arc<CurrentDeployment>,
    pub roster: Arc<Roster>,
    pub leadership: Arc<Leadership>,
}

/// What the leader remembers between its steps.
struct Leader {
    census: Arc<dyn Census>,
    /// The members of the group, unless they must be asked for again.
    group: Option<BTreeSet<String>>,
    /// The revision that it last wrote or went by. Another may name members that it does not know.
    revision: Option<u64>,
    /// The roster as of its last step, and when the next is due in any case.
    heard: Arc<[Member]>,
    due: Instant,
    has_written: bool,
    /// Since when tasks have had no owner, because a better one was expected.
    waiting_since: Option<Instant>,
}

impl Assignor {
    /// Runs until it is cancelled.
    pub fn run(&self, cancel: &CancelToken) -> Result<(), RuntimeError> {
        let _changes = self.leadership.changes.subscribe();
        let mut log = AssignmentLog::open(&self.settings.assignment, &*self.cluster, cancel)?;
        let mut leader: Option<Leader> = None;
        let mut news = None;
        let mut loads = LoadWatch::default();
        let warnings = LogLimiter::new();
        loop {
            log.read(cancel)?.into_iter().for_each(|it| self.roster.follow(it));
            leader.take_if(|_| self.leadership.has_rebalanced.swap(false, Ordering::Acquire));
            let census = self.leadership.lead.lock().as_ref().map(|(_, it)| Arc::clone(it));
            news =
                census.as_ref().map(|_| news.unwrap_or_else(|| self.roster.changes().subscribe()));
            if let Some(census) = census.filter(|_| log.is_caught_up() && self.roster.is_loaded()) {
                let leader = leader.get_or_insert_with(|| Leader::new(census));
                match self.lead(leader, &mut log, &mut loads) {
                    Err(KafkaError::Retriable(problem)) => {
                        if warnings.allows() {
                            tracing::warn!("cannot assign tasks: {problem}; still trying");
                        }
                        *leader = Leader {
                            waiting_since: leader.waiting_since,
                            ..Leader::new(Arc::clone(&leader.census))
                        };
                        cancel.sleep(RETRY_AFTER)?;
                        continue;
                    }
                    outcome => outcome?,
                }
            }
            cancel.park()?;
        }
    }

    /// Takes a step, if anything calls for one.
    fn lead(
        &self,
        leader: &mut Leader,
        log: &mut AssignmentLog<'_>,
        loads: &mut LoadWatch,
    ) -> Result<(), KafkaError> {
        let now = sys::now();
        let last = log.last();
        let revision = last.as_ref().map(|it| it.revision);
        let roster = self.roster.members();
        let heard = std::mem::replace(&mut leader.heard, Arc::clone(&roster));
        let is_news = |(now, then): (&Member, &Member)| now.is_news_after(then);
        let has_news = std::mem::take(&mut leader.has_written)
            || heard.len() != roster.len()
            || roster.iter().zip(&*heard).any(is_news);
        let is_known = |member: &String| {
            leader.group.as_ref().is_some_and(|group| group.contains(member))
                || seats(&heard).any(|it| it == member)
        };
        let is_own =
            revision.is_some() && std::mem::replace(&mut leader.revision, revision) == revision;
        // Asking takes time, for which a task that is being handed over would stand still.
        let is_moving = last.as_ref().is_some_and(|it| !it.moves.is_empty());
        let is_due = leader.due + REVIEW_INTERVAL * u32::from(is_moving) * 2 <= now;
        if !is_own || is_due || !seats(&roster).all(is_known) {
            leader.group = None;
        }
        if leader.group.is_some()
            && !has_news
            && leader.waiting_since.is_none()
            && !log.needs_repeat()
        {
            return Ok(());
        }
        let group = match &mut leader.group {
            Some(group) => group,
            none => {
                leader.due = now + REVIEW_INTERVAL;
                let Some(group) = take_census(&*leader.census, &roster, last.as_deref())? else {
                    return Ok(());
                };
                none.insert(group)
            }
        };

        let deployment = self.current.get();
        let shape = Shape::of(&deployment);
        let followed = roster.iter().flat_map(|it| it.seats.values()).map(|seat| seat.followed);
        let known = followed.chain([self.roster.assignment().revision]).max().unwrap_or(0);
        let next_revision = revision.unwrap_or(known.max(wall_ms() as u64)) + 1;
        let facts = Facts {
            application: &self.settings.application,
            roster: &roster,
            group,
            shape: &shape,
        };
        let mut next = match &last {
            None => Assignment { begun_in: Some(next_revision), ..Assignment::default() },
            Some(last) => {
                let since =
                    facts.expects_better_owner(last).then(|| leader.waiting_since.unwrap_or(now));
                leader.waiting_since = since;
                if since.is_some_and(|since| now - since < self.settings.failover_timeout / 3) {
                    return Ok(());
                }
                facts.step(last, loads.review(&facts, last, now))
            }
        };
        if last.is_some_and(|last| *last == next) && !log.needs_repeat() {
            return Ok(());
        }
        next.revision = next_revision;
        leader.revision = log.write(&next)?.then_some(next_revision);
        // What it has written may allow the next step at once.
        leader.has_written = true;
        Ok(())
    }
}

impl Leader {
    fn new(census: Arc<dyn Census>) -> Self {
        Self {
            census,
            group: None,
            revision: None,
            heard: Arc::default(),
            due: sys::now(),
            has_written: false,
            waiting_since: None,
        }
    }
}

/// Lists the ids under which instances say that their workers are in the group.
fn seats(roster: &[Member]) -> impl Iterator<Item = &String> {
    roster.iter().flat_map(|it| it.seats.values()).map(|seat| &seat.member)
}

/// Lists the members that may still be able to commit, or returns `None` while that cannot be known.
fn take_census(
    census: &dyn Census,
    roster: &[Member],
    last: Option<&Assignment>,
) -> Result<Option<BTreeSet<String>>, KafkaError> {
    let Members { mut ids, generation, is_stable } = census.take()?;
    // A coordinator that has been replaced may not know it, nor those who have joined since.
    let mut seats = roster.iter().filter(|it| it.confirmed).flat_map(|it| it.seats.values());
    if seats.any(|seat| seat.generation > generation && !ids.contains(&seat.member)) {
        return Err(KafkaError::Retriable("the group has gone on without this worker".into()));
    }
    if !is_stable {
        let Some(last) = last.filter(|it| it.begun_in.is_none()) else { return Ok(None) };
        ids.extend(last.instances.values().flat_map(|it| it.members.keys().cloned()));
    }
    Ok(Some(ids))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::assignment::Share;
    use crate::roster::Seat;

    struct Fixed(bool);

    impl Census for Fixed {
        fn take(&self) -> Result<Members, KafkaError> {
            Ok(Members { ids: ["a".into()].into(), generation: 5, is_stable: self.0 })
        }
    }

    #[test]
    fn a_member_is_gone_only_on_the_word_of_a_stable_group_that_is_new_enough() {
        let share = Share { members: [("b".into(), [0].into())].into(), ..Share::default() };
        let last =
            Assignment { instances: [("other".into(), share)].into(), ..Assignment::default() };
        let count = |is_stable, generation, last| {
            let roster = Roster::new("other".into(), None);
            roster.update(|own| {
                own.seats = [(0, Seat { member: "b".into(), generation, followed: 0 })].into()
            });
            take_census(&Fixed(is_stable), &roster.members(), last)
                .map(|it| it.map(|ids| ids.len()))
                .ok()
        };
        assert_eq!(count(true, 5, Some(&last)), Some(Some(1)));
        assert_eq!(count(false, 5, Some(&last)), Some(Some(2)));
        assert_eq!(count(false, 5, None), Some(None));
        assert_eq!(count(true, 6, Some(&last)), None);
    }
}
