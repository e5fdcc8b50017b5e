use crate::problem::Problem;
use informerd_upstream::Heartbeat;

/// What a cache's feed is doing.
#[derive(Clone, Debug)]
pub(crate) enum Health {
    /// Listing, for the first time or because the watch could not go on.
    Syncing,
    /// Watching, on this connection.
    Live(Heartbeat),
    /// Between two watches, and no attempt at the next has failed.
    Resuming,
    Failed(Problem),
}
