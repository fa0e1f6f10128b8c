//! Lists of byte strings that share one buffer, so that a batch costs no allocation per record.

use std::ops::Range;

const NULL: i32 = -1;
/// The length by which a guest's output says that a cell is the same as its parent row's.
const KEEP: i32 = -2;

/// A list of *cells*, each of which is a byte string or null, laid end to end in one buffer.
///
/// A store receives and returns its keys and values as columns. A null cell is `None`, and differs
/// from an empty one. A cell must be shorter than 2 GiB.
///
/// ```
/// use weir_engine::column::Column;
///
/// let mut column: Column = [Some(&b"one"[..]), None].into_iter().collect();
/// column.push(Some(b""));
///
/// assert_eq!(column.len(), 3);
/// assert_eq!(column.get(0), Some(&b"one"[..]));
/// assert!(column.is_null(1) && !column.is_null(2));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Column {
    data: Vec<u8>,
    lengths: Vec<i32>,
    starts: Vec<usize>,
}

/// The error for a column whose cells' lengths are invalid, or do not add up to its buffer's.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("a column's lengths do not describe its {0} bytes")]
pub struct MalformedColumn(usize);

impl Column {
    /// Makes an empty column with room for `cells` cells that hold `bytes` bytes in all.
    pub fn with_capacity(cells: usize, bytes: usize) -> Self {
        Self {
            data: Vec::with_capacity(bytes),
            lengths: Vec::with_capacity(cells),
            starts: Vec::with_capacity(cells),
        }
    }

    /// Makes a column of `cells` nulls.
    pub fn nulls(cells: usize) -> Self {
        Self { data: Vec::new(), lengths: vec![NULL; cells], starts: vec![0; cells] }
    }

    /// Takes the two lists of the WIT's `column`.
    #[doc(hidden)]
    pub fn from_parts(data: Vec<u8>, lengths: Vec<i32>) -> Result<Self, MalformedColumn> {
        let mut starts = Vec::with_capacity(lengths.len());
        let mut end = 0;
        for &length in &lengths {
            if length < KEEP {
                return Err(MalformedColumn(data.len()));
            }
            starts.push(end);
            end += length.max(0) as usize;
        }
        if end != data.len() {
            return Err(MalformedColumn(data.len()));
        }
        Ok(Self { data, lengths, starts })
    }

    #[doc(hidden)]
    pub fn into_parts(self) -> (Vec<u8>, Vec<i32>) {
        (self.data, self.lengths)
    }

    #[doc(hidden)]
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    #[doc(hidden)]
    pub fn lengths(&self) -> &[i32] {
        &self.lengths
    }

    /// Returns the number of cells, nulls included.
    pub fn len(&self) -> usize {
        self.lengths.len()
    }

    /// Returns whether the column has no cells, not even nulls.
    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// Returns the bytes of memory that the cells use, with their bookkeeping but without spare
    /// capacity.
    pub fn bytes(&self) -> usize {
        self.data.len() + self.len() * (size_of::<i32>() + size_of::<usize>())
    }

    /// Returns the bytes of the cell at an index, or `None` if that cell is null.
    ///
    /// # Panics
    ///
    /// Panics if `cell` is not less than [`len`](Self::len).
    #[inline]
    pub fn get(&self, cell: usize) -> Option<&[u8]> {
        let length = usize::try_from(self.lengths[cell]).ok()?;
        Some(&self.data[self.starts[cell]..][..length])
    }

    /// Returns whether the cell at an index is null.
    ///
    /// # Panics
    ///
    /// Panics if `cell` is not less than [`len`](Self::len).
    #[inline]
    pub fn is_null(&self, cell: usize) -> bool {
        self.lengths[cell] < 0
    }

    /// Whether a guest left this cell as its parent row has it.
    #[doc(hidden)]
    pub fn keeps_parent(&self, cell: usize) -> bool {
        self.is_empty() || self.lengths[cell] == KEEP
    }

