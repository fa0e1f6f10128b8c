//! Child processes that never outlive this one.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result, anyhow};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const LOG_LINES_SHOWN: usize = 12;

/// The wait ended because the user asked us to stop.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// Sleeps briefly between two checks of something that is awaited.
pub fn pause(stop: &AtomicBool) -> Result<(), Interrupted> {
    thread::sleep(POLL_INTERVAL);
    if stop.load(Ordering::Relaxed) { Err(Interrupted) } else { Ok(()) }
}

/// A process whose output goes to a log file, and which is killed when this is dropped.
pub struct Child {
    name: &'static str,
    process: process::Child,
    /// Shares the child's process group and kills it once its stdin closes. The kernel closes
    /// that pipe however we end, SIGKILL included.
    watchdog: process::Child,
    log: PathBuf,
}

impl Child {
    pub fn spawn(name: &'static str, command: &mut Command, log: &Path) -> io::Result<Self> {
        let output = File::create(log)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", "read _; kill -KILL 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        match command.process_group(watchdog.id().cast_signed()).spawn() {
            Ok(process) => Ok(Self { name, process, watchdog, log: log.to_owned() }),
            Err(error) => watchdog.wait().and(Err(error)),
        }
    }

    /// Waits for a process that should end successfully by itself.
    pub fn finish(mut self, stop: &AtomicBool) -> Result<()> {
        loop {
            match self.exit_status()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(self.failure(status)),
                None => pause(stop)?,
            }
        }
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        self.exit_status()?.map_or(Ok(()), |status| Err(self.failure(status)))
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        self.process.try_wait().with_context(|| format!("cannot wait for {}", self.name))
    }

    fn failure(&self, status: ExitStatus) -> anyhow::Error {
        let log = fs::read(&self.log).unwrap_or_default();
        anyhow!(
            "{} stopped ({status}):\n{}",
            self.name,
            log_excerpt(&String::from_utf8_lossy(&log))
        )
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // These fail only for a process that is already gone. Waiting closes the watchdog's stdin.
        let _ = self.process.kill();
        let _ = self.process.wait();
        let _ = self.watchdog.wait();
    }
}

/// Asks the processes to end, and kills those that have not after `grace`.
pub fn terminate(mut children: Vec<Child>, grace: Duration) -> Result<()> {
    for child in &mut children {
        if child.exit_status()?.is_none() {
            // SAFETY: `kill` touches no memory, and the id is still our child's: it is not reaped.
            unsafe { libc::kill(child.id().cast_signed(), libc::SIGTERM) };
        }
    }
    let deadline = Instant::now() + grace;
    for child in &mut children {
        while child.exit_status()?.is_none() && Instant::now() < deadline {
            thread::sleep(POLL_INTERVAL);
        }
    }
    Ok(())
}

/// The log from its first error, else its end, without stack frames.
fn log_excerpt(log: &str) -> String {
    let lines: Vec<&str> = log.lines().filter(|line| !line.starts_with('\t')).collect();
    let first_error = lines.iter().position(|line| line.contains("ERROR"));
    let start = first_error.unwrap_or(lines.len().saturating_sub(LOG_LINES_SHOWN));
    let shown = lines[start..].iter().take(LOG_LINES_SHOWN).map(|line| format!("  {line}"));
    shown.collect::<Vec<_>>().join("\n")
}
