//! The `weir` command.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    refuse_huge_pages();
    weir::cli::main()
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
