use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep_until};

/// When upstream was last heard from. Clones share the time.
#[derive(Clone, Debug)]
pub struct Heartbeat(Arc<Mutex<Instant>>);

impl Default for Heartbeat {
    fn default() -> Self {
        Self::new()
    }
}

impl Heartbeat {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub fn last(&self) -> Instant {
        *self.0.lock()
    }

    pub(crate) fn beat(&self) {
        *self.0.lock() = Instant::now();
    }

    pub(crate) async fn silent_for(&self, duration: Duration) {
        while self.last().elapsed() < duration {
            sleep_until(self.last() + duration).await;
        }
    }
}
