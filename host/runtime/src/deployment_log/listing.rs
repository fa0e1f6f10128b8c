//! The history of deployments, as `weir deployments` and `/v1/deployments` show it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::history::History;
use super::message::{Origin, Proposal};

#[derive(Clone, Serialize)]
pub struct Listing {
    pub current: Option<u64>,
    /// Newest first.
    pub deployments: Vec<Entry>,
}

#[derive(Clone, Serialize)]
pub struct Entry {
    pub number: u64,
    pub state: &'static str,
    pub time: String,
    #[serde(flatten)]
    pub origin: Origin,
    /// Equal for equal files and components.
    pub digest: String,
    /// Each plugin's digest.
    pub components: BTreeMap<String, String>,
}

impl Listing {
    pub fn of(history: &History) -> Self {
        let activated = (history.deployments.iter().rev().enumerate())
            .map(|(age, it)| Entry::new(it, if age == 0 { "current" } else { "replaced" }));
        let pending = history.pending.iter().map(|it| Entry::new(&it.proposal, "proposed"));
        let current = history.current().map(|current| current.number);
        Self { current, deployments: pending.chain(activated).collect() }
    }
}

impl Entry {
    fn new(proposal: &Proposal, state: &'static str) -> Self {
        let time = jiff::Timestamp::from_second(proposal.at / 1000).unwrap_or_default();
        let components = proposal.components.iter();
        Self {
            number: proposal.number,
            state,
            time: time.to_string(),
            origin: proposal.origin,
            digest: proposal.package.clone(),
            components: components
                .map(|(name, blob)| (name.clone(), blob.digest.clone()))
                .collect(),
        }
    }
}
