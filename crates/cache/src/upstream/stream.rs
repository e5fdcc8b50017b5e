use super::{Error, Heartbeat, Upstream, lane::LARGEST_DOCUMENT};
use bytes::BytesMut;
use http::Response;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use informerd_wire::{
    Document, Encoding, Malformed, Status,
    event::{self, EventType, Frames},
};
use std::time::Duration;
use tokio::time::Instant;

/// An open watch on upstream.
pub(crate) struct Stream {
    body: Incoming,
    encoding: Encoding,
    frames: Frames,
    heartbeat: Heartbeat,
    has_pings: bool,
    opened: Instant,
    duration: Duration,
    upstream: Upstream,
}

/// One frame of a [`Stream`].
pub(crate) struct Event {
    encoding: Encoding,
    frame: BytesMut,
}

impl Stream {
    /// Bookmarks are due every minute, so a watch that is silent for this long may be stuck.
    pub(crate) const LONGEST_SILENCE: Duration = Duration::from_secs(150);

    /// How long to ask a watch to last: at random, so that they don't all end together.
    pub(crate) fn long() -> Duration {
        Duration::from_secs(fastrand::u64(1800..3600))
    }

    pub(super) fn new(
        response: Response<Incoming>,
        encoding: Encoding,
        duration: Duration,
        upstream: Upstream,
    ) -> Self {
        Self {
            heartbeat: response
                .extensions()
                .get()
                .cloned()
                .unwrap_or_else(Heartbeat::new),
            has_pings: response.version() == http::Version::HTTP_2,
            body: response.into_body(),
            encoding,
            frames: Frames::new(encoding, LARGEST_DOCUMENT),
            opened: Instant::now(),
            duration,
            upstream,
        }
    }

    pub(crate) fn heartbeat(&self) -> Heartbeat {
        self.heartbeat.clone()
    }

    /// The silence after which to open another watch. Over HTTP/1.1 that is the only ping.
    pub(crate) fn patience(&self) -> Duration {
        if self.has_pings {
            Self::LONGEST_SILENCE
        } else {
            Self::LONGEST_SILENCE.min(self.upstream.0.max_staleness / 2)
        }
    }

    pub(crate) fn age(&self) -> Duration {
        self.opened.elapsed()
    }

    /// Whether the time that upstream was asked to keep it open is over within `margin`.
    pub(crate) fn ends_within(&self, margin: Duration) -> bool {
        self.age() + margin >= self.duration
    }

    /// Returns `None` at a clean end. Cancelling this loses nothing.
    pub(crate) async fn next(&mut self) -> Result<Option<Event>, Error> {
        loop {
            if let Some(frame) = self.frames.pop()? {
                let encoding = self.encoding;
                return Ok(Some(Event { encoding, frame }));
            }
            match self.body.frame().await {
                Some(Ok(chunk)) => self.frames.push(&chunk.into_data().unwrap_or_default()),
                Some(Err(error)) => {
                    self.upstream.distrust_idle_connections();
                    return Err(error.into());
                }
                None if self.frames.is_empty() => return Ok(None),
                None => return Err(Error::Broken("the watch ended within an event".into())),
            }
        }
    }
}

impl Event {
    /// An ERROR event is an error.
    pub(crate) fn decode(&self) -> Result<(EventType, Document<'_>), Error> {
        match event::decode(self.encoding, &self.frame)? {
            (EventType::Error, document) => {
                let status = Status::read(&document);
                Err(Error::Status(
                    status.ok_or(Malformed("an ERROR event without a Status"))?,
                ))
            }
            event => Ok(event),
        }
    }
}
