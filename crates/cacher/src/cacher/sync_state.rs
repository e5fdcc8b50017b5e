use crate::{Liveness, sync_error::SyncError};
use std::sync::Arc;

/// The progress of a cacher's reflector.
pub(crate) enum SyncState {
    /// Listing, for the first time or because the watch could not go on.
    Syncing,
    /// Watching, on this connection.
    Live(Arc<dyn Liveness>),
    /// Between two watches, and no attempt at the next has failed.
    Resuming,
    Failed(SyncError),
}

/// What a syncing cache has left to do, which decides whether a read waits for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remaining {
    /// It is reading a file that a read should wait for.
    Loading,
    /// It needs at most [`FEW_OBJECTS`] from upstream, as far as is known.
    Few,
    Many,
}

/// Whether objects from a file are served as stale before they have caught up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fallback {
    /// Only while the reflector is failing. Otherwise upstream has the better answer.
    InReserve,
    /// Upstream was out of reach at the load, and has not answered the reflector since.
    InUse,
    /// The file may be another user's.
    Never,
}

/// A nearby apiserver sends this many objects in about a tenth of a second.
pub(crate) const FEW_OBJECTS: usize = 250;

impl Remaining {
    pub(crate) fn objects(count: usize) -> Self {
        match count {
            ..=FEW_OBJECTS => Self::Few,
            _ => Self::Many,
        }
    }
}
