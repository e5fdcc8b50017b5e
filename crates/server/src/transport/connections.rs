use super::drain::Drain;
use crate::{
    limit::{Limit, Quota, QuotaPermit},
    request::StallLimit,
};
use informerd_cacher::MemoryClass;
use informerd_store::Reservation;
use std::time::Duration;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long requests may go on after the last connection has been told to end. That is well within
/// the 30 s that Kubernetes gives a pod.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// Why a connection is not admitted.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Excess {
    #[error("all of --max-connections are in use")]
    Count,
    #[error("--memory-limit has no room for another connection")]
    Memory,
}

/// The open connections of the API's listener, and their limits.
pub(crate) struct Connections {
    open: Quota,
    drain: Drain,
    pub(super) stall_limit: StallLimit,
    /// The connections' tasks, and any that a request has left behind.
    pub(super) tasks: TaskTracker,
}

impl Connections {
    pub(crate) fn new(max: Limit, stall_limit: StallLimit) -> Self {
        Self {
            open: Quota::new(max),
            drain: Drain::default(),
            stall_limit,
            tasks: TaskTracker::new(),
        }
    }

    pub(crate) fn open(&self) -> usize {
        self.open.used()
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.drain.has_begun()
    }

    /// Admits one more connection, which takes `bytes` of memory.
    pub(super) fn admit(&self, bytes: usize) -> Result<(QuotaPermit, Reservation), Excess> {
        let permit = self.open.try_acquire().ok_or(Excess::Count)?;
        let reservation = self
            .stall_limit
            .memory
            .try_reserve(MemoryClass::Connection, bytes);
        Ok((permit, reservation.ok_or(Excess::Memory)?))
    }

    /// Asks about one connection in 32 to end. Their watches can resume, here or elsewhere.
    pub(crate) fn shed_some(&self) {
        self.drain.end_one_wave();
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
