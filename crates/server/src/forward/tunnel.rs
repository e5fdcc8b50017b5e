use crate::{
    admission::Permit,
    request::{RequestInfo, Response, WatchEnd},
};
use futures_util::future::OptionFuture;
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use tokio::io::copy_bidirectional;

/// Joins two upgraded connections, whatever their protocol, once the client has upstream's 101.
pub(super) fn open(
    request: &RequestInfo,
    mut response: http::Response<Incoming>,
    watch_end: Option<WatchEnd>,
    permit: Option<Permit>,
) -> Response {
    let client = request.head.extensions.get::<OnUpgrade>().cloned();
    let upstream = hyper::upgrade::on(&mut response);
    let connection = request.connection.clone();
    request.connection.tasks.spawn(async move {
        let _counted = (connection, permit);
        let (client, upstream) = tokio::try_join!(client?, upstream).ok()?;
        let (mut client, mut upstream) = (TokioIo::new(client), TokioIo::new(upstream));
        tokio::select! {
            _ = copy_bidirectional(&mut client, &mut upstream) => None::<()>,
            Some(()) = OptionFuture::from(watch_end.as_ref().map(WatchEnd::wait)) => None,
        }
    });
    response.map(|_| Default::default())
}
