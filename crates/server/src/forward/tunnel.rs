use crate::{Proxy, Response, request::info::RequestInfo};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use std::{future, sync::Arc};
use tokio::io::copy_bidirectional;

/// Joins two upgraded connections, whatever their protocol, once the client has upstream's 101.
pub(super) fn open(
    proxy: &Arc<Proxy>,
    call: &RequestInfo<'_>,
    mut response: http::Response<Incoming>,
) -> Response {
    let client = call.head.extensions.get::<OnUpgrade>().cloned();
    let upstream = hyper::upgrade::on(&mut response);
    let peer = call.peer.clone();
    let ending = match call.is_watch() {
        true => proxy.ending(call),
        false => Box::pin(future::pending()),
    };
    proxy.connections.spawn(async move {
        let _held = peer;
        let (client, upstream) = tokio::try_join!(client?, upstream).ok()?;
        let (mut client, mut upstream) = (TokioIo::new(client), TokioIo::new(upstream));
        tokio::select! {
            _ = copy_bidirectional(&mut client, &mut upstream) => None::<()>,
            () = ending => None,
        }
    });
    response.map(|_| Default::default())
}
