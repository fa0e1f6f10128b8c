//! Takes memory from the C library, whose heap Rust's own allocator would grow into.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;

/// What `malloc` aligns to.
const MAX_ALIGNMENT: usize = 16;

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    fn malloc(size: usize) -> *mut u8;
    fn free(block: *mut u8);
}

struct Malloc;

#[global_allocator]
static ALLOCATOR: Malloc = Malloc;

// SAFETY: `malloc` gives null or a block of that size, and a stricter alignment is refused.
unsafe impl GlobalAlloc for Malloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() > MAX_ALIGNMENT {
            return null_mut();
        }
        // SAFETY: it takes any size.
        unsafe { malloc(layout.size()) }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the caller had the block from `alloc`.
        unsafe { free(block) }
    }
}
