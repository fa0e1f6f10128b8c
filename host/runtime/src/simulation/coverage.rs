//! Counts what runs have met, so that the simulation cannot pass by meeting nothing.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;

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
        CommitOvertaken,
        OffsetsPending,
        LateCommitTookEffect,
        MemberEvicted,
        StaticMemberReplaced,
        MovedWhenWarm,
        MovedFromStopping,
        MoveGivenUp,
        FailedOverToStandby,
        AssignmentVoid,
        CopiedFromPeer,
        GlobalTableOpened,
        TombstoneRemoved,
        RecordsDeleted,
        StoreReopened,
        EditDeployed,
        RepartitionDrained,
        Paused,
        OwnerAnswered,
        AnsweredInMidCommit,
        StandbyAnswered,
        FormerOwnerRefused,
    }
}

listed! {
    /// What generated scenarios are meant to have, or to lead to.
    Feature {
        TwoRepartitionsInARow,
        ThreeRepartitionsInARow,
        OtherPartitionCount,
        Merge,
        Diamond,
        FilterEmptiesPartition,
        TumblingWindow,
        HoppingWindow,
        SlidingWindow,
        SessionWindow,
        FinalResults,
        FinalResultsGoOn,
        RegroupedWindows,
        StreamJoin,
        Lookup,
        VersionedLookup,
        TableJoin,
        ForeignKeyJoin,
        RekeyedTable,
        Ttl,
        AtMostEvery,
        Timers,
        TimestampSelector,
        MisdatedTombstone,
        EqualTimestamps,
        EmptyPartition,
        Backlog,
        StalledWhileCaughtUp,
        HeldBackByTransaction,
        FetchedAgain,
        Halted,
        DrainedOnBacklog,
    }
}

listed! {
    /// What becomes of keys that other producers have placed.
    Routing {
        Grown,
        Rerouted,
        NotRerouted,
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    pub routings: BTreeMap<Routing, usize>,
    pub features: BTreeMap<Feature, usize>,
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

pub fn note_feature(feature: Feature) {
    COVERAGE.with_borrow_mut(|coverage| *coverage.features.entry(feature).or_default() += 1);
}

pub fn note_routing(routing: Routing) {
    COVERAGE.with_borrow_mut(|coverage| *coverage.routings.entry(routing).or_default() += 1);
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
        add(&mut self.features, &run.features);
        add(&mut self.routings, &run.routings);
        add(&mut self.events, &run.events);
        add(&mut self.harms, &run.harms);
        add(&mut self.steps, &run.steps);
    }

    /// The faults, and effects of faults, that were counted fewer than `least` times.
    pub fn rare_faults(&self, least: usize) -> Vec<String> {
        let events = rare(Event::ALL, &self.events, least);
        let harms = rare(Harm::ALL, &self.harms, least);
        [events, harms, rare(Step::ALL, &self.steps, least)].concat()
    }

    pub fn rare_routings(&self, least: usize) -> Vec<String> {
        rare(Routing::ALL, &self.routings, least)
    }

    /// The features and harms that were counted fewer than `least` times.
    pub fn rare_features(&self, least: usize) -> Vec<String> {
        [rare(Feature::ALL, &self.features, least), rare(Harm::ALL, &self.harms, least)].concat()
    }
}

fn rare<K: Ord + Debug>(all: &[K], counts: &BTreeMap<K, usize>, least: usize) -> Vec<String> {
    let rare = all.iter().filter(|key| counts.get(key).is_none_or(|&count| count < least));
    rare.map(|key| format!("{key:?}")).collect()
}
