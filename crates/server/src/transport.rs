//! Sockets, TLS and HTTP connections, and the limits on them.

mod admin;
mod client_chain;
mod coalesce;
mod connection;
mod drain;
mod listener;
mod stall;
mod threads;
mod tls;

pub use self::{
    listener::{Address, Listener},
    tls::{Certificate, Tls, TlsError},
};

pub(crate) use self::{client_chain::ClientChain, connection::MAX_HEAD, drain::Drain};

use self::{connection::Acceptor, threads::Threads};
use crate::{Proxy, auth::Credentials};
use std::{
    net::IpAddr,
    pin::pin,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};
use tokio::{runtime::Handle, sync::OwnedSemaphorePermit, time::timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// After the last wave. That is well within the 30 s that Kubernetes gives a pod.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// The other end of a connection.
pub(crate) struct ConnectionInfo {
    /// `None` on a unix socket.
    pub(crate) address: Option<IpAddr>,
    pub(crate) credentials: Credentials,
    /// The connection's own, so that waiting on it contends with no other.
    pub(crate) draining: CancellationToken,
    has_spoken: AtomicBool,
    /// Its place among `--max-connections`. Without one it is only told so.
    place: Option<OwnedSemaphorePermit>,
    /// It counts as one of that thread's, after an upgrade too.
    _thread: Arc<Handle>,
}

impl ConnectionInfo {
    pub(crate) fn is_local(&self) -> bool {
        self.address
            .is_none_or(|it| it.to_canonical().is_loopback())
    }
}

/// Serves until `shutdown`, then ends the watches and lets other requests finish.
pub async fn serve(
    proxy: Arc<Proxy>,
    listener: Listener,
    tls: Option<Tls>,
    admin: Option<Listener>,
    threads: &[Handle],
    shutdown: impl Future<Output = ()>,
) {
    let tls = tls.map(Arc::new);
    let _reloading = tls
        .clone()
        .map(|it| AbortOnDropHandle::new(tokio::spawn(it.follow_files())));
    let _admin = admin.map(|it| {
        let routes = crate::admin::open_routes(proxy.clone());
        AbortOnDropHandle::new(tokio::spawn(admin::serve(it, routes)))
    });
    let acceptor = Arc::new(Acceptor::new(proxy.clone(), tls));
    let mut shutdown = pin!(shutdown);
    let threads = Threads::new(threads);
    loop {
        tokio::select! {
            () = &mut shutdown => break,
            (socket, address) = listener.accept() => acceptor.spawn(socket, address, threads.assign()),
        }
    }
    drop(listener);
    tracing::info!(connections = proxy.connections.len(), "draining");
    proxy.drain.run(proxy.open_connections()).await;
    proxy.connections.close();
    if timeout(DRAIN_TIMEOUT, proxy.connections.wait())
        .await
        .is_err()
    {
        tracing::warn!(
            connections = proxy.connections.len(),
            "cutting off the rest"
        );
    }
}
