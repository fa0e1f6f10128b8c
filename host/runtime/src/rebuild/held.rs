//! Holds a table's corrections back until they are sure, and turns each into an errand once.
//!
//! The old state may only be behind, by the records in its repartitions, and an errand cannot be taken back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use weir_engine::column::Column;
use weir_engine::errand::Errand;
use weir_engine::store::{KeyRange, Store, StoreError, Write};
use weir_engine::view::{self, Entries};
use weir_pipeline::topology::StoreId;

use crate::deployment_log::errands::ErrandWriter;
use crate::error::RuntimeError;
use crate::sys::wall_ms;

/// A row that has differed for this long is not just waiting for a record.
const HOLD: Duration = Duration::from_secs(2);
/// The most rows, or bytes of their keys, in one errand.
const ERRAND_ROWS: usize = 1024;
const ERRAND_BYTES: usize = 64 << 10;

/// When a correction is sure.
pub enum Due {
    Now,
    Soon,
    /// The old side has yet to send its own result for the row.
    AtTheEnd,
}

/// The corrections of one table. They are on disk, as they may be many.
pub struct Held {
    store: Arc<dyn Store>,
    /// The space with each waiting row's time, fingerprint and task.
    waiting: String,
    /// The space with the fingerprint that each row was last sent with.
    sent: String,
    unwritten: Entries,
    outcome: Result<(), StoreError>,
    /// When the first pass's corrections, which are most of all, are due.
    first_due: Option<i64>,
    released_at: Option<i64>,
}

impl Held {
    pub fn new(table: StoreId, store: Arc<dyn Store>) -> Self {
        let [waiting, sent] = ["waiting", "sent"].map(|name| format!("{table}/{name}"));
        Self {
            store,
            waiting,
            sent,
            unwritten: Entries::default(),
            outcome: Ok(()),
            first_due: None,
            released_at: None,
        }
    }

    pub fn add(&mut self, store_key: &[u8], task: u32, fingerprint: u64, due: Due) {
        let at = match due {
            Due::Now => 0,
            Due::Soon => wall_ms() + HOLD.as_millis() as i64,
            Due::AtTheEnd => i64::MAX,
        };
        if matches!(due, Due::Soon) && self.released_at.is_none() {
            self.first_due = Some(at);
        }
        self.unwritten.keys.push(Some(store_key));
        self.unwritten
            .values
            .push(Some(&[at as u64, fingerprint, task.into()].map(u64::to_be_bytes).concat()));
        if self.unwritten.keys.len() >= ERRAND_ROWS {
            self.outcome = self.write();
        }
    }

    fn write(&mut self) -> Result<(), StoreError> {
        let Entries { keys, values } = &std::mem::take(&mut self.unwritten);
        self.outcome.clone()?;
        self.store.write(&[Write::Put { space: &self.waiting, keys, values }])
    }

    /// Forgets the rows that are about to be compared again.
    pub fn withdraw(&mut self, keys: &Column) -> Result<(), StoreError> {
        self.write()?;
        self.store.write(&[Write::Put {
            space: &self.waiting,
            keys,
            values: &Column::nulls(keys.len()),
        }])
    }

    /// Whether the first pass's corrections have been released, so that they will not lengthen the pause.
    pub fn has_released_most(&self) -> bool {
        self.first_due <= self.released_at
    }

    /// Writes errands for the rows of `table` that are due, or with `is_last` for all.
    pub fn release(
        &mut self,
        table: &str,
        is_last: bool,
        writer: &mut ErrandWriter,
    ) -> Result<(), RuntimeError> {
        self.write()?;
        let now = *self.released_at.insert(if is_last { i64::MAX } else { wall_ms() });
        view::for_each_page(&*self.store, &self.waiting, KeyRange::default(), |page| {
            let sent = self.store.get(&self.sent, &page.keys)?;
            let mut due = Entries::default();
            let mut by_task = BTreeMap::<_, Vec<_>>::new();
            for (row, (key, value)) in page.keys.iter().zip(page.values.iter()).enumerate() {
                let &[at, fingerprint, task] = value.unwrap_or_default().as_chunks().0 else {
                    continue;
                };
                if i64::from_be_bytes(at) > now {
                    continue;
                }
                due.keys.push(key);
                due.values.push(Some(&fingerprint));
                if sent.get(row) != Some(&fingerprint) {
                    let rows = by_task.entry(u64::from_be_bytes(task) as u32).or_default();
                    rows.push((key.unwrap_or_default().to_vec(), u64::from_be_bytes(fingerprint)));
                }
            }
            for (task, rows) in by_task {
                let longest = rows.iter().map(|(key, _)| key.len()).fold(1, usize::max);
                for rows in rows.chunks((ERRAND_BYTES / longest).clamp(1, ERRAND_ROWS)) {
                    writer
                        .push(task, &Errand::Correct { store: table.into(), rows: rows.into() })?;
                }
            }
            Ok(self.store.write(&[
                Write::Put { space: &self.sent, keys: &due.keys, values: &due.values },
                Write::Put {
                    space: &self.waiting,
                    keys: &due.keys,
                    values: &Column::nulls(due.keys.len()),
                },
            ])?)
        })
    }
}
