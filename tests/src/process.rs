//! Child processes and folders that never outlive the test process.

use crate::{OrWait, eventually};
use anyhow::{Context, Result, bail, ensure};
use std::{
    ffi::OsStr,
    fs::{self, File},
    net::{TcpListener, UdpSocket},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
};
use tempfile::TempDir;

/// A running program whose output goes to a file. Dropping it kills the program.
pub struct Process {
    child: Mutex<Child>,
    log: PathBuf,
    _janitor: Janitor,
}

impl Process {
    /// Starts `command`, sending its stdout and stderr to `log`.
    pub fn spawn(command: &mut Command, log: impl Into<PathBuf>) -> Result<Self> {
        let log = log.into();
        let file = File::create(&log)?;
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()
            .with_context(|| format!("starting {}", command.get_program().display()))?;
        Ok(Self {
            _janitor: Janitor::new("kill -KILL", child.id().to_string())?,
            child: Mutex::new(child),
            log,
        })
    }

    pub fn pid(&self) -> u32 {
        self.child().id()
    }

    /// Everything that the process has printed.
    pub fn log(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        String::from_utf8_lossy(&log).into_owned()
    }

    /// Sends a signal, named as for `kill`: `TERM`, `STOP`, `CONT`.
    pub fn signal(&self, name: &str) -> Result<()> {
        ensure!(self.status()?.is_none(), "it has exited:\n{}", self.log());
        let kill = format!("kill -{name} {}", self.pid());
        let status = Command::new("sh").args(["-c", &kill]).status()?;
        ensure!(status.success(), "`{kill}` failed");
        Ok(())
    }

    /// Kills the process and waits until its ports are free.
    pub fn kill(&self) {
        let mut child = self.child();
        // Both calls fail only if the process is gone already.
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Waits for it to exit by itself.
    pub async fn exited(&self) -> Result<ExitStatus> {
        eventually("the process to exit", || async {
            self.status()?.with_context(|| self.log()).or_wait()
        })
        .await
    }

    /// Like [`eventually`], but fails at once, and with the log, if the process exits.
    pub async fn until<T, F>(&self, what: &str, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let outcome = eventually(what, || async {
            match self.status()? {
                Some(status) => Ok(Err(status)),
                None => attempt().await.map(Ok),
            }
        });
        match outcome.await.with_context(|| self.log())? {
            Ok(value) => Ok(value),
            Err(status) => bail!("{status} while waiting for {what}:\n{}", self.log()),
        }
    }

    fn status(&self) -> Result<Option<ExitStatus>> {
        Ok(self.child().try_wait()?)
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A temporary folder.
pub struct Scratch {
    dir: TempDir,
    _janitor: Janitor,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let dir = TempDir::with_prefix("informerd-")?;
        let _janitor = Janitor::new("rm -rf", dir.path())?;
        Ok(Self { dir, _janitor })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// The path of a file in it.
    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Writes a file and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.join(name);
        fs::write(&path, contents)?;
        Ok(path)
    }
}

/// Cleans up where destructors don't run: in a static, or when this process is killed. It is a
/// shell that blocks on a pipe which only our death closes. Dropping it calls it off.
pub(crate) struct Janitor(Child);

impl Janitor {
    pub(crate) fn new(action: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let shell = Command::new("sh")
            .args(["-c", &format!(r#"read -r _; {action} "$0""#)])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of the terminal's Ctrl-C.
            .process_group(0)
            .spawn()?;
        Ok(Self(shell))
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A loopback port for a program that can't pick its own.
///
/// The port is below the kernel's ephemeral range, so no connection takes it before the program
/// does. No other test gets it either, in any process: this one holds the UDP port of the same
/// number until it exits.
pub fn free_port() -> Result<u16> {
    static RESERVED: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    let reserve = |port| {
        let reservation = UdpSocket::bind(("127.0.0.1", port)).ok()?;
        TcpListener::bind(("127.0.0.1", port)).ok()?;
        Some((port, reservation))
    };
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(10_000..32_768)).take(100);
    let (port, reservation) = candidates.find_map(reserve).context("found no free port")?;
    let mut reserved = RESERVED.lock().unwrap_or_else(PoisonError::into_inner);
    reserved.push(reservation);
    Ok(port)
}
