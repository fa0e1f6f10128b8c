//! Writes a consistent snapshot of the application to a directory.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use weir_application::LocalFile;
use weir_application::export::ExportDirectory;
use weir_common::progress;
use weir_engine::export::{Importer, Manifest, write_lines};
use weir_engine::parallel;
use weir_engine::view::StoreView;
use weir_kafka::Cluster;
use weir_pipeline::topology::{StoreId, TopicRole};
use weir_wasm::WasmGuest;

use super::unsent::Unsent;
use crate::deployment_log::DeploymentLog;
use crate::error::RuntimeError;
use crate::second_run::{self, Cutter, Edition, Run, Scratch};
use crate::sys::{CancelToken, Mutex, wall_ms};

pub(super) fn unwritable(path: &Path) -> impl Fn(io::Error) -> RuntimeError {
    move |error| RuntimeError::Fatal(format!("cannot write {}: {error}", path.display()))
}

/// Exports the current deployment's state to `directory`, which must exist and be empty.
pub fn export(
    file: &LocalFile,
    directory: &Path,
    scratch: &Scratch,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<Manifest, RuntimeError> {
    let spinner = progress::spinner("reading the changelogs");
    let history = DeploymentLog::read(&file.pipeline().application, cluster, cancel)?;
    let edition = Edition::current(file, &history, cluster, cancel)?;
    let topology = &edition.pipeline.topology;
    let mut manifest = Manifest::new();
    let path = directory.join(ExportDirectory::UNSENT);
    let mut unsent = None;
    let mut cutter = Cutter::open(&edition, history.controls.clone(), cluster, cancel)?;
    let mut run =
        second_run::settle(&mut cutter, &history.controls, scratch, &mut |_, _, commit| {
            let records = commit.outputs.iter().flat_map(|output| output.iter());
            for (topic, partition, record) in
                records.filter(|it| topology.topics[it.0].role == TopicRole::External)
            {
                let file = match &mut unsent {
                    Some(file) => file,
                    none => {
                        none.insert(BufWriter::new(File::create(&path).map_err(unwritable(&path))?))
                    }
                };
                let line = Unsent::new(
                    &topology.topics[topic].name,
                    partition,
                    edition.layout.topics[topic],
                    record,
                );
                writeln!(file, "{}", serde_json::json!(line)).map_err(unwritable(&path))?;
                manifest.unsent += 1;
            }
            Ok(())
        })?;
    if let Some(file) = unsent {
        file.into_inner()
            .map_err(io::Error::from)
            .and_then(|it| it.sync_all())
            .map_err(unwritable(&path))?;
    }
    let mut helper = edition
        .application
        .plugins()
        .start(topology)
        .map_err(|it| RuntimeError::Fatal(it.to_string()))?;
    for store in Importer::stores(topology) {
        spinner.set_message(format!("writing `{}`", topology.stores[store].label));
        write_store(&mut run, &mut helper, store, directory, &mut manifest)?;
    }
    let tasks: Vec<_> = run.shadow.tasks().iter().map(|task| &task.progress).collect();
    manifest.add_progress(topology, &edition.layout, &tasks);
    manifest
        .sources
        .iter_mut()
        .for_each(|(name, source)| source.id = Some(edition.topic_id(name).into()));
    manifest.application.clone_from(&edition.pipeline.application);
    manifest.deployment = edition.ledger.deployment();
    manifest.time = jiff::Timestamp::from_second(wall_ms() / 1000).unwrap_or_default().to_string();
    manifest.cluster = Some(cancel.retry(|| cluster.id())?);
    manifest.ledger = Some((*edition.ledger).clone());
    write_manifest(&manifest, directory).map(|()| manifest)
}

/// Writes the file that makes a directory a whole export.
pub(super) fn write_manifest(manifest: &Manifest, directory: &Path) -> Result<(), RuntimeError> {
    let path = directory.join(ExportDirectory::MANIFEST);
    let write = || {
        fs::write(&path, format!("{:#}\n", serde_json::json!(manifest)))?;
        File::open(&path)?.sync_all()?;
        File::open(directory)?.sync_all()
    };
    write().map_err(unwritable(&path))
}

fn write_store(
    run: &mut Run,
    helper: &mut WasmGuest,
    store: StoreId,
    directory: &Path,
    manifest: &mut Manifest,
) -> Result<(), RuntimeError> {
    let candidates = run.edition.candidates(store).and(run.candidates(store));
    let (views, guest) = run.views(store);
    let path = ExportDirectory::file_of(directory, &views[0].spec().label);
    let file = Mutex::new(File::create(&path).map_err(unwritable(&path))?);
    let write_task = |(task, view): (u32, &StoreView<'_>), guest: &mut WasmGuest| {
        let mut rows = 0;
        let mut lines = Vec::new();
        view.for_each_page(|page| {
            lines.clear();
            rows += write_lines(view, task, &page, guest, &mut lines)?;
            file.lock().write_all(&lines).map_err(unwritable(&path))
        })?;
        Ok(rows)
    };
    let helpers = std::iter::once(|task| write_task(task, helper));
    let rows =
        parallel::share((0..).zip(&views).collect(), |task| write_task(task, guest), helpers);
    let rows = rows.into_iter().sum::<Result<u64, RuntimeError>>()?;
    file.lock().sync_all().map_err(unwritable(&path))?;
    Ok(manifest.add_store(&views, rows, candidates)?)
}
