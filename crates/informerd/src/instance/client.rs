//! Requests to one cluster of an instance.

use super::{
    connection::Connection,
    explain::{FOREIGN, explain},
};
use crate::terminal::remark;
use anyhow::{Context, Result, anyhow, ensure};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::{HeaderMap, Method, Request, Response, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Bytes, Incoming};
use informerd_server::{AT_PATH, answer::InCluster};
use informerd_upstream::{
    Body, Error, Fetched, USER_AGENT,
    discovery::{self, ApiResource, Fetch},
    success,
};
use informerd_wire::{Encoding, Malformed};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use std::{future::ready, io, mem, time::Duration};
use tokio::time::{sleep, timeout};
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    io::StreamReader,
};

/// A list is read whole, since its table can't be laid out before its last row.
const MAX_LIST_BYTES: usize = u32::MAX as usize;
const MAX_EVENT_BYTES: usize = 64 << 20;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const MIN_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct Client {
    pub(super) connection: Connection,
    /// `/clusters/NAME` unless the cluster is at the root of the connection, and then any moment.
    pub(super) prefix: String,
    /// The name of the context, under `--contexts`.
    pub(crate) cluster: Option<String>,
    /// The name of the context, where it has one and that is known.
    pub(crate) context: Option<String>,
    /// The namespace of the context.
    pub(crate) namespace: String,
    pub(super) timeout: Duration,
}

impl Client {
    /// The same cluster as it was at `time`.
    pub(crate) fn at(mut self, time: Timestamp) -> Result<Self> {
        ensure!(
            !self.is_past(),
            "{} is a past moment already, as within `informerd at`",
            self.connection
        );
        self.prefix += &format!("{AT_PATH}{time}");
        Ok(self)
    }

    pub(crate) fn is_past(&self) -> bool {
        format!("{}{}", self.connection, self.prefix).contains(AT_PATH)
    }

    /// Asks for one of informerd's own pages.
    pub(crate) async fn page<T: DeserializeOwned>(&self, method: Method, url: &str) -> Result<T> {
        self.try_page(method, url)
            .await
            .map_err(|it| self.explain(it))
    }

    pub(super) async fn try_page<T: DeserializeOwned>(
        &self,
        method: Method,
        url: &str,
    ) -> Result<T, Error> {
        let response = self.send(&method, url, Encoding::Json.media_type(), false);
        let body = match response.await {
            Err(error) if is_foreign(&error) => return Err(FOREIGN),
            response => read_body(response?).await?,
        };
        serde_json::from_slice(&body).map_err(|_| FOREIGN)
    }

    /// The types that the cluster serves.
    pub(crate) async fn catalog(&self) -> Result<Vec<ApiResource>> {
        discovery::catalog(self)
            .await
            .map_err(|it| self.explain(it))
    }

