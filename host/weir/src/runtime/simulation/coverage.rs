//! Counts what runs have met, so that the simulation cannot pass by meeting nothing.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::mishap::{Harm, Mishap, Step};

/// Declares a plain enum with `ALL` of its variants.
macro_rules! listed {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
        }
    };
}
pub(super) use listed;

listed! {
    /// What mishaps are meant to lead to.
    Event {
        AbortedByNewEpoch,
        TransactionTimedOut,
        OldEpochRefused,
        OffsetsRefused,
        OffsetsPending,
        LateCommitTookEffect,
        MemberEvicted,
        StaticMemberReplaced,
        TokensRevoked,
        TokensLost,
        TombstoneRemoved,
        RecordsDeleted,
        StoreReopened,
        EditDeployed,
        RepartitionDrained,
        OwnerAnswered,
        AnsweredInMidCommit,
        StandbyAnswered,
        FormerOwnerRefused,
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    pub events: BTreeMap<Event, usize>,
    pub harms: BTreeMap<Harm, usize>,
    pub steps: BTreeMap<Step, usize>,
}

thread_local! {
    static COVERAGE: RefCell<Coverage> = RefCell::default();
}

pub fn note(event: Event) {
    tracing::debug!("{event:?}");
    COVERAGE.with_borrow_mut(|coverage| *coverage.events.entry(event).or_default() += 1);
}

pub fn note_mishap(mishap: Mishap) {
    tracing::warn!("{mishap:?}");
    COVERAGE.with_borrow_mut(|coverage| {
        *coverage.harms.entry(mishap.harm).or_default() += 1;
        *coverage.steps.entry(mishap.step).or_default() += 1;
    });
}

impl Coverage {
    /// What this thread has counted since it last asked.
    pub fn take() -> Self {
        COVERAGE.take()
    }

    /// Counts each thing that `run` met once, however often it met it.
    pub fn add_run(&mut self, run: &Self) {
        fn add<K: Copy + Ord>(total: &mut BTreeMap<K, usize>, run: &BTreeMap<K, usize>) {
            run.keys().for_each(|&key| *total.entry(key).or_default() += 1);
        }
        add(&mut self.events, &run.events);
        add(&mut self.harms, &run.harms);
        add(&mut self.steps, &run.steps);
    }

    /// The things that were counted fewer than `least` times.
    pub fn rarer_than(&self, least: usize) -> Vec<String> {
        fn rare<K: Ord + std::fmt::Debug>(
            all: &[K],
            counts: &BTreeMap<K, usize>,
            least: usize,
        ) -> Vec<String> {
            let rare = all.iter().filter(|key| counts.get(key).is_none_or(|&count| count < least));
            rare.map(|key| format!("{key:?}")).collect()
        }
        let (events, harms) =
            (rare(Event::ALL, &self.events, least), rare(Harm::ALL, &self.harms, least));
        [events, harms, rare(Step::ALL, &self.steps, least)].concat()
    }
}
