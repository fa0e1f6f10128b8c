//! Fetches a copy of a task's state from a peer.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use anyhow::{Context, ensure};
use tempfile::TempDir;

use super::Restore;
use crate::error::RuntimeError;
use crate::roster::Member;
use crate::state::checkpoint::Checkpoint;
use crate::state::directory::FORMAT;
use crate::state::local::LocalState;
use crate::state::snapshot;
use crate::state::wire::CopyManifest;
use crate::sys::{self, CancelToken};

const REPORT_INTERVAL: Duration = Duration::from_secs(5);

/// The checkpoints in a database, by store.
pub(super) type ByStore = BTreeMap<String, Checkpoint>;
/// Says why a database with these checkpoints is not worth having.
pub(super) type Check<'a> = &'a dyn Fn(&ByStore) -> anyhow::Result<()>;

impl Restore<'_> {
    /// Replaces `local` with the first copy from `donors` that passes `check`, if any does.
    pub(super) fn copy(
        &self,
        donors: impl FnOnce() -> Vec<Member>,
        local: LocalState,
        transfer: &CancelToken,
        check: Check<'_>,
    ) -> Result<LocalState, RuntimeError> {
        let restorer = self.restorer;
        let task = self.task;
        let _permit = restorer.pool.permits.large(self.purpose, self.cancel)?;
        for member in donors() {
            let started = sys::now();
            let donor = member.address.as_deref().unwrap_or_default();
            match self.fetch(&member, check, transfer) {
                Ok((copy, bytes)) => {
                    restorer.view.serve_standby(task, None);
                    let local = local.replace(&restorer.pool, task, copy.path())?;
                    let taken = sys::now() - started;
                    restorer.telemetry.metrics.restores.observe("peer", taken);
                    let ms = taken.as_millis();
                    tracing::info!(task, from = %donor, bytes, ms, "copied the state of a peer");
                    return Ok(local);
                }
                Err(error) => {
                    self.cancel.check()?;
                    tracing::warn!(task, from = %donor, "cannot copy the state of a peer: {error:#}");
                }
            }
        }
        Ok(local)
    }

    /// Fetches and checks a copy. Returns the directory of the closed store, and its size in bytes.
    fn fetch(
        &self,
        member: &Member,
        check: Check<'_>,
        transfer: &CancelToken,
    ) -> anyhow::Result<(TempDir, u64)> {
        let restorer = self.restorer;
        let task = self.task;
        let donor = member.address.as_deref().unwrap_or_default();
        let mut body = restorer.peers.get(member, &snapshot::path(task))?;
        let manifest = CopyManifest::receive(&mut body)?;
        ensure!(manifest.format == FORMAT, "it has format {}, not {FORMAT}", manifest.format);
        ensure!(manifest.task == task, "it belongs to task {}", manifest.task);
        let files: Vec<_> = manifest.files.iter().map(|file| &*file.name).collect();
        restorer.pool.factory.check_snapshot(&files)?;
        check(&manifest.checkpoints)?;

        let copy = restorer.pool.state.scratch()?;
        let bytes = manifest.bytes();
        let source = format!("the peer at {donor}");
        let mut report_at = sys::now();
        manifest.receive_files(&mut body, copy.path(), |done| {
            restorer.telemetry.status.restoring(task, &source, done, bytes);
            if report_at <= sys::now() {
                report_at = sys::now() + REPORT_INTERVAL;
                tracing::info!(task, from = %donor, done, bytes, "copying the state of a peer");
            }
            transfer.check().map_err(|error| io::Error::other(error.to_string()))
        })?;
        let opened = restorer.pool.factory.open(copy.path()).context("it does not open")?;
        check(&Checkpoint::read_all(&*opened)?)?;
        Ok((copy, bytes))
    }
}
