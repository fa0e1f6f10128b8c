//! Reading and writing the WIT's columns.

use crate::{Result, wit};

const NULL: i32 = -1;
const KEEP_PARENT: i32 = -2;

#[derive(Default)]
pub struct Column {
    data: Vec<u8>,
    /// Each cell's start and length.
    cells: Vec<(u32, i32)>,
}

impl From<wit::Column> for Column {
    fn from(column: wit::Column) -> Self {
        let mut end = 0;
        let place = |&length: &i32| {
            let start = end;
            end += length.max(0) as u32;
            (start, length)
        };
        Self { cells: column.lengths.iter().map(place).collect(), data: column.data }
    }
}

impl Column {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn bytes(&self) -> usize {
        self.data.len()
    }

    /// `None` for a null, and beyond the end.
    #[inline]
    pub fn get(&self, cell: usize) -> Option<&[u8]> {
        let &(start, length) = self.cells.get(cell)?;
        self.data.get(start as usize..)?.get(..usize::try_from(length).ok()?)
    }
}

#[derive(Default)]
pub struct ColumnWriter {
    data: Vec<u8>,
    lengths: Vec<i32>,
}

impl ColumnWriter {
    pub fn with_capacity(cells: usize, bytes: usize) -> Self {
        Self { data: Vec::with_capacity(bytes), lengths: Vec::with_capacity(cells) }
    }

    pub fn push(&mut self, cell: Option<&[u8]>) {
        self.data.extend_from_slice(cell.unwrap_or_default());
        self.lengths.push(cell.map_or(NULL, |bytes| bytes.len() as i32));
    }

    pub fn keep_parent(&mut self) {
        self.lengths.push(KEEP_PARENT);
    }

    pub fn keeps_every_parent(&self) -> bool {
        self.lengths.iter().all(|&length| length == KEEP_PARENT)
    }

    /// Adds the cell that `write` appends, or a null if it returns false or fails.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<bool>) -> Result {
        let start = self.data.len();
        let written = write(&mut self.data);
        if let Ok(true) = written {
            self.lengths.push((self.data.len() - start) as i32);
        } else {
            self.data.truncate(start);
            self.lengths.push(NULL);
        }
        written.map(drop)
    }

    pub fn truncate(&mut self, cells: usize) {
        let removed = self.lengths.drain(cells.min(self.lengths.len())..);
        let bytes: usize = removed.map(|length| length.max(0) as usize).sum();
        self.data.truncate(self.data.len() - bytes);
    }

    pub fn finish(self) -> wit::Column {
        wit::Column { data: self.data, lengths: self.lengths }
    }
}