    /// Iterates over the cells in order, with `None` for each null.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&[u8]>> {
        (0..self.len()).map(|cell| self.get(cell))
    }

    /// Adds a copy of `cell` at the end, or a null for `None`.
    #[inline]
    pub fn push(&mut self, cell: Option<&[u8]>) {
        self.starts.push(self.data.len());
        match cell {
            Some(bytes) => {
                self.data.extend_from_slice(bytes);
                self.lengths.push(bytes.len() as i32);
            }
            None => self.lengths.push(NULL),
        }
    }

    /// Adds a cell with the bytes that `write` appends to the column's buffer, which saves a copy.
    /// The buffer also holds the earlier cells, so `write` must only append.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.data.len();
        write(&mut self.data);
        self.starts.push(start);
        self.lengths.push((self.data.len() - start) as i32);
    }

    /// Adds the cell that `write` appends, or a null if it returns false or fails.
    #[inline]
    pub(crate) fn try_push_with<E>(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<bool, E>,
    ) -> Result<(), E> {
        let start = self.data.len();
        let written = write(&mut self.data);
        self.starts.push(start);
        if let Ok(true) = written {
            self.lengths.push((self.data.len() - start) as i32);
        } else {
            self.data.truncate(start);
            self.lengths.push(NULL);
        }
        written.map(drop)
    }

    /// Adds all of another column's cells, even those that keep their parent's.
    pub(crate) fn append_cells(&mut self, other: &Self) {
        self.starts.extend(other.starts.iter().map(|start| start + self.data.len()));
        self.data.extend_from_slice(&other.data);
        self.lengths.extend_from_slice(&other.lengths);
    }

    pub(crate) fn truncate(&mut self, cells: usize) {
        if let Some(&end) = self.starts.get(cells) {
            self.data.truncate(end);
            self.lengths.truncate(cells);
            self.starts.truncate(cells);
        }
    }

    /// Removes every cell, and keeps the memory for reuse.
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// Copies a range of cells.
    pub(crate) fn slice(&self, cells: Range<usize>) -> Self {
        let start_of = |cell| self.starts.get(cell).copied().unwrap_or(self.data.len());
        let first = start_of(cells.start);
        Self {
            data: self.data[first..start_of(cells.end)].to_vec(),
            lengths: self.lengths[cells.clone()].iter().map(|&length| length.max(NULL)).collect(),
            starts: self.starts[cells].iter().map(|start| start - first).collect(),
        }
    }

    /// Copies the cells at the given indexes, in that order.
    pub(crate) fn gather(&self, cells: &[u32]) -> Self {
        let bytes = cells.iter().map(|&cell| self.lengths[cell as usize].max(0) as usize).sum();
        let mut gathered = Self::with_capacity(cells.len(), bytes);
        for &cell in cells {
            gathered.push(self.get(cell as usize));
        }
        gathered
    }
}

impl<'a> Extend<Option<&'a [u8]>> for Column {
    fn extend<I: IntoIterator<Item = Option<&'a [u8]>>>(&mut self, cells: I) {
        for cell in cells {
            self.push(cell);
        }
    }
}

impl<'a> FromIterator<Option<&'a [u8]>> for Column {
    fn from_iter<I: IntoIterator<Item = Option<&'a [u8]>>>(cells: I) -> Self {
        let mut column = Self::default();
        column.extend(cells);
        column
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_and_empty_cells_stay_distinct() {
        let column: Column = [Some(&b"ab"[..]), None, Some(b""), Some(b"c")].into_iter().collect();
        let gathered = column.gather(&[3, 2, 1, 0]);
        let cells: Vec<_> = gathered.iter().collect();
        assert_eq!(cells, [Some(&b"c"[..]), Some(b""), None, Some(b"ab")]);
    }

    #[test]
    fn lengths_must_cover_the_data_exactly() {
        assert!(Column::from_parts(vec![1, 2], vec![1, -1, -2, 1]).is_ok());
        for lengths in [vec![1], vec![3], vec![2, -3], vec![i32::MAX, i32::MAX, 4]] {
            assert_eq!(Column::from_parts(vec![1, 2], lengths), Err(MalformedColumn(2)));
        }
    }
}
