//! Finds the first rows of a range in one partition, in steps between which commits may come.

use std::ops::ControlFlow::{self, Break, Continue};

use serde::{Deserialize, Serialize};
use weir_pipeline::topology::{Op, StoreKind, WindowKind};

use super::{Page, Reader, RowPosition, base64_bytes};
use crate::batch::Window;
use crate::column::Column;
use crate::pack::{Unpack, successor};
use crate::state::table;
use crate::state::windows::{self, Segments};
use crate::store::{KeyRange, StoreError};
use crate::stored::Stored;

/// How many entries one step looks at.
const STEP_ENTRIES: usize = 2048;
/// Passing this many entries costs about as much as a seek.
const SEEK_ENTRIES: usize = 16;
const STEP_SEGMENTS: usize = 128;

/// The range of keys and windows that a scan asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The first position that is included.
    pub from: RowPosition,
    /// The first key that is left out. It is empty if the range has no end.
    #[serde(with = "base64_bytes")]
    pub before: Vec<u8>,
    /// The first and last time at which a window may start.
    pub starts: (i64, i64),
}

impl Span {
    /// Makes the range of the keys that start with `prefix`, from `from` to `to`, both included.
    pub fn new(prefix: &[u8], from: &[u8], to: Option<&[u8]>, starts: (i64, i64)) -> Self {
        let after_prefix = prefix.iter().rposition(|&byte| byte < u8::MAX);
        let after_prefix = after_prefix.map(|at| [&prefix[..at], &[prefix[at] + 1]].concat());
        let before = after_prefix.into_iter().chain(to.map(successor)).min().unwrap_or_default();
        Self { from: RowPosition::new(from.max(prefix), None, 0), before, starts }
    }

    fn is_one_key(&self) -> bool {
        self.before.strip_suffix(&[0]) == Some(&self.from.key)
    }

    fn ends_before(&self, key: &[u8]) -> bool {
        !self.before.is_empty() && key >= &*self.before
    }

    fn has_start(&self, window: Window) -> bool {
        (self.starts.0..=self.starts.1).contains(&window.start)
    }
}

/// A scan of one partition that is under way. [`Reader::advance`] moves it on.
pub struct Scan {
    span: Span,
    partition: u32,
    /// No store key before this is of any more use.
    resume: Vec<u8>,
    /// The rows found so far.
    pub page: Page,
}

impl Scan {
    /// Starts a scan of `span` in `partition`, which adds its rows to `page`.
    pub fn new(span: Span, partition: u32, page: Page) -> Self {
        Self { span, partition, resume: Vec::new(), page }
    }
}

