//! The user's command, as `run` and `at` run it.

use crate::terminal::remark;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use std::{
    ffi::OsString,
    fs::File,
    io,
    os::unix::process::ExitStatusExt,
    process::{ExitCode, ExitStatus},
};
use tokio::{
    process::{self, Command},
    signal::unix::{self, SignalKind},
};

pub(crate) const CACHE_VARIABLE: &str = "KUBECACHEDIR";

/// The exit codes of a shell.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
const SIGNALLED: i32 = 128;

pub(crate) struct Child {
    process: process::Child,
    signals: Signals,
}

/// Takes a program and its arguments.
pub(crate) fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

impl Child {
    /// For a command that can't be started, this says why and gives a shell's exit code.
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Result<Self, ExitCode>> {
        let signals = Signals::catch()?;
        let child = command.spawn().map(|process| Self { process, signals });
        Ok(child.map_err(|error| {
            let program = command.as_std().get_program().display();
            remark(format_args!("error: can't run {program}: {error}"));
            match error.kind() {
                io::ErrorKind::NotFound => NOT_FOUND.into(),
                _ => NOT_EXECUTABLE.into(),
            }
        }))
    }

    pub(crate) async fn wait(self) -> io::Result<ExitCode> {
        self.signals
            .forward_until_exit(self.process)
            .await
            .map(exit_code)
    }
}

fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|it| SIGNALLED + it));
    code.map_or(ExitCode::FAILURE, |code| (code as u8).into())
}

/// The signals that would end informerd. It has to outlive the command, which decides what they mean.
struct Signals {
    terminate: unix::Signal,
    hangup: unix::Signal,
    interrupt: unix::Signal,
    quit: unix::Signal,
}

impl Signals {
    fn catch() -> io::Result<Self> {
        Ok(Self {
            terminate: unix::signal(SignalKind::terminate())?,
            hangup: unix::signal(SignalKind::hangup())?,
            interrupt: unix::signal(SignalKind::interrupt())?,
            quit: unix::signal(SignalKind::quit())?,
        })
    }

    async fn forward_until_exit(mut self, mut child: process::Child) -> io::Result<ExitStatus> {
        // A terminal sends its Ctrl-C to the command too, and many programs give up at a second one.
        let has_terminal = File::open("/dev/tty").is_ok();
        loop {
            let signal = tokio::select! {
                status = child.wait() => return status,
                _ = self.terminate.recv() => Signal::SIGTERM,
                _ = self.hangup.recv() => Signal::SIGHUP,
                _ = self.interrupt.recv(), if !has_terminal => Signal::SIGINT,
                _ = self.quit.recv(), if !has_terminal => Signal::SIGQUIT,
            };
            if let Some(pid) = child.id() {
                // This fails only if the command has just ended.
                let _ = kill(Pid::from_raw(pid as i32), signal);
            }
        }
    }
}
