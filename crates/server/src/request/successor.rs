use bytes::Bytes;
use futures_util::{future::BoxFuture, stream::BoxStream};
use informerd_wire::{ResourceVersion, accept::Representation};
use std::{sync::Arc, time::Duration};

/// Takes a watch over from its cache, within the same response.
pub(crate) trait Successor: Send + Sync {
    /// Resolves when the watch has to leave its cache.
    fn due(self: Arc<Self>) -> BoxFuture<'static, ()>;

    /// The rest of the watch, one whole event at a time.
    fn events(self: Arc<Self>, rest: RestOfWatch) -> BoxStream<'static, Bytes>;
}

/// What a watch has yet to give its client.
#[derive(Clone, Copy)]
pub(crate) struct RestOfWatch {
    pub(crate) after: ResourceVersion,
    /// The form of the events so far, which need not be the client's first choice.
    pub(crate) representation: Representation,
    pub(crate) timeout: Duration,
}
