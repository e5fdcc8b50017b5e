//! Faults in when the body of a response arrives. Nothing is lost, and the order is kept.

use crate::server::Body;
use anyhow::Result;
use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use std::{collections::VecDeque, future::pending, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

/// How fast the relay passes on what the apiserver sends. It answers pings at any pace.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pace {
    #[default]
    Prompt,
    /// Each event of informerd's own watches arrives this much later.
    Late(Duration),
    /// Each of informerd's own watches gets only one event in this time.
    Trickle(Duration),
    /// No request is passed on, and no response goes on, as behind a gateway that hangs.
    Frozen,
}

struct Paced {
    body: Body,
    is_reflector: bool,
    pace: watch::Receiver<Pace>,
    /// What has been read and is not due yet, and when it was read. `None` is the body's end.
    queue: VecDeque<(Instant, Option<Result<Frame<Bytes>>>)>,
    last_sent: Instant,
}

/// Passes `body` on at whatever the pace is at each moment.
pub(super) fn paced(body: Body, is_reflector: bool, pace: watch::Receiver<Pace>) -> Body {
    let paced = Paced {
        body,
        is_reflector,
        pace,
        queue: VecDeque::new(),
        last_sent: Instant::now(),
    };
    let frames = stream::unfold(paced, |mut paced| async {
        Some((paced.next().await?, paced))
    });
    StreamBody::new(frames).boxed_unsync()
}

impl Paced {
    async fn next(&mut self) -> Option<Result<Frame<Bytes>>> {
        loop {
            let due = self.due();
            if due.is_some_and(|due| due <= Instant::now()) {
                self.last_sent = Instant::now();
                return self.queue.pop_front()?.1;
            }
            let has_ended = matches!(self.queue.back(), Some((_, None | Some(Err(_)))));
            let until_due = async {
                match due {
                    Some(due) => sleep_until(due).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                frame = self.body.frame(), if !has_ended => {
                    self.queue.push_back((Instant::now(), frame));
                }
                changed = self.pace.changed() => changed.ok()?,
                () = until_due => {}
            }
        }
    }

    /// When the first frame in the queue may go.
    fn due(&mut self) -> Option<Instant> {
        let pace = *self.pace.borrow_and_update();
        let (read, _) = self.queue.front()?;
        match pace {
            Pace::Frozen => None,
            Pace::Late(delay) if self.is_reflector => Some(*read + delay),
            Pace::Trickle(interval) if self.is_reflector => Some(self.last_sent + interval),
            _ => Some(*read),
        }
    }
}
