//! Says why a call ended, in terms that the plugin's author can act on.

use std::time::Duration;

use bytesize::ByteSize;
use wasmtime::WasmBacktrace;
use weir_engine::guest::{Trap, TrapKind};
use weir_pipeline::config::Plugin;

use crate::limits::{self, OutOfMemory};
use crate::message::shorten;

/// The text of Wasmtime's error for an oversized result, which has no public type.
const OUTPUT_TOO_LARGE: &str = "too much data is being copied";

/// Turns Wasmtime's error into a [`Trap`]. `last_words` is what the guest said as it stopped.
pub fn explain(
    error: &wasmtime::Error,
    last_words: Option<String>,
    plugin: &Plugin,
    timeout: Duration,
) -> Trap {
    let setting = |limit| format!("`plugins.{}.limits.{limit}`", plugin.name);
    let place = innermost_function(error).map(|name| format!(" in `{name}`")).unwrap_or_default();
    let cause = error.root_cause().to_string();

    if error.is::<OutOfMemory>() {
        let limit = ByteSize(plugin.limits.memory_bytes);
        let raise = setting("memory");
        return Trap::crashed(format!(
            "reached its memory limit of {limit}; to allow more, raise {raise}"
        ));
    }
    if cause.contains(OUTPUT_TOO_LARGE) {
        let limit = ByteSize(limits::output_bytes(plugin.limits) as u64);
        let raise = setting("memory");
        return Trap::crashed(format!(
            "returned more than {limit} at once; a call may return up to a quarter of {raise}"
        ));
    }
    Trap::crashed(match (error.downcast_ref(), last_words) {
        (Some(wasmtime::Trap::Interrupt), _) => {
            let raise = setting("timeout");
            let message =
                format!("timed out after {timeout:?}{place}; to allow longer, raise {raise}");
            return Trap { kind: TrapKind::TimedOut, message };
        }
        (Some(wasmtime::Trap::StackOverflow), _) => format!("stack overflow{place}"),
        // Compilers keep a second stack in linear memory, which ends at address zero.
        (Some(wasmtime::Trap::MemoryOutOfBounds), _) => {
            format!("stack overflow or other access outside its memory{place}")
        }
        (Some(wasmtime::Trap::UnreachableCodeReached), Some(words)) => words,
        (_, Some(words)) => format!("{cause}: {words}"),
        (_, None) => format!("{cause}{place}"),
    })
}

fn innermost_function(error: &wasmtime::Error) -> Option<String> {
    let name = error.downcast_ref::<WasmBacktrace>()?.frames().first()?.func_name()?;
    Some(shorten(format!("{:#}", rustc_demangle::demangle(name))))
}
