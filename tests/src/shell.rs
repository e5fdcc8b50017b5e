//! A terminal in a folder that has deploy/ in it, and nothing of the developer's.

use crate::{
    ControlPlane, Informerd, Process, Ran, Scratch, User,
    source::{self, ROOT},
    tool, unique,
};
use anyhow::{Context, Result, ensure};
use std::{env, fs, os::unix::fs::symlink, process::Command};

pub struct Shell {
    pub dir: Scratch,
}

impl Shell {
    pub fn new() -> Result<Self> {
        let dir = Scratch::new()?;
        symlink(format!("{ROOT}/deploy"), dir.join("deploy"))?;
        fs::create_dir(dir.join("bin"))?;
        symlink(Informerd::binary()?, dir.join("bin/informerd"))?;
        for name in ["kubectl", "helm", "promtool", "docker-compose"] {
            symlink(tool(name)?, dir.join("bin").join(name))?;
        }
        Ok(Self { dir })
    }

    /// With an administrator's kubeconfig.
    pub fn of_admin(control_plane: &ControlPlane) -> Result<Self> {
        let shell = Self::new()?;
        let kubeconfig = control_plane.kubeconfig_file(User::Admin)?;
        fs::rename(kubeconfig, shell.dir.join("kubeconfig"))?;
        Ok(shell)
    }

    /// Starts a script, which runs up to its first failure.
    pub fn spawn(&self, script: &str) -> Result<Process> {
        let path = format!("{}:{}", self.dir.join("bin").display(), env::var("PATH")?);
        let mut command = Command::new("bash");
        command
            .current_dir(self.dir.join("."))
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.dir.join("home"))
            .env("KUBECONFIG", self.dir.join("kubeconfig"))
            .args(["-euc", script]);
        Process::spawn(&mut command, self.dir.join(unique("log")))
    }

    /// Runs one to its end.
    pub async fn attempt(&self, script: &str) -> Result<Ran> {
        Ran::to_end(self.spawn(script)?).await
    }

    /// Runs one that must succeed, and returns what it printed.
    pub async fn run(&self, script: &str) -> Result<String> {
        let ran = self.attempt(script).await?.said(0, "");
        Ok(ran.with_context(|| script.to_owned())?.output)
    }

    /// Runs the commands under a heading of a page.
    pub async fn follow(&self, page: &str, heading: &str) -> Result<()> {
        let script = source::blocks(page, heading, "sh")?.concat();
        ensure!(!script.is_empty(), "no commands under {heading}");
        let output = self.run(&script).await?;
        // Helm's informers sometimes log a warning when Helm itself stops them.
        let mut lines = output.lines().filter(|it| !it.contains(" reflector.go:"));
        ensure!(!lines.any(|it| it.contains("Warning")), "{output}");
        Ok(())
    }
}
