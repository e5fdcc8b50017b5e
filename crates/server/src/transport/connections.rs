use super::drain::Drain;
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long requests may go on after the last connection has been told to end. That is well within
/// the 30 s that Kubernetes gives a pod.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// The open connections of the API's listener, and their limits.
pub(crate) struct Connections {
    max: usize,
    permits: Arc<Semaphore>,
    drain: Drain,
    pub(super) stall_timeout: Duration,
    /// The connections' tasks, and any that a request has left behind.
    pub(super) tasks: TaskTracker,
}

impl Connections {
    pub(crate) fn new(max: usize, stall_timeout: Duration) -> Self {
        Self {
            max,
            permits: Arc::new(Semaphore::new(max)),
            drain: Drain::default(),
            stall_timeout,
            tasks: TaskTracker::new(),
        }
    }

    pub(crate) fn open(&self) -> usize {
        self.max - self.permits.available_permits()
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.drain.has_begun()
    }

    /// Returns `None` at `--max-connections`.
    pub(super) fn try_permit(&self) -> Option<OwnedSemaphorePermit> {
        self.permits.clone().try_acquire_owned().ok()
    }

    /// A token that is cancelled when the drain reaches one connection.
    pub(super) fn drain_token(&self) -> CancellationToken {
        self.drain.token()
    }

    pub(super) async fn drain(&self) {
        tracing::info!(connections = self.tasks.len(), "draining");
        self.drain.run(self.open()).await;
        self.tasks.close();
        if timeout(DRAIN_TIMEOUT, self.tasks.wait()).await.is_err() {
            tracing::warn!(connections = self.tasks.len(), "cutting off the rest");
        }
    }
}