    /// Reads a collection. `is_query` says that only a cache can answer.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        url: &str,
        accept: &str,
        is_query: bool,
    ) -> Result<T> {
        let response = self.open(url, accept, is_query).await?;
        let body = read_body(response).await.map_err(|it| self.explain(it))?;
        serde_json::from_slice(&body).context("the list can't be read")
    }

    /// Reads a text of any length, and keeps its last `most` bytes.
    pub(crate) async fn tail(&self, url: &str, most: usize) -> Result<Vec<u8>> {
        let mut chunks = self.open(url, "*/*", false).await?.into_data_stream();
        let mut tail = Vec::new();
        while let Some(chunk) = chunks.next().await {
            tail.extend(chunk.map_err(|it| self.explain(it.into()))?);
            tail.drain(..tail.len().saturating_sub(most));
        }
        Ok(tail)
    }

    /// Opens a watch, and gives its lines until the stream ends or breaks.
    pub(crate) async fn watch(
        &self,
        url: &str,
        accept: &str,
        is_query: bool,
    ) -> Result<impl Stream<Item = Result<String>> + use<>> {
        let response = within(self.timeout, self.open(url, accept, is_query)).await?;
        Ok(lines(response).filter_map(|line| ready(line.transpose())))
    }

    /// Opens one of informerd's own streams, and waits for an instance that is away. If the stream
    /// breaks, its last line is `None`.
    pub(crate) async fn follow(
        &self,
        url: &str,
    ) -> Result<impl Stream<Item = Result<Option<String>>> + use<>> {
        let mut is_waiting = false;
        loop {
            let response = self.send(&Method::GET, url, Encoding::Json.media_type(), false);
            let error = match timeout(self.timeout, response)
                .await
                .unwrap_or(Err(Error::Timeout))
            {
                Ok(response) => return Ok(lines(response)),
                Err(error) => error,
            };
            let is_away = matches!(error, Error::Connect(_) | Error::Broken(_) | Error::Timeout)
                || matches!(error.code(), Some(502..=504));
            if !is_away {
                return Err(self.explain(error));
            }
            if !mem::replace(&mut is_waiting, true) {
                remark(format_args!(
                    "waiting: {}{}",
                    self.with(()).prefix(),
                    self.explain(error)
                ));
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Sends another program's request to `url`, and gives whatever the instance answers.
    pub(crate) async fn pass(
        &self,
        url: &str,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>> {
        *request.uri_mut() = format!("{}{url}", self.prefix).parse()?;
        let response = self.connection.send(request).await;
        response.map_err(|it| self.explain(it))
    }

    /// The moment that its answers are about.
    pub(crate) fn now(&self) -> Timestamp {
        let url = format!("{}{}", self.connection, self.prefix);
        let past = url.split_once(AT_PATH).and_then(|it| it.1.parse().ok());
        past.unwrap_or_else(Timestamp::now)
    }

    /// A value from this cluster.
    pub(crate) fn with<T>(&self, value: T) -> InCluster<T> {
        let cluster = self.cluster.clone();
        InCluster { cluster, value }
    }

    pub(super) fn explain(&self, error: Error) -> anyhow::Error {
        explain(error, &self.connection)
    }

    async fn open(&self, url: &str, accept: &str, is_query: bool) -> Result<Response<Incoming>> {
        let response = self.send(&Method::GET, url, accept, true).await;
        let response = response.map_err(|it| self.explain(it))?;
        // An older instance forwards the parameters that it doesn't know, and they are ignored.
        if is_query && cache_status(response.headers()) != Some("hit") {
            return Err(anyhow!(
                "the informerd at {} is too old for --where, --sort-by and --count-by",
                self.connection
            ));
        }
        for warning in response.headers().get_all(header::WARNING) {
            let warning = String::from_utf8_lossy(warning.as_bytes());
            let text = warning.split_once('"').map_or(&*warning, |(_, text)| text);
            let text = text.strip_suffix('"').unwrap_or(text).replace("\\\"", "\"");
            let text = text.replace(r"\\", r"\");
            remark(format_args!("warning: {}{text}", self.with(()).prefix()));
        }
        Ok(response)
    }

    /// Sends a request again for as long as the answer is 429, as it is while a cache is filled.
    async fn send(
        &self,
        method: &Method,
        url: &str,
        accept: &str,
        needs_mark: bool,
    ) -> Result<Response<Incoming>, Error> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{url}", self.prefix))
            .header(header::ACCEPT, accept)
            .header(header::USER_AGENT, USER_AGENT)
            .body(Body::default())
            .map_err(|_| Error::Connect("the URL is too long".into()))?;
        let mut last_cause = String::new();
        loop {
            let response = self.connection.send(request.clone()).await?;
            let lacks_mark = needs_mark && cache_status(response.headers()).is_none();
            let error = match success(response).await {
                // An apiserver would ignore `where`, and its whole list would pass for the matches.
                Ok(_) if lacks_mark => return Err(FOREIGN),
                Ok(response) => return Ok(response),
                Err(error) if lacks_mark && self.is_past() && is_foreign(&error) => {
                    return Err(FOREIGN);
                }
                Err(error) => error,
            };
            match &error {
                Error::Status(status) if status.code == 429 && status.message == last_cause => {}
                Error::Status(status) if status.code == 429 => {
                    last_cause.clone_from(&status.message);
                    remark(format_args!(
                        "waiting: {}{last_cause}",
                        self.with(()).prefix()
                    ));
                }
                _ => return Err(error),
            }
            sleep(error.retry_after().max(MIN_PAUSE)).await;
        }
    }
}

impl Fetch for Client {
    async fn fetch(&self, url: &str, accept: &str) -> Result<Fetched, Error> {
        let (head, body) = self
            .send(&Method::GET, url, accept, true)
            .await?
            .into_parts();
        Ok(Fetched {
            headers: head.headers,
            body: informerd_upstream::collect(body).await?,
        })
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    answer: impl Future<Output = Result<T>>,
) -> Result<T> {
    let limit_text = humantime::format_duration(limit);
    let late = |_| anyhow!("gave up after {limit_text}; --request-timeout sets that time");
    timeout(limit, answer).await.map_err(late)?
}

/// `None` stands for a broken connection, after which there are no more lines.
fn lines(response: Response<Incoming>) -> impl Stream<Item = Result<Option<String>>> {
    let bytes = response.into_data_stream().map_err(io::Error::other);
    let codec = LinesCodec::new_with_max_length(MAX_EVENT_BYTES);
    FramedRead::new(StreamReader::new(bytes), codec).map(|line| match line {
        Err(LinesCodecError::Io(_)) => Ok(None),
        line => Ok(Some(line?)),
    })
}

/// An apiserver refuses the paths under `/informerd/` too, but without informerd's name.
fn is_foreign(error: &Error) -> bool {
    matches!(error, Error::Status(it) if matches!(it.code, 403 | 404) && !it.message.starts_with("informerd:"))
}

/// What the nearest informerd says of an answer. Each cache on the way adds itself to the header.
fn cache_status(headers: &HeaderMap) -> Option<&str> {
    let values = headers.get_all("cache-status").iter();
    let entries = values
        .filter_map(|it| it.to_str().ok())
        .flat_map(|it| it.split(','));
    entries
        .filter_map(|it| it.trim().strip_prefix("informerd; "))
        .next_back()
}

async fn read_body(response: Response<Incoming>) -> Result<Bytes, Error> {
    match Limited::new(response.into_body(), MAX_LIST_BYTES)
        .collect()
        .await
    {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) => Err(match error.downcast::<hyper::Error>() {
            Ok(error) => (*error).into(),
            Err(_) => Malformed("more than 4 GiB").into(),
        }),
    }
}
