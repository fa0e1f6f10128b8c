//! Files in `APP.components`, as chunks under the keys `UPLOAD/0`, `UPLOAD/1` and so on.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use weir_common::sha256;
use weir_kafka::{Cluster, Fetcher, Partition};
use weir_pipeline::plan::Ledger;

use super::DeploymentLog;
use super::backup::Backup;
use super::message::{Blob, Message, Proposal, new_id};
use crate::error::RuntimeError;
use crate::sys::{CancelToken, wall_ms};
use crate::topics::{self, Role, reading};

const CHUNK_BYTES: usize = 512 << 10;
/// The room left for a chunk's key and for its batch.
const FRAMING_BYTES: usize = 512;

/// Uploads, downloads and deletes the files of deployments.
pub struct Blobs<'a> {
    partition: Partition,
    cluster: &'a dyn Cluster,
    cancel: &'a CancelToken,
    /// The fetcher, which is made for the first download.
    fetcher: Option<Arc<dyn Fetcher>>,
}

impl<'a> Blobs<'a> {
    pub fn new(application: &str, cluster: &'a dyn Cluster, cancel: &'a CancelToken) -> Self {
        let partition = topics::first_partition(application, Role::Components);
        Self { partition, cluster, cancel, fetcher: None }
    }

    /// Writes `bytes` as chunks. Unless a proposal names the blob by `expires_at`, anyone may
    /// delete it.
    pub fn upload(
        &self,
        bytes: &[u8],
        expires_at: i64,
        log: &mut DeploymentLog,
    ) -> Result<Blob, RuntimeError> {
        let Self { partition, cancel, .. } = self;
        let pieces = bytes.chunks(self.chunk_bytes()?);
        let upload = new_id();
        let chunks = pieces.len() as u32;
        log.append(&Message::Uploading { upload: upload.clone(), chunks, expires_at }, cancel)?;
        let appender = log.appender();
        let mut offsets = None::<Range<i64>>;
        for (index, piece) in (0..).zip(pieces) {
            let key = key(&upload, index);
            let offset = cancel.retry(|| appender.append(partition, &key, Some(piece)))?;
            offsets.get_or_insert(offset..offset).end = offset + 1;
        }
        Ok(Blob { digest: sha256(bytes), upload, chunks, offsets: offsets.unwrap_or_default() })
    }

    fn chunk_bytes(&self) -> Result<usize, RuntimeError> {
        let topic = &*self.partition.topic;
        let settings = self.cancel.retry(|| self.cluster.settings(&[topic]))?;
        let of_topic = settings.get(topic).and_then(|it| it.get("max.message.bytes")?.parse().ok());
        let limit = of_topic.unwrap_or(usize::MAX).min(self.cluster.max_message_bytes());
        Ok(limit.saturating_sub(FRAMING_BYTES).clamp(FRAMING_BYTES / 2, CHUNK_BYTES))
    }

    /// Whether the blob's first chunk is where it was put. It is not if the topic was deleted
    /// since.
    pub fn has(&mut self, blob: &Blob) -> Result<bool, RuntimeError> {
        let held = self.held()?;
        let first = blob.offsets.start;
        let chunk = Blob { chunks: 1, ..blob.clone() };
        Ok(held.contains(&first) && !self.gather(&chunk, first..first + 1)?.is_empty())
    }

    fn held(&self) -> Result<Range<i64>, RuntimeError> {
        self.cancel.retry(|| match self.cluster.describe(&[&self.partition.topic])?.is_empty() {
            true => Ok(0..0),
            false => self.cluster.watermarks(&self.partition),
        })
    }

