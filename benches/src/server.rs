//! A server as the load sees it: where to send requests, and whose CPU to count.

use crate::usage;
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{Method, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, upgrade::Upgraded};
use hyper_util::rt::TokioIo;
use informerd_tests::{Client, OrWait, accept, eventually, query::STREAM, wait_for};
use memchr::memmem::Finder;
use std::time::Duration;
use tokio_tungstenite::{WebSocketStream, tungstenite::protocol::Role};

const HIT: &str = "informerd; hit";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Apiserver,
    Informerd,
    /// The informerd binary that `--baseline` names.
    Baseline,
    Nginx,
}

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) kind: Kind,
    url: String,
    ca: String,
    token: String,
    client: Client,
    /// The first is the server itself.
    pids: Vec<u32>,
}

impl Server {
    pub(crate) fn new(kind: Kind, url: String, ca: String, token: &str, pids: Vec<u32>) -> Self {
        let client = connect(&url, &ca, token, false);
        Self {
            kind,
            url,
            ca,
            token: token.into(),
            client,
            pids,
        }
    }

    /// The same server, on new connections.
    pub(crate) fn reconnected(&self, http2: bool) -> Self {
        Self {
            client: connect(&self.url, &self.ca, &self.token, http2),
            ..self.clone()
        }
    }

    pub(crate) fn with_header(&self, name: &str, value: &str) -> Self {
        Self {
            client: self.client.with_header(name, value),
            ..self.clone()
        }
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// The CPU time that the server's processes have used so far.
    pub(crate) fn cpu(&self) -> Result<Duration> {
        self.pids.iter().map(|&pid| usage::cpu(pid)).sum()
    }

    pub(crate) fn memory(&self) -> Result<usage::Memory> {
        usage::Memory::of(self.pids[0])
    }

    /// Makes the peak of its memory count from now.
    pub(crate) fn forget_peak(&self) -> Result<()> {
        usage::Memory::forget_peak(self.pids[0])
    }

    /// The body of a successful answer, which from informerd must be a hit.
    pub(crate) async fn open(&self, path: &str) -> Result<Incoming> {
        let body = self.open_unless_refused(path).await?;
        body.with_context(|| format!("{:?} {path} was refused", self.kind))
            .or_wait()
    }

    /// Like [`Self::open`], but returns `None` for a 429 or a 503.
    pub(crate) async fn open_unless_refused(&self, path: &str) -> Result<Option<Incoming>> {
        let response = self.client.open(Method::GET, path, Bytes::new()).await?;
        if matches!(response.status().as_u16(), 429 | 503) {
            return Ok(None);
        }
        self.check(path, &response, 200)?;
        Ok(Some(response.into_body()))
    }

    /// Opens the watch at `path` as a browser would.
    pub(crate) async fn websocket(&self, path: &str) -> Result<WebSocketStream<TokioIo<Upgraded>>> {
        let client = self
            .client
            .with_header("connection", "Upgrade")
            .with_header("upgrade", "websocket")
            .with_header("origin", &self.url)
            .with_header("sec-websocket-version", "13")
            .with_header("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ==");
        let response = client.open(Method::GET, path, Bytes::new()).await?;
        self.check(path, &response, 101)?;
        let socket = TokioIo::new(hyper::upgrade::on(response).await?);
        Ok(WebSocketStream::from_raw_socket(socket, Role::Client, None).await)
    }

    /// Like [`Self::fetch`], for an answer that must not be a hit.
    pub(crate) async fn fetch_forwarded(&self, path: &str) -> Result<Bytes> {
        let response = self.client.open(Method::GET, path, Bytes::new()).await?;
        let cache = response.headers().get("cache-status");
        ensure!(
            response.status() == 200 && cache.is_none_or(|value| value != HIT),
            "{:?} {path}: {response:?}",
            self.kind
        );
        Ok(response.collect().await?.to_bytes())
    }

    fn check(&self, path: &str, response: &Response<Incoming>, expected: u16) -> Result<()> {
        let (kind, status) = (self.kind, response.status());
        ensure!(status != 500, "{kind:?} {path}: {status}");
        wait_for!(status == expected, "{kind:?} {path}: {status}");
        let cache = response.headers().get("cache-status");
        wait_for!(
            !matches!(kind, Kind::Informerd | Kind::Baseline)
                || cache.is_some_and(|value| value == HIT),
            "{kind:?} {path} was not a hit: {cache:?}"
        );
        Ok(())
    }

    pub(crate) async fn fetch(&self, path: &str) -> Result<Bytes> {
        Ok(self.open(path).await?.collect().await?.to_bytes())
    }

    /// Waits until it answers `path`, from a cache if it has one.
    pub(crate) async fn warm(&self, path: &str) -> Result<Bytes> {
        eventually("a hit", || self.fetch(path)).await
    }

    /// Returns only the length of the answer.
    pub(crate) async fn drain(&self, path: &str) -> Result<usize> {
        let (mut body, mut length) = (self.open(path).await?, 0);
        while let Some(frame) = body.frame().await {
            length += frame?.data_ref().map_or(0, Bytes::len);
        }
        Ok(length)
    }

    /// Hands a streaming list to `take` in chunks, and returns the watch that it goes on as.
    pub(crate) async fn stream(
        &self,
        collection: &str,
        mut take: impl FnMut(&[u8]),
    ) -> Result<Incoming> {
        const END: &str = "k8s.io/initial-events-end";
        let mut body = self.open(&format!("{collection}?{STREAM}")).await?;
        let (end, mut seam) = (Finder::new(END), Vec::new());
        loop {
            let chunk = next_chunk(&mut body).await?;
            take(&chunk);
            seam.extend(chunk.iter().take(END.len()));
            if end.find(&seam).or_else(|| end.find(&chunk)).is_some() {
                return Ok(body);
            }
            seam = chunk[chunk.len().saturating_sub(END.len())..].to_vec();
        }
    }
}

pub(crate) async fn next_chunk(watch: &mut Incoming) -> Result<Bytes> {
    let frame = watch.frame().await.context("a watch has ended")??;
    Ok(frame.into_data().unwrap_or_default())
}

fn connect(url: &str, ca: &str, token: &str, http2: bool) -> Client {
    let builder = Client::builder(url).trust(ca.into());
    let client = if http2 { builder.http2() } else { builder }.build();
    let client = client
        .expect("our own certificate is valid")
        .with_token(token);
    // The apiserver indents its JSON for curl and browsers.
    client
        .with_header("user-agent", "informerd-bench")
        .with_header("accept", accept::JSON)
}
