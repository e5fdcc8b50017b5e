use informerd_task::{Awake, Instant, sleep_until};
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};

/// When upstream was last heard from. Clones share the time.
///
/// It stops when the machine sleeps: what a socket gives after that may have arrived before.
#[derive(Clone, Debug)]
pub struct Heartbeat {
    last: Arc<Mutex<Instant>>,
    pub(crate) awake: Awake,
}

impl Default for Heartbeat {
    fn default() -> Self {
        Self::new()
    }
}

impl Heartbeat {
    pub fn new() -> Self {
        Self {
            awake: Awake::current(),
            last: Arc::new(Mutex::new(Instant::now())),
        }
    }

    pub fn last(&self) -> Instant {
        *self.last.lock()
    }

    pub(crate) fn beat(&self) {
        let now = Instant::now();
        if !self.awake.is_over() {
            *self.last.lock() = now;
        }
    }

    pub(crate) async fn silent_for(&self, duration: Duration) {
        while self.last().elapsed() < duration {
            sleep_until(self.last() + duration).await;
        }
    }
}
