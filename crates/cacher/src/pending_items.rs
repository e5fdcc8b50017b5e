use informerd_store::Object;
use parking_lot::Mutex;
use std::{
    sync::{Arc, Weak},
    time::Duration,
    vec,
};
use tokio::time::Instant;

/// When memory is short, a client that has taken nothing for this long is given up.
pub const STALLED_AFTER: Duration = Duration::from_secs(1);

/// The objects that a response has yet to send. They are taken away if memory runs out, since a
/// client that stops reading would otherwise keep a whole generation of them alive.
#[derive(Debug)]
pub struct PendingItems(Arc<Unsent>);

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the response was given up to free memory")]
pub struct Revoked;

#[derive(Debug)]
pub(crate) struct Unsent {
    objects: Mutex<Option<vec::IntoIter<Arc<Object>>>>,
    last_progress: Mutex<Instant>,
}

impl PendingItems {
    pub(crate) fn new(objects: Vec<Arc<Object>>) -> Self {
        Self(Arc::new(Unsent {
            objects: Mutex::new(Some(objects.into_iter())),
            last_progress: Mutex::new(Instant::now()),
        }))
    }

    /// Notes that the client is ready for more.
    pub fn note_progress(&self) {
        *self.0.last_progress.lock() = Instant::now();
    }

    pub fn pop(&self) -> Result<Option<Arc<Object>>, Revoked> {
        Ok(self.0.objects.lock().as_mut().ok_or(Revoked)?.next())
    }

    pub(crate) fn downgrade(&self) -> Weak<Unsent> {
        Arc::downgrade(&self.0)
    }
}

impl Unsent {
    pub(crate) fn is_stalled(&self) -> bool {
        self.last_progress.lock().elapsed() >= STALLED_AFTER
    }

    pub(crate) fn revoke(&self) {
        self.objects.lock().take();
    }
}
