#[cfg(test)]
mod tests;

use crate::{Liveness, memory::ResidentBytes, sync_error::SyncError};
use std::sync::Arc;

/// What a cacher's reflector is doing, which decides what the cacher answers.
///
/// | Phase | A read or a new watch | Under `--serve-stale` | An open watch |
/// |---|---|---|---|
/// | `Loading` | `Syncing` | `Syncing` | There is none |
/// | `Listing` | `Syncing` | A stale hit, if older objects are held | Expires by the list's end |
/// | `CatchingUp` | `Syncing` | A stale hit | Goes on |
/// | `Live`, `Resuming` | A hit | A hit | Goes on |
/// | The same, but silent or unproved | `Stale` | A stale hit | Ends |
/// | `Failed`, in an outage | `Stale`, or `Syncing` if empty | A stale hit, unless empty | Ends once silent |
/// | `Failed`, by a refusal | `Stale`, or `NotCached` if empty | The same | Ends once silent |
/// | `Evicted` | `Memory` | `Memory` | Ends |
/// | `Stopped` | `NotCached` | `NotCached` | Ends |
///
/// A watch stays open for as long as stale hits are given. No stale hit is given to a strict read,
/// of objects that an etcd restore has undone, or against a file's [`Fallback`](super::Fallback).
pub(crate) enum Phase {
    /// Reading its file in `--cache-dir`.
    Loading {
        /// The file is small, or there may be no upstream to forward a read to.
        is_awaited: bool,
    },
    /// Listing, for the first time or because the watch could not go on.
    Listing { remaining: Remaining },
    /// Watching from a file or from a long list, and still behind upstream.
    CatchingUp,
    /// Watching, on this connection.
    Live(Arc<dyn Liveness>),
    /// Between two watches, and no attempt at the next has failed.
    Resuming,
    /// The phase lasts through the further attempts, until one has listed or caught up.
    Failed(SyncError),
    /// The objects were dropped to free memory. The phase lasts until a new list is complete.
    Evicted(EvictedSize),
    /// Nothing keeps the cache current any more. No phase follows this one.
    Stopped,
    /// The objects are those of a moment in the past. The cacher has had no other phase.
    Frozen,
}

/// How much a list has yet to fetch, which decides whether a read waits for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remaining {
    /// At most [`FEW_OBJECTS`], as far as is known.
    Few,
    Many,
}

/// How large a cache was when it was evicted.
#[derive(Clone, Copy, Default)]
pub(crate) struct EvictedSize {
    pub(super) objects: usize,
    pub(super) resident_bytes: ResidentBytes,
}

/// A nearby apiserver sends this many objects in about a tenth of a second.
pub(crate) const FEW_OBJECTS: usize = 250;

impl Phase {
    /// Whether the cache is on its way to a current state, and nothing has gone wrong.
    pub(super) fn is_syncing(&self) -> bool {
        matches!(
            self,
            Self::Loading { .. } | Self::Listing { .. } | Self::CatchingUp
        )
    }

    pub(super) fn is_live(&self) -> bool {
        matches!(self, Self::Live(_))
    }

    /// Whether changes arrive as they happen, apart from the moment between two watches.
    pub(super) fn is_following(&self) -> bool {
        matches!(self, Self::Live(_) | Self::Resuming)
    }

    pub(super) fn has_failed(&self) -> bool {
        !self.is_syncing() && !self.is_following()
    }

    /// The connection of the open watch.
    pub(super) fn watch(&self) -> Option<&dyn Liveness> {
        match self {
            Self::Live(liveness) => Some(&**liveness),
            _ => None,
        }
    }

    /// Why the cache isn't being kept current, if it isn't.
    pub(super) fn error(&self) -> Option<&SyncError> {
        match self {
            Self::Failed(sync_error) => Some(sync_error),
            Self::Evicted(_) => Some(&SyncError::TooLarge),
            Self::Stopped => Some(&SyncError::Absent),
            _ => None,
        }
    }
}

impl Remaining {
    pub(crate) fn objects(count: usize) -> Self {
        match count {
            ..=FEW_OBJECTS => Self::Few,
            _ => Self::Many,
        }
    }
}
