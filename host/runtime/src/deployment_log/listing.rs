//! The history of deployments, as `weir deployments` and `/v1/deployments` show it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::history::History;
use super::intervention::{Action, Attribution, Erased};
use super::message::{Origin, Proposal};

/// The deployments that the log still knows.
#[derive(Clone, Serialize)]
pub struct Listing {
    pub(crate) current: Option<u64>,
    /// The pending proposal and the activated deployments, newest first.
    pub deployments: Vec<ListedDeployment>,
    /// Whether `weir pause` is in force.
    pub paused: bool,
    /// The latest interventions, newest first.
    pub interventions: Vec<ListedIntervention>,
}

/// An intervention in a [`Listing`].
#[derive(Clone, Serialize)]
pub struct ListedIntervention {
    /// The number of the deployment that was current.
    pub deployment: u64,
    /// When it was ordered, in RFC 3339.
    pub time: String,
    /// What was ordered.
    #[serde(flatten)]
    pub action: Action,
    /// Who ordered it, and why.
    #[serde(flatten)]
    pub attribution: Attribution,
}

/// A deployment in a [`Listing`].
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
    /// Who proposed it, and why.
    #[serde(flatten)]
    pub attribution: Attribution,
    /// The nodes that `--rebuild` named.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rebuilt: Vec<String>,
    /// The package's digest, which is equal for equal files and components.
    pub digest: String,
    /// The digest of each plugin's component, by the plugin's name.
    pub components: BTreeMap<String, String>,
    /// Where the rest of its package lies.
    #[serde(skip)]
    pub(super) proposal: Arc<Proposal>,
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
        let interventions = history.interventions.iter().rev();
        let interventions = interventions.map(|(deployment, it)| ListedIntervention {
            deployment: *deployment,
            time: to_the_second(it.at),
            action: match it.action.clone() {
                // Whoever may read the status could try keys against the digests.
                Action::Erase(erased) => {
                    Action::Erase(Erased { store: erased.store, ..Erased::default() })
                }
                action => action,
            },
            attribution: it.attribution.clone(),
        });
        Self {
            current,
            deployments: pending.chain(activated).collect(),
            paused: history.controls.is_paused,
            interventions: interventions.collect(),
        }
    }
}

impl ListedDeployment {
    fn new(proposal: &Arc<Proposal>, state: &'static str) -> Self {
        let components = proposal.components.iter();
        Self {
            number: proposal.number,
            state,
            time: to_the_second(proposal.at),
            origin: proposal.origin,
            rebuilt: proposal.rebuild.clone().unwrap_or_default().nodes,
            attribution: proposal.attribution.clone(),
            digest: proposal.package.clone(),
            components: components
                .map(|(name, blob)| (name.clone(), blob.digest.clone()))
                .collect(),
            proposal: Arc::clone(proposal),
        }
    }
}

fn to_the_second(epoch_ms: i64) -> String {
    jiff::Timestamp::from_second(epoch_ms / 1000).unwrap_or_default().to_string()
}
