use crate::{
    Error, HealthCheck, Heartbeat, Session,
    inflate::Inflater,
    response::{MAX_DOCUMENT_BYTES, ResponseBody},
    traffic::OpenWatch,
};
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use informerd_task::YieldBudget;
use informerd_wire::{
    Document, Encoding, Malformed, ResourceVersion, Status,
    event::{self, EventType, Frames},
    proof,
};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// An open watch on upstream.
pub struct Stream {
    body: ResponseBody,
    encoding: Encoding,
    inflater: Option<Box<Inflater>>,
    frames: Frames,
    liveness: Liveness,
    requested: informerd_task::Instant,
    opened: Instant,
    last_data: Instant,
    duration: Duration,
    session: Arc<Session>,
    budget: YieldBudget,
    _open: OpenWatch,
}

/// What shows that the apiserver is still there while a watch is quiet.
pub(crate) enum Liveness {
    /// The apiserver itself answers the pings of the watch's connection.
    Pings(Heartbeat),
    Checked(Arc<HealthCheck>),
}

/// One frame of a [`Stream`].
pub struct Event {
    encoding: Encoding,
    frame: BytesMut,
    /// When the request for its watch was sent.
    requested: informerd_task::Instant,
}

impl Stream {
    /// Bookmarks are due every minute, so a watch that is silent for this long may be stuck.
    pub const MAX_SILENCE: Duration = Duration::from_secs(150);

    /// Picks a watch's `timeoutSeconds` at random, so that the watches don't all end together.
    pub fn long() -> Duration {
        Duration::from_secs(fastrand::u64(1800..3600))
    }

    pub(crate) fn new(
        body: ResponseBody,
        encoding: Encoding,
        requested: informerd_task::Instant,
        duration: Duration,
        liveness: Liveness,
        session: Arc<Session>,
        open: OpenWatch,
    ) -> Self {
        Self {
            body,
            encoding,
            inflater: None,
            frames: Frames::new(encoding, MAX_DOCUMENT_BYTES),
            liveness,
            requested,
            opened: Instant::now(),
            last_data: Instant::now(),
            duration,
            session,
            budget: YieldBudget::default(),
            _open: open,
        }
    }

    pub(crate) fn in_gzip(mut self) -> Self {
        self.inflater = Some(Box::new(Inflater::new()));
        self
    }

    pub fn is_compressed(&self) -> bool {
        self.inflater.is_some()
    }

    pub fn heartbeat(&self) -> Heartbeat {
        match &self.liveness {
            Liveness::Pings(heartbeat) => heartbeat.clone(),
            Liveness::Checked(check) => check.heartbeat.clone(),
        }
    }

    /// The silence after which to open another watch. A health check takes another connection than
    /// the watch, so there one missed bookmark is enough.
    pub fn max_silence(&self) -> Duration {
        match self.liveness {
            Liveness::Pings(_) => Self::MAX_SILENCE,
            Liveness::Checked(_) => Self::MAX_SILENCE / 2,
        }
    }

    pub fn age(&self) -> Duration {
        self.opened.elapsed()
    }

    pub fn silence(&self) -> Duration {
        self.last_data.elapsed()
    }

    /// How long it is until upstream is to end the watch.
    pub fn remaining(&self) -> Duration {
        self.duration.saturating_sub(self.age())
    }

    /// Returns `None` at a clean end. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        // The body of a fast upstream is never pending, and the other reflectors are on this thread.
        self.budget.maybe_yield().await;
        loop {
            if let Some(frame) = self.frames.pop()? {
                let (encoding, requested) = (self.encoding, self.requested);
                return Ok(Some(Event {
                    encoding,
                    frame,
                    requested,
                }));
            }
            if let Some(inflater) = &mut self.inflater
                && let Some(plain) = inflater.next()?
            {
                self.frames.push(&plain);
                continue;
            }
            let frame = match &self.liveness {
                Liveness::Pings(_) => self.body.frame().await,
                Liveness::Checked(check) => {
                    let frame = check.failed.run_until_cancelled(self.body.frame()).await;
                    frame
                        .unwrap_or_else(|| Some(Err(Error::Broken("a health check failed".into()))))
                }
            };
            match frame {
                Some(Ok(chunk)) => self.receive(chunk.into_data().unwrap_or_default()),
                Some(Err(error)) => {
                    self.session.close_idle_connections();
                    return Err(error);
                }
                None => {
                    let is_whole = self.inflater.as_mut().is_none_or(|it| it.is_whole());
                    return match is_whole && self.frames.is_empty() {
                        true => Ok(None),
                        false => Err(Error::Broken("the watch ended within an event".into())),
                    };
                }
            }
        }
    }

    fn receive(&mut self, data: Bytes) {
        if data.is_empty() {
            return;
        }
        match &mut self.inflater {
            Some(inflater) => inflater.push(data),
            None => self.frames.push(&data),
        }
        self.last_data = Instant::now();
        if let Liveness::Checked(check) = &self.liveness {
            check.heartbeat.beat();
        }
    }
}

impl Event {
    /// If this is a [proof], the time before which the watch has brought every change, and etcd's
    /// revision then.
    pub fn proof(&self) -> Option<(informerd_task::Instant, ResourceVersion)> {
        // NTP lets a clock run fast by this much at most.
        const MAX_DRIFT: f64 = 0.0005;
        let (milliseconds, revision) = proof::decode(self.encoding, &self.frame)?;
        let (requested, distance) = (
            self.requested,
            Duration::from_millis(milliseconds.unsigned_abs()),
        );
        let time = match milliseconds {
            ..0 => requested.checked_sub(distance)?,
            _ => requested + distance.mul_f64(1.0 - MAX_DRIFT).min(requested.elapsed()),
        };
        Some((time, revision))
    }

    /// Reads `levels` levels of the object ahead. An ERROR event is an error.
    pub fn decode(&self, levels: usize) -> Result<(EventType, Document<'_>), Error> {
        match event::decode(self.encoding, &self.frame, levels)? {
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
    use crate::{Purpose, Upstream};
    use informerd_wire::parameters::Parameters;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    #[tokio::test]
    async fn a_watch_that_always_has_an_event_lets_other_feeds_run() {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", server.local_addr().unwrap());
        let config = kube::Config::new(url.parse().unwrap());
        let upstream = Upstream::from_config(config, Duration::from_secs(10));
        let upstream = upstream.await.unwrap();
        let answer = async {
            let mut socket = server.accept().await.unwrap().0;
            socket.read_u8().await.unwrap();
            let answer = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n";
            socket.write_all(answer).await.unwrap();
            socket
        };
        let watch = upstream.watch(
            Purpose::Sync,
            "/",
            Parameters::default(),
            "*/*",
            Stream::long(),
        );
        let (_socket, stream) = tokio::join!(answer, watch);

        let mut stream = stream.unwrap();
        stream.frames.push(b"{}\n");
        tokio::time::pause();
        tokio::time::advance(Duration::from_millis(1)).await;
        let other = tokio::spawn(async {});
        stream.next().await.unwrap();
        assert!(other.is_finished());
    }
}
