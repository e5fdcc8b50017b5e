//! Keeps long work from holding up the other tasks on its thread.

use std::time::Duration;
use tokio::time::Instant;

const MAX_SLICE: Duration = Duration::from_micros(500);

/// When a task last let others run. tokio's own budget counts operations, and one gzip step is as
/// long as thousands of those.
#[derive(Debug)]
pub struct YieldBudget(Instant);

impl Default for YieldBudget {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl YieldBudget {
    /// Lets the other tasks run if this one has had its time.
    pub async fn maybe_yield(&mut self) {
        if self.0.elapsed() > MAX_SLICE {
            yield_now().await;
            *self = Self::default();
        }
    }
}

/// Lets the other tasks run. tokio's `yield_now` alone won't do in a response body: it ends at its
/// second poll, and hyper polls a body again at once.
pub async fn yield_now() {
    // The spawned task fails only when the runtime shuts down.
    let _ = tokio::spawn(tokio::task::yield_now()).await;
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;
    use std::{future::poll_fn, pin::pin, task::Poll};
    use tokio::time::advance;

    /// Whether `work` lets another task run, once a time slice is used up. The clock must be paused.
    async fn gives_way(work: impl Future) -> bool {
        advance(2 * MAX_SLICE).await;
        let other = tokio::spawn(async {});
        work.await;
        other.is_finished()
    }

    #[tokio::test(start_paused = true)]
    async fn a_task_yields_only_after_its_slice_and_however_often_it_is_polled() {
        let mut budget = YieldBudget::default();
        assert!(budget.maybe_yield().now_or_never().is_some());
        let polled_twice = async {
            let mut sharing = pin!(budget.maybe_yield());
            for _ in 0..2 {
                let poll = poll_fn(|cx| Poll::Ready(sharing.poll_unpin(cx)));
                assert!(poll.await.is_pending());
            }
            sharing.await;
        };
        assert!(gives_way(polled_twice).await);
    }
}
