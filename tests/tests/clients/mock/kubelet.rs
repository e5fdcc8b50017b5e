//! A kubelet with one pod, `web`, which answers whatever it is sent in capitals.

use super::spdy::{Connection, Frame};
use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::stream;
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use informerd_tests::{
    ControlPlane, samples,
    server::{Body, Server, body},
    unique,
};
use serde_json::json;
use std::{
    future::ready,
    sync::{Arc, Mutex},
};
use tokio::sync::mpsc::{self, UnboundedSender};

/// The code that a command exits with when its stdin closes.
pub(crate) const EXIT_CODE: i32 = 7;

/// The way to the newest reader of the pod's log.
type Log = Arc<Mutex<Option<UnboundedSender<Bytes>>>>;

pub(crate) struct Kubelet {
    /// The new namespace that holds the pod.
    pub(crate) namespace: String,
    log: Log,
    _server: Server,
}

impl Kubelet {
    /// Starts it, and registers its node and its pod.
    pub(crate) async fn start(control_plane: &ControlPlane) -> Result<Self> {
        let log = Log::default();
        let shared = log.clone();
        let answer = move |request| ready(answer(request, &shared).map_err(Into::into));
        let server = Server::start(answer).await?;

        let admin = control_plane.admin();
        let (name, namespace) = (unique("mock"), samples::namespace(&admin).await?);
        let node = json!({
            "metadata": {"name": name},
            "status": {
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": server.port}},
            },
        });
        admin.create("/api/v1/nodes", &node).await?;
        let mut pod = samples::pod("web", json!({}));
        pod["spec"]["nodeName"] = name.into();
        pod["spec"]["containers"][0]["stdin"] = true.into();
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        admin.create(&pods, &pod).await?;
        let running = json!({"status": {"phase": "Running"}});
        admin.patch(&format!("{pods}/web/status"), &running).await?;
        Ok(Self {
            namespace,
            log,
            _server: server,
        })
    }

    /// Adds to the log, which starts with the line `started` for each reader.
    pub(crate) fn log(&self, line: &'static str) -> Result<()> {
        let reader = self.log.lock().expect("no holder panics");
        Ok(reader
            .as_ref()
            .context("no one reads the log")?
            .send(line.into())?)
    }

    pub(crate) fn end_log(&self) {
        self.log.lock().expect("no holder panics").take();
    }
}

fn answer(request: Request<Incoming>, log: &Log) -> http::Result<Response<Body>> {
    let upgrade = |protocol| {
        Response::builder()
            .status(101)
            .header("connection", "Upgrade")
            .header("upgrade", "SPDY/3.1")
            .header("x-stream-protocol-version", protocol)
            .body(body(""))
    };
    match request.uri().path().split('/').nth(1) {
        Some("containerLogs") => Ok(Response::new(follow(log))),
        Some("exec" | "attach") => {
            tokio::spawn(async {
                command(Connection::new(hyper::upgrade::on(request).await?)).await
            });
            upgrade("v4.channel.k8s.io")
        }
        Some("portForward") => {
            tokio::spawn(async { port(Connection::new(hyper::upgrade::on(request).await?)).await });
            upgrade("portforward.k8s.io")
        }
        _ => Response::builder().status(404).body(body("")),
    }
}

fn follow(log: &Log) -> Body {
    let (sender, mut lines) = mpsc::unbounded_channel();
    sender
        .send("started\n".into())
        .expect("the receiver is here");
    *log.lock().expect("no holder panics") = Some(sender);
    let lines = stream::poll_fn(move |context| lines.poll_recv(context));
    let frames = futures_util::StreamExt::map(lines, |line| Ok(hyper::body::Frame::data(line)));
    StreamBody::new(frames).boxed_unsync()
}

/// Serves `exec -i` and `attach -i`.
async fn command(mut connection: Connection) -> Result<()> {
    let [result, stdin, stdout, stderr] = streams(&mut connection).await?;
    shout(&mut connection, stdin, stdout).await?;
    connection.send(stderr, b"stdin closed\n").await?;
    let status = json!({
        "status": "Failure",
        "reason": "NonZeroExitCode",
        "details": {"causes": [{"reason": "ExitCode", "message": EXIT_CODE.to_string()}]},
    });
    connection
        .send(result, status.to_string().as_bytes())
        .await?;
    close(connection, &[stdout, stderr, result]).await
}

/// Serves one connection to a forwarded port.
async fn port(mut connection: Connection) -> Result<()> {
    let [errors, data] = streams(&mut connection).await?;
    shout(&mut connection, data, data).await?;
    close(connection, &[data, errors]).await
}

async fn streams<const N: usize>(connection: &mut Connection) -> Result<[u32; N]> {
    let mut streams = Vec::new();
    while streams.len() < N {
        if let Frame::Opened(stream) = connection.next().await? {
            streams.push(stream);
        }
    }
    Ok(streams[..].try_into()?)
}

async fn shout(connection: &mut Connection, input: u32, output: u32) -> Result<()> {
    loop {
        if let Frame::Data {
            stream,
            bytes,
            last,
        } = connection.next().await?
            && stream == input
        {
            if !bytes.is_empty() {
                connection.send(output, &bytes.to_ascii_uppercase()).await?;
            }
            if last {
                return Ok(());
            }
        }
    }
}

/// Leaves hanging up to the client, since a reset could overtake the last frames.
async fn close(mut connection: Connection, streams: &[u32]) -> Result<()> {
    for &stream in streams {
        connection.finish(stream).await?;
    }
    while connection.next().await.is_ok() {}
    Ok(())
}
