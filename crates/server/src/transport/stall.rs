//! Drops a client that has stopped reading.
//!
//! hyper asks a body for more only when the client has taken the last of it, so a body can't end
//! itself. The body leaves a note for the task that polls it: the connection's in HTTP/1.1, and the
//! stream's in HTTP/2, where the connection's other streams carry on.

use crate::request::StallLimit;
use http_body::{Body, Frame, SizeHint};
use std::{
    cell::Cell,
    future::poll_fn,
    mem,
    pin::{Pin, pin},
    task::{Context, Poll},
};
use tokio::time::Instant;

tokio::task_local! {
    /// Since when this task's body has been waiting to be asked for more.
    static WAITING: Cell<Option<Instant>>;
}

/// Runs `task` until it ends, or until a [`StallGuard`] body in it has waited too long.
pub(super) async fn supervise(task: impl Future, limit: StallLimit) {
    let (mut task, mut exceeded, mut timed) = (pin!(task), pin!(None), None);
    let supervised = poll_fn(|cx| {
        if task.as_mut().poll(cx).is_ready() {
            return Poll::Ready(());
        }
        let waiting = WAITING.with(Cell::get);
        if mem::replace(&mut timed, waiting) != waiting {
            exceeded.set(waiting.map(|since| limit.exceeded(since)));
        }
        exceeded
            .as_mut()
            .as_pin_mut()
            .map_or(Poll::Pending, |exceeded| exceeded.poll(cx))
    });
    WAITING.scope(Cell::new(None), supervised).await;
}

/// Supervises each stream of an HTTP/2 connection.
#[derive(Clone)]
pub(super) struct Supervisor(pub(super) StallLimit);

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Supervisor {
    fn execute(&self, task: F) {
        tokio::spawn(supervise(Box::pin(task), self.0.clone()));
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
