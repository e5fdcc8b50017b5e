//! Polls a future only when it has asked for that.
//!
//! A watch's task is woken for each event, and would poll its timers and tokens each time too. Among
//! a thousand watchers, each of those is a miss of the CPU's cache.

use futures_util::task::AtomicWaker;
use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
};

/// Stands between a task and the same things that it waits for time after time.
#[derive(Default)]
pub struct Seldom(Arc<Bell>);

#[derive(Default)]
struct Bell {
    /// What was polled is pending, and has woken no one since.
    silent: AtomicBool,
    task: AtomicWaker,
}

impl Seldom {
    /// Calls `poll` unless that is sure to be pending as it was the last time.
    pub fn poll<T>(
        &self,
        cx: &Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.0.task.register(cx.waker());
        if self.0.silent.swap(true, SeqCst) {
            return Poll::Pending;
        }
        let outcome = poll(&mut Context::from_waker(&Waker::from(self.0.clone())));
        if outcome.is_ready() {
            self.0.silent.store(false, SeqCst);
        }
        outcome
    }
}

pub async fn seldom<F: Future>(future: F) -> F::Output {
    let (seldom, mut future) = (Seldom::default(), pin!(future));
    poll_fn(|cx| seldom.poll(cx, |cx| future.as_mut().poll(cx))).await
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.silent.store(false, SeqCst);
        self.task.wake();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::{FutureExt, future::join};
    use std::cell::Cell;
    use tokio::{sync::oneshot, task::yield_now};

    #[tokio::test]
    async fn a_future_is_polled_at_first_and_when_it_is_woken() {
        let ((sender, mut receiver), polls) = (oneshot::channel(), Cell::new(0));
        let waiting = seldom(poll_fn(|cx| {
            polls.update(|it| it + 1);
            receiver.poll_unpin(cx)
        }));
        let busy = async {
            for _ in 0..10 {
                yield_now().await;
            }
            sender.send(7).unwrap();
        };
        assert_eq!((join(waiting, busy).await.0, polls.get()), (Ok(7), 2));
    }
}
