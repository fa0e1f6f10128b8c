//! Makes an export of a stopped Kafka Streams application, from its changelogs and offsets.

use std::fs::File;
use std::io::{BufWriter, Write as _};
use std::ops::ControlFlow;
use std::path::Path;

use weir_application::export::ExportDirectory;
use weir_common::{Error, progress};
use weir_engine::changelog;
use weir_engine::export::{Manifest, SourcePositions, StreamsStore, write_streams_line};
use weir_engine::store::{KeyRange, Store, Write};
use weir_engine::view::{self, Entries};
use weir_kafka::{Fetcher, KafkaError, Offsets, Partition, ResetAdmin};
use weir_pipeline::suggest;
use weir_pipeline::topology::{StoreId, Topology};

use super::export::{unwritable, write_manifest};
use crate::error::RuntimeError;
use crate::second_run::Scratch;
use crate::sys::CancelToken;
use crate::topics::reading;

const BATCH_BYTES: usize = 4 << 20;

/// The application that is taken over.
pub struct StreamsApplication<'a> {
    /// Its `application.id`.
    pub id: &'a str,
    /// Each of its stores that is wanted, with the label of the store that takes it.
    pub stores: &'a [(String, String)],
    /// A connection whose group is its own.
    pub admin: &'a dyn ResetAdmin,
    /// Ends the work early.
    pub cancel: &'a CancelToken,
}

