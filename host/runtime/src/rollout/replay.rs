//! A command's part in a replay: it turns dead letters into errands, each letter once.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use serde::Serialize;
use weir_application::LocalFile;
use weir_common::progress;
use weir_engine::errand::Errand;
use weir_engine::letter::Letter;
use weir_pipeline::suggest;
use weir_pipeline::topology::Operator;

use super::command::Command;
use crate::deployment_log::errands::ErrandWriter;
use crate::deployment_log::intervention::{Action, Attribution, Positions, Replayed};
use crate::error::RuntimeError;
use crate::second_run::Edition;
use crate::topics::reading;

/// What became of the letters that no replay had dealt with.
#[derive(Debug, Default, Serialize)]
pub struct ReplayReport {
    /// How many go to each node.
    pub replayed: BTreeMap<String, u64>,
    /// How many of each node's cannot, by the reason.
    pub left: BTreeMap<String, BTreeMap<&'static str, u64>>,
}

/// Says which task takes a letter, or why none can.
fn task_for(letter: &Letter, edition: &Edition) -> Result<u32, &'static str> {
    let topology = &edition.pipeline.topology;
    if letter.is_foreign_to(edition.topic_id(&edition.task_records())) {
        return Err("another application wrote it, or this one before a reset");
    }
    let (operator, task) = letter.destination(topology, &edition.layout)?;
    let reached = topology.dependents(|id| id == operator);
    let mut stores = topology.stores.iter().filter(|store| reached[store.owner]);
    if stores.any(|store| edition.ledger.rebuilt_in(&store.label) > letter.deployment) {
        return Err("a rebuild has taken its record from the source since");
    }
    Ok(task)
}

impl Command<'_> {
    /// Orders the replay of the letters of `nodes`, or of all nodes. With `is_dry_run` it only counts.
    pub fn replay(
        &mut self,
        file: &LocalFile,
        nodes: &[String],
        is_dry_run: bool,
        attribution: &Attribution,
    ) -> Result<ReplayReport, RuntimeError> {
        loop {
            let edition = self.current_edition(file)?;
            check_nodes(&edition, nodes)?;
            let shape = (&edition.pipeline, &*edition.layout);
            let mut writer = (!is_dry_run)
                .then(|| ErrandWriter::open(shape, self.cluster, self.cancel))
                .transpose()?;
            let mut report = ReplayReport::default();
            let until = self.read_letters(&edition, |letter| {
                if !nodes.is_empty() && !nodes.contains(&letter.node) {
                    return Ok(());
                }
                match task_for(&letter, &edition) {
                    Err(why) => {
                        *report.left.entry(letter.node).or_default().entry(why).or_default() += 1
                    }
                    Ok(task) => {
                        *report.replayed.entry(letter.node.clone()).or_default() += 1;
                        let errand = Errand::Replay(Box::new(letter));
                        writer.iter_mut().try_for_each(|writer| writer.push(task, &errand))?;
                    }
                }
                Ok(())
            })?;
            let Some(writer) = writer.filter(|_| !report.replayed.is_empty()) else {
                return Ok(report);
            };
            let replayed = Replayed {
                letters: report.replayed.clone(),
                until,
                after: self.log.history.controls.replays,
            };
            if self.send_on_errands(
                Action::Replay(replayed),
                writer.finish()?,
                attribution.clone(),
            )? {
                return Ok(report);
            }
        }
    }

    /// Hands each letter that was not replayed to `take`. Returns how far it has read.
    fn read_letters(
        &self,
        edition: &Edition,
        mut take: impl FnMut(Letter) -> Result<(), RuntimeError>,
    ) -> Result<Positions, RuntimeError> {
        let topology = &edition.pipeline.topology;
        let replayed = &self.log.history.controls.replayed;
        let fetcher = self.cluster.fetcher(reading::QUEUE_BYTES)?;
        let _spinner = progress::spinner("reading dead letters");
        let mut until = Positions::new();
        for topic in
            BTreeSet::from_iter(topology.operators.iter().filter_map(Operator::dead_letter_topic))
        {
            let digest = edition.topic_digest(&topology.topics[topic].name);
            for partition in edition.partitions(topic) {
                let held = self.cancel.retry(|| self.cluster.watermarks(&partition))?;
                let done =
                    |node: &str| replayed.get(node)?.get(&digest)?.get(partition.number as usize);
                reading::read_with_offsets(
                    &*fetcher,
                    &partition,
                    held.clone(),
                    self.cancel,
                    |offset, record| {
                        let is_due = |it: &Letter| {
                            offset < held.end && done(&it.node).is_none_or(|&done| offset >= done)
                        };
                        Letter::read(record)
                            .filter(is_due)
                            .map_or(Ok(()), &mut take)
                            .map(ControlFlow::Continue)
                    },
                )?;
                until.entry(digest.clone()).or_default().push(held.end);
            }
        }
        Ok(until)
    }
}

fn check_nodes(edition: &Edition, nodes: &[String]) -> Result<(), RuntimeError> {
    let operators = edition.pipeline.topology.operators.iter();
    let known: BTreeSet<_> =
        operators.filter(|it| it.dead_letter_topic().is_some()).map(|it| &*it.node).collect();
    Err(RuntimeError::FixPipeline(match nodes.iter().find(|node| !known.contains(node.as_str())) {
        _ if known.is_empty() => "the current deployment has no `dead_letter` topic".into(),
        Some(node) => format!(
            "no node `{node}` has dead letters; {}",
            suggest::instead_of(node, &Vec::from_iter(known))
        ),
        None => return Ok(()),
    }))
}
