//! From chunks of compact bytes to a response: indented, compressed and streamed as they are read.

use super::{chunk::CHUNK, turn::taking_turns};
use crate::Response;
use axum::body::Body;
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures_util::{Stream, StreamExt, TryStreamExt, future::ready};
use http::{HeaderValue, StatusCode, header};
use informerd_cache::Revoked;
use informerd_wire::{Encoding, Status, accept::ErrorForm, pretty::Indenter};
use std::{convert::Infallible, io::Write, iter, mem};

/// The apiserver compresses only what is larger.
const GZIP_THRESHOLD: usize = 128 << 10;

type Chunk = Result<Bytes, Revoked>;

#[derive(Clone, Copy)]
pub(super) struct Delivery {
    pub(super) encoding: Encoding,
    pub(super) pretty: bool,
    pub(super) gzip: bool,
}

impl Delivery {
    /// The body of a GET.
    pub(super) fn document(self, mut bytes: Vec<u8>) -> Response {
        if self.encoding == Encoding::Json {
            bytes.push(b'\n');
        }
        self.respond(iter::once(Ok(bytes.into())))
    }

    pub(super) fn respond(self, chunks: impl Iterator<Item = Chunk> + Send + 'static) -> Response {
        let mut response = match self.encoding {
            Encoding::Json if self.pretty => self.send(indented(chunks)),
            _ => self.send(chunks),
        };
        let content_type = HeaderValue::from_static(self.encoding.media_type());
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, content_type);
        response
    }

    /// Reads ahead far enough to know whether the body is one chunk, and whether it is compressed.
    fn send(self, chunks: impl Iterator<Item = Chunk> + Send + 'static) -> Response {
        let mut chunks = chunks.fuse();
        let (mut start, mut length) = (Vec::new(), 0);
        while (start.len() < 2 || (self.gzip && length <= GZIP_THRESHOLD))
            && let Some(chunk) = chunks.next()
        {
            length += chunk.as_ref().map_or(GZIP_THRESHOLD, Bytes::len);
            start.push(chunk);
        }
        if self.gzip && length > GZIP_THRESHOLD {
            let mut response = streamed(compressed(start.into_iter().chain(chunks)));
            let headers = response.headers_mut();
            headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
            headers.insert(header::VARY, HeaderValue::from_static("Accept-Encoding"));
            response
        } else if let [Ok(whole)] = &mut start[..] {
            Response::new(mem::take(whole).into())
        } else {
            streamed(start.into_iter().chain(chunks))
        }
    }
}

/// An error as the apiserver would give it. A `human` gets JSON indented.
pub(super) fn error(status: &Status, form: ErrorForm, human: bool) -> Response {
    let (encoding, pretty) = match form {
        ErrorForm::Chosen(choice) => (choice.shape.encoding(), choice.pretty || human),
        ErrorForm::Fallback => (Encoding::Json, true),
    };
    let mut bytes = Vec::new();
    status.encode(encoding, &mut bytes);
    if encoding == Encoding::Json && form != ErrorForm::Fallback {
        bytes.push(b'\n');
    }
    let gzip = false;
    let mut response = Delivery {
        encoding,
        pretty,
        gzip,
    }
    .respond(iter::once(Ok(bytes.into())));
    *response.status_mut() = StatusCode::from_u16(status.code).unwrap_or_default();
    response
}

/// The body of a watch. Each event goes out as soon as it is there.
pub(super) fn stream(
    events: impl Stream<Item = Bytes> + Send + 'static,
    encoding: Encoding,
) -> Response {
    let mut response = Response::new(Body::from_stream(events.map(Ok::<_, Infallible>)));
    let content_type = HeaderValue::from_static(encoding.watch_media_type());
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, content_type);
    response
}

fn streamed(chunks: impl Iterator<Item = Chunk> + Send + 'static) -> Response {
    let chunks = taking_turns(chunks).try_filter(|chunk| ready(!chunk.is_empty()));
    Response::new(Body::from_stream(chunks))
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
        let (mut rest, mut out) = (&compact[done..], Vec::new());
        indenter.indent(&mut rest, &mut out, CHUNK);
        done = compact.len() - rest.len();
        Some(Ok(out.into()))
    })
}

fn compressed(mut chunks: impl Iterator<Item = Chunk>) -> impl Iterator<Item = Chunk> {
    const INFALLIBLE: &str = "a Vec takes every write";
    // This library's level 2 compresses about as well as the apiserver's level 1.
    let mut encoder = Some(GzEncoder::new(Vec::new(), Compression::new(2)));
    iter::from_fn(move || {
        let open = encoder.as_mut()?;
        match chunks.next() {
            Some(Ok(chunk)) => open.write_all(&chunk).expect(INFALLIBLE),
            Some(revoked) => return Some(revoked),
            None => return Some(Ok(encoder.take()?.finish().expect(INFALLIBLE).into())),
        }
        Some(Ok(mem::take(open.get_mut()).into()))
    })
}
