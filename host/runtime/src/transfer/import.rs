//! Starts a new application from an export.
//!
//! A message in the deployment log keeps any other first deployment out. The changelogs and the task
//! records are written, and then the file is deployed. So an import that is cut short leaves an
//! application that does not run, and the next import writes over it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;
use weir_application::Application;
use weir_application::export::{self, ExportDirectory};
use weir_common::Error;
use weir_engine::column::Column;
use weir_engine::export::{Importer, Manifest, Placing};
use weir_engine::placement::stored;
use weir_engine::record::{Record, Records};
use weir_engine::{Progress, partition};
use weir_kafka::{Offsets, Partition, ResetAdmin};
use weir_pipeline::topology::{Destination, Op, Partitioner};

use super::unsent::Unsent;
use crate::deployment_log::intervention::Attribution;
use crate::deployment_log::message::{Message, Origin, new_id};
use crate::error::RuntimeError;
use crate::rollout::command::{Command, DEFAULT_TIMEOUT};
use crate::rollout::draft::{Draft, StateOptions};
use crate::second_run::Scratch;
use crate::sys::wall_ms;
use crate::task_record::reader::last_of_each;
use crate::task_record::{self, TaskMetadata};
use crate::topics::changelog_writer::ChangelogWriter;
use crate::topics::plan::{Preview, TopicPlan};
use crate::topics::reading;
use crate::topics::routes::Finding;

/// An import that is about to be made.
pub struct Import<'a> {
    /// The pipeline that takes the state.
    pub application: &'a Application,
    /// The export.
    pub directory: &'a ExportDirectory,
    /// Who imports it, and why.
    pub attribution: Attribution,
    /// The same cluster as the command's.
    pub admin: &'a dyn ResetAdmin,
    /// Room for what must be gathered on the way.
    pub scratch: &'a Scratch,
}

/// What an import has done.
#[derive(Debug, Serialize)]
pub struct Imported {
    /// How many rows each store has taken.
    pub stores: BTreeMap<String, u64>,
    /// How many tasks the application has.
    pub tasks: u32,
    /// What becomes of the sources that do not simply go on, for people to read.
    pub notes: Vec<String>,
}

