//! Two clients of `informerd mcp`: the protocol's own inspector, and one that stays connected.

use crate::support::{Printed, Shell};
use anyhow::{Context, Result, ensure};
use informerd_tests::{Informerd, tool, with_timeout};
use serde_json::{Value, json};
use std::process::Stdio;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

/// Runs the inspector with `args`, which have spaces between them, and gives its result.
pub(super) async fn inspector(shell: &Shell, args: &str) -> Result<Value> {
    let mut command = shell.command(tool("mcp-inspector")?);
    // It gives a server only the variables that it is told to.
    let variables = command.get_envs().filter_map(|(name, value)| {
        Some([
            "-e".into(),
            format!("{}={}", name.to_str()?, value?.to_str()?),
        ])
    });
    let variables = Vec::from_iter(variables.flatten());
    command.env("PATH", std::env::var("PATH")?);
    command.args(["node_modules/.bin/mcp-inspector", "--cli"]);
    command.arg(Informerd::binary()?).arg("mcp");
    command.args(variables).args(args.split_whitespace());
    Printed::by(command).await?.json()
}

pub(super) struct Session {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    id: u64,
}

impl Session {
    pub(super) async fn start(shell: &Shell) -> Result<Self> {
        Self::after(shell, &[]).await
    }

    /// `args` come before `mcp`.
    pub(super) async fn after(shell: &Shell, args: &[&str]) -> Result<Self> {
        let mut command = Command::from(shell.command(Informerd::binary()?));
        command.args(args);
        command
            .arg("mcp")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn()?;
        let lines = BufReader::new(child.stdout.take().context("it is piped")?).lines();
        let mut session = Self {
            child,
            lines,
            id: 0,
        };
        let client = json!({"name": "test", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        session.request("initialize", hello).await?;
        session
            .send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
            .await?;
        Ok(session)
    }

    /// The text of a call that has succeeded.
    pub(super) async fn ask(&mut self, tool: &str, arguments: Value) -> Result<String> {
        text(&self.call(tool, arguments).await?)
    }

    /// The text of a tool error, which must have `cause`.
    pub(super) async fn refused(
        &mut self,
        tool: &str,
        arguments: Value,
        cause: &str,
    ) -> Result<String> {
        let result = self.call(tool, arguments).await?;
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        ensure!(
            result["isError"] == true && text.contains(cause),
            "expected {cause:?}, found {result:#}"
        );
        Ok(text.to_owned())
    }

    /// Closes its stdin, at which it must end and print no more.
    pub(super) async fn end(mut self) -> Result<()> {
        let status = with_timeout("mcp to end", self.child.wait()).await??;
        ensure!(
            status.success() && self.lines.next_line().await?.is_none(),
            "{status}"
        );
        Ok(())
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
            .await
    }

    /// Fails if the next line is anything but the response.
    async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.id += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.id, "method": method, "params": params}))
            .await?;
        let line = with_timeout(method, self.lines.next_line()).await??;
        let mut response: Value = serde_json::from_str(&line.context("it has ended")?)?;
        ensure!(
            response["id"] == self.id && response["result"].is_object(),
            "{response:#}"
        );
        Ok(response["result"].take())
    }

    async fn send(&mut self, message: Value) -> Result<()> {
        let stdin = self.child.stdin.as_mut().context("it is piped")?;
        Ok(stdin.write_all(format!("{message}\n").as_bytes()).await?)
    }
}

/// The text of a result that is no error.
pub(super) fn text(result: &Value) -> Result<String> {
    let text = result["content"][0]["text"].as_str();
    let text = text.filter(|_| result["isError"] == false);
    Ok(text.with_context(|| format!("{result:#}"))?.to_owned())
}
