//! A container, as a process in a mount namespace.

use super::image::Image;
use crate::source::ROOT;
use anyhow::{Context, Result, ensure};
use informerd_tests::{Process, Ran, Scratch, unique};
use std::{collections::BTreeMap, fs, path::PathBuf, process::Command};

const UNSHARE: [&str; 3] = ["--user", "--map-root-user", "--mount"];

#[derive(Default)]
pub(super) struct Container {
    pub(super) image: String,
    pub(super) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) mounts: Vec<Mount>,
    /// Names that resolve to loopback.
    pub(super) hosts: Vec<String>,
}

pub(super) struct Mount {
    pub(super) source: PathBuf,
    pub(super) target: String,
    pub(super) writable: bool,
}

impl Mount {
    pub(super) fn read_only(source: PathBuf, target: impl Into<String>) -> Self {
        Self {
            source,
            target: target.into(),
            writable: false,
        }
    }
}

impl Container {
    pub(super) fn spawn(&self, dir: &Scratch) -> Result<Process> {
        ensure_namespaces()?;
        let image = Image::called(&self.image)?;
        let name = unique("container");
        let root = dir.join(&name);
        fs::create_dir(&root)?;

        let hosts = format!("127.0.0.1 localhost {}\n", self.hosts.join(" "));
        let hosts = dir.write(&format!("{name}.hosts"), hosts)?;
        let mut own = vec![Mount::read_only(hosts, "/etc/hosts")];
        if let Some((name, path)) = image.program {
            own.push(Mount::read_only(path, format!("/opt/bin/{name}")));
        }

        let mut command = Command::new("unshare");
        command
            .env_clear()
            .env("PATH", "/opt/bin:/usr/bin:/bin")
            .env("HOME", "/")
            .envs(&self.env)
            .args(UNSHARE)
            .args([
                "sh",
                &format!("{ROOT}/tests/tests/deploy/compose/container.sh"),
            ])
            .arg(root);
        for mount in own.iter().chain(&self.mounts) {
            let mode = if mount.writable { "rw" } else { "ro" };
            command.arg(&mount.source).args([&mount.target, mode]);
        }
        command.arg("--").args(image.entry_point).args(&self.args);
        Process::spawn(&mut command, dir.join(format!("{name}.log")))
    }

    /// Runs it to its end.
    pub(super) async fn run(&self, dir: &Scratch) -> Result<Ran> {
        Ran::to_end(self.spawn(dir)?).await
    }
}

fn ensure_namespaces() -> Result<()> {
    let output = Command::new("unshare").args(UNSHARE).arg("true").output();
    let output = output.context("these tests need unshare, from util-linux")?;
    ensure!(
        output.status.success(),
        "these tests need the right to make user and mount namespaces, which Ubuntu gives with \
         `sysctl kernel.apparmor_restrict_unprivileged_userns=0` and Docker with --privileged: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}
