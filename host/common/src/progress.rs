//! Progress bars, drawn on stderr if it is a terminal.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
/// Whether bars are drawn. A program that uses weir as a library has its own ideas for its
/// terminal.
static ENABLED: AtomicBool = AtomicBool::new(false);

/// Lets bars be drawn from now on. Until then they are hidden.
pub fn enable() {
    ENABLED.store(true, Ordering::Relaxed);
}

/// Shows a spinner for work of unknown length, until it is dropped.
pub fn spinner(doing: &str) -> ProgressBar {
    let elapsed = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        let _ = write!(out, "{} s", state.elapsed().as_secs());
    };
    show(ProgressBar::no_length(), doing, "{spinner} {msg}, {seconds}", |style| {
        style.with_key("seconds", elapsed)
    })
}

/// Shows a bar for work on `total` bytes, until it is dropped.
pub fn bytes(doing: &str, total: u64) -> ProgressBar {
    let template = "{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left";
    show(ProgressBar::new(total), doing, template, |style| style)
}

fn show(
    bar: ProgressBar,
    doing: &str,
    template: &str,
    extend: impl FnOnce(ProgressStyle) -> ProgressStyle,
) -> ProgressBar {
    let style = ProgressStyle::with_template(template).map(extend);
    let Some(style) = style.ok().filter(|_| ENABLED.load(Ordering::Relaxed) && !BARS.is_hidden())
    else {
        return ProgressBar::hidden();
    };
    let bar = bar.with_style(style).with_message(doing.to_owned());
    let bar = BARS.add(bar.with_finish(ProgressFinish::AndClear));
    bar.enable_steady_tick(REDRAW_INTERVAL);
    bar
}

/// Writes to stderr above the bars.
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
