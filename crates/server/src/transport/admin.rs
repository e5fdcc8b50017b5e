//! `--admin-listen`. Its connections are short and apart from the others, so that a probe is
//! answered when those are all in use, and through a drain.

use super::Listener;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use std::{sync::Arc, time::Duration};
use tokio::{task::JoinSet, time::timeout};

const MAX_CONNECTIONS: usize = 256;
const LIFETIME: Duration = Duration::from_secs(10);
const MAX_HEAD: usize = 16 << 10;

pub(super) async fn serve(listener: Arc<Listener>, routes: Router) {
    let (mut connections, mut http) = (JoinSet::new(), http1::Builder::new());
    http.keep_alive(false).max_buf_size(MAX_HEAD);
    loop {
        let (socket, _) = listener.accept().await;
        let service = TowerToHyperService::new(routes.clone());
        connections.spawn(timeout(
            LIFETIME,
            http.serve_connection(TokioIo::new(socket), service),
        ));
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
    }
}
