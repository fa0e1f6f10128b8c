//! The state with which a run over files starts.

use std::path::Path;

use weir_application::Application;
use weir_application::export::ExportDirectory;
use weir_common::Error;
use weir_engine::Driver;
use weir_engine::changelog::StoreChanges;
use weir_engine::export::{Importer, Manifest, Placing};
use weir_engine::guest::Guest;
use weir_engine::store::MemoryStore;
use weir_pipeline::topology::{StoreId, Topology};

/// The rows that the stores have before the first event.
pub enum InitialState {
    Directory(Box<ExportDirectory>),
    /// Lines as an export has them, by store.
    Lines(Vec<(StoreId, Vec<String>)>),
}

impl InitialState {
    /// Opens an export. Returns it with the application as that must be to take it.
    pub fn open(path: &Path, application: &Application) -> Result<(Self, Application), Error> {
        let directory = ExportDirectory::open(path)?;
        let manifest = directory.manifest.as_ref();
        let application =
            manifest.map_or_else(|| Ok(application.clone()), |it| application.for_rows_of(it))?;
        Ok((Self::Directory(Box::new(directory)), application))
    }

    pub(super) fn load(
        &self,
        topology: &Topology,
        driver: &mut Driver,
        guest: &mut dyn Guest,
    ) -> Result<(), Error> {
        let (layout, none, scratch) = (driver.layout(), Manifest::new(), MemoryStore::default());
        let manifest = match self {
            Self::Directory(directory) => directory.manifest.as_ref().unwrap_or(&none),
            Self::Lines(_) => &none,
        };
        let mut importer =
            Importer::new((topology, &layout), manifest, Placing::AsFile, &scratch, guest);
        let on_rows =
            &mut |task, changes: &StoreChanges| driver.preload(task, changes).map_err(|it| it.0);
        match self {
            Self::Directory(directory) => directory.load(topology, &mut importer, on_rows)?,
            Self::Lines(stores) => {
                for (store, lines) in stores {
                    let read =
                        lines.iter().try_for_each(|line| importer.read(*store, line.as_bytes()));
                    read.and_then(|()| importer.place(on_rows)).map_err(Error::invalid)?;
                }
            }
        }
        let tasks = importer.finish(on_rows).map_err(Error::invalid)?;
        driver.resume_from(tasks).map_err(Error::invalid)
    }
}
