//! The log's rules, and the arbiter's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::arbiter::{Arbiter, Verdict};
use crate::deployment_log::history::{History, KEPT, ProposalOutcome};
use crate::deployment_log::intervention::{Action, FailedRecord, Intervention};
use crate::deployment_log::message::{
    Blob, Drain, Message, Origin, Proposal, Readiness, Unreadable,
};

const READY: Readiness = Readiness::Ready { running: true };

fn blob(upload: &str) -> Blob {
    Blob { digest: "digest".into(), upload: upload.into(), chunks: 1, offsets: 0..1 }
}

/// Its manifest is the upload that has its id.
fn proposal(id: &str, number: u64) -> Proposal {
    Proposal {
        attribution: Default::default(),
        id: id.into(),
        number,
        origin: Origin::Deploy,
        at: 0,
        timeout_ms: 10_000,
        package: id.into(),
        manifest: blob(id),
        components: BTreeMap::new(),
        rebuild: None,
        aligned: Default::default(),
        drains: Vec::new(),
        sources: Some(BTreeMap::new()),
        partitions: Some(BTreeMap::new()),
        tasks: 1,
        max_message_bytes: 1000,
    }
}

fn uploading(upload: &str) -> Message {
    Message::Uploading { upload: upload.into(), chunks: 1, expires_at: 100 }
}

fn activated(id: &str) -> Message {
    Message::Activated { proposal: id.into() }
}

impl History {
    /// Through the stored form, as every reader gets it.
    fn write(&mut self, message: Message) {
        self.apply(Message::decode(&message.encode()).unwrap());
    }

    fn offer(&mut self, proposal: Proposal) {
        self.write(uploading(&proposal.id));
        self.write(Message::Proposed(Box::new(proposal)));
    }

    fn hear(&mut self, proposal: &str, instance: &str, report: Readiness) {
        self.write(Message::Reported {
            proposal: proposal.into(),
            instance: instance.into(),
            report,
        });
    }

    fn condemned(&self) -> Vec<&str> {
        self.garbage().map(|(upload, _)| upload).collect()
    }
}

