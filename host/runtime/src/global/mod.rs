//! Keeps the global tables of the current deployment, and loads those of the next beside them.
//!
//! Deployments that define the same tables share one copy. Otherwise the new one gets a copy of
//! its own, so that loading it disturbs no task.

pub(crate) mod context;

mod letters;
mod tables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::{fs, io};

use weir_common::sha256;
use weir_engine::store::{MemoryStore, StoreError};

use self::context::GlobalContext;
use self::tables::Tables;
use crate::deployment::Deployment;
use crate::error::RuntimeError;
use crate::state::damage::require_damage;
use crate::state::directory::Claim;
use crate::state::pool::unusable;
use crate::sys::CancelToken;

/// Runs until it is cancelled. If the tables must be loaded afresh, which tasks that use them
/// cannot sit through, it asks for a rejoin and ends.
pub fn run(context: &GlobalContext, cancel: &CancelToken) -> Result<(), RuntimeError> {
    let _changes = context.current.changes().subscribe();
    context.current.await_controls(cancel)?;
    let claim = context.pool.claim(None, cancel)?;
    let mut copies = Copies { copies: BTreeMap::new(), context, cancel, shown: Weak::new(), claim };
    let error = loop {
        let turn =
            copies.turn().and_then(|moved| if moved { cancel.check() } else { cancel.park() });
        if let Err(error) = turn {
            break error;
        }
    };
    context.view.serve_global(None);
    let RuntimeError::DiscardState(error) = error else { return Err(error) };
    require_damage(&error)?;
    copies.claim.discard().map_err(unusable)?;
    context.current.rejoin(&format!("discarding the global tables: {error}"));
    Ok(())
}

/// The open copies of the global tables. The fields drop in order: the stores close before the
/// claim is given up.
struct Copies<'a> {
    /// The copies, by the name of their directory.
    copies: BTreeMap<String, OpenCopy<'a>>,
    context: &'a GlobalContext,
    cancel: &'a CancelToken,
    /// The deployment whose tables queries see.
    shown: Weak<Deployment>,
    claim: Claim,
}

/// One copy of the global tables, and whether it may still be discarded.
struct OpenCopy<'a> {
    tables: Tables<'a>,
    /// Whether the copy may be left from an earlier run, so that discarding it might cure an error.
    is_inherited: bool,
}

impl<'a> Copies<'a> {
    /// Returns whether any table moved on.
    fn turn(&mut self) -> Result<bool, RuntimeError> {
        let (current, candidate) = self.context.current.with_candidate();
        let name = name_of(&current);
        if let Some(copy) = name.as_ref().and_then(|name| self.copies.get_mut(name)) {
            copy.tables.switch_to(&current)?;
        }
        let mut moved = self.follow(&current, name.as_deref())?;
        let tables = name.as_ref().and_then(|name| Some(&self.copies.get(name)?.tables));
        if tables.is_none_or(Tables::is_loaded) && !self.shown.ptr_eq(&Arc::downgrade(&current)) {
            self.context.view.serve_global(tables.map(Tables::served));
            self.shown = Arc::downgrade(&current);
        }
        let candidate = candidate.filter(|it| !matches!(it.global.get(), Some(Err(_))));
        let next_name = candidate.as_deref().and_then(name_of);
        if let Some(candidate) = &candidate {
            match self.follow(candidate, next_name.as_deref()) {
                Ok(has_moved) => moved |= has_moved,
                Err(error) if candidate.global.get().is_some() || next_name == name => {
                    return Err(error);
                }
                Err(error) => {
                    self.cancel.check()?;
                    let reason = format!("cannot load the global tables: {error}");
                    self.context.publish(candidate, || Err(reason));
                }
            }
        }
        let is_wanted = |it: &String| [&name, &next_name].contains(&&Some(it.clone()));
        for unwanted in self.copies.keys().filter(|it| !is_wanted(it)).cloned().collect::<Vec<_>>()
        {
            // A task that has yet to switch still reads it.
            if self.copies[&unwanted].tables.is_unused() {
                self.copies.remove(&unwanted);
                self.remove(&self.directory()?.join(unwanted))?;
            }
        }
        Ok(moved)
    }

    fn follow(
        &mut self,
        deployment: &Arc<Deployment>,
        name: Option<&str>,
    ) -> Result<bool, RuntimeError> {
        let Some(name) = name else {
            self.context.publish(deployment, || Ok(Arc::new(MemoryStore::default())));
            return Ok(false);
        };
        let is_inherited = match self.copies.get(name) {
            Some(copy) => copy.is_inherited && !copy.tables.is_loaded(),
            None => true,
        };
        match self.advance(deployment, name, true) {
            Err(RuntimeError::DiscardState(error)) if is_inherited => {
                require_damage(&error)?;
                tracing::warn!("discarding the global tables: {error}");
                self.copies.remove(name);
                self.remove(&self.directory()?.join(name))?;
                self.advance(deployment, name, false)
            }
            // Discarding them once more would not help.
            Err(RuntimeError::DiscardState(error)) if deployment.global.get().is_none() => {
                Err(RuntimeError::Fatal(error.to_string()))
            }
            outcome => outcome,
        }
    }

    fn advance(
        &mut self,
        deployment: &Arc<Deployment>,
        name: &str,
        is_inherited: bool,
    ) -> Result<bool, RuntimeError> {
        if !self.copies.contains_key(name) {
            let directory = self.directory()?.join(name);
            self.remove_strays(&directory).map_err(unusable)?;
            fs::create_dir_all(&directory).map_err(unusable)?;
            let store = self.context.pool.factory.open(&directory)?;
            let tables = Tables::open(self.context, deployment, store, self.cancel)?;
            self.copies.insert(name.to_owned(), OpenCopy { tables, is_inherited });
        }
        let Some(OpenCopy { tables, .. }) = self.copies.get_mut(name) else { return Ok(false) };
        let moved = tables.follow()?;
        let is_current = deployment.global_tables == self.context.current.get().global_tables;
        if let Some(halt) =
            tables.halt.as_ref().filter(|_| !is_current && deployment.global.get().is_none())
        {
            return Err(RuntimeError::BlockTask(halt.report.clone()));
        }
        // Tasks open all the same, so that they can say why they stand still.
        deployment.global_halt.lock().clone_from(&tables.halt);
        if tables.is_loaded() || tables.halt.is_some() {
            self.context.publish(deployment, || Ok(tables.lend_to(deployment)));
        }
        Ok(moved)
    }

    fn directory(&self) -> Result<PathBuf, StoreError> {
        self.claim.directory().map(Path::to_owned).map_err(unusable)
    }

    /// Removes what an earlier run left of tables that are no longer defined.
    fn remove_strays(&self, wanted: &Path) -> io::Result<()> {
        for entry in fs::read_dir(self.claim.directory()?)? {
            let path = entry?.path();
            if path != wanted && !self.copies.keys().any(|name| path.ends_with(name)) {
                self.remove(&path).map_err(io::Error::other)?;
            }
        }
        Ok(())
    }

    /// Removes a directory. It is moved away first, so that a crash cannot leave part of a store.
    fn remove(&self, path: &Path) -> Result<(), StoreError> {
        let bin = self.context.pool.state.scratch().map_err(unusable)?;
        match fs::rename(path, bin.path().join("old")) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unusable(error)),
            _ => Ok(()),
        }
    }
}

fn name_of(deployment: &Deployment) -> Option<String> {
    let definition = &deployment.global_tables;
    (!definition.is_empty()).then(|| sha256(definition.as_bytes())[..16].to_owned())
}
