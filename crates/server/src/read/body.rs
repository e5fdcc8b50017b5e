//! From chunks of compact bytes to a response: indented, compressed and streamed as they are read.

use super::{
    chunk::{self, CHUNK, MAX_CHUNK},
    gzip::{GzipCache, MAX_TEXT_SIZE},
};
use crate::request::Response;
use axum::body::Body;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::{HeaderValue, StatusCode, header};
use informerd_cacher::Revoked;
use informerd_store::{Object, Reservation};
use informerd_task::YieldBudget;
use informerd_wire::{Encoding, Status, accept::ErrorForm, pretty::Indenter};
use std::{convert::Infallible, iter, mem, sync::Arc};

/// The apiserver compresses only a body that is larger than this: see its
/// `pkg/endpoints/handlers/responsewriters/writers.go`.
const GZIP_THRESHOLD: usize = 128 << 10;

/// The chunks of one response that HTTP and TLS may hold at once.
const IN_FLIGHT_BYTES: usize = 448 << 10;

/// An empty chunk stands for work without a result yet, after which the task may yield.
type Chunk = Result<Bytes, Revoked>;
type Chunks = Box<dyn Iterator<Item = Chunk> + Send>;

#[derive(Clone)]
pub(super) struct BodyEncoder {
    pub(super) encoding: Encoding,
    pub(super) pretty: bool,
    /// `None` if the client gets no gzip.
    pub(super) gzip: Option<Arc<GzipCache>>,
}

impl BodyEncoder {
    /// The most memory that it takes to send `count` objects of up to `largest` bytes.
    pub(super) fn buffer_size(&self, count: usize, largest: usize) -> usize {
        let total = count.saturating_mul(largest);
        let compresses = self.gzip.is_some() && total > GZIP_THRESHOLD;
        total.min(IN_FLIGHT_BYTES + 2 * largest) + if compresses { MAX_TEXT_SIZE } else { 0 }
    }

    /// The body of a GET.
    pub(super) async fn document(&self, mut bytes: Vec<u8>, buffers: Reservation) -> Response {
        if self.encoding == Encoding::Json {
            bytes.push(b'\n');
        }
        if self.pretty || bytes.len() > GZIP_THRESHOLD {
            return Box::pin(self.respond(iter::once(Ok(bytes.into())), buffers)).await;
        }
        typed(Response::new(bytes.into()), self.encoding.media_type())
    }

    /// The body holds `buffers` until it ends.
    pub(super) async fn respond(
        &self,
        chunks: impl Iterator<Item = Chunk> + Send + 'static,
        buffers: Reservation,
    ) -> Response {
        let chunks = sliced(chunks);
        let chunks: Chunks = match self.indents() {
            true => Box::new(indented(chunks).fuse()),
            false => Box::new(chunks.fuse()),
        };
        typed(self.send(chunks, buffers).await, self.encoding.media_type())
    }

    /// What would compress a body that holds these whole objects, if anything.
    pub(super) fn gzip_for(&self, objects: &[Arc<Object>]) -> Option<&Arc<GzipCache>> {
        let is_small = || {
            let add = |sum, object: &Arc<Object>| {
                Some(sum + object.item_length()).filter(|sum| *sum <= GZIP_THRESHOLD)
            };
            objects.iter().try_fold(0, add).is_some()
        };
        self.gzip.as_ref().filter(|_| !is_small())
    }

    pub(super) fn indents(&self) -> bool {
        self.pretty && self.encoding == Encoding::Json
    }

    /// `chunks` are compressed already.
    pub(super) fn respond_in_gzip(
        &self,
        chunks: impl Iterator<Item = Chunk> + Send + 'static,
        buffers: Reservation,
    ) -> Response {
        let response = streamed(sliced(chunks), buffers);
        in_gzip(typed(response, self.encoding.media_type()))
    }

    /// Reads ahead far enough to know whether the body is one chunk, and whether it is compressed.
    async fn send(&self, mut chunks: Chunks, buffers: Reservation) -> Response {
        let (mut start, mut length, mut budget) = (Vec::new(), 0, YieldBudget::default());
        while (start.len() < 2 || (self.gzip.is_some() && length <= GZIP_THRESHOLD))
            && let Some(chunk) = next(&mut chunks, &mut budget).await
        {
            length += chunk.as_ref().map_or(GZIP_THRESHOLD, Bytes::len);
            start.push(chunk);
        }
        if let Some(gzip) = self.gzip.clone().filter(|_| length > GZIP_THRESHOLD) {
            self.respond_in_gzip(gzip.text(start.into_iter().chain(chunks)), buffers)
        } else if let [Ok(whole)] = &mut start[..] {
            Response::new(mem::take(whole).into())
        } else {
            streamed(start.into_iter().chain(chunks), buffers)
        }
    }
}

