//! Child processes that end with the test that started them.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::scratch::read_text;
use crate::{Scratch, within};

const RUN_LIMIT: Duration = Duration::from_secs(180);

/// A running program, in a process group of its own. The group is killed when this is dropped.
#[derive(Debug)]
pub struct Process {
    name: String,
    log_file: PathBuf,
    children: Mutex<Children>,
}

#[derive(Debug)]
struct Children {
    program: Child,
    /// A shell that kills the group when its input ends, which happens however the test binary dies.
    watchdog: Child,
}

impl Process {
    /// Starts `command` with both of its outputs appended to `log_file`, and its input held open.
    pub fn spawn(command: &mut Command, log_file: &Path) -> Self {
        Self::spawn_logging_errors(command.stdin(Stdio::piped()).stdout(append_to(log_file)), log_file)
    }

    /// As [`Process::spawn`], with standard error in a file of its own, where it cannot break into a line of output.
    pub fn spawn_with_errors_apart(command: &mut Command, log_file: &Path) -> Self {
        command.stdin(Stdio::piped()).stdout(append_to(log_file));
        let process = Self::spawn_logging_errors(command, &log_file.with_extension("errors.log"));
        Self { log_file: log_file.to_owned(), ..process }
    }

    /// As [`Process::spawn`], for a command that has its own standard input and output.
    pub(crate) fn spawn_logging_errors(command: &mut Command, log_file: &Path) -> Self {
        let name = format!("{command:?}");
        let program = command.stderr(append_to(log_file)).process_group(0).spawn();
        let program = program.unwrap_or_else(|error| panic!("cannot start {name}: {error}; see `make install`"));
        let watchdog = Command::new("sh")
            .args(["-c", &format!("read -r _; kill -s KILL -- -{}", program.id())])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start sh: {error}"));
        Self { name, log_file: log_file.to_owned(), children: Mutex::new(Children { program, watchdog }) }
    }

    fn children(&self) -> MutexGuard<'_, Children> {
        self.children.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn pid(&self) -> u32 {
        self.children().program.id()
    }

    /// Signals the program and all that it started, unless it has exited.
    pub fn signal(&self, signal: Signal) {
        self.children().signal(signal);
    }

    /// Writes to the program's standard input.
    #[track_caller]
    pub fn write_input(&self, text: &str) {
        let written = self.children().program.stdin.as_ref().map(|mut input| input.write_all(text.as_bytes()));
        assert!(matches!(written, Some(Ok(()))), "{} takes no more input", self.name);
    }

    /// Ends the program's standard input.
    pub fn close_input(&self) {
        self.children().program.stdin = None;
    }

    /// How the program exited, if it has.
    pub fn status(&self) -> Option<ExitStatus> {
        self.children().status()
    }

    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        self.wait_within(RUN_LIMIT)
    }

    #[track_caller]
    pub fn wait_within(&self, limit: Duration) -> ExitStatus {
        within(limit, &format!("{} exits", self.name), || self.status())
    }

    /// The log so far.
    pub fn output(&self) -> String {
        read_text(&self.log_file)
    }
}

impl Children {
    /// Once the program is reaped its id may be reused, so the watchdog must not outlive that moment.
    fn status(&mut self) -> Option<ExitStatus> {
        let status = self.program.try_wait().ok()??;
        let _ = self.watchdog.kill().and_then(|()| self.watchdog.wait());
        Some(status)
    }

    fn signal(&mut self, signal: Signal) {
        if self.status().is_none() {
            // It fails only if the group has just ended.
            let _ = kill_process_group(Pid::from_child(&self.program), signal);
        }
    }
}

impl Drop for Children {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.program.wait();
        self.status();
    }
}

pub(crate) fn append_to(path: &Path) -> File {
    let file = File::options().create(true).append(true).open(path);
    file.unwrap_or_else(|error| panic!("cannot open {}: {error}", path.display()))
}

/// How a program ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs `command` to its end with `input` as its standard input.
#[track_caller]
pub fn attempt(command: &mut Command, input: &str) -> Outcome {
    let scratch = Scratch::create();
    let input = File::open(scratch.write("stdin", input)).expect("the file was just written");
    let stdout = scratch.path().join("stdout.log");
    command.stdin(input).stdout(append_to(&stdout));
    let process = Process::spawn_logging_errors(command, &scratch.path().join("stderr.log"));
    Outcome { status: process.wait(), stdout: read_text(&stdout), stderr: process.output() }
}

/// Runs `command`, which must succeed, and returns its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let Outcome { status, stdout, stderr } = attempt(command, "");
    assert!(status.success(), "{command:?} ended with {status}\n{stdout}\n{stderr}");
    stdout
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn a_program_is_killed_when_the_test_binary_lets_go_of_its_watchdog() {
        let scratch = Scratch::create();
        let process = Process::spawn(Command::new("sleep").arg("600"), &scratch.path().join("sleep.log"));
        process.children().watchdog.stdin = None;
        assert_eq!(process.wait().signal(), Some(Signal::KILL.as_raw()));
    }

    #[test]
    fn an_attempt_gives_the_status_and_both_outputs() {
        let outcome = attempt(Command::new("sh").args(["-c", "cat; echo oops >&2; exit 3"]), "input");
        assert_eq!((outcome.status.code(), &*outcome.stdout, &*outcome.stderr), (Some(3), "input", "oops\n"));
    }
}
