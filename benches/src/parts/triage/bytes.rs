//! The text that an assistant must read about a broken namespace on a real node.

use crate::report::{Figure, Report, number};
use anyhow::{Context, Result, anyhow, ensure};
use informerd_tests::{
    Informerd, Scratch, User, eventually,
    node::{Node, broken},
    source::Json,
    tool, with_timeout,
};
use serde_json::{Value, json};
use std::{path::Path, process::Stdio, thread};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    runtime,
};

/// Beside pods and Events, the kinds that the faults are in.
const KINDS: [(&str, &str); 6] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("v1", "Service"),
    ("v1", "PersistentVolumeClaim"),
];

/// On a thread of its own, since a node moves its thread into a network that has no route out.
pub(super) fn measure(report: &mut Report) -> Result<()> {
    let other = tool("kubernetes-mcp-server")?;
    let run = move || {
        runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(count(&other))
    };
    let Bytes {
        problems,
        inspect,
        pods,
        events,
        others,
    } = thread::spawn(run)
        .join()
        .map_err(|_| anyhow!("it has panicked"))??;
    let lists = pods + events + others;
    report.add(
        format!(
            "`problems` for {} faults, against kubernetes-mcp-server's lists: bytes",
            broken::FAULTS.len()
        ),
        Figure::ratio(problems, lists).at_most(0.1),
        format!(
            "{} against {} for pods, {} for Events and {} for workloads, Services and claims",
            number(problems),
            number(pods),
            number(events),
            number(others)
        ),
    );
    report.add(
        "The same, with one `inspect`",
        Figure::ratio(problems + inspect, lists).at_most(0.1),
        format!("{} more", number(inspect)),
    );
    Ok(())
}

struct Bytes {
    problems: f64,
    inspect: f64,
    pods: f64,
    events: f64,
    others: f64,
}

async fn count(other: &Path) -> Result<Bytes> {
    let node = Node::start_without_image().await?;
    let mut informerd = Informerd::builder(&node.control_plane).start().await?;
    informerd.prints_log = false;
    let namespace = node.break_namespace().await?;
    let (client, path) = (
        informerd.client(),
        format!("/informerd/problems?namespace={namespace}"),
    );
    eventually("every fault", || async {
        broken::check(&client.read(&path).await?)
    })
    .await?;

    let kubeconfig = node.control_plane.kubeconfig_file(User::Admin)?;
    let mut ours = Mcp::start(
        &Informerd::binary()?,
        &["mcp", "--server", informerd.url()],
        &kubeconfig,
    )
    .await?;
    let mut theirs = Mcp::start(other, &["--read-only"], &kubeconfig).await?;
    let within = json!({"namespace": namespace});
    let crashing = json!({"namespace": namespace, "type": "deployments", "name": "crashing"});
    let mut bytes = Bytes {
        problems: ours.length("problems", &within, "too-big").await?,
        inspect: ours.length("inspect", &crashing, "exited with 3").await?,
        pods: theirs
            .length("pods_list_in_namespace", &within, "too-big")
            .await?,
        events: theirs.length("events_list", &within, "lost-files").await?,
        others: 0.0,
    };
    for (version, kind) in KINDS {
        let list = json!({"namespace": namespace, "apiVersion": version, "kind": kind});
        bytes.others += theirs.length("resources_list", &list, kind).await?;
    }
    Ok(bytes)
}

/// An MCP server on stdio.
struct Mcp {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    last_id: u32,
    _home: Scratch,
}

impl Mcp {
    /// An empty environment names no other cluster, and no collector of telemetry.
    async fn start(program: &Path, args: &[&str], kubeconfig: &Path) -> Result<Self> {
        let (mut command, home) = (Command::new(program), Scratch::new()?);
        command
            .args(args)
            .env_clear()
            .env("HOME", home.path())
            .env("KUBECONFIG", kubeconfig);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let lines = BufReader::new(child.stdout.take().context("no stdout")?).lines();
        let mut this = Self {
            child,
            lines,
            last_id: 0,
            _home: home,
        };
        let client = json!({"name": "informerd-bench", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        this.call("initialize", hello).await?;
        this.send(json!({"method": "notifications/initialized"}))
            .await?;
        Ok(this)
    }

    async fn send(&mut self, mut message: Value) -> Result<()> {
        message["jsonrpc"] = json!("2.0");
        let stdin = self.child.stdin.as_mut().context("no stdin")?;
        Ok(stdin.write_all(format!("{message}\n").as_bytes()).await?)
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}))
            .await?;
        loop {
            let line = with_timeout(method, self.lines.next_line()).await??;
            let message: Value = serde_json::from_str(&line.context("the server has ended")?)?;
            if message["id"] == self.last_id {
                return Ok(message);
            }
        }
    }

    /// The bytes of a tool's text, which must have `expected` in it.
    async fn length(&mut self, tool: &str, arguments: &Value, expected: &str) -> Result<f64> {
        let answer = self
            .call("tools/call", json!({"name": tool, "arguments": arguments}))
            .await?;
        let result = &answer["result"];
        let text = String::from_iter(result["content"].items().iter().map(|it| it["text"].text()));
        ensure!(
            result["isError"] != true && text.contains(expected),
            "{tool}: {answer}"
        );
        Ok(text.len() as f64)
    }
}
