//! The `weir` command.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    refuse_huge_pages();
    return_memory_soon();
    weir::cli::main()
}

/// Has the allocator keep freed memory for 10 ms. In its usual second, a backlog frees tens of
/// megabytes. With no delay at all, page faults take a third of the CPU time.
fn return_memory_soon() {
    // SAFETY: this sets a number, before any other thread exists.
    unsafe { libmimalloc_sys::mi_option_set_default(libmimalloc_sys::mi_option_purge_delay, 10) }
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
