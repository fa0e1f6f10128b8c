//! Keeps freed small blocks in a list for each size, in front of the standard allocator.
//!
//! A function allocates and frees much the same strings and vectors for every record, so nearly
//! every request is met by taking the first block of a list.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

/// Sizes are rounded up to this, which is also every small block's alignment.
const STEP: usize = 8;
const LARGEST_SMALL_BLOCK: usize = 512;
/// Beyond this, blocks go back to the standard allocator, which can reuse them at other sizes.
const MAX_KEPT_BYTES: usize = 1 << 20;

pub struct Recycler {
    /// Each free block starts with the address of the next.
    lists: [Cell<*mut u8>; LARGEST_SMALL_BLOCK / STEP + 1],
    kept_bytes: Cell<usize>,
}

// SAFETY: without atomics, WebAssembly has one thread.
#[cfg(all(target_arch = "wasm32", not(target_feature = "atomics")))]
unsafe impl Sync for Recycler {}

#[cfg(all(target_arch = "wasm32", not(target_feature = "atomics")))]
#[global_allocator]
static ALLOCATOR: Recycler = Recycler::new();

impl Recycler {
    const fn new() -> Self {
        let lists = [const { Cell::new(ptr::null_mut()) }; LARGEST_SMALL_BLOCK / STEP + 1];
        Self { lists, kept_bytes: Cell::new(0) }
    }
}

/// The layout of the block that serves `layout`, if that is a small one.
#[inline]
fn small(layout: Layout) -> Option<Layout> {
    let fits = layout.size() <= LARGEST_SMALL_BLOCK && layout.align() <= STEP;
    Layout::from_size_align(fits.then(|| layout.size().next_multiple_of(STEP))?, STEP).ok()
}

// SAFETY: every block comes from `System`, and returns to it with the layout that it came with:
// `small(layout)` if there is one, else `layout`. A list holds only freed blocks of its own size,
// which are large enough and aligned to hold a pointer, since no layout is empty.
unsafe impl GlobalAlloc for Recycler {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unsafe {
            let Some(layout) = small(layout) else { return System.alloc(layout) };
            let list = &self.lists[layout.size() / STEP];
            let block = list.get();
            if block.is_null() {
                return System.alloc(layout);
            }
            list.set(block.cast::<*mut u8>().read());
            self.kept_bytes.set(self.kept_bytes.get() - layout.size());
            block
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: see above.
        unsafe {
            let Some(layout) = small(layout) else { return System.dealloc(block, layout) };
            if self.kept_bytes.get() >= MAX_KEPT_BYTES {
                return System.dealloc(block, layout);
            }
            self.kept_bytes.set(self.kept_bytes.get() + layout.size());
            block.cast::<*mut u8>().write(self.lists[layout.size() / STEP].replace(block));
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: see above. The caller promises that `size` makes a valid layout, and the old
        // block is freed only once its bytes are in a new one.
        unsafe {
            let new_layout = Layout::from_size_align_unchecked(size, layout.align());
            match (small(layout), small(new_layout)) {
                (None, None) => System.realloc(block, layout, size),
                (old, new) if old == new => block,
                _ => {
                    let new_block = self.alloc(new_layout);
                    if !new_block.is_null() {
                        ptr::copy_nonoverlapping(block, new_block, layout.size().min(size));
                        self.dealloc(block, layout);
                    }
                    new_block
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::slice;

    use super::*;

    #[test]
    fn live_blocks_keep_their_bytes_and_the_lists_stay_bounded() {
        let recycler = Recycler::new();
        let sizes = || (1..700).cycle().step_by(13);
        let layout = |size, index: usize| Layout::from_size_align(size, 1 << (index % 5)).unwrap();
        // SAFETY: each block is used within its size, and freed once with its latest layout.
        unsafe {
            for _ in 0..2 {
                let mut blocks = Vec::new();
                for (index, (size, new_size)) in
                    sizes().zip(sizes().step_by(3)).take(9000).enumerate()
                {
                    let block = recycler.alloc(layout(size, index));
                    block.write_bytes(index as u8, size);
                    let block = recycler.realloc(block, layout(size, index), new_size);
                    block
                        .add(size.min(new_size))
                        .write_bytes(index as u8, new_size.saturating_sub(size));
                    blocks.push((block, layout(new_size, index)));
                }
                for (index, (block, layout)) in blocks.into_iter().enumerate() {
                    assert!(block.addr().is_multiple_of(layout.align()));
                    assert_eq!(
                        slice::from_raw_parts(block, layout.size()),
                        vec![index as u8; layout.size()]
                    );
                    recycler.dealloc(block, layout);
                }
                let limit = MAX_KEPT_BYTES..MAX_KEPT_BYTES + LARGEST_SMALL_BLOCK;
                assert!(limit.contains(&recycler.kept_bytes.get()));
            }
        }
    }
}
