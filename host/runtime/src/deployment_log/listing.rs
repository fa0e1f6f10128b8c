//! The history of deployments, as `weir deployments` and `/v1/deployments` show it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::history::History;
use super::message::{Origin, Proposal};

/// The deployments that the log still knows.
#[derive(Clone, Serialize)]
pub struct Listing {
    pub(crate) current: Option<u64>,
    /// The pending proposal and the activated deployments, newest first.
    pub deployments: Vec<ListedDeployment>,
}

/// One line of a [`Listing`].
#[derive(Clone, Serialize)]
pub struct ListedDeployment {
    /// The deployment's number.
    pub number: u64,
    /// The word `proposed`, `current` or `replaced`.
    pub state: &'static str,
    /// When it was proposed, in RFC 3339.
    pub time: String,
    /// The command that proposed it.
    #[serde(flatten)]
    pub origin: Origin,
    /// The package's digest, which is equal for equal files and components.
    pub digest: String,
    /// The digest of each plugin's component, by the plugin's name.
    pub components: BTreeMap<String, String>,
}

impl Listing {
    /// Lists the deployments in `history`.
    pub fn of(history: &History) -> Self {
        let activated = (history.deployments.iter().rev().enumerate()).map(|(age, it)| {
            ListedDeployment::new(it, if age == 0 { "current" } else { "replaced" })
        });
        let pending =
            history.pending.iter().map(|it| ListedDeployment::new(&it.proposal, "proposed"));
        let current = history.current().map(|current| current.number);
        Self { current, deployments: pending.chain(activated).collect() }
    }
}

impl ListedDeployment {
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
