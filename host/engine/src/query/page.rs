//! Collects the first rows of a range, whatever the order in which they are found.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::batch::Window;

/// The size limit of a page's keys and values. A page may pass it only with a single row.
const PAGE_BYTES: usize = 4 << 20;

/// A row's position in the order of a scan: by key, then window, then partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RowPosition {
    /// The row's key, in the store's key format.
    #[serde(with = "base64_bytes")]
    pub key: Vec<u8>,
    /// The start and end of the row's window, if it has one.
    pub window: Option<(i64, i64)>,
    /// The partition that holds the row. A processor's store may hold one key in several.
    pub partition: u32,
}

impl RowPosition {
    /// Makes the position of the row with this key and window in `partition`.
    pub fn new(key: &[u8], window: Option<Window>, partition: u32) -> Self {
        Self {
            key: key.to_vec(),
            window: window.map(|Window { start, end }| (start, end)),
            partition,
        }
    }

    pub(super) fn as_window(&self) -> Option<Window> {
        self.window.map(|(start, end)| Window { start, end })
    }
}

/// A row's value and timestamp, as a query finds them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    /// The value, in the format that [`crate::format::held`] gives for the store's value format.
    #[serde(with = "base64_bytes")]
    pub value: Vec<u8>,
    /// The row's timestamp, in epoch milliseconds.
    pub timestamp: i64,
    #[serde(skip)]
    pub(super) version: u32,
}

/// One page of a scan's result. It holds every row that was added and comes before its *cut*, the
/// first row that there was no room for.
#[derive(Clone, Debug)]
pub struct Page {
    rows: BTreeMap<RowPosition, Held>,
    cut: Option<RowPosition>,
    limit: usize,
    bytes: usize,
    most_bytes: usize,
}

impl Page {
    /// Makes an empty page for up to `limit` rows, but at least one, and about 4 MiB.
    pub fn new(limit: usize) -> Self {
        let limit = limit.max(1);
        Self { rows: BTreeMap::new(), cut: None, limit, bytes: 0, most_bytes: PAGE_BYTES }
    }

    pub(super) fn unbounded() -> Self {
        Self { most_bytes: usize::MAX, ..Self::new(usize::MAX) }
    }

    /// Returns a page with the same limits and cut, but no rows.
    #[must_use]
    pub fn blank(&self) -> Self {
        Self { rows: BTreeMap::new(), cut: self.cut.clone(), bytes: 0, ..*self }
    }

    /// Returns the position of the first row that there was no room for.
    pub fn cut(&self) -> Option<&RowPosition> {
        self.cut.as_ref()
    }

    /// Iterates over the rows in the order of the scan.
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = (&RowPosition, &Held)> {
        self.rows.iter()
    }

    /// Takes the rows out, in the order of the scan.
    pub fn into_rows(self) -> impl Iterator<Item = (RowPosition, Held)> {
        self.rows.into_iter()
    }

    pub(super) fn admits(&self, spot: &RowPosition) -> bool {
        self.cut.as_ref().is_none_or(|cut| spot < cut)
    }

    /// Adds a row unless it lies beyond the cut. If the page overflows, its last rows go and the
    /// cut moves back.
    pub fn add(&mut self, spot: RowPosition, held: Held) {
        if !self.admits(&spot) {
            return;
        }
        let key_bytes = spot.key.len();
        self.bytes += key_bytes + held.value.len();
        if let Some(replaced) = self.rows.insert(spot, held) {
            self.bytes -= key_bytes + replaced.value.len();
        }
        while self.rows.len() > self.limit || (self.bytes > self.most_bytes && self.rows.len() > 1)
        {
            self.cut = self.pop();
        }
    }

    /// Gives up all rows from `cut` on, since another part of the range is known no further.
    pub fn cut_at(&mut self, cut: RowPosition) {
        if self.admits(&cut) {
            while self.rows.last_key_value().is_some_and(|(last, _)| *last >= cut) {
                self.pop();
            }
            self.cut = Some(cut);
        }
    }

    /// Adds the rows of another partition's page, and keeps the earlier of the two cuts.
    pub fn merge(&mut self, mut other: Self) {
        other.cut.take().into_iter().for_each(|cut| self.cut_at(cut));
        other.into_rows().for_each(|(spot, held)| self.add(spot, held));
    }

    /// Returns where the next page starts, if there is one. The key is as short as can be, since it
    /// travels in a URL.
    pub fn next(&self) -> Option<RowPosition> {
        let cut = self.cut.as_ref()?;
        Some(match self.rows.last_key_value() {
            Some((last, _)) if last.key < cut.key => {
                let common = last.key.iter().zip(&cut.key).take_while(|(a, b)| a == b).count();
                RowPosition::new(&cut.key[..=common], None, 0)
            }
            _ => cut.clone(),
        })
    }

    fn pop(&mut self) -> Option<RowPosition> {
        let (spot, held) = self.rows.pop_last()?;
        self.bytes -= spot.key.len() + held.value.len();
        Some(spot)
    }
}

/// Serializes bytes as a base64url string, for `#[serde(with)]`.
pub mod base64_bytes {
    use base64::Engine;
    use base64::engine::general_purpose::URL_SAFE_NO_PAD;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    /// Writes `bytes` as base64url without padding.
    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&URL_SAFE_NO_PAD.encode(bytes))
    }

    /// Reads the string that [`serialize`] wrote.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        URL_SAFE_NO_PAD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_bounded_in_bytes_but_never_stuck() {
        let held = |bytes| Held { value: vec![0; bytes], timestamp: 0, version: 0 };
        let mut page = Page::new(10);
        page.add(RowPosition::new(b"apricot", None, 0), held(1));
        page.add(RowPosition::new(b"apple", None, 1), held(2 * PAGE_BYTES));
        page.add(RowPosition::new(b"banana", None, 0), held(1));
        assert_eq!(page.rows().map(|(spot, _)| &*spot.key).collect::<Vec<_>>(), [b"apple"]);
        assert_eq!(page.next(), Some(RowPosition::new(b"apr", None, 0)));
    }
}
