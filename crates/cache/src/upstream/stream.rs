use super::{Error, Heartbeat, Upstream, lane::LARGEST_DOCUMENT};
use crate::Turn;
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
    turn: Turn,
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
            turn: Turn::default(),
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
        // The body of a fast upstream is never pending, and the other feeds are on this thread.
        self.turn.share().await;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Policy, turn::tests::gives_way, upstream::Lane};
    use informerd_wire::query::Parameters;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    #[tokio::test]
    async fn a_watch_that_always_has_an_event_lets_other_feeds_run() {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", server.local_addr().unwrap());
        let config = kube::Config::new(url.parse().unwrap());
        let upstream = Upstream::from_config(config, Policy::default().max_staleness);
        let lane = Lane::new(&upstream.await.unwrap());
        let answer = async {
            let mut socket = server.accept().await.unwrap().0;
            socket.read_u8().await.unwrap();
            let answer = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n";
            socket.write_all(answer).await.unwrap();
            socket
        };
        let watch = lane.watch("/", Parameters::default(), "*/*", Stream::long());
        let (_socket, stream) = tokio::join!(answer, watch);

        let mut stream = stream.unwrap();
        stream.frames.push(b"{}\n");
        tokio::time::pause();
        assert!(gives_way(stream.next()).await);
    }
}