impl Import<'_> {
    /// Writes the state, and makes the first deployment.
    pub fn run(&self, command: &mut Command<'_>) -> Result<Imported, Error> {
        let (cluster, cancel) = (command.cluster, command.cancel);
        let name = &self.application.pipeline().application;
        let Some(manifest) = &self.directory.manifest else {
            let path = self.directory.path().display();
            return Err(Error::invalid(format!(
                "{path} has no {}, so it is no whole export",
                ExportDirectory::MANIFEST
            )));
        };
        let history =
            command.history(|| tracing::info!("waiting for a deployment that is under way"))?;
        let in_use = || {
            Error::invalid(format!(
                "application `{name}` has run already. Give the file another `application`, or stop it and use `weir reset`"
            ))
        };
        if history.number() > 0
            || history.import.is_none() && !last_of_each(name, cluster, cancel)?.is_empty()
        {
            return Err(in_use());
        }
        let began = history.import.map_or(0, |earlier| earlier + 1).max(wall_ms());
        let state = StateOptions { imported: manifest.ledger.clone(), ..StateOptions::default() };
        let mut draft = Draft::new(
            self.application,
            Origin::Import { began },
            &state,
            history,
            cluster,
            cancel,
        )?;
        draft.attribution = self.attribution.clone();
        export::check_import(&draft.plan).map_err(Error::invalid)?;
        let preview =
            TopicPlan::preview(draft.application().pipeline(), &history.routes, cluster, cancel)?;
        let (offsets, notes) = self.positions(manifest, &preview, command)?;
        self.directory.check(&preview.pipeline.topology)?;

        command.log.append(&Message::Importing { at: began }, cancel)?;
        if command.log.history.import != Some(began) {
            return Err(in_use());
        }
        let plan = TopicPlan::make(
            draft.application().pipeline(),
            &command.log.history.routes,
            cluster,
            cancel,
        )?;
        let mut writer = ChangelogWriter::open(
            Some(format!("{name}.move")),
            plan.max_message_bytes,
            cluster,
            cancel,
        )?;
        self.empty_changelogs(&plan, &mut writer, command)?;
        let (progress, finding) =
            self.write_stores(draft.application(), manifest, &plan, &mut writer)?;
        cancel.retry(|| self.admin.set_offsets(&offsets))?;
        // The results went with the task records, if an earlier attempt came as far as those.
        if last_of_each(name, cluster, cancel)?.is_empty() {
            self.add_unsent(manifest, &plan, &mut writer)?;
        }
        for (task, progress) in (0..).zip(progress) {
            writer.add(&plan.task_records, task, task_record_of(task, progress, &offsets));
        }
        writer.flush()?;
        let revision = command.log.history.routes.revision();
        command.log.append(&Message::Routed(Finding { revision, ..finding }), cancel)?;
        let checked = draft.check(&command.log.history, cluster, cancel)?;
        let ending = command.deploy(&draft, &checked, DEFAULT_TIMEOUT, &mut |_, _| ())?;
        if let Some(error) = ending.error {
            return Err(anyhow::anyhow!("{error}").into());
        }
        let stores =
            manifest.stores.iter().map(|(label, store)| (label.clone(), store.rows)).collect();
        Ok(Imported { stores, tasks: plan.layout.tasks(), notes })
    }

    /// Decides where each source goes on. Returns the offsets, and notes on the sources that lack any.
    fn positions(
        &self,
        manifest: &Manifest,
        preview: &Preview,
        command: &Command<'_>,
    ) -> Result<(Offsets, Vec<String>), RuntimeError> {
        let (cluster, cancel) = (command.cluster, command.cancel);
        let topology = &preview.pipeline.topology;
        let own_cluster = cancel.retry(|| cluster.id())?;
        let file = ExportDirectory::MANIFEST;
        let mut offsets = Offsets::new();
        let mut notes = Vec::new();
        for (_, topic) in topology.readers(false).filter(|&(_, it)| topology.sender(it).is_none()) {
            let name = &topology.topics[topic].name;
            let count = preview.layout.topics[topic];
            let Some(source) = manifest.sources.get(name) else {
                notes.push(format!(
                    "The state reflects nothing of topic `{name}`, so its source's `start` applies"
                ));
                continue;
            };
            if manifest.cluster.as_ref().is_some_and(|it| *it != own_cluster) {
                return Err(RuntimeError::FixPipeline(format!(
                    "the export is from another cluster, where topic `{name}` may have other offsets. In {file}, \
                     see that each source's `offsets` hold here, and then remove `cluster`"
                )));
            }
            let id = cancel.retry(|| cluster.describe(&[name]))?.remove(name).map(|it| it.id);
            let is_new = manifest.cluster.is_some() && source.id.is_some() && source.id != id;
            if is_new {
                notes.push(format!(
                    "Topic `{name}` was made again since the export, so all that it holds is read"
                ));
            } else if source.offsets.len() > count as usize {
                return Err(RuntimeError::FixPipeline(format!(
                    "topic `{name}` has {count} partitions, and {file} has offsets for more"
                )));
            }
            for partition in (0..count).map(|number| Partition::new(name, number)) {
                let held = cancel.retry(|| cluster.watermarks(&partition))?;
                let offset = source
                    .offsets
                    .get(partition.number as usize)
                    .filter(|_| !is_new)
                    .copied()
                    .unwrap_or(held.start);
                if !(held.start..=held.end).contains(&offset) {
                    return Err(RuntimeError::FixPipeline(format!(
                        "the state reflects {partition} up to offset {offset}, but that now runs from {} to {}. \
                         To accept the gap, change the offset in {file}",
                        held.start, held.end
                    )));
                }
                offsets.insert(partition, offset);
            }
        }
        Ok((offsets, notes))
    }

    /// Deletes the rows that an earlier attempt has written.
    fn empty_changelogs(
        &self,
        plan: &TopicPlan,
        writer: &mut ChangelogWriter,
        command: &Command<'_>,
    ) -> Result<(), RuntimeError> {
        let (cluster, cancel) = (command.cluster, command.cancel);
        let fetcher = cluster.fetcher(reading::QUEUE_BYTES)?;
        for (store, spec) in plan.pipeline.topology.stores.iter().enumerate() {
            let Some(topic) = &spec.changelog else { continue };
            for partition in
                (0..plan.layout.stages[spec.stage]).map(|task| Partition::new(topic, task))
            {
                let held = cancel.retry(|| cluster.watermarks(&partition))?;
                reading::read_with_offsets(&*fetcher, &partition, held, cancel, |_, record| {
                    if record.value.is_some() {
                        let tombstone = stored::changes(
                            store,
                            Column::from_iter([record.key]),
                            Column::nulls(1),
                        );
                        writer.write(topic, partition.number, &tombstone, 0..=0)?;
                    }
                    Ok(ControlFlow::Continue(()))
                })?;
            }
        }
        Ok(())
    }

    /// Returns each task's record, and what is known of where the keys lie.
    fn write_stores(
        &self,
        application: &Application,
        manifest: &Manifest,
        plan: &TopicPlan,
        writer: &mut ChangelogWriter,
    ) -> Result<(Vec<Progress>, Finding), Error> {
        let topology = &plan.pipeline.topology;
        let mut guest = application.plugins().start(topology).map_err(Error::invalid)?;
        let scratch = self.scratch.store()?;
        let mut importer = Importer::new(
            (topology, &plan.layout),
            manifest,
            Placing::AsExported,
            &*scratch,
            &mut guest,
        );
        let known = topology
            .key_groups
            .iter()
            .filter_map(|group| Some((group, importer.candidates(group)?)));
        let candidates =
            known.flat_map(|(group, it)| plan.routes.changes(&plan.pipeline, group, it)).collect();
        let mut failure = None;
        let mut on_rows = |task, changes: &weir_engine::changelog::StoreChanges| {
            let topic = topology.stores[changes.store].changelog.as_deref().unwrap_or_default();
            let written =
                writer.write(topic, task, changes, plan.limits(topic).safe_timestamps(wall_ms()));
            written.map_err(|error| failure.insert(error).to_string())
        };
        let loaded = self.directory.load(topology, &mut importer, &mut on_rows);
        let progress = loaded.and_then(|()| importer.finish(&mut on_rows).map_err(Error::invalid));
        failure.map_or(Ok(()), Err)?;
        writer.flush()?;
        Ok((progress?, Finding { instance: "import".into(), candidates, ..Finding::default() }))
    }

    fn add_unsent(
        &self,
        manifest: &Manifest,
        plan: &TopicPlan,
        writer: &mut ChangelogWriter,
    ) -> Result<(), Error> {
        if manifest.unsent == 0 {
            return Ok(());
        }
        let topology = Arc::clone(&plan.pipeline.topology);
        let path = self.directory.path().join(ExportDirectory::UNSENT);
        let lines = export::for_each_line(&path, |line| {
            let unsent: Unsent = serde_json::from_slice(line).map_err(|error| error.to_string())?;
            let is_written = |&id: &usize| {
                topology.topics[id].name == unsent.topic
                    && topology.operators.iter().any(|it| it.topics_written().contains(&id))
            };
            // The pipeline may write other topics now, as a copy that is only tried out does.
            let Some(topic) = (0..topology.topics.len()).find(is_written) else { return Ok(()) };
            let count = plan.layout.topics[topic];
            let records = unsent.record()?;
            let partitioner = topology.operators.iter().find_map(|operator| match &operator.op {
                Op::Sink(sink) if sink.destination == Destination::Topic(topic) => {
                    Some(sink.partitioner)
                }
                _ => None,
            });
            let moved = records.get(0).key.filter(|_| count != unsent.partitions);
            let moved = moved.and_then(|key| {
                partition::built_in(partitioner.unwrap_or(Partitioner::Murmur2), key, count)
            });
            writer.add(&unsent.topic, moved.unwrap_or(unsent.partition % count), records);
            Ok(())
        })?;
        if lines != manifest.unsent {
            return Err(Error::invalid(format!(
                "{} has {lines} records, and should have {}",
                path.display(),
                manifest.unsent
            )));
        }
        Ok(())
    }
}

fn task_record_of(task: u32, mut progress: Progress, offsets: &Offsets) -> Records {
    let own = offsets.iter().filter(|(partition, _)| partition.number == task);
    progress.offsets = own.map(|(partition, &offset)| (partition.topic.clone(), offset)).collect();
    let metadata = TaskMetadata { commit: Some(new_id()), ..TaskMetadata::default() };
    let mut records = Records::default();
    let value = progress.encode();
    records.push(Record {
        key: Some(task_record::KEY),
        value: Some(&value),
        headers: &metadata.to_headers(),
        timestamp: wall_ms(),
    });
    records
}
