//! The `weir` command.

use std::process::ExitCode;

use libmimalloc_sys::{
    mi_option_arena_purge_immediate_size, mi_option_purge_delay, mi_option_set_default,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    refuse_huge_pages();
    return_memory_soon();
    weir::cli::main()
}

/// Has the allocator keep freed memory for 10 ms, and blocks of 4 MiB not at all. In its usual
/// second, a backlog frees tens of megabytes. With no delay, page faults take a third of the CPU time,
/// so the limit lies above the buffers that every Kafka batch takes.
fn return_memory_soon() {
    // SAFETY: this sets two numbers, before any other thread exists.
    unsafe {
        mi_option_set_default(mi_option_purge_delay, 10);
        mi_option_set_default(mi_option_arena_purge_immediate_size, 4096);
    }
}

/// Turns transparent huge pages off. The allocator asks for them, and then each thread's heap holds
/// megabytes that it hardly uses: hundreds in all with 64 tasks, which no `cache_memory` would
/// cover.
fn refuse_huge_pages() {
    #[cfg(target_os = "linux")]
    // SAFETY: this sets a flag of the process, and touches no memory.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1_u64, 0_u64, 0_u64, 0_u64);
    }
}
