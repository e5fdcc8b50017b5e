use crate::sync_error::SyncError;
use informerd_upstream::Heartbeat;

/// What a cache's feed is doing.
#[derive(Clone, Debug)]
pub(crate) enum SyncState {
    /// Listing, for the first time or because the watch could not go on.
    Syncing,
    /// Watching, on this connection.
    Live(Heartbeat),
    /// Between two watches, and no attempt at the next has failed.
    Resuming,
    Failed(SyncError),
}