impl StreamsApplication<'_> {
    /// Writes its state in the form of `topology`'s stores, to a directory in `scratch`.
    pub fn export(&self, topology: &Topology, scratch: &Scratch) -> Result<ExportDirectory, Error> {
        let _spinner = progress::spinner("reading the changelogs of Kafka Streams");
        let names = self.cancel.retry(|| self.admin.topic_names())?;
        let suffixed = |suffix: &'static str| {
            names.iter().filter_map(move |name| {
                name.strip_prefix(self.id)?.strip_prefix('-')?.strip_suffix(suffix)
            })
        };
        let stores = self.stores.iter().map(|(old, label)| {
            if !suffixed("-changelog").any(|it| it == old) {
                let known: Vec<_> = suffixed("-changelog").collect();
                return Err(Error::invalid(format!(
                    "there is no topic `{}-{old}-changelog`; {}",
                    self.id,
                    suggest::instead_of(old, &known)
                )));
            }
            let Some(store) = topology.stores.iter().position(|it| it.label == *label) else {
                let known: Vec<_> = topology.stores.iter().map(|it| &*it.label).collect();
                return Err(Error::invalid(format!(
                    "the pipeline has no store `{label}`; {}",
                    suggest::instead_of(label, &known)
                )));
            };
            let form = StreamsStore::of(topology, store).map_err(|why| {
                Error::invalid(format!("`{label}` cannot take a store of Kafka Streams: {why}"))
            })?;
            Ok((format!("{}-{old}-changelog", self.id), store, form))
        });
        let stores = stores.collect::<Result<Vec<_>, _>>()?;
        self.require_stopped()?;
        let fetcher = self.admin.fetcher(reading::QUEUE_BYTES).map_err(RuntimeError::from)?;
        for name in suffixed("-repartition") {
            self.require_consumed(&format!("{}-{name}-repartition", self.id), &*fetcher)?;
        }
        let mut manifest = Manifest::new();
        let before = self.positions(topology)?;
        let directory = scratch.directory()?;
        for (changelog, store, form) in &stores {
            if manifest.stores.contains_key(&topology.stores[*store].label) {
                return Err(Error::invalid(format!(
                    "`{}` is named twice",
                    topology.stores[*store].label
                )));
            }
            let copy = scratch.store()?;
            self.write_store(
                changelog,
                (topology, *store, form),
                (&*fetcher, &*copy),
                &directory,
                &mut manifest,
            )?;
        }
        // An instance that has started meanwhile would have moved them.
        self.require_stopped()?;
        if self.positions(topology)? != before {
            return Err(
                anyhow::anyhow!("`{}` has run meanwhile; stop it, and try again", self.id).into()
            );
        }
        if before.is_empty() {
            return Err(Error::invalid(format!(
                "group `{}` has no offsets in the pipeline's sources, so no one can tell what its state reflects",
                self.id
            )));
        }
        for (partition, offset) in before {
            let source: &mut SourcePositions = manifest.sources.entry(partition.topic).or_default();
            source.offsets.push(offset);
        }
        write_manifest(&manifest, &directory)?;
        ExportDirectory::open(&directory)
    }

    fn require_stopped(&self) -> Result<(), RuntimeError> {
        match self.cancel.retry(|| self.admin.member_hosts())?.len() {
            0 => Ok(()),
            count => Err(RuntimeError::Fatal(format!(
                "group `{}` still has {count} members. Stop them, and wait for their `session.timeout.ms`, since Kafka Streams does not leave its group",
                self.id
            ))),
        }
    }

    fn partitions(&self, topic: &str) -> Result<Vec<Partition>, RuntimeError> {
        let count = self
            .cancel
            .retry(|| self.admin.describe(&[topic]))?
            .get(topic)
            .map_or(0, |it| it.partitions);
        Ok((0..count).map(|number| Partition::new(topic, number)).collect())
    }

    /// Returns the group's offset in each partition of a topic, or nothing if it has none there at all.
    fn offsets(&self, topic: &str) -> Result<Offsets, RuntimeError> {
        let partitions = self.partitions(topic)?;
        let unstable =
            || KafkaError::Retriable(format!("a transaction of `{}` is still open", self.id));
        let mut offsets =
            self.cancel.retry(|| self.admin.stable_offsets(&partitions)?.ok_or_else(unstable))?;
        for partition in partitions.into_iter().filter(|_| !offsets.is_empty()).collect::<Vec<_>>()
        {
            // It commits none in a partition that has had no record.
            let start = self.cancel.retry(|| self.admin.watermarks(&partition))?.start;
            offsets.entry(partition).or_insert(start);
        }
        Ok(offsets)
    }

    fn positions(&self, topology: &Topology) -> Result<Offsets, RuntimeError> {
        let mut all = Offsets::new();
        for (_, topic) in topology.readers(false).filter(|&(_, it)| topology.sender(it).is_none()) {
            all.extend(self.offsets(&topology.topics[topic].name)?);
        }
        Ok(all)
    }

    /// Fails if records wait in a repartition topic, since they are in no store and behind every offset.
    fn require_consumed(&self, topic: &str, fetcher: &dyn Fetcher) -> Result<(), RuntimeError> {
        let offsets = self.offsets(topic)?;
        for partition in self.partitions(topic)? {
            let held = self.cancel.retry(|| self.admin.watermarks(&partition))?;
            let unread =
                offsets.get(&partition).map_or(held.start, |&it| it.max(held.start))..held.end;
            if reading::read(fetcher, &partition, unread, self.cancel, |_| ControlFlow::Break(()))?
            {
                return Err(RuntimeError::Fatal(format!(
                    "records still wait in {partition}, and would be lost. Hold back the application's input for a \
                     moment, let it catch up, and stop it again"
                )));
            }
        }
        Ok(())
    }

    fn write_store(
        &self,
        changelog: &str,
        (topology, store, form): (&Topology, StoreId, &StreamsStore),
        (fetcher, copy): (&dyn Fetcher, &dyn Store),
        directory: &Path,
        manifest: &mut Manifest,
    ) -> Result<(), RuntimeError> {
        let label = &topology.stores[store].label;
        let path = ExportDirectory::file_of(directory, label);
        let mut file = BufWriter::new(File::create(&path).map_err(unwritable(&path))?);
        let (mut rows, mut times, mut lines) = (0, Vec::new(), Vec::new());
        for partition in self.partitions(changelog)? {
            let space = &partition.number.to_string();
            self.compact(&partition, fetcher, (copy, space))?;
            let mut latest = -1;
            view::for_each_page(copy, space, KeyRange::default(), |page| {
                lines.clear();
                for entry in page.keys.iter().flatten().zip(page.values.iter().flatten()) {
                    let time = write_streams_line(form, partition.number, entry, &mut lines);
                    latest = latest.max(time.map_err(|why| {
                        RuntimeError::FixPipeline(format!(
                            "{partition} does not fit `{label}`: {why}"
                        ))
                    })?);
                    rows += 1;
                }
                file.write_all(&lines).map_err(unwritable(&path))
            })?;
            times.push(latest);
        }
        manifest.add_foreign_store(topology, store, rows, times);
        file.flush().map_err(unwritable(&path))
    }

    /// Brings each key's last record into a space.
    fn compact(
        &self,
        partition: &Partition,
        fetcher: &dyn Fetcher,
        (store, space): (&dyn Store, &str),
    ) -> Result<(), RuntimeError> {
        let write =
            |Entries { keys, values }: &Entries| store.write(&[Write::Put { space, keys, values }]);
        let mut batch = Entries::default();
        let held = self.cancel.retry(|| self.admin.watermarks(partition))?;
        reading::read_with_offsets(fetcher, partition, held, self.cancel, |_, record| {
            changelog::restore(record, &mut batch.keys, &mut batch.values)?;
            if batch.keys.bytes() + batch.values.bytes() >= BATCH_BYTES {
                write(&std::mem::take(&mut batch))?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(write(&batch)?)
    }
}
