//! The informerd binary, run as a user would run it.

use crate::{
    Client, ControlPlane, Credentials, Identity, Kubeconfig, OrWait, Process, Scratch, unique,
};
use anyhow::{Context, Result, ensure};
use std::{
    env,
    ffi::{OsStr, OsString},
    path::PathBuf,
    process::{Command, ExitStatus},
};

/// A running `informerd serve`. Dropping it kills it and prints its log, which the test runner
/// shows if the test failed.
pub struct Informerd {
    process: Process,
    url: String,
    user: String,
    ca: String,
    pub prints_log: bool,
    _dir: Scratch,
}

pub struct InformerdBuilder {
    binary: Option<PathBuf>,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    kubeconfig: Option<Kubeconfig>,
    listen: Option<String>,
    user: String,
    ca: String,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    /// The command's stdout and stderr.
    pub output: String,
}

impl Ran {
    /// Waits for a process to exit by itself.
    pub async fn to_end(process: Process) -> Result<Self> {
        let code = process.exited().await?.code();
        Ok(Self {
            code: code.context("a signal ended it")?,
            output: process.log(),
        })
    }

    /// Fails unless it exited with `code`, and printed `text`.
    pub fn said(self, code: i32, text: &str) -> Result<Self> {
        ensure!(
            self.code == code && self.output.contains(text),
            "expected {code} and {text:?}, found {}:\n{}",
            self.code,
            self.output
        );
        Ok(self)
    }
}

impl InformerdBuilder {
    /// Runs this file in place of [`Informerd::binary`].
    pub fn binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.binary = Some(path.into());
        self
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().to_owned()));
        self
    }

    /// Replaces the upstream and the credentials.
    pub fn kubeconfig(mut self, kubeconfig: Kubeconfig) -> Self {
        self.kubeconfig = Some(kubeconfig);
        self
    }

    /// Reaches the same control plane by another URL, as of a [`crate::TcpFaultProxy`].
    pub fn via(mut self, url: String) -> Self {
        if let Some(kubeconfig) = &mut self.kubeconfig {
            kubeconfig.server = url;
        }
        self
    }

    /// Replaces `--listen 127.0.0.1:0`.
    pub fn listen(mut self, address: impl Into<String>) -> Self {
        self.listen = Some(address.into());
        self
    }

    /// Passes no `--listen`.
    pub fn without_listen(mut self) -> Self {
        self.listen = None;
        self
    }

    /// Passes no `--kubeconfig`.
    pub fn without_kubeconfig(mut self) -> Self {
        self.kubeconfig = None;
        self
    }

    /// `--auth caller`, with a certificate from the control plane's authority, whose client
    /// certificates it takes.
    pub fn for_callers(self, control_plane: &ControlPlane) -> Result<Self> {
        let (authority, dir) = (control_plane.authority(), control_plane.scratch());
        let Identity { cert, key } = authority.server()?;
        let mut builder = self.arg("--auth=caller");
        for (flag, pem) in [
            ("--tls-cert", cert),
            ("--tls-key", key),
            ("--client-ca", authority.pem()),
        ] {
            builder = builder.arg(flag).arg(dir.write(&unique("pem"), pem)?);
        }
        Ok(builder)
    }

    /// Starts informerd and waits until it is ready.
    pub async fn start(self) -> Result<Informerd> {
        let informerd = self.spawn().await?;
        informerd.ready().await?;
        Ok(informerd)
    }

    /// Starts informerd and waits only until it listens.
    pub async fn spawn(self) -> Result<Informerd> {
        let (process, dir) = self.launch(&["serve"])?;
        let url = || async { listening_url(&process.log()).or_wait() };
        Ok(Informerd {
            url: process.until("informerd to listen", url).await?,
            process,
            user: self.user,
            ca: self.ca,
            prints_log: true,
            _dir: dir,
        })
    }

    /// Expects informerd to give up with an error, and returns what it printed.
    pub async fn failure(self) -> Result<String> {
        let (process, _dir) = self.launch(&["serve"])?;
        let status = process.exited().await?;
        let log = process.log();
        // 101 is a panic.
        ensure!(
            status.code().is_some_and(|code| code != 0 && code != 101),
            "informerd ended with {status}:\n{log}"
        );
        Ok(log)
    }

    /// Runs another command than `serve` to its end.
    pub async fn run(self, subcommand: &[&str]) -> Result<Ran> {
        let (process, _dir) = self.launch(subcommand)?;
        let code = process
            .exited()
            .await?
            .code()
            .context("a signal ended it")?;
        Ok(Ran {
            code,
            output: process.log(),
        })
    }

    /// Starts any command. Its files last as long as the folder.
    pub fn launch(&self, subcommand: &[&str]) -> Result<(Process, Scratch)> {
        let dir = Scratch::new()?;
        let mut command = Command::new(self.binary.clone().map_or_else(Informerd::binary, Ok)?);
        // Nothing of the developer's gets in, least of all the way to a real cluster.
        command
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap_or_default())
            .env("HOME", dir.join("home"))
            .env("NO_COLOR", "1")
            .envs(self.env.iter().cloned())
            .args(subcommand);
        if let Some(kubeconfig) = &self.kubeconfig {
            let path = dir.join("kubeconfig");
            kubeconfig.write(&path)?;
            command.arg("--kubeconfig").arg(path);
        }
        if let (["serve"], Some(address)) = (subcommand, &self.listen) {
            command.args(["--listen", address]);
        }
        command.args(&self.args);
        Ok((Process::spawn(&mut command, dir.join("log"))?, dir))
    }
}

