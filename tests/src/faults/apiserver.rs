//! Another apiserver on a control plane's etcd, which a test may restart or starve.

use crate::{Client, ControlPlane, OrWait, Process, Scratch, TcpFaultProxy, User, free_port};
use anyhow::{Context, Result};
use std::process::Command;

pub struct SecondApiserver {
    process: Process,
    command: Command,
    /// The network between this apiserver and etcd. While that is paused, the apiserver lags.
    pub etcd: TcpFaultProxy,
    pub admin: Client,
    pub url: String,
    dir: Scratch,
}

impl SecondApiserver {
    pub async fn start(control_plane: &ControlPlane) -> Result<Self> {
        Self::with_flags(control_plane, &[]).await
    }

    pub async fn with_flags(control_plane: &ControlPlane, flags: &[&str]) -> Result<Self> {
        let (_, etcd_port) = control_plane
            .etcd_url()
            .rsplit_once(':')
            .context("no port")?;
        let etcd = TcpFaultProxy::start(etcd_port.parse()?).await?;
        let port = free_port()?;

        let first = control_plane.apiserver_command();
        let replaced = ["--etcd-servers", "--secure-port", "--audit-log-path"];
        let mut command = Command::new(first.get_program());
        let mut args = first.get_args().map(|arg| arg.to_string_lossy());
        while let Some(arg) = args.next() {
            if !replaced.iter().any(|flag| arg.starts_with(flag)) {
                command.arg(&*arg);
            } else if !arg.contains('=') {
                args.next();
            }
        }
        command.arg(format!("--etcd-servers=http://127.0.0.1:{}", etcd.port()));
        command.arg(format!("--secure-port={port}")).args(flags);

        let url = format!("https://127.0.0.1:{port}");
        let anonymous = Client::builder(&url).trust(control_plane.authority().pem());
        let dir = Scratch::new()?;
        let apiserver = Self {
            process: Process::spawn(&mut command, dir.join("log"))?,
            command,
            etcd,
            admin: anonymous
                .build()?
                .with_token(&control_plane.token(User::Admin)),
            url,
            dir,
        };
        apiserver.ready().await?;
        Ok(apiserver)
    }

    pub fn stop(&self) {
        self.process.kill();
    }

    pub async fn restart(&mut self) -> Result<()> {
        self.stop();
        self.process = Process::spawn(&mut self.command, self.dir.join("log"))?;
        self.ready().await
    }

    async fn ready(&self) -> Result<()> {
        let probe = || async {
            self.admin
                .get("/readyz")
                .await
                .or_wait()?
                .success()
                .or_wait()
        };
        self.process.until("the second apiserver", probe).await?;
        Ok(())
    }
}

/// Makes etcd forget everything before `version`.
pub async fn compact(etcd: &Client, version: u64) -> Result<()> {
    let request = serde_json::json!({"revision": version, "physical": true});
    etcd.create("/v3/kv/compaction", &request).await.map(drop)
}
