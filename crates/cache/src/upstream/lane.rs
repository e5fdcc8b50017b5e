use super::{Body, Error, PATIENCE, Sender, Stream, Upstream};
use http::{HeaderMap, Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use informerd_wire::{Document, Encoding, Malformed, Status, query::Parameters};
use std::{sync::Arc, time::Duration};
use tokio::time::timeout;

/// That of informerd's own requests.
pub const USER_AGENT: &str = concat!("informerd/", env!("CARGO_PKG_VERSION"));

/// The apiserver allows a connection 100 streams, and each lane's watch holds one for good.
const LANES_PER_CONNECTION: usize = 32;

/// Far above what etcd stores, even with every byte escaped.
pub(super) const LARGEST_DOCUMENT: usize = 64 << 20;

const UNKNOWN_ENCODING: Malformed = Malformed("neither JSON nor protobuf");

/// A share of an HTTP/2 connection, for informerd's own reads.
#[derive(Clone)]
pub(crate) struct Lane {
    upstream: Upstream,
    connection: Arc<usize>,
}

/// A whole response.
pub(crate) struct Fetched {
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

impl Fetched {
    pub(crate) const TOO_LARGE: Malformed = Malformed("a response larger than any object");

    async fn new(response: Response<Incoming>) -> Result<Self, Error> {
        let (head, body) = response.into_parts();
        Ok(Self {
            headers: head.headers,
            body: collect(body).await?,
        })
    }

    pub(crate) fn document(&self) -> Result<Document<'_>, Malformed> {
        Document::parse(encoding(&self.headers).ok_or(UNKNOWN_ENCODING)?, &self.body)
    }
}

impl Lane {
    pub(crate) fn new(upstream: &Upstream) -> Self {
        let mut lanes = upstream.0.lanes.lock();
        let has_room = |it: &Arc<usize>| Arc::strong_count(it) <= LANES_PER_CONNECTION;
        let index = lanes.iter().position(has_room).unwrap_or(lanes.len());
        if index == lanes.len() {
            lanes.push(Arc::new(index));
        }
        Self {
            upstream: upstream.clone(),
            connection: lanes[index].clone(),
        }
    }

    pub(crate) async fn fetch(&self, url: &str, accept: &str) -> Result<Fetched, Error> {
        Fetched::new(self.get(url, accept).await?).await
    }

    /// Opens a watch with bookmarks, which upstream ends after `duration`.
    pub(crate) async fn watch(
        &self,
        path: &str,
        mut query: Parameters<'_>,
        accept: &str,
        duration: Duration,
    ) -> Result<Stream, Error> {
        query.set("watch", true);
        query.set("allowWatchBookmarks", true);
        query.set("timeoutSeconds", duration.as_secs());
        let response = self.get(&query.url(path), accept).await?;
        let encoding = encoding(response.headers()).ok_or(UNKNOWN_ENCODING)?;
        Ok(Stream::new(
            response,
            encoding,
            duration,
            self.upstream.clone(),
        ))
    }

    async fn get(&self, url: &str, accept: &str) -> Result<Response<Incoming>, Error> {
        let request = Request::get(url)
            .header(header::ACCEPT, accept)
            .header(header::USER_AGENT, USER_AGENT)
            // Upstream may be another informerd, which must not answer from a doubtful cache.
            .header(header::CACHE_CONTROL, "no-cache")
            .body(Body::default())
            .map_err(|_| Malformed("a name that can't be part of a URL"))?;
        let session = self.upstream.session();
        let feeding = || {
            session.credentials.own.connector.feeding(
                self.upstream.0.max_staleness,
                self.upstream.0.runtime.clone(),
            )
        };
        let client = session
            .feeding
            .lock()
            .entry(*self.connection)
            .or_insert_with(feeding)
            .clone();
        let response = self
            .upstream
            .send(&session, &client, request, Sender::Informerd)
            .await;
        success(response.inspect_err(|_| self.upstream.distrust_idle_connections())?).await
    }
}

/// Makes an error of a response that is one.
pub async fn success(response: Response<Incoming>) -> Result<Response<Incoming>, Error> {
    match response.status().is_success() {
        true => Ok(response),
        false => Err(Error::Status(failure(response).await)),
    }
}

/// The encoding of the body that has these headers.
pub fn encoding(headers: &HeaderMap) -> Option<Encoding> {
    let content_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|it| it.to_str().ok());
    content_type.and_then(Encoding::of)
}

/// Reads a body that is one document, and no list of any length.
pub async fn collect(mut incoming: Incoming) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(frame) = timeout(PATIENCE, incoming.frame()).await? {
        body.extend_from_slice(&frame?.into_data().unwrap_or_default());
        if body.len() > LARGEST_DOCUMENT {
            return Err(Fetched::TOO_LARGE.into());
        }
    }
    Ok(body)
}

async fn failure(response: Response<Incoming>) -> Status {
    let code = response.status();
    let retry_after = response.headers().get(header::RETRY_AFTER);
    let retry_after = retry_after.and_then(|it| it.to_str().ok()?.parse().ok());
    let body = Fetched::new(response).await.ok();
    let message = body.and_then(|body| Some(Status::read(&body.document().ok()?)?.message));
    let message = message.unwrap_or(code.canonical_reason().unwrap_or_default().to_owned());
    let status = Status::new(code.as_u16(), "", message);
    retry_after.into_iter().fold(status, Status::retry_after)
}