#[test]
fn only_a_newer_format_stops_a_reader() {
    assert_eq!(Message::decode(br#"{"weir":3,"type":"new"}"#), Err(Unreadable::Newer(3)));
    for foreign in [&b""[..], b"{}", br#"{"weir":1}"#, br#"{"format":7}"#] {
        assert_eq!(Message::decode(foreign), Err(Unreadable::Foreign));
    }
    let stored = br#"{"weir":1,"type":"activated","proposal":"a","later":true}"#;
    assert_eq!(Message::decode(stored), Ok(activated("a")));
}

#[test]
fn the_first_proposal_and_the_first_verdict_win() {
    let mut history = History::default();
    history.offer(proposal("a", 1));
    history.offer(proposal("racing", 1));
    history.write(activated("racing"));
    assert_eq!((history.number(), history.outcome("racing")), (0, Some(&ProposalOutcome::Outrun)));
    history.write(activated("a"));
    history.write(Message::Abandoned { proposal: "a".into(), reason: String::new() });
    history.offer(proposal("stale", 1));
    assert_eq!((history.number(), history.outcome("a")), (1, Some(&ProposalOutcome::Activated)));
    assert_eq!(history.condemned(), ["racing", "stale"]);

    history.offer(proposal("b", 2));
    history.hear("b", "x", Readiness::Refused { reason: "no".into() });
    history.write(activated("b"));
    history.write(Message::Proposed(Box::new(proposal("b", 2))));
    assert!(history.number() == 1 && history.pending.is_none(), "a repeat revives nothing");
}

#[test]
fn chunks_go_only_when_nothing_can_use_them() {
    let mut history = History::default();
    history.write(uploading("shared"));
    for number in 1..=KEPT as u64 + 2 {
        let mut next = proposal(&format!("{number:02}"), number);
        next.components.extend((number <= 3).then(|| ("rules".into(), blob("shared"))));
        history.offer(next);
        history.write(activated(&format!("{number:02}")));
    }
    assert_eq!(history.condemned(), ["01", "02"]);
    history.write(Message::Expired { upload: "shared".into() });
    for upload in ["01", "02", "shared"] {
        history.write(Message::Swept { upload: upload.into() });
    }
    history.offer(proposal("last", history.number() + 1));
    history.write(activated("last"));
    assert_eq!(history.condemned(), ["03", "shared"]);

    history.write(uploading("slow"));
    assert_eq!([100, 101].map(|now| history.overdue_uploads(now).count()), [0, 1]);
    history.write(Message::Expired { upload: "slow".into() });
    history.offer(proposal("slow", history.number() + 1));
    assert!(matches!(history.outcome("slow"), Some(ProposalOutcome::Abandoned(_))));
}

struct Trial {
    history: History,
    arbiter: Arbiter,
    start: Instant,
}

impl Trial {
    fn of(proposal: Proposal) -> Self {
        let history = History::default();
        let arbiter = Arbiter::default();
        let mut trial = Self { history, arbiter, start: Instant::now() };
        assert_eq!(trial.judge(&[], 0), Verdict::Wait);
        trial.history.offer(proposal);
        trial
    }

    /// The wall clock is far from the proposal's, which must not matter.
    fn judge(&mut self, live: &[&str], seconds: u64) -> Verdict {
        let live: BTreeSet<_> = live.iter().map(|&name| name.to_owned()).collect();
        let now = self.start + Duration::from_secs(seconds);
        self.arbiter.judge(self.history.pending.as_ref(), Some(&live), now, 1 << 40)
    }
}

#[track_caller]
fn reason(verdict: Verdict) -> String {
    let Verdict::Write(Message::Abandoned { reason, .. }) = verdict else { panic!("{verdict:?}") };
    reason
}

#[test]
fn every_live_instance_must_be_ready_in_time() {
    let mut trial = Trial::of(proposal("a", 1));
    trial.history.hear("a", "quick", READY);
    assert_eq!(trial.judge(&["quick", "frozen"], 0), Verdict::Wait);
    assert!(reason(trial.judge(&["quick", "frozen"], 10)).contains("`frozen` was not ready"));
    assert_eq!(trial.judge(&["quick"], 9), Verdict::Write(activated("a")), "it is no member now");
}

#[test]
fn an_instance_that_dies_while_preparing_ends_the_proposal() {
    let mut trial = Trial::of(proposal("a", 1));
    trial.history.hear("a", "new", Readiness::Preparing);
    assert_eq!(trial.judge(&[], 0), Verdict::Wait, "the roster may lag behind the log");
    assert_eq!(trial.judge(&["new"], 1), Verdict::Wait);
    assert!(reason(trial.judge(&[], 2)).contains("went silent"));
    trial.history.hear("a", "new", Readiness::Left);
    assert_eq!(trial.judge(&[], 2), Verdict::Write(activated("a")));
}

#[test]
fn a_drain_is_never_skipped_by_the_referee() {
    let drains = vec![Drain { topic: "t".into(), node: "n".into(), optional: true }];
    let mut trial = Trial::of(Proposal { drains, ..proposal("a", 1) });
    trial.history.hear("a", "x", Readiness::Ready { running: false });
    assert_eq!(trial.judge(&["x"], 0), Verdict::LookForBacklog);
    trial.history.hear("a", "x", READY);
    let draining = Message::Draining { proposal: "a".into() };
    assert_eq!(trial.judge(&["x"], 0), Verdict::Write(draining.clone()));
    trial.history.write(draining);
    assert_eq!(trial.judge(&[], 9), Verdict::Wait);
    assert!(reason(trial.judge(&[], 10)).contains("did not drain"));
}

#[test]
fn a_proposal_that_was_left_long_ago_does_not_go_ahead() {
    let mut trial = Trial::of(proposal("a", 1));
    trial.arbiter = Arbiter::default();
    assert!(reason(trial.judge(&[], 0)).contains("nothing decided"));
}

#[test]
fn an_intervention_counts_once_and_outlasts_the_log() {
    let order = |id: &str, action| {
        let attribution = Default::default();
        Message::Intervened(Box::new(Intervention {
            errands: None,
            id: id.into(),
            at: 0,
            attribution,
            action,
        }))
    };
    let record = FailedRecord { node: "n".into(), topic: "t".into(), partition: 0, offset: 7 };
    let mut history = History::default();
    history.offer(proposal("a", 1));
    history.write(activated("a"));
    history.write(order("1", Action::Pause));
    history.write(order("2", Action::Resume));
    history.write(order("1", Action::Pause));
    assert!(!history.controls.is_paused, "a late copy of the pause has counted");

    history.write(order("3", Action::Skip { records: vec![record.clone()] }));
    history.write(order("4", Action::Pause));
    let mut restored = History::default();
    restored.write(Message::Restored(Box::new(history.summary().unwrap())));
    assert!(restored.controls.is_paused && *restored.controls.skips == [record]);
}
