//! Drops a client that has stopped reading.
//!
//! hyper asks a body for more only when the client has taken the last of it, so a body can't end
//! itself. The body leaves a note for the task that polls it: the connection's in HTTP/1.1, and the
//! stream's in HTTP/2, where the connection's other streams carry on.

use http_body::{Body, Frame, SizeHint};
use std::{
    cell::Cell,
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
    time::Duration,
};
use tokio::time::{Instant, sleep};

tokio::task_local! {
    /// Since when this task's body has been waiting to be asked for more.
    static WAITING: Cell<Option<Instant>>;
}

/// Runs `task` until it ends, or until a [`StallGuard`] body in it has waited for `stall_timeout`.
pub(super) async fn supervise(task: impl Future, stall_timeout: Duration) {
    let (mut task, mut timer) = (pin!(task), pin!(sleep(stall_timeout)));
    let supervised = poll_fn(|cx| {
        if task.as_mut().poll(cx).is_ready() {
            return Poll::Ready(());
        }
        let Some(since) = WAITING.with(Cell::get) else {
            return Poll::Pending;
        };
        timer.as_mut().reset(since + stall_timeout);
        ready!(timer.as_mut().poll(cx));
        tracing::debug!("dropped a client that stopped reading");
        Poll::Ready(())
    });
    WAITING.scope(Cell::new(None), supervised).await;
}

/// Supervises each stream of an HTTP/2 connection.
#[derive(Clone)]
pub(super) struct Supervisor(pub(super) Duration);

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Supervisor {
    fn execute(&self, task: F) {
        tokio::spawn(supervise(Box::pin(task), self.0));
    }
}

/// A response's body, which notes when it was last asked for more.
pub(super) struct StallGuard<B>(pub(super) B);

fn note(waiting: Option<Instant>) {
    let _ = WAITING.try_with(|it| it.set(waiting));
}

impl<B: Body + Unpin> Body for StallGuard<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let frame = Pin::new(&mut self.0).poll_frame(cx);
        note(frame.is_ready().then(Instant::now));
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl<B> Drop for StallGuard<B> {
    fn drop(&mut self) {
        note(None);
    }
}
