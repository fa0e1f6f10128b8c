//! Turns Ctrl-C into unwinding, so that a program's children and directories are cleaned up.

use std::panic::{self, UnwindSafe};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;

use signal_hook::consts::{SIGINT, SIGTERM};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED_STATUS: u8 = 130;

/// After SIGINT or SIGTERM, `main` unwinds quietly at its next wait.
pub fn run_interruptibly(main: impl FnOnce() -> ExitCode + UnwindSafe) -> ExitCode {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED)).expect("a signal handler");
    }
    let failed = |_| if is_interrupted() { INTERRUPTED_STATUS.into() } else { ExitCode::FAILURE };
    panic::catch_unwind(main).unwrap_or_else(failed)
}

/// For long loops that never wait.
pub fn unwind_if_interrupted() {
    if is_interrupted() && !thread::panicking() {
        panic::resume_unwind(Box::new("interrupted"));
    }
}

pub(crate) fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}
