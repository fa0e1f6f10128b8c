//! Tries a draft's code on stored values, since a plan cannot see that a type has changed.
//!
//! The values are the latest in each changelog, so the trial needs no running instance.

use std::collections::BTreeMap;

use tempfile::TempDir;
use weir_application::{Application, LocalFile};
use weir_engine::record::Record;
use weir_engine::trial;
use weir_kafka::{Cluster, KafkaError, Partition};
use weir_pipeline::plan::Plan;
use weir_wasm::WasmGuest;

use crate::deployment_log::blobs::Blobs;
use crate::deployment_log::manifest::Manifest;
use crate::deployment_log::message::Proposal;
use crate::error::RuntimeError;
use crate::sys::{CancelToken, this_thread};
use crate::topics::reading::{self, StallWatch};

/// How many of a changelog's partitions are read, and how far back from the end of each.
const SAMPLED_PARTITIONS: usize = 4;
const SAMPLED_OFFSETS: i64 = 256;

/// A changelog record, without its key.
struct SampledValue {
    value: Vec<u8>,
    headers: Vec<u8>,
    timestamp: i64,
}

/// Has the plan refuse each store that holds a value which `current` can read and `next` cannot.
/// One that neither can read must not stand in the way of a fix for something else.
pub fn run(
    plan: &mut Plan,
    next: &Application,
    current: &Proposal,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<(), RuntimeError> {
    let topology = &next.pipeline().topology;
    let mut new_code = None;
    let mut old_code = None;
    for (store, spec) in topology.stores.iter().enumerate() {
        let is_new = |id: usize| plan.has_new_reader(&spec.label, &topology.functions[id].label);
        let has_new_reader = trial::functions(topology, store).into_iter().any(is_new);
        let Some(changelog) = spec.changelog.as_deref().filter(|_| has_new_reader) else {
            continue;
        };
        for (key, SampledValue { value, headers, timestamp }) in
            &sample(changelog, cluster, cancel)?
        {
            cancel.check()?;
            let record =
                Record { key: Some(key), value: Some(value), headers, timestamp: *timestamp };
            let new_code = match &mut new_code {
                Some(code) => code,
                None => new_code.insert(Code::start(next.clone())?),
            };
            let Err(cause) = new_code.read(&spec.name, record) else { continue };
            // The old code may need a variable that this process lacks. It then excuses nothing.
            let old_code =
                old_code.get_or_insert_with(|| Code::fetch(current, next, cluster, cancel));
            if !old_code.as_mut().is_ok_and(|code| code.read(&spec.name, record).is_err()) {
                plan.refuse_unreadable(&spec.label, &next.redact(&cause));
                break;
            }
        }
    }
    Ok(())
}

/// One deployment's plugins, started.
struct Code {
    application: Application,
    guest: WasmGuest,
}

impl Code {
    fn start(application: Application) -> Result<Self, RuntimeError> {
        let guest =
            application.guest().map_err(|error| RuntimeError::FixPipeline(error.to_string()))?;
        Ok(Self { application, guest })
    }

    /// Downloads and starts a deployment's code. `local` supplies the sections that it does not
    /// carry.
    fn fetch(
        deployment: &Proposal,
        local: &Application,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let mut blobs = Blobs::new(&local.pipeline().application, cluster, cancel);
        let manifest = Manifest::download(deployment, &mut blobs)?;
        let file = LocalFile::from(local.clone());
        let application = manifest.load(deployment, &file, &mut blobs, TempDir::new)?;
        Self::start(application.with_ledger(&manifest.ledger).map_err(RuntimeError::FixPipeline)?)
    }

    /// Has the code read one stored value. `store` is the stored name, which holds across
    /// deployments.
    fn read(&mut self, store: &str, record: Record<'_>) -> Result<(), String> {
        let topology = &self.application.pipeline().topology;
        let store = topology.stores.iter().position(|spec| spec.name == store);
        store.map_or(Ok(()), |store| trial::read(topology, store, record, &mut self.guest))
    }
}

/// The present values of the keys that were written last.
fn sample(
    changelog: &str,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<BTreeMap<Vec<u8>, SampledValue>, RuntimeError> {
    let described = cancel.retry(|| cluster.describe(&[changelog]))?;
    let partitions = described.get(changelog).map_or(0, |topic| topic.partitions);
    let fetcher = cluster.fetcher(reading::QUEUE_BYTES)?;
    let mut feeds = Vec::new();
    for partition in (0..partitions).map(|number| Partition::new(changelog, number)) {
        let held = cancel.retry(|| cluster.watermarks(&partition))?;
        if !held.is_empty() {
            let start = held.start.max(held.end - SAMPLED_OFFSETS);
            feeds.push((fetcher.open(&partition, start, this_thread())?, held.end, partition));
        }
        if feeds.len() == SAMPLED_PARTITIONS {
            break;
        }
    }
    let mut entries = BTreeMap::new();
    for (mut feed, end, partition) in feeds {
        let mut waiting = StallWatch::default();
        // A crashed instance may have left a transaction open before `end`.
        while feed.position() < end && !feed.is_caught_up() {
            let before = feed.position();
            let input = match feed.read() {
                Ok(input) => input,
                // A running instance has trimmed expired windows meanwhile.
                Err(KafkaError::OutOfRange) => break,
                Err(error) => {
                    return Err(RuntimeError::Fatal(format!("cannot read {partition}: {error}")));
                }
            };
            let Some(input) = input else {
                waiting.park(feed.position() > before, &partition, cancel)?;
                continue;
            };
            waiting = StallWatch::default();
            let records = input.records();
            for Record { key, value, headers, timestamp } in
                (0..records.len()).map(|row| records.get(row))
            {
                let key = key.unwrap_or_default().to_vec();
                match value {
                    Some(value) => {
                        let value = value.to_vec();
                        let headers = headers.to_vec();
                        entries.insert(key, SampledValue { value, headers, timestamp })
                    }
                    None => entries.remove(&key),
                };
            }
        }
    }
    Ok(entries)
}
