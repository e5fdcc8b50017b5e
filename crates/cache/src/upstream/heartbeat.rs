use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep_until};

/// When upstream was last heard from. Clones share the time.
#[derive(Clone, Debug)]
pub(crate) struct Heartbeat(Arc<Mutex<Instant>>);

impl Heartbeat {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub(crate) fn last(&self) -> Instant {
        *self.0.lock()
    }

    pub(super) fn beat(&self) {
        *self.0.lock() = Instant::now();
    }

    pub(super) async fn silent_for(&self, duration: Duration) {
        while self.last().elapsed() < duration {
            sleep_until(self.last() + duration).await;
        }
    }
}
