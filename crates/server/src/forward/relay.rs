//! Streams upstream's body to the client.

use crate::{
    limit::QuotaPermit,
    request::{RequestInfo, Response, WatchEnd},
};
use axum::{BoxError, body::Body};
use bytes::Bytes;
use futures_util::stream;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use informerd_cacher::{Cacher, Registry};
use informerd_upstream as upstream;
use informerd_wire::{
    Encoding, ResourceVersion, Status,
    event::{self, EventType, Frames},
    options::{Read, Start, Watch},
};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep, timeout};

/// A watch that is quiet for this long has sent its initial state.
const STATE_SILENCE: Duration = Duration::from_millis(500);
/// A watch that is never quiet, and won't mark the end of its initial state, gets this long for it.
const UNMARKED_STATE_TIMEOUT: Duration = Duration::from_secs(3);
/// A watch that is quiet for this long is between two events.
const EVENT_SILENCE: Duration = Duration::from_millis(20);
/// A watch that has to end, and is never quiet, is cut off after this long.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Holds `permits` until the body is sent.
pub(super) fn body(response: http::Response<Incoming>, permits: impl Send + 'static) -> Response {
    response.map(|body| {
        Body::new(body.map_err(move |error| {
            let _held = &permits;
            error
        }))
    })
}

/// Holds `permit` through the initial state, and ends the watch between two events.
pub(super) fn watch(
    registry: &Registry,
    request: &RequestInfo,
    response: http::Response<Incoming>,
    permit: Option<QuotaPermit>,
    end: WatchEnd,
) -> Response {
    let resumption = upstream::encoding(response.headers())
        .and_then(|it| Resumption::new(registry, request, it));
    // The mark can't be seen in a compressed stream.
    let marked = !response
        .headers()
        .contains_key(http::header::CONTENT_ENCODING)
        && matches!(
            &request.read,
            Ok(Read::Watch(Watch {
                start: Start::State { marked: true, .. },
                ..
            }))
        );
    response.map(|body| {
        let relay = Relay {
            body,
            permit,
            unmarked_since: (!marked).then(Instant::now),
            resumption,
            end,
            ended: None,
        };
        Body::from_stream(stream::unfold(relay, async |mut it| {
            Some((it.next().await?, it))
        }))
    })
}

struct Relay {
    body: Incoming,
    permit: Option<QuotaPermit>,
    unmarked_since: Option<Instant>,
    resumption: Option<Resumption>,
    end: WatchEnd,
    /// When the watch was told to end.
    ended: Option<Instant>,
}

/// A watch from a version that the cache no longer has. If upstream hasn't either, the cache
/// learns that, and tells the next client itself.
struct Resumption {
    cache: Arc<Cacher>,
    version: ResourceVersion,
    encoding: Encoding,
}

impl Relay {
    async fn next(&mut self) -> Option<Result<Bytes, BoxError>> {
        let frame = loop {
            match self.ended {
                Some(ended) if ended.elapsed() > CLOSE_TIMEOUT => {
                    return Some(Err("the watch has to end".into()));
                }
                Some(_) => break timeout(EVENT_SILENCE, self.body.frame()).await.ok()?,
                None => tokio::select! {
                    biased;
                    () = self.end.wait() => self.ended = Some(Instant::now()),
                    frame = self.body.frame() => break frame,
                    () = sleep(STATE_SILENCE), if self.permit.is_some() => self.permit = None,
                },
            }
        };
        let chunk = frame?.map(|it| it.into_data().unwrap_or_default());
        let state_is_over = |_: &mut _| match self.unmarked_since {
            Some(since) => since.elapsed() > UNMARKED_STATE_TIMEOUT,
            None => chunk
                .as_ref()
                .is_ok_and(|it| event::mentions_end_of_list(it)),
        };
        self.permit.take_if(state_is_over);
        if let (Ok(chunk), Some(resumption)) = (&chunk, self.resumption.take())
            && resumption.is_expired_by(chunk)
        {
            resumption.cache.note_expired(resumption.version);
        }
        Some(chunk.map_err(Into::into))
    }
}

impl Resumption {
    fn new(registry: &Registry, request: &RequestInfo, encoding: Encoding) -> Option<Self> {
        let (
            Some(path),
            Ok(Read::Watch(Watch {
                start: Start::After(version),
                ..
            })),
        ) = (&request.path, &request.read)
        else {
            return None;
        };
        let find = |encoding| registry.find(&path.resource, path.namespace.as_deref(), encoding);
        let cache = find(encoding).or_else(|| find(Encoding::Json))?;
        Some(Self {
            cache,
            version: *version,
            encoding,
        })
    }

    fn is_expired_by(&self, first_chunk: &[u8]) -> bool {
        let mut frames = Frames::new(self.encoding, first_chunk.len());
        frames.push(first_chunk);
        frames.pop().ok().flatten().is_some_and(|frame| {
            match event::decode(self.encoding, &frame, 1) {
                Ok((EventType::Error, status)) => {
                    Status::read(&status).is_some_and(|it| it.code == 410)
                }
                _ => false,
            }
        })
    }
}
