use super::{ConnectionInfo, Successor};
use std::{any::Any, sync::Arc};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// Says when a watch has to end: at a shutdown, or once its caller has lost the right to it.
#[derive(Clone)]
pub(crate) struct WatchEnd {
    ended: CancellationToken,
    _revocation: Option<Arc<AbortOnDropHandle<()>>>,
    permits: Vec<Arc<dyn Any + Send + Sync>>,
    /// Takes the watch over, if a cache serves it and has to stop.
    pub(crate) successor: Option<Arc<dyn Successor>>,
}

impl WatchEnd {
    pub(crate) fn at_shutdown(connection: &ConnectionInfo) -> Self {
        Self {
            ended: connection.draining.child_token(),
            _revocation: None,
            permits: Vec::new(),
            successor: None,
        }
    }

    /// Also ends the watch when `revocation` returns. That runs as a task of its own, so that a
    /// client can't put its reviews off by reading slowly.
    pub(crate) fn or_after(self, revocation: impl Future<Output = ()> + Send + 'static) -> Self {
        let ends = self.ended.clone().drop_guard();
        let task = tokio::spawn(async move {
            let _ends = ends;
            revocation.await;
        });
        Self {
            _revocation: Some(Arc::new(AbortOnDropHandle::new(task))),
            ..self
        }
    }

    /// Keeps `permit` for as long as the watch lasts, however the watch is served.
    pub(crate) fn holding(mut self, permit: impl Any + Send + Sync) -> Self {
        self.permits.push(Arc::new(permit));
        self
    }

    pub(crate) async fn wait(&self) {
        self.ended.cancelled().await;
    }
}
