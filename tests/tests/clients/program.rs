//! Running command lines by a target.

use crate::target::Target;
use anyhow::{Context, Result, ensure};
use informerd_tests::{OrWait, eventually, tool, unique, wait_for, with_timeout};
use std::{
    env,
    fs::{self, File},
    path::PathBuf,
    process::{Command, Stdio},
};
use tokio::{io::AsyncWriteExt, process::Child};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/fixtures");

/// A program that has been started. Dropping it kills it and records nothing.
pub(crate) struct Running<'a> {
    target: &'a Target,
    line: String,
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Target {
    /// A program from `scripts/tools`, to be run among the fixtures. It sees nothing of the
    /// developer's, least of all the way to a real cluster.
    pub(crate) fn command(&self, program: &str) -> Result<Command> {
        let mut command = Command::new(tool(program)?);
        command
            .current_dir(FIXTURES)
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap_or_default())
            // These programs are short-lived, and spend much of their start collecting garbage.
            .env("GOGC", "400")
            .env("HOME", self.dir.join("home"))
            .env("KUBECONFIG", self.kubeconfig());
        Ok(command)
    }

    /// Starts `[NAME=VALUE]... PROGRAM [ARGUMENT]...`, split at spaces. The target's namespace
    /// takes the place of `$NS`, and is the default of kubectl and helm.
    pub(crate) fn start(&self, line: &str) -> Result<Running<'_>> {
        let expanded = line.replace("$NS", &self.namespace);
        let words: Vec<_> = expanded.split_whitespace().collect();
        let variables: Vec<_> = words.iter().map_while(|w| w.split_once('=')).collect();
        let words = &words[variables.len()..];
        let (&program, arguments) = words.split_first().context("no program")?;

        let mut command = self.command(program)?;
        if matches!(program, "kubectl" | "helm") {
            command.args(["--namespace", &self.namespace]);
        }
        let stdout = self.dir.join(unique("stdout"));
        let stderr = self.dir.join(unique("stderr"));
        let child = tokio::process::Command::from(command)
            .envs(variables)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(File::create(&stdout)?)
            .stderr(File::create(&stderr)?)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Running {
            target: self,
            line: line.to_owned(),
            child,
            stdout,
            stderr,
        })
    }

    /// Runs a line that must succeed, and returns what it printed.
    pub(crate) async fn run(&self, line: &str) -> Result<String> {
        self.start(line)?.exits(0).await
    }

    /// Runs a line that must succeed and print `text`.
    pub(crate) async fn prints(&self, line: &str, text: &str) -> Result<()> {
        holds(line, &self.run(line).await?, text)
    }

    /// Runs a line that must exit with 1 and print `text`.
    pub(crate) async fn fails(&self, line: &str, text: &str) -> Result<()> {
        holds(line, &self.start(line)?.exits(1).await?, text)
    }
}

impl Running<'_> {
    /// Waits until `text` is on its stdout or stderr.
    pub(crate) async fn printed(&self, text: &str) -> Result<()> {
        let found = || async { holds(&self.line, &self.output()?, text).or_wait() };
        eventually("output", found).await
    }

    /// Waits until its stdout has at least `count` whole lines, and returns them all.
    pub(crate) async fn lines(&self, count: usize) -> Result<String> {
        eventually(&format!("{count} lines from `{}`", self.line), || async {
            let stdout = fs::read_to_string(&self.stdout)?;
            let enough = stdout.ends_with('\n') && stdout.lines().count() >= count;
            wait_for!(enough, "it printed:\n{}", self.output()?);
            Ok(stdout)
        })
        .await
    }

    pub(crate) async fn type_in(&mut self, text: &str) -> Result<()> {
        let stdin = self.child.stdin.as_mut().context("stdin is closed")?;
        Ok(stdin.write_all(text.as_bytes()).await?)
    }

    /// Closes its stdin, expects it to exit with `code`, and records and returns its output.
    pub(crate) async fn exits(mut self, code: i32) -> Result<String> {
        let status = with_timeout(&self.line, self.child.wait()).await;
        let (line, output) = (&self.line, self.output()?);
        let status = status.with_context(|| output.clone())??;
        ensure!(status.code() == Some(code), "`{line}`: {status}\n{output}");
        self.target.transcript.record(line, &output);
        Ok(output)
    }

    /// Ends a program that would run forever, and records its output.
    pub(crate) async fn stop(mut self) -> Result<()> {
        let (line, output) = (&self.line, self.output()?);
        ensure!(self.child.try_wait()?.is_none(), "`{line}` quit:\n{output}");
        self.target.transcript.record(line, &output);
        Ok(self.child.kill().await?)
    }

    fn output(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.stdout)? + &fs::read_to_string(&self.stderr)?)
    }
}

fn holds(line: &str, output: &str, text: &str) -> Result<()> {
    ensure!(
        output.contains(text),
        "no {text:?} from `{line}`:\n{output}"
    );
    Ok(())
}
