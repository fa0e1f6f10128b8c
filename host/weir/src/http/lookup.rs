//! Finds the partition that holds a key, and reads it there.

use std::sync::Arc;

use weir_engine::guest::Guest;
use weir_engine::query::{self, Reader};
use weir_engine::{TaskError, format};
use weir_pipeline::suggest;
use weir_pipeline::topology::{Format, StoreId, StoreSpec, Topology};
use weir_wasm::WasmGuest;

use super::Service;
use super::problem::Problem;
use crate::runtime::view::View;

pub struct Lookup<'a> {
    service: &'a Service,
    topology: &'a Topology,
    id: StoreId,
    pub spec: &'a StoreSpec,
}

impl<'a> Lookup<'a> {
    pub fn new(service: &'a Service, name: &str) -> Result<Self, Problem> {
        let topology = &*service.application.pipeline().topology;
        let stores = || topology.stores.iter().enumerate().filter(|(_, spec)| spec.queryable);
        let (id, spec) = stores().find(|(_, spec)| spec.name == name).ok_or_else(|| {
            let names: Vec<_> = stores().map(|(_, spec)| &*spec.name).collect();
            let help = suggest::nearest(name, &names)
                .map_or("see /v1/stores".into(), |nearest| format!("did you mean `{nearest}`?"));
            Problem::no_store(format!("there is no queryable store `{name}`; {help}"))
        })?;
        Ok(Self { service, topology, id, spec })
    }

    /// What `read` finds first, and in which partition. `None` only if every partition that
    /// could hold the key has answered.
    pub fn find<T>(
        &self,
        key: &str,
        only: Option<u32>,
        read: impl Fn(&Reader<'_>, &[u8], &mut dyn Guest) -> Result<Option<T>, TaskError>,
    ) -> Result<Option<(Option<u32>, T)>, Problem> {
        let spellings = spellings(self.spec.key_format, key)?;
        let view: Arc<View> =
            self.service.showcase.view.read().clone().ok_or_else(Problem::starting)?;
        self.with_guest(|guest| {
            let mut outcome = Ok(None);
            for key in &spellings {
                for partition in self.partitions(&view, key, only, guest)? {
                    let answer = view.read(self.spec, partition, |store, progress| {
                        read(&Reader::new(self.topology, self.id, store, progress), key, guest)
                    });
                    match answer {
                        Ok(Ok(Some(found))) => return Ok(Some((partition, found))),
                        Ok(Ok(None)) => {}
                        Ok(Err(error)) => return Err(Problem::failed(error)),
                        Err(why) => outcome = Err(Problem::cannot_answer(partition, why)),
                    }
                }
            }
            outcome
        })
    }

    /// A global table has one, without a number.
    fn partitions(
        &self,
        view: &View,
        key: &[u8],
        only: Option<u32>,
        guest: &mut dyn Guest,
    ) -> Result<Vec<Option<u32>>, Problem> {
        let (name, count) =
            (&self.spec.name, view.deployment().plan.layout.stages[self.spec.stage]);
        if only.is_some_and(|only| only >= count || self.spec.partitioner.is_some()) {
            return Err(Problem::bad_request(match self.spec.partitioner {
                None if count > 0 => format!("`{name}` has {count} partitions, from 0"),
                _ => format!("only a processor's store takes `partition`, and `{name}` is none"),
            }));
        }
        if self.topology.stages[self.spec.stage].global {
            return Ok(vec![None]);
        }
        let placed = query::partition_of(self.topology, self.id, key, count, guest);
        Ok(match placed.map_err(Problem::failed)?.or(only) {
            Some(partition) => vec![Some(partition)],
            None => (0..count).map(Some).collect(),
        })
    }

    fn with_guest<T>(
        &self,
        work: impl FnOnce(&mut WasmGuest) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let spare = self.service.guests.lock().pop();
        let mut guest =
            spare.map_or_else(|| self.service.application.guest(), Ok).map_err(Problem::failed)?;
        let outcome = work(&mut guest);
        self.service.guests.lock().push(guest);
        outcome
    }
}

/// The bytes that a key may have. A JSON key that weir computed is canonical, but one read from
/// a topic is as its producer wrote it.
fn spellings(key_format: Format, text: &str) -> Result<Vec<Vec<u8>>, Problem> {
    let json = match key_format {
        Format::String => return Ok(vec![text.into()]),
        Format::Bytes => serde_json::Value::from(text).to_string(),
        _ => text.to_owned(),
    };
    let mut canonical = Vec::new();
    match format::key_from_json(key_format, json.as_bytes(), &mut canonical) {
        Ok(true) if key_format == Format::Json && canonical != text.as_bytes() => {
            Ok(vec![canonical, text.into()])
        }
        Ok(true) => Ok(vec![canonical]),
        Ok(false) => Err(Problem::bad_request("null is no key")),
        Err(reason) => {
            Err(Problem::bad_request(format!("the key does not fit the store: {reason}")))
        }
    }
}
