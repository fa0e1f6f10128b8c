//! An export's directory, and the way of its rows into an application.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use weir_common::{Error, progress};
use weir_engine::export::{Importer, Manifest, OnRows};
use weir_pipeline::plan::{self, Plan};
use weir_pipeline::suggest;
use weir_pipeline::topology::{StoreId, Topology};

use crate::Application;

/// No Kafka record, and so no row, makes a longer line.
const MAX_LINE_BYTES: u64 = 256 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A directory with a file of rows for each store.
pub struct ExportDirectory {
    path: PathBuf,
    /// What it says besides its rows. It is `None` in a directory that a person has written.
    pub manifest: Option<Manifest>,
}

impl ExportDirectory {
    /// The name of the manifest's file, which is written last.
    pub const MANIFEST: &str = "export.json";
    /// The name of the file with the results that no one has written yet.
    pub const UNSENT: &str = "unsent.ndjson";

    /// Returns the path of a store's file.
    pub fn file_of(directory: &Path, label: &str) -> PathBuf {
        directory.join(format!("{label}.jsonl"))
    }

    /// Reads the manifest, if there is one.
    pub fn open(path: &Path) -> Result<Self, Error> {
        fs::read_dir(path).map_err(|error| refusal(path, error))?;
        let file = path.join(Self::MANIFEST);
        let manifest = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(refusal(&file, error)),
            Ok(text) => {
                let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text);
                Some(Manifest::decode(text).map_err(|why| refusal(&file, why))?)
            }
        };
        Ok(Self { path: path.into(), manifest })
    }

    /// Returns the directory's own path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fails if it has a file for a store that the pipeline lacks.
    pub fn check(&self, topology: &Topology) -> Result<(), Error> {
        self.files(topology).map(drop)
    }

    /// Gives the importer every row.
    pub fn load(
        &self,
        topology: &Topology,
        importer: &mut Importer<'_>,
        on_rows: &mut OnRows<'_>,
    ) -> Result<(), Error> {
        let files = self.files(topology)?;
        let bytes = files.iter().filter_map(|(_, path)| Some(path.metadata().ok()?.len())).sum();
        let bar = progress::bytes("importing", bytes);
        for (store, path) in files {
            let lines = for_each_line(&path, |line| {
                bar.inc(line.len() as u64 + 1);
                importer.read(store, line)?;
                if importer.is_full() { importer.place(on_rows) } else { Ok(()) }
            })?;
            importer.place(on_rows).map_err(|why| refusal(&path, why))?;
            let summary =
                self.manifest.as_ref().and_then(|it| it.stores.get(&topology.stores[store].label));
            if let Some(rows) = summary.map(|summary| summary.rows).filter(|&rows| rows != lines) {
                return Err(refusal(
                    &path,
                    format!(
                        "it has {lines} rows, and {} says {rows}. Copy it again, or correct that number if you have edited it",
                        Self::MANIFEST
                    ),
                ));
            }
        }
        Ok(())
    }

    /// Lists the stores that have files, in the order in which they must be read.
    fn files(&self, topology: &Topology) -> Result<Vec<(StoreId, PathBuf)>, Error> {
        let mut labels =
            BTreeSet::from_iter(self.manifest.iter().flat_map(|it| it.stores.keys().cloned()));
        for entry in fs::read_dir(&self.path).map_err(|error| refusal(&self.path, error))? {
            let name = entry.map_err(|error| refusal(&self.path, error))?.file_name();
            let label = name.to_str().and_then(|name| name.strip_suffix(".jsonl"));
            labels.extend(label.filter(|label| !label.starts_with('.')).map(str::to_owned));
        }
        let stores =
            Importer::stores(topology).into_iter().map(|it| (it, &*topology.stores[it].label));
        let known: Vec<_> = stores.clone().map(|(_, label)| label).collect();
        let present = stores.filter(|(_, label)| labels.remove(*label));
        let files =
            present.map(|(store, label)| (store, Self::file_of(&self.path, label))).collect();
        // A table has that store only while its source is rerouted.
        let is_lost = |label: &&String| {
            !label.ends_with("._origins") && Self::file_of(&self.path, label).exists()
        };
        match labels.iter().find(is_lost) {
            None => Ok(files),
            Some(label) => Err(refusal(
                &Self::file_of(&self.path, label),
                format!(
                    "the pipeline has no store `{label}`; {}, or delete the file to go on without those rows",
                    suggest::instead_of(label, &known)
                ),
            )),
        }
    }
}

/// Hands each line of a file that is not blank to `take`, and returns how many those were.
pub fn for_each_line(
    path: &Path,
    mut take: impl FnMut(&[u8]) -> Result<(), String>,
) -> Result<u64, Error> {
    let file = File::open(path).map_err(|error| refusal(path, error))?;
    let mut reader = BufReader::with_capacity(1 << 20, file);
    let mut line = Vec::new();
    let mut lines = 0;
    for number in 1u64.. {
        let at_line = |why: String| Error::invalid(format!("{}:{number}: {why}", path.display()));
        line.clear();
        match (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
            Ok(0) => break,
            Ok(length) if length as u64 == MAX_LINE_BYTES => {
                return Err(at_line("the line exceeds 256 MiB".into()));
            }
            outcome => outcome.map_err(|error| at_line(error.to_string()))?,
        };
        let text = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line).trim_ascii();
        if !text.is_empty() {
            take(text).map_err(at_line)?;
            lines += 1;
        }
    }
    Ok(lines)
}

fn refusal(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("{}: {why}", path.display()))
}

/// Fails if a plan has refused an export's rows.
pub fn check_import(plan: &Plan) -> Result<(), String> {
    let Some(refusal) = plan.refusals.first() else { return Ok(()) };
    let node = refusal.node.as_deref().unwrap_or_default();
    Err(format!(
        "the export does not fit node `{node}`: {}. Use the pipeline that it was taken from, which \
         `weir deployments --get` gives back, or delete that node's files and their entries in the manifest's `ledger`",
        refusal.reason
    ))
}

impl Application {
    /// Returns the application as it must be to take an export's rows without Kafka.
    pub fn for_rows_of(&self, manifest: &Manifest) -> Result<Self, Error> {
        let Some(imported) = &manifest.ledger else { return Ok(self.clone()) };
        let proposal = plan::Proposal {
            parsed: self.parsed(),
            manifests: &self.plugins().manifests(),
            digests: &self.plugins().digests(),
            discard: &[],
            rebuild: None,
            imported: Some(imported),
            deployment: 0,
        };
        let plan = plan::plan(None, proposal);
        check_import(&plan).map_err(Error::invalid)?;
        plan.ledger()
            .map_or(Ok(self.clone()), |ledger| self.with_ledger(ledger).map_err(Error::invalid))
    }
}
