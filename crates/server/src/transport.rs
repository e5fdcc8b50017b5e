//! Sockets, TLS and HTTP connections, and the limits on them. It serves any tower service.

mod admin;
mod client_chain;
mod coalesce;
mod connection;
mod connections;
mod drain;
mod listener;
mod local_user;
mod stall;
mod threads;
mod tls;

pub(crate) use self::{client_chain::ClientChain, connections::Connections};
pub use self::{
    listener::{Address, Listener},
    tls::{Certificate, Tls, TlsError},
};

use self::{
    connection::{Acceptor, MakeService},
    threads::Threads,
};
use axum::Router;
use informerd_task::{RESTART_PAUSE, supervise};
use std::{pin::pin, sync::Arc};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

pub struct Listeners {
    pub api: Listener,
    pub tls: Option<Tls>,
    /// A client of `api` must run as informerd's own user, or as root.
    pub is_private: bool,
    pub admin: Option<Listener>,
}

/// Accepts connections until `shutdown`, and then drains them.
pub(crate) async fn serve(
    listeners: Listeners,
    connections: Arc<Connections>,
    threads: &[Handle],
    make_service: impl MakeService,
    admin_routes: Router,
    shutdown: impl Future<Output = ()>,
) {
    let Listeners {
        api,
        tls,
        is_private,
        admin,
    } = listeners;
    let tls = tls.map(Arc::new);
    let _reloading = tls
        .clone()
        .map(|tls| spawn_supervised("TLS reload", move || tls.clone().follow_files()));
    let _admin = admin.map(Arc::new).map(|listener| {
        spawn_supervised("admin listener", move || {
            admin::serve(listener.clone(), admin_routes.clone())
        })
    });
    let acceptor = Arc::new(Acceptor::new(
        make_service,
        connections.clone(),
        tls,
        is_private,
    ));
    let threads = Threads::new(threads);
    let mut shutdown = pin!(shutdown);
    loop {
        tokio::select! {
            () = &mut shutdown => break,
            (socket, address) = api.accept() => acceptor.spawn(socket, address, threads.assign()),
        }
    }
    drop(api);
    connections.drain().await;
}

fn spawn_supervised<F: Future<Output = ()> + Send + 'static>(
    name: &'static str,
    start: impl FnMut() -> F + Send + 'static,
) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(supervise(name, RESTART_PAUSE, start)))
}
