//! A series of deployments, for the tests of plans.

use std::sync::Arc;

use weir_pipeline::manifest::{Definition, Manifest, Traits};
use weir_pipeline::plan::{self, Fate, Ledger, Plan, Proposal, Running};
use weir_pipeline::topology::Topology;
use weir_pipeline::{FixedEnvironment, Parsed};

use crate::support::{file_with_sources, parse_in};

#[derive(Clone, Default)]
pub struct History {
    pub environment: FixedEnvironment,
    /// Of the next deployment's stateful functions.
    pub version: u32,
    pub traits: Traits,
    pub digest: String,
    /// Of the next deployment's schema files. See [`Parsed::set_schema_fingerprints`].
    pub shapes: Vec<String>,
    running: Option<(Parsed, Ledger)>,
}

impl History {
    #[track_caller]
    pub fn new(lines: &str) -> Self {
        let mut history = Self::default();
        history.deploy(lines, &[]);
        history
    }

    #[track_caller]
    fn parse(&self, lines: &str) -> Parsed {
        let mut parsed = parse_in(file_with_sources(lines), &self.environment).unwrap();
        parsed.set_schema_fingerprints(self.shapes.clone());
        parsed
    }

    #[track_caller]
    pub fn plan(&self, lines: &str, discard: &[&str]) -> Plan {
        let stateful = [("add", "aggregator"), ("max", "reducer"), ("run", "processor")];
        let definitions = stateful.map(|(name, kind)| Definition {
            name: name.into(),
            kind: kind.into(),
            traits: self.traits,
            state_version: self.version,
        });
        let manifest = Manifest { definitions: definitions.into(), ..Manifest::default() };
        let running = self.running.as_ref();
        plan::plan(
            running.map(|(parsed, ledger)| Running { file: parsed.shipped(), ledger }),
            Proposal {
                rebuild: None,
                imported: None,
                parsed: &self.parse(lines),
                manifests: &[manifest.clone(), manifest],
                digests: &[self.digest.clone(), "q".into()],
                discard: &Vec::from_iter(discard.iter().map(|name| name.to_string())),
                deployment: running.map_or(1, |(_, ledger)| ledger.deployment() + 1),
            },
        )
    }

    /// As an instance gets it: from the shipped text, and a ledger that has been through JSON.
    #[track_caller]
    pub fn deploy(&mut self, lines: &str, discard: &[&str]) -> Plan {
        let plan = self.plan(lines, discard);
        let Some(ledger) = plan.ledger() else { panic!("{plan}") };
        let ledger = serde_json::from_str(&serde_json::to_string(ledger).unwrap()).unwrap();
        let local = self.parse(lines);
        let mut shipped = local.parse_shipped(local.shipped(), &self.environment).unwrap();
        shipped.set_schema_fingerprints(self.shapes.clone());
        self.running = Some((shipped.with_ledger(&ledger).unwrap(), ledger));
        plan
    }

    /// Replaces the running ledger with one that another version stored for the same file.
    pub fn set_ledger(&mut self, ledger: Ledger) {
        let running = self.running.as_mut().unwrap();
        *running = (running.0.with_ledger(&ledger).unwrap(), ledger);
    }

    /// Gives the running ledger its key schemas the way that one from 0.1.0 gets them.
    pub fn recover_key_schemas(&mut self) {
        let (parsed, ledger) = self.running.as_mut().unwrap();
        let stored = serde_json::to_string(ledger).unwrap().replace("key_schemas", "unknown");
        *ledger = serde_json::from_str(&stored).unwrap();
        ledger.add_key_schemas(parsed);
    }

    pub fn ledger(&self) -> &Ledger {
        &self.running.as_ref().unwrap().1
    }

    pub fn topology(&self) -> Arc<Topology> {
        self.running.as_ref().unwrap().0.pipeline().topology.clone()
    }

    /// The spaces, changelogs, repartition topics and clocks.
    pub fn stored_names(&self) -> Vec<String> {
        let topology = self.topology();
        let spaces = topology.stores.iter().map(|store| format!("space {}", store.name));
        let changelogs = topology.stores.iter().filter_map(|store| store.changelog.as_ref());
        let topics = topology.topics.iter().map(|topic| &topic.name);
        let clocks = topology.operators.iter().map(|operator| format!("clock {}", operator.key));
        changelogs.chain(topics).cloned().chain(spaces).chain(clocks).collect()
    }

    #[track_caller]
    pub fn space(&self, label: &str) -> String {
        self.topology().stores.iter().find(|store| store.label == label).unwrap().name.clone()
    }
}

#[track_caller]
pub fn fate(plan: &Plan, store: &str) -> Fate {
    let found = plan.stores.iter().find(|change| change.store == store);
    found.unwrap_or_else(|| panic!("no store `{store}` in:\n{plan}")).fate
}

#[track_caller]
pub fn assert_refused(plan: &Plan, reason: &str, fix: &str) {
    let mut refusals = plan.refusals.iter();
    assert!(
        refusals.any(|refusal| refusal.reason.contains(reason) && refusal.fix.contains(fix)),
        "expected {reason:?} with {fix:?} in:\n{plan}"
    );
    assert!(plan.ledger().is_none());
}
