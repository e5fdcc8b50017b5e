use informerd_store::{MemoryPool, Object, Reservation};
use parking_lot::Mutex;
use std::{
    sync::{Arc, Weak},
    vec,
};

/// The objects that a response has yet to send. They are taken away if memory runs out, since a
/// client that stops reading would otherwise keep a whole generation of them alive.
#[derive(Debug)]
pub struct PendingItems(Arc<Unsent>);

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the response was given up to free memory")]
pub struct Revoked;

#[derive(Debug)]
pub(crate) struct Unsent {
    /// Whether the objects come from a configured cacher.
    pub(crate) is_configured: bool,
    /// The reservation is for the pointers, of which a stalled full list holds megabytes.
    objects: Mutex<Option<(vec::IntoIter<Arc<Object>>, Reservation)>>,
}

impl PendingItems {
    pub(crate) fn new(objects: Vec<Arc<Object>>, is_configured: bool, pool: &MemoryPool) -> Self {
        let reservation = pool.reserve(objects.capacity() * size_of::<Arc<Object>>());
        Self(Arc::new(Unsent {
            is_configured,
            objects: Mutex::new(Some((objects.into_iter(), reservation))),
        }))
    }

    pub fn pop(&self) -> Result<Option<Arc<Object>>, Revoked> {
        Ok(self.0.objects.lock().as_mut().ok_or(Revoked)?.0.next())
    }

    pub(crate) fn downgrade(&self) -> Weak<Unsent> {
        Arc::downgrade(&self.0)
    }
}

impl Unsent {
    pub(crate) fn revoke(&self) {
        self.objects.lock().take();
    }
}