/// Finds the `url` field of the `listening` line, in either log format.
fn listening_url(log: &str) -> Option<String> {
    let mut lines = log.split_inclusive('\n');
    let line = lines.find(|line| line.contains("listening") && line.ends_with('\n'))?;
    let (_, rest) = line.split_once("url")?;
    let mut words = rest
        .trim_start_matches(['=', ':', '"'])
        .split(['"', ' ', '\n']);
    words.next().map(str::to_owned)
}

impl Informerd {
    /// An instance in front of `control_plane`, on a free port. It has every right, under a user
    /// name of its own, so that the audit log tells instances apart.
    pub fn builder(control_plane: &ControlPlane) -> InformerdBuilder {
        let user = unique("informerd");
        let authority = control_plane.authority();
        let identity = authority.client(&user, "system:masters");
        let credentials = Credentials::Certificate(identity.expect("the name is valid"));
        InformerdBuilder {
            binary: None,
            args: Vec::new(),
            env: Vec::new(),
            kubeconfig: Some(control_plane.kubeconfig(credentials)),
            listen: Some("127.0.0.1:0".to_owned()),
            user,
            ca: authority.pem(),
        }
    }

    /// `TESTBED_INFORMERD`, or else the binary built with the same profile as this program.
    pub fn binary() -> Result<PathBuf> {
        if let Some(path) = env::var_os("TESTBED_INFORMERD") {
            return Ok(path.into());
        }
        // Tests run from target/PROFILE/deps, other programs from target/PROFILE.
        let program = env::current_exe()?;
        let folders = program.ancestors().skip(1).take(2);
        folders
            .map(|folder| folder.join("informerd"))
            .find(|path| path.is_file())
            .context(
                "no informerd binary: run `cargo build -p informerd`, or set TESTBED_INFORMERD",
            )
    }

    /// Waits for `/informerd/readyz`.
    pub async fn ready(&self) -> Result<()> {
        let client = self.client();
        let probe = || async { client.get("/informerd/readyz").await?.success() };
        self.process.until("informerd to be ready", probe).await?;
        Ok(())
    }

    /// The URL that informerd logged when it began to listen.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The instance's user name upstream, unless it was given another kubeconfig.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// A new client without credentials, which trusts the control plane's authority.
    pub fn client(&self) -> Client {
        let builder = Client::builder(&self.url).trust(self.ca.clone());
        builder.build().expect("our own certificate is valid")
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Waits for a log line that holds each of `texts`, and returns it.
    pub async fn logged(&self, texts: &[&str]) -> Result<String> {
        let find = || async {
            let log = self.log();
            let mut lines = log.lines();
            let line = lines.find(|line| texts.iter().all(|text| line.contains(text)));
            Ok(line.or_wait()?.to_owned())
        };
        let what = format!("a log line with {texts:?}");
        self.process.until(&what, find).await
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.process.signal("TERM")?;
        self.process.exited().await
    }
}

impl Drop for Informerd {
    fn drop(&mut self) {
        if self.prints_log {
            eprint!("--- informerd at {}\n{}", self.url, self.log());
        }
    }
}