    /// Returns the blob's bytes, checked against its digest, or `None` if chunks are missing or
    /// damaged.
    pub fn download(&mut self, blob: &Blob) -> Result<Option<Vec<u8>>, RuntimeError> {
        let held = self.held()?;
        let likely = blob.offsets.start.max(held.start)..blob.offsets.end.min(held.end);
        // A copy of the topic has other offsets, and so has a chunk that was written twice.
        for offsets in [likely, held] {
            let bytes = self.gather(blob, offsets)?;
            if sha256(&bytes) == blob.digest {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    /// Downloads the component of one of `proposal`'s plugins, whose name is then known to be safe
    /// as a file's.
    pub fn component(
        &mut self,
        proposal: &Proposal,
        plugin: &str,
    ) -> Result<Vec<u8>, RuntimeError> {
        let is_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
        let blob = proposal.components.get(plugin).filter(|_| plugin.chars().all(is_name));
        let blob =
            blob.ok_or_else(|| RuntimeError::Fatal(format!("{plugin:?} is no name for a plugin")))?;
        self.download(blob)?.ok_or_else(|| self.missing(proposal.number))
    }

    pub fn missing(&self, deployment: u64) -> RuntimeError {
        RuntimeError::Fatal(format!(
            "the files of deployment {deployment} in topic `{}` are missing or damaged. \
             `weir deploy` with the current pipeline file brings them back, with the state intact",
            self.partition.topic
        ))
    }

    /// Returns the ledger of `proposal` from the backup, for when its manifest is missing.
    pub fn spare_ledger(
        &self,
        application: &str,
        proposal: &Proposal,
    ) -> Result<Ledger, RuntimeError> {
        let backup = Backup::read(application, self.cluster, self.cancel)?;
        let backup = backup.filter(|it| it.summary.current.id == proposal.id);
        backup.map(|it| it.ledger).ok_or_else(|| {
            RuntimeError::Fatal(format!(
                "topic `{}` has lost deployment {}, of which there is no backup, so nothing tells \
                 how its state is stored. Restore the topic, or start again with `weir reset`",
                self.partition.topic, proposal.number
            ))
        })
    }

    fn gather(&mut self, blob: &Blob, offsets: Range<i64>) -> Result<Vec<u8>, RuntimeError> {
        let fetcher = match &self.fetcher {
            Some(fetcher) => fetcher,
            None => self.fetcher.insert(self.cluster.fetcher(reading::QUEUE_BYTES)?),
        };
        let mut chunks = BTreeMap::new();
        reading::read(&**fetcher, &self.partition, offsets, self.cancel, |record| {
            let index = record.key.and_then(|key| index(&blob.upload, key));
            if let Some((index, value)) = index.zip(record.value) {
                chunks.entry(index).or_insert_with(|| value.to_vec());
            }
            let is_whole = chunks.len() == blob.chunks as usize;
            if is_whole { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(chunks.into_values().collect::<Vec<_>>().concat())
    }

    /// Deletes the chunks that no deployment can need any more.
    pub fn sweep(&self, log: &mut DeploymentLog) -> Result<(), RuntimeError> {
        let Self { partition, cancel, .. } = self;
        let overdue: Vec<_> = log.history.overdue_uploads(wall_ms()).map(String::from).collect();
        for upload in overdue {
            log.append(&Message::Expired { upload }, cancel)?;
        }
        let garbage = log.history.garbage().map(|(upload, chunks)| (upload.to_owned(), chunks));
        let mut garbage: Vec<_> = garbage.collect();
        // Not in the order of their random ids, or a simulated run could not be repeated.
        garbage.sort_by_key(|&(_, chunks)| chunks);
        for (upload, chunks) in garbage {
            let appender = log.appender();
            for index in 0..chunks {
                cancel.retry(|| appender.append(partition, &key(&upload, index), None))?;
            }
            log.append(&Message::Swept { upload }, cancel)?;
        }
        Ok(())
    }
}

fn key(upload: &str, index: u32) -> Vec<u8> {
    format!("{upload}/{index}").into_bytes()
}

fn index(upload: &str, key: &[u8]) -> Option<u32> {
    str::from_utf8(key).ok()?.strip_prefix(upload)?.strip_prefix('/')?.parse().ok()
}
