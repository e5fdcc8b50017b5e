//! Drops a client that has stopped reading.
//!
//! hyper asks a body for more only when the client has taken the last of it, so a body can't end
//! itself. It leaves a note for the task that polls it: the connection's in HTTP/1.1, and the
//! stream's in HTTP/2, where the connection's other streams carry on.

use crate::stats::ClientStats;
use axum::body::Body;
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use std::{
    cell::Cell,
    future::poll_fn,
    pin::{Pin, pin},
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, ready},
    time::Duration,
};
use tokio::time::{Instant, sleep};

tokio::task_local! {
    /// Since when this task's body has been waiting to be asked for more.
    static WAITING: Cell<Option<Instant>>;
}

/// Runs `task` until it ends, or until a [`StallGuard`] body in it has waited for `patience`.
pub(super) async fn supervise(task: impl Future, patience: Duration) {
    let (mut task, mut timer) = (pin!(task), pin!(sleep(patience)));
    let supervised = poll_fn(|cx| {
        if task.as_mut().poll(cx).is_ready() {
            return Poll::Ready(());
        }
        let Some(since) = WAITING.with(Cell::get) else {
            return Poll::Pending;
        };
        timer.as_mut().reset(since + patience);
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

/// A response's body on its way out.
pub(super) struct StallGuard {
    pub(super) body: Body,
    /// Whose bytes these are.
    pub(super) client: Arc<ClientStats>,
}

fn note(waiting: Option<Instant>) {
    let _ = WAITING.try_with(|it| it.set(waiting));
}

impl http_body::Body for StallGuard {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        if let Poll::Ready(Some(Ok(frame))) = &frame {
            self.client
                .bytes
                .fetch_add(frame.data_ref().map_or(0, Bytes::len) as u64, Relaxed);
        }
        note(frame.is_ready().then(Instant::now));
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for StallGuard {
    fn drop(&mut self) {
        note(None);
    }
}
