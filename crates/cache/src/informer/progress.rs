//! How far an informer has come, whatever its type.

use informerd_cacher::{self as cacher, Cacher, Effect};
use informerd_store::GenerationId;
use informerd_wire::{GroupVersionResource, ResourceVersion};
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// Why an informer can't sync until someone changes something. An outage is no such reason.
///
/// Unless it has stopped, the informer goes on trying, and recovers once the cause is gone.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SyncError {
    /// The identity lacks `list` or `watch` on the type.
    #[error("may not list and watch {resource}: {message}")]
    Forbidden {
        /// The type's plural and group, as in `deployments.apps`.
        resource: String,
        /// The apiserver's own words.
        message: String,
    },
    /// The apiserver doesn't accept the credentials.
    #[error("can't list {resource}: the apiserver doesn't accept the credentials")]
    Unauthorized {
        /// The type's plural and group.
        resource: String,
    },
    /// The cluster has no such type in this version. [`lazy`](super::Factory::lazy) waits for one.
    #[error("the cluster doesn't serve {resource} in this version")]
    NotServed {
        /// The type's plural and group.
        resource: String,
    },
    /// The type can't be selected by these fields.
    #[error("the apiserver refuses the selectors for {resource}: {message}")]
    Selector {
        /// The type's plural and group.
        resource: String,
        /// The apiserver's own words.
        message: String,
    },
    /// The informer [has stopped](super::Informer::is_stopped).
    #[error("the informer of {resource} has stopped")]
    Stopped {
        /// The type's plural and group.
        resource: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Unsynced,
    Synced,
    /// The informer had synced, and then its type was removed.
    Removed,
}

/// The state of a cacher that the listers show. `None` comes before all.
pub(super) type Position = Option<(GenerationId, ResourceVersion)>;

pub(super) struct Progress {
    pub(super) resource: GroupVersionResource,
    pub(super) phase: watch::Sender<Phase>,
    /// The position's channel closes when the informer lets go of that cacher.
    pub(super) following: Mutex<Option<(Arc<Cacher>, watch::Receiver<Position>)>>,
    pub(super) stopped: CancellationToken,
    error: watch::Sender<Option<SyncError>>,
}

impl Progress {
    pub(super) fn new(resource: GroupVersionResource, stopped: CancellationToken) -> Self {
        Self {
            resource,
            phase: watch::Sender::new(Phase::Unsynced),
            following: Mutex::default(),
            stopped,
            error: watch::Sender::default(),
        }
    }

    pub(super) fn has_synced(&self) -> bool {
        *self.phase.borrow() != Phase::Unsynced
    }

    pub(super) async fn wait_for_sync(&self) -> bool {
        let mut phase = self.phase.subscribe();
        let synced = phase.wait_for(|it| *it != Phase::Unsynced);
        self.stopped.run_until_cancelled(synced).await;
        self.has_synced()
    }

    pub(super) async fn synced(&self) -> Result<(), SyncError> {
        let mut errors = self.error.subscribe();
        while !self.has_synced() {
            if let Some(error) = self.error() {
                return Err(error);
            }
            tokio::select! {
                _ = self.wait_for_sync() => {}
                _ = errors.changed() => {}
            }
        }
        Ok(())
    }

    pub(super) fn error(&self) -> Option<SyncError> {
        match self.stopped.is_cancelled() {
            true => Some(SyncError::Stopped {
                resource: self.resource.qualified(),
            }),
            false => self.error.borrow().clone(),
        }
    }

    pub(super) fn report(&self, cause: Option<cacher::SyncError>) {
        let error = cause.and_then(|it| SyncError::of(self.resource.qualified(), it));
        if *self.error.borrow() != error {
            self.error.send_replace(error);
        }
    }

    /// Waits until the listers show a write. Fails if they have objects, and upstream refuses them more.
    pub(super) async fn await_write(&self, effect: &Effect) -> Result<(), SyncError> {
        // An informer that has yet to start will have the write in its list.
        let Some((cacher, mut position)) = self.following.lock().clone() else {
            return Ok(());
        };
        let mut errors = self.error.subscribe();
        let shown = tokio::select! {
            biased;
            shown = cacher.await_write(effect) => shown,
            Ok(error) = errors.wait_for(Option::is_some) => return error.clone().map_or(Ok(()), Err),
        };
        if let Some(snapshot) = shown {
            let wanted = Some((snapshot.generation(), snapshot.version()));
            let _ = position.wait_for(|it| *it >= wanted).await;
        }
        Ok(())
    }
}

impl SyncError {
    fn of(resource: String, cause: cacher::SyncError) -> Option<Self> {
        match cause {
            cacher::SyncError::Forbidden(status) => Some(Self::Forbidden {
                resource,
                message: status.message,
            }),
            cacher::SyncError::Selector(status) => Some(Self::Selector {
                resource,
                message: status.message,
            }),
            cacher::SyncError::Absent => Some(Self::NotServed { resource }),
            cacher::SyncError::Upstream(error) if error.code() == Some(401) => {
                Some(Self::Unauthorized { resource })
            }
            _ => None,
        }
    }
}
