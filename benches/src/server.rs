//! A server as the load sees it: where to send requests, and whose CPU to count.

use crate::{answers::Answer, usage};
use anyhow::{Result, ensure};
use bytes::Bytes;
use http::Method;
use http_body_util::BodyExt;
use informerd_tests::{Client, patiently};
use std::time::Duration;

/// A list's version may gain a digit during the run.
const LENGTH_TOLERANCE: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Apiserver,
    Informerd,
    Nginx,
}

/// A value for each of the apiserver, informerd and nginx, in that order.
pub(crate) type Each<T> = [T; 3];

pub(crate) struct Server {
    pub(crate) kind: Kind,
    client: Client,
    pids: Vec<u32>,
}

impl Server {
    pub(crate) fn new(kind: Kind, client: &Client, pids: Vec<u32>) -> Self {
        // The apiserver indents its JSON for curl and browsers.
        let client = client.with_header("user-agent", "informerd-bench");
        let client = client.with_header("accept", "application/json");
        Self { kind, client, pids }
    }

    /// The CPU time that its processes have used so far.
    pub(crate) fn cpu(&self) -> Result<Duration> {
        self.pids.iter().map(|&pid| usage::cpu(pid)).sum()
    }

    /// The body of a successful answer, which from informerd must be a hit.
    pub(crate) async fn fetch(&self, path: &str) -> Result<Bytes> {
        let response = self.client.get(path).await?.success()?;
        Ok(match self.kind {
            Kind::Informerd => response.hit()?.body,
            Kind::Apiserver | Kind::Nginx => response.body,
        })
    }

    /// Asks for `answer` again, and checks as much of it as can be without keeping the body.
    pub(crate) async fn repeat(&self, answer: &Answer) -> Result<()> {
        let kind = self.kind;
        let path = match kind {
            Kind::Apiserver | Kind::Informerd => &answer.path,
            Kind::Nginx => &answer.file,
        };
        let response = self.client.open(Method::GET, path, Bytes::new()).await?;
        let (head, mut body) = response.into_parts();
        ensure!(head.status == 200, "{kind:?} {path}: {}", head.status);
        let cache = head.headers.get("cache-status");
        ensure!(
            kind != Kind::Informerd || cache.is_some_and(|value| value == "informerd; hit"),
            "{path} was not a hit: {cache:?}"
        );

        let count = async {
            let mut bytes = 0;
            while let Some(frame) = body.frame().await {
                bytes += frame?.data_ref().map_or(0, Bytes::len);
            }
            anyhow::Ok(bytes)
        };
        let bytes = patiently(path, count).await??;
        ensure!(
            bytes.abs_diff(answer.bytes) <= LENGTH_TOLERANCE,
            "{kind:?} {path}: {bytes} bytes, not {}",
            answer.bytes
        );
        Ok(())
    }
}
