//! Keeps a large answer from holding up the other requests on its thread.

use futures_util::{Stream, StreamExt, stream};
use std::time::{Duration, Instant};
use tokio::task::yield_now;

const LONGEST: Duration = Duration::from_micros(500);

/// When a task last let others run. tokio's own budget counts operations, and one gzip step is as
/// long as thousands of those.
pub(super) struct Turn(Instant);

impl Default for Turn {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Turn {
    pub(super) async fn share(&mut self) {
        if self.0.elapsed() > LONGEST {
            yield_now().await;
            *self = Self::default();
        }
    }
}

pub(super) fn taking_turns<I: Iterator>(items: I) -> impl Stream<Item = I::Item> {
    let items = stream::unfold((items, Turn::default()), async |(mut items, mut turn)| {
        turn.share().await;
        Some((items.next()?, (items, turn)))
    });
    items.fuse()
}
