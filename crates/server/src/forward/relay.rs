//! Streams upstream's body to the client.

use crate::{Proxy, Response, call::Call, proxy::Ending};
use axum::{BoxError, body::Body};
use bytes::Bytes;
use futures_util::stream;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use informerd_cacher::Cacher;
use informerd_upstream as upstream;
use informerd_wire::{
    Encoding, ResourceVersion, Status,
    event::{self, EventType, Frames},
    options::{Read, Start, Watch},
};
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep, timeout},
};

/// A watch that is quiet for this long has sent its initial state.
const END_OF_STATE: Duration = Duration::from_millis(500);
/// One that is never quiet, and won't mark the end of that state, is given this long for it.
const UNMARKED_STATE: Duration = Duration::from_secs(3);
/// And one that is quiet for this long is between two events.
const END_OF_EVENT: Duration = Duration::from_millis(20);
/// One that is never quiet is cut off after this long.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Holds `permit` until the body is sent.
pub(super) fn body(
    response: http::Response<Incoming>,
    permit: Option<OwnedSemaphorePermit>,
) -> Response {
    response.map(|body| {
        Body::new(body.map_err(move |error| {
            let _held = &permit;
            error
        }))
    })
}

/// Holds `permit` through the initial state, and ends between two events when it has to.
pub(super) fn watch(
    proxy: &Arc<Proxy>,
    call: &Call<'_>,
    response: http::Response<Incoming>,
    permit: Option<OwnedSemaphorePermit>,
) -> Response {
    let resumption =
        upstream::encoding(response.headers()).and_then(|it| Resumption::new(proxy, call, it));
    let ending = proxy.ending(call);
    // The mark can't be seen in a compressed stream.
    let marked = !response
        .headers()
        .contains_key(http::header::CONTENT_ENCODING)
        && matches!(
            &call.read,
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
            ending,
            ended: None,
        };
        Body::from_stream(stream::unfold(relay, async |mut it| {
            Some((it.next().await?, it))
        }))
    })
}

struct Relay {
    body: Incoming,
    permit: Option<OwnedSemaphorePermit>,
    unmarked_since: Option<Instant>,
    resumption: Option<Resumption>,
    ending: Ending,
    /// When `ending` returned.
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
                Some(ended) if ended.elapsed() > LAST_WORDS => {
                    return Some(Err("the watch has to end".into()));
                }
                Some(_) => break timeout(END_OF_EVENT, self.body.frame()).await.ok()?,
                None => tokio::select! {
                    biased;
                    () = &mut self.ending => self.ended = Some(Instant::now()),
                    frame = self.body.frame() => break frame,
                    () = sleep(END_OF_STATE), if self.permit.is_some() => self.permit = None,
                },
            }
        };
        let chunk = frame?.map(|it| it.into_data().unwrap_or_default());
        let state_is_over = |_: &mut _| match self.unmarked_since {
            Some(since) => since.elapsed() > UNMARKED_STATE,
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
    fn new(proxy: &Proxy, call: &Call<'_>, encoding: Encoding) -> Option<Self> {
        let (
            Some(path),
            Ok(Read::Watch(Watch {
                start: Start::After(version),
                ..
            })),
        ) = (&call.path, &call.read)
        else {
            return None;
        };
        let find = |encoding| {
            proxy
                .registry
                .find(&path.resource, path.namespace.as_deref(), encoding)
        };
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
            match event::decode(self.encoding, &frame) {
                Ok((EventType::Error, status)) => {
                    Status::read(&status).is_some_and(|it| it.code == 410)
                }
                _ => false,
            }
        })
    }
}