/// An error as the apiserver would give it. With `wants_pretty`, JSON is indented.
pub(super) async fn error(status: &Status, form: ErrorForm, wants_pretty: bool) -> Response {
    let (encoding, pretty) = match form {
        ErrorForm::Chosen(choice) => (
            choice.representation.encoding(),
            choice.pretty || wants_pretty,
        ),
        ErrorForm::Fallback => (Encoding::Json, true),
    };
    let mut bytes = Vec::new();
    status.encode(encoding, &mut bytes);
    if encoding == Encoding::Json && form != ErrorForm::Fallback {
        bytes.push(b'\n');
    }
    let gzip = None;
    let mut response = BodyEncoder {
        encoding,
        pretty,
        gzip,
    }
    .respond(iter::once(Ok(bytes.into())), Reservation::default())
    .await;
    *response.status_mut() = StatusCode::from_u16(status.code).unwrap_or_default();
    response
}

/// The body of a watch. Each event goes out as soon as it is there.
pub(super) fn stream(
    events: impl Stream<Item = Bytes> + Send + 'static,
    encoding: Encoding,
) -> Response {
    let body = Body::from_stream(events.map(Ok::<_, Infallible>));
    typed(Response::new(body), encoding.watch_media_type())
}

/// Says that the body is compressed.
pub(super) fn in_gzip(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    headers.insert(header::VARY, HeaderValue::from_static("Accept-Encoding"));
    response
}

fn typed(mut response: Response, media_type: &'static str) -> Response {
    let content_type = HeaderValue::from_static(media_type);
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, content_type);
    response
}

fn streamed(
    chunks: impl Iterator<Item = Chunk> + Send + 'static,
    buffers: Reservation,
) -> Response {
    let chunks = stream::unfold(
        (chunks, YieldBudget::default(), buffers),
        async |(mut chunks, mut budget, buffers)| {
            Some((
                next(&mut chunks, &mut budget).await?,
                (chunks, budget, buffers),
            ))
        },
    );
    Response::new(Body::from_stream(chunks.fuse()))
}

/// The next chunk that isn't empty.
async fn next(chunks: &mut impl Iterator<Item = Chunk>, budget: &mut YieldBudget) -> Option<Chunk> {
    loop {
        budget.maybe_yield().await;
        match chunks.next()? {
            Ok(chunk) if chunk.is_empty() => {}
            chunk => return Some(chunk),
        }
    }
}

fn sliced(mut chunks: impl Iterator<Item = Chunk>) -> impl Iterator<Item = Chunk> {
    let mut rest = Bytes::new();
    iter::from_fn(move || {
        if rest.is_empty() {
            rest = match chunks.next()? {
                Ok(chunk) => chunk,
                revoked => return Some(revoked),
            };
        }
        Some(Ok(rest.split_to(rest.len().min(MAX_CHUNK))))
    })
}

fn indented(mut chunks: impl Iterator<Item = Chunk>) -> impl Iterator<Item = Chunk> {
    let (mut indenter, mut compact, mut done) = (Indenter::default(), Bytes::new(), 0);
    iter::from_fn(move || {
        if done == compact.len() {
            (compact, done) = match chunks.next()? {
                Ok(chunk) => (chunk, 0),
                revoked => return Some(revoked),
            };
        }
        let (mut rest, mut out) = (&compact[done..], chunk::buffer(4 * (compact.len() - done)));
        indenter.indent(&mut rest, &mut out, CHUNK);
        done = compact.len() - rest.len();
        Some(Ok(out.into()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;
    use http_body::Body;
    use informerd_cacher::Memory;
    use tokio::time::{Duration, advance};

    #[tokio::test(start_paused = true)]
    async fn work_without_a_result_lets_others_run_and_leaves_a_short_body_whole() {
        let other = tokio::spawn(async {});
        // The clock advances at the future's first poll.
        let slow = |_: &Chunk| _ = advance(Duration::from_millis(1)).now_or_never();
        let chunks = ["", "", "{}", ""].map(|it| Ok(Bytes::from(it))).into_iter();
        let encoder = BodyEncoder {
            encoding: Encoding::Json,
            pretty: false,
            gzip: Some(GzipCache::new(Memory::new(1 << 30).into()).into()),
        };
        let response = encoder
            .respond(chunks.inspect(slow), Reservation::default())
            .await;
        assert!(other.is_finished());
        assert_eq!(response.body().size_hint().exact(), Some(2));
    }
}