impl Reader<'_> {
    /// Does a bounded amount of work. Returns whether the scan is finished.
    pub fn advance(&self, scan: &mut Scan) -> Result<bool, StoreError> {
        let StoreKind::Windowed(windowing) = self.spec.kind else {
            return self.advance_rows(scan);
        };
        let cursor = scan.span.from.window.filter(|_| scan.span.is_one_key());
        let first_end = scan.span.starts.0.max(cursor.map_or(0, |(start, _)| start));
        let first = first_end.max(self.retained_from).to_be_bytes();
        if *scan.resume < first[..] {
            scan.resume = first.to_vec();
        }
        let segments = match &self.topology.operators[self.spec.owner].op {
            Op::Aggregate(aggregate) => aggregate.window.and_then(Segments::of),
            _ => None,
        };
        match segments.filter(|_| scan.span.is_one_key()) {
            Some(segments) => self.advance_index(scan, segments),
            None => {
                self.advance_windows(scan, !matches!(windowing.kind, WindowKind::Session { .. }))
            }
        }
    }

    fn offer(&self, scan: &mut Scan, spot: RowPosition, value: &[u8]) -> Result<(), StoreError> {
        if spot >= scan.span.from
            && let Some(held) = self.live(value)?
        {
            scan.page.add(spot, held);
        }
        Ok(())
    }

    fn advance_rows(&self, scan: &mut Scan) -> Result<bool, StoreError> {
        let start = table::row_key(self.spec, &scan.span.from.key).into_owned();
        let start = start.max(std::mem::take(&mut scan.resume));
        let before = table::row_key(self.spec, &scan.span.before).into_owned();
        let end =
            if scan.span.before.is_empty() { table::rows_end(self.spec) } else { Some(&*before) };
        let mut entries = 0;
        let mut finished = true;
        self.visit(KeyRange { start: &start, end, reverse: false }, |store_key, value| {
            let spot =
                RowPosition::new(table::key_of_row(self.spec, store_key), None, scan.partition);
            if !scan.page.admits(&spot) {
                return Ok(Break(()));
            }
            if entries == STEP_ENTRIES {
                scan.resume = store_key.to_vec();
                finished = false;
                return Ok(Break(()));
            }
            entries += 1;
            self.offer(scan, spot, value).map(Continue)
        })?;
        Ok(finished)
    }

    /// The store is ordered by window first, so this takes the keys in range from each window.
    /// With `one_size`, windows start in the order in which they end.
    fn advance_windows(&self, scan: &mut Scan, one_size: bool) -> Result<bool, StoreError> {
        let mut entries = 0;
        while entries < STEP_ENTRIES {
            let start = scan.resume.clone();
            let mut passed = 0;
            let mut finished = true;
            self.visit(KeyRange { start: &start, ..KeyRange::default() }, |store_key, value| {
                entries += 1;
                passed = if *store_key < *scan.resume { passed + 1 } else { 0 };
                if passed == 0 && self.consider(scan, store_key, value, one_size)?.is_break() {
                    return Ok(Break(()));
                }
                finished = passed < SEEK_ENTRIES && entries < STEP_ENTRIES;
                Ok(if finished { Continue(()) } else { Break(()) })
            })?;
            if finished {
                return Ok(true);
            }
            entries += SEEK_ENTRIES;
        }
        Ok(false)
    }

    /// Moves `resume` past a windowed entry. Breaks if no later entry can be of use.
    fn consider(
        &self,
        scan: &mut Scan,
        store_key: &[u8],
        value: &[u8],
        one_size: bool,
    ) -> Result<ControlFlow<()>, StoreError> {
        let (window, key) = windows::read_key(store_key)?;
        let mut parts = Unpack(store_key);
        let end = parts.array::<8>()?;
        let start = u64::from_be_bytes(parts.array()?);
        scan.resume = [end, start.saturating_add(1).to_be_bytes()].concat();
        let Some(window) = window else { return Ok(Continue(())) };

        let first = RowPosition::new(&scan.span.from.key, Some(window), scan.partition);
        if one_size && (window.start > scan.span.starts.1 || !scan.page.admits(&first)) {
            return Ok(Break(()));
        }
        if scan.span.has_start(window) && !scan.span.ends_before(key) {
            let spot = RowPosition::new(key, Some(window), scan.partition);
            if *key < *first.key {
                scan.resume = windows::store_key(window, &first.key);
            } else if scan.page.admits(&spot) {
                scan.resume = successor(store_key);
                self.offer(scan, spot, value)?;
            }
        }
        Ok(Continue(()))
    }

    /// Advances a scan of one key's sliding windows or sessions, which start in the order in which
    /// they end.
    fn advance_index(&self, scan: &mut Scan, segments: Segments) -> Result<bool, StoreError> {
        let ends = (self.first_end(&scan.resume, false)?, self.first_end(&scan.resume, true)?);
        let (Some(first), Some(last)) = ends else { return Ok(true) };
        let key = scan.span.from.key.clone();
        let mut index_keys = Column::default();
        let mut index_key = Vec::new();
        let mut reached = last;
        for segment in segments.covering(first, last).take(STEP_SEGMENTS) {
            windows::write_index_key(&mut index_key, segment, &key);
            index_keys.push(Some(&index_key));
            reached = segment;
        }
        scan.resume = reached.saturating_add(1).to_be_bytes().to_vec();
        let mut listed = Vec::new();
        for list in self.store.get(&self.spec.name, &index_keys)?.iter().flatten() {
            listed.extend(windows::read_index(Stored::read(list)?.bytes())?);
        }
        let is_past = listed.iter().any(|window| window.start > scan.span.starts.1);
        listed.retain(|&window| window.end >= self.retained_from && scan.span.has_start(window));
        for some in listed.chunks(256) {
            let mut keys = Column::default();
            some.iter().for_each(|&window| keys.push(Some(&windows::store_key(window, &key))));
            for (&window, value) in some.iter().zip(self.store.get(&self.spec.name, &keys)?.iter())
            {
                let spot = RowPosition::new(&key, Some(window), scan.partition);
                if !scan.page.admits(&spot) {
                    return Ok(true);
                }
                value.map_or(Ok(()), |value| self.offer(scan, spot, value))?;
            }
        }
        Ok(is_past || reached >= last)
    }

    /// Returns the end of the first window from the store key `start` on, or of the last with
    /// `reverse`.
    fn first_end(&self, start: &[u8], reverse: bool) -> Result<Option<i64>, StoreError> {
        let mut end = None;
        self.visit(KeyRange { start, end: None, reverse }, |store_key, _| {
            end = Some(Unpack(store_key).ordered_time()?);
            Ok(Break(()))
        })?;
        Ok(end)
    }
}
