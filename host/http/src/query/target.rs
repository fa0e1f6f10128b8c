//! A store in one deployment: how its keys are spelled, and where they live.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use weir_engine::query::{self, Feeds};
use weir_engine::{format, partition};
use weir_pipeline::suggest;
use weir_pipeline::topology::{Format, StoreId, StoreSpec, Topology};
use weir_runtime::deployment::Deployment;

use crate::problem::Problem;

/// One store of one deployment, which a query is about.
#[derive(Clone)]
pub struct QueriedStore {
    pub(super) deployment: Arc<Deployment>,
    pub(super) id: StoreId,
}

/// What names a store between instances. Two deployments that agree on it hold the same rows, and
/// show them alike.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    name: String,
    key_format: String,
    value_format: String,
    partitions: u32,
}

impl QueriedStore {
    pub fn named(deployment: Arc<Deployment>, name: &str) -> Result<Self, Problem> {
        let stores = &deployment.topology().stores;
        let Some(id) = stores.iter().position(|spec| spec.queryable && spec.label == name) else {
            let stores = stores.iter().filter(|spec| spec.queryable);
            let help = match &stores.map(|spec| &*spec.label).collect::<Vec<_>>()[..] {
                [] => "the pipeline has none".into(),
                names => suggest::instead_of(name, names),
            };
            return Err(Problem::no_store(format!("there is no queryable store `{name}`; {help}")));
        };
        Ok(Self { deployment, id })
    }

    /// Finds the store with that identity, in what may be another deployment.
    pub(super) fn identified(
        deployment: Arc<Deployment>,
        identity: &Identity,
    ) -> Result<Self, Problem> {
        let stores = &deployment.topology().stores;
        let id = stores.iter().position(|spec| spec.queryable && spec.name == identity.name);
        let target =
            id.map(|id| Self { deployment, id }).filter(|found| found.identity() == *identity);
        target.ok_or_else(|| Problem::unavailable("a deployment is changing this store"))
    }

    pub(super) fn identity(&self) -> Identity {
        let spec = self.spec();
        Identity {
            name: spec.name.clone(),
            key_format: spec.key_format.name().into(),
            value_format: format::held(spec.value_format).name().into(),
            partitions: self.partitions(),
        }
    }

    pub fn topology(&self) -> &Topology {
        self.deployment.topology()
    }

    pub fn spec(&self) -> &StoreSpec {
        &self.topology().stores[self.id]
    }

    pub(super) fn feeds(&self) -> &Feeds {
        &self.deployment.for_queries.feeds[self.id]
    }

    pub fn is_global(&self) -> bool {
        self.topology().stages[self.spec().stage].global
    }

    /// Returns how many partitions the store has, which is zero for a global table.
    pub fn partitions(&self) -> u32 {
        self.deployment.plan.layout.stages[self.spec().stage]
    }

    /// Returns all of the store's partitions, or `only` that one.
    pub fn chosen(&self, only: Option<u32>) -> Result<Vec<u32>, Problem> {
        let name = &self.spec().label;
        let count = self.partitions();
        match only {
            None => Ok((0..count.max(1)).collect()),
            Some(only) if only < count => Ok(vec![only]),
            Some(_) => {
                Err(Problem::bad_request(format!("`{name}` has {count} partitions, from 0")))
            }
        }
    }

    /// The partitions that could hold `key`.
    pub async fn place(
        &self,
        key: &[u8],
        only: Option<u32>,
        deadline: Instant,
    ) -> Result<Vec<u32>, Problem> {
        let group = self.topology().keying[self.spec().owner].group;
        let group = group.filter(|_| self.spec().partitioner.is_some());
        let partitioners: Vec<_> = group.map_or(Vec::new(), |id| {
            let group = &self.topology().key_groups[id];
            group
                .partitioners(self.deployment.placement.get(id).unwrap_or(group.allowed()))
                .collect()
        });
        if partitioners.is_empty() {
            return self.chosen(only);
        }
        if only.is_some() {
            let name = &self.spec().label;
            return Err(Problem::bad_request(format!(
                "a key of `{name}` has one partition, so leave out `partition`"
            )));
        }
        // Where candidates disagree, another instance may know already which of them holds.
        let id = self.id;
        let count = self.partitions();
        let places = partitioners.into_iter().filter_map(|it| partition::built_in(it, key, count));
        let places = BTreeSet::from_iter(places);
        if !places.is_empty() {
            return Ok(places.into_iter().collect());
        }
        let key = key.to_vec();
        let placed = self.with_guest(deadline, move |topology, guest| {
            query::partition_of(topology, id, &key, count, guest)
        });
        self.chosen(placed.await?)
    }

    /// Returns the bytes of the key that `text` spells. `what` is its name in the request.
    pub fn key(&self, text: &str, what: &str) -> Result<Vec<u8>, Problem> {
        format::key_from_text(self.spec().key_format, text)
            .map_err(|why| Problem::bad_request(format!("{what} {why}")))
    }

    /// The bytes that a key may have. A JSON key is canonical, unless its source has
    /// `partitioner: none`.
    pub fn spellings(&self, text: &str) -> Result<Vec<Vec<u8>>, Problem> {
        let canonical = self.key(text, "the key")?;
        let differs = self.spec().key_format == Format::Json && canonical != text.as_bytes();
        Ok(std::iter::once(canonical).chain(differs.then(|| text.into())).collect())
    }

    pub fn prefix(&self, text: &str) -> Result<Vec<u8>, Problem> {
        match self.spec().key_format {
            Format::Int | Format::Long | Format::Double => {
                Err(Problem::bad_request("numbers have no `prefix`; use `from` and `to`"))
            }
            Format::Bytes => self.key(text, "`prefix`"),
            Format::String | Format::Json => Ok(text.into()),
            Format::Avro | Format::Protobuf | Format::JsonSchema => Ok(text.into()),
        }
    }
}
