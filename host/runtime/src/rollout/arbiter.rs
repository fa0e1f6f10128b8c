//! Decides what becomes of the pending proposal. Each instance has an arbiter, and so has each
//! command. The first verdict in the log stands, so a proposal does not need its author.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::deployment_log::history::Pending;
use crate::deployment_log::message::{Build, Message, Readiness};

/// Judges the pending proposal from the instances' reports and the time that it has taken.
#[derive(Default)]
pub struct Arbiter {
    case: Option<Case>,
    has_looked: bool,
}

/// What an arbiter has seen of the pending proposal.
struct Case {
    proposal: String,
    since: Instant,
    allowed: Duration,
    /// Every instance that was live at some time since the proposal appeared.
    seen: BTreeSet<String>,
}

/// What an arbiter's owner is to do next.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Wait,
    Write(Message),
    /// All are ready and none runs a task, so topics that are empty now will stay so.
    LookForBacklog,
}

impl Arbiter {
    /// Returns the verdict on `pending`. `live` is absent until the roster is known. Only a
    /// proposal that was pending before the first call is timed by its author's clock.
    pub fn judge(
        &mut self,
        pending: Option<&Pending>,
        live: Option<&BTreeSet<String>>,
        now: Instant,
        now_ms: i64,
    ) -> Verdict {
        let is_inherited = !std::mem::replace(&mut self.has_looked, true);
        self.case.take_if(|case| pending.is_none_or(|it| it.proposal.id != case.proposal));
        let Some(Pending { proposal, reports, draining, build }) = pending else {
            return Verdict::Wait;
        };
        let case = self.case.get_or_insert_with(|| {
            let is_inherited = is_inherited && build.is_none();
            let age_ms = if is_inherited { now_ms.saturating_sub(proposal.at).max(0) } else { 0 };
            let allowed = Duration::from_millis(proposal.timeout_ms.saturating_sub(age_ms as u64));
            Case { proposal: proposal.id.clone(), since: now, allowed, seen: BTreeSet::new() }
        });
        let id = || proposal.id.clone();
        let abandon = |reason| Verdict::Write(Message::Abandoned { proposal: id(), reason });

        // A rebuild takes as long as its history does, and needs only its builder to stay.
        if build.is_some() && !draining {
            case.since = now;
        }
        let has_gone = |name: &String| live.is_some_and(|live| !live.contains(name));
        let is_awaited = |name: &&String| build.is_none() || !has_gone(name);
        let preparing = || {
            reports.keys().filter(|name| reports[*name] == Readiness::Preparing).filter(is_awaited)
        };
        let silent = live.into_iter().flatten().filter(|name| !reports.contains_key(*name));
        let awaited: Vec<_> = preparing().chain(silent).map(|name| format!("`{name}`")).collect();
        if now - case.since >= case.allowed {
            let timeout = Duration::from_millis(proposal.timeout_ms);
            return abandon(match (draining, awaited.join(", ")) {
                (true, _) => format!("its repartition topics did not drain within {timeout:?}"),
                _ if proposal.rebuild.is_some() => {
                    format!("no instance began to rebuild within {timeout:?}")
                }
                (_, names) if names.is_empty() => format!("nothing decided within {timeout:?}"),
                (_, names) => format!("instance {names} was not ready within {timeout:?}"),
            });
        }
        let Some(live) = live else { return Verdict::Wait };
        case.seen.extend(live.iter().cloned());
        // Preparing may be what ended it, and would end it again at each start.
        if let Some(name) = preparing().find(|it| case.seen.contains(*it) && !live.contains(*it)) {
            return abandon(format!("instance `{name}` went silent while it prepared"));
        }
        if let Some(Build { instance, .. }) = build
            && (has_gone(instance) || reports.get(instance) == Some(&Readiness::Left))
        {
            return abandon(format!("instance `{instance}` stopped while it was rebuilding"));
        }
        let runs = |name: &String| reports.get(name) == Some(&Readiness::Ready { running: true });
        if *draining || !awaited.is_empty() {
            Verdict::Wait
        } else if proposal.rebuild.is_some() {
            match build {
                Some(Build { percent: 100, .. }) => {
                    Verdict::Write(Message::Draining { proposal: id() })
                }
                None if live.is_empty() => {
                    abandon("no instance is running to rebuild the state".into())
                }
                _ => Verdict::Wait,
            }
        } else if proposal.drains.is_empty() {
            Verdict::Write(Message::Activated { proposal: id() })
        } else if live.iter().any(runs) {
            Verdict::Write(Message::Draining { proposal: id() })
        } else {
            Verdict::LookForBacklog
        }
    }
}
