//! A child process with captured output, which never outlives its parent.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;

use crate::interrupt::is_interrupted;
use crate::wait_for;

const LOG_LINES_SHOWN: usize = 80;

/// Killed when dropped. If that is because of a panic, the end of its log is printed.
pub struct Process {
    command_line: String,
    child: Child,
    /// Shares the child's process group and ends it once its stdin closes, which the kernel does
    /// however we end. SIGTERM comes first, so that a broker can delete its data.
    watchdog: Child,
    stdout: File,
    stderr: File,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", "trap '' HUP TERM; read _; kill -TERM 0; sleep 3; kill -KILL 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .expect("a shell");
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().expect("a temporary file"));
        let share = |file: &File| file.try_clone().expect("a file descriptor");
        command.stdin(Stdio::null()).stdout(share(&stdout)).stderr(share(&stderr));
        let child = command.process_group(watchdog.id().cast_signed()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let command_line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        Self { command_line, child, watchdog, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its stdout so far.
    pub fn output(&self) -> String {
        read(&self.stdout)
    }

    /// Its stderr so far.
    pub fn log(&self) -> String {
        read(&self.stderr)
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child's status")
    }

    /// Like [`wait_for`], but fails at once if the process ends first.
    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut attempt: impl FnMut(&Self) -> Option<T>) -> T {
        wait_for(what, || {
            let ended = self.exit_status();
            let value = attempt(self);
            if let (None, Some(status)) = (&value, ended) {
                panic!("the process ended ({status}) while we waited for {what}");
            }
            value
        })
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        let logged = |process: &Self| process.log().contains(text).then_some(());
        self.wait_for(&format!("`{text}` in the log"), logged);
    }

    #[track_caller]
    pub fn wait_exit(&mut self) -> ExitStatus {
        wait_for("the process to end", || self.exit_status())
    }

    /// Does nothing once the process has ended.
    pub fn signal(&mut self, signal: libc::c_int) {
        if self.exit_status().is_none() {
            // SAFETY: `kill` touches no memory, and the id is still our child's: it is not reaped.
            unsafe { libc::kill(self.id().cast_signed(), signal) };
        }
    }

    /// Sends SIGKILL and waits.
    pub fn kill(&mut self) {
        self.signal(libc::SIGKILL);
        self.wait_exit();
    }

    /// Sends SIGTERM and waits.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(libc::SIGTERM);
        self.wait_exit()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // SAFETY: `kill` touches no memory, and the group is ours while its leader is not reaped.
        unsafe { libc::kill(-self.watchdog.id().cast_signed(), libc::SIGKILL) };
        let _ = self.child.wait();
        let _ = self.watchdog.wait();
        if thread::panicking() && !is_interrupted() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            let end = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
            eprintln!("---- log of `{}` ----\n{}", self.command_line, end.join("\n"));
        }
    }
}

/// Reads by position, because the child shares the file's cursor.
fn read(file: &File) -> String {
    let length = file.metadata().expect("the captured output's size").len();
    let mut bytes = vec![0; usize::try_from(length).expect("output that fits in memory")];
    file.read_exact_at(&mut bytes, 0).expect("the captured output");
    String::from_utf8_lossy(&bytes).into_owned()
}
