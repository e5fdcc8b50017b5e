use super::ConnectionInfo;
use std::sync::Arc;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// Says when a watch has to end: at a shutdown, or once its caller has lost the right to it.
#[derive(Clone)]
pub(crate) struct WatchEnd {
    ended: CancellationToken,
    _revocation: Option<Arc<AbortOnDropHandle<()>>>,
}

impl WatchEnd {
    pub(crate) fn at_shutdown(connection: &ConnectionInfo) -> Self {
        Self {
            ended: connection.draining.child_token(),
            _revocation: None,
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

    pub(crate) async fn wait(&self) {
        self.ended.cancelled().await;
    }
}
