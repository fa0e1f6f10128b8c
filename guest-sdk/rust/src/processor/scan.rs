//! Walks a range of a store, a page at a time.

use serde::de::DeserializeOwned;

use super::Table;
use crate::Result;
use crate::column::Column;
use crate::wit::state::Span;

const FIRST_PAGE: u32 = 16;
const LARGEST_PAGE: u32 = 1024;

/// The keys and values in a range of a store.
///
/// It sees all writes made before its first item. The entry that it has just given may safely
/// be changed or deleted; writes to keys further on may or may not be seen.
#[must_use = "a scan reads nothing until it is iterated"]
pub struct Scan<'a, K, V> {
    table: Table<'a, K, V>,
    /// What has not been fetched.
    remaining: Option<Span>,
    keys: Column,
    values: Column,
    versions: Vec<u32>,
    next: usize,
}

impl<'a, K, V> Scan<'a, K, V> {
    pub(super) fn new(
        table: Table<'a, K, V>,
        start: Option<Vec<u8>>,
        end: Option<Vec<u8>>,
    ) -> Self {
        let remaining = Some(Span { start, end, reverse: false, limit: FIRST_PAGE });
        let (keys, values, versions) = Default::default();
        Self { table, remaining, keys, values, versions, next: 0 }
    }

    /// Goes from the last key to the first. Call it before taking any item.
    pub fn descending(mut self) -> Self {
        if let Some(span) = &mut self.remaining {
            span.reverse = true;
        }
        self
    }

    fn fetch(&mut self, mut span: Span) {
        let processor = self.table.processor;
        let unsent = processor.run.cache.borrow_mut().take_unsent(usize::MAX);
        let page = processor.call.host.scan(self.table.store as u32, &span, &unsent);
        (self.keys, self.values) = (page.keys.into(), page.found.values.into());
        (self.versions, self.next) = (page.found.versions, 0);

        if let (true, Some(last)) = (page.more, self.keys.get(self.keys.len().wrapping_sub(1))) {
            if span.reverse {
                span.end = Some(last.into());
            } else {
                span.start = Some([last, &[0]].concat());
            }
            self.remaining = Some(Span { limit: (span.limit * 4).min(LARGEST_PAGE), ..span });
        }
    }
}

impl<K: DeserializeOwned, V: DeserializeOwned> Scan<'_, K, V> {
    /// `None` if its migration deletes it.
    fn entry(&self, cell: usize) -> Result<Option<(K, V)>> {
        let key = self.table.spec().key.cell("stored key", self.keys.get(cell)).decode()?;
        let value = self.table.decode((self.values.get(cell), self.versions.get(cell).copied()))?;
        Ok(value.map(|value| (key, value)))
    }
}

impl<K: DeserializeOwned, V: DeserializeOwned> Iterator for Scan<'_, K, V> {
    type Item = Result<(K, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if self.next == self.keys.len() {
                let span = self.remaining.take()?;
                self.fetch(span);
                continue;
            }
            self.next += 1;
            if let Some(entry) = self.entry(self.next - 1).transpose() {
                return Some(entry);
            }
        }
    }
}
