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
