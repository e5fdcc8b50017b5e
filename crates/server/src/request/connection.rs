use super::StallLimit;
use std::{any::Any, net::IpAddr};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// The connection that a request came on. Whatever takes the connection over after an upgrade
/// keeps this value, so that the connection still counts against the limits.
pub(crate) struct ConnectionInfo {
    /// The client's address, or `None` on a unix socket.
    pub(crate) address: Option<IpAddr>,
    /// Cancelled when a shutdown reaches this connection.
    pub(crate) draining: CancellationToken,
    /// A shutdown waits for the tasks that are spawned here.
    pub(crate) tasks: TaskTracker,
    pub(crate) stall_limit: StallLimit,
    /// The transport's permits, which are returned when the connection is gone.
    pub(crate) _permits: Box<dyn Any + Send + Sync>,
}

impl ConnectionInfo {
    pub(crate) fn is_local(&self) -> bool {
        self.address
            .is_none_or(|address| address.to_canonical().is_loopback())
    }
}
