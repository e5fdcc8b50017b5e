//! The state of `--bypass`, which a reload can change at any time.

use informerd_task::Instant;
use parking_lot::Mutex;
use std::{
    sync::atomic::{
        AtomicBool, AtomicU64,
        Ordering::{Acquire, Release},
    },
    time::Duration,
};
use tokio_util::sync::CancellationToken;

/// Every read looks at the switch, so that takes no lock.
pub(crate) struct Switch {
    is_on: AtomicBool,
    /// Cancelled while the switch is on.
    turned_on: Mutex<CancellationToken>,
    created: Instant,
    /// [`Self::last_used`] in nanoseconds since `created`, or zero.
    last_used: AtomicU64,
}

impl Default for Switch {
    fn default() -> Self {
        Self {
            is_on: AtomicBool::default(),
            turned_on: Mutex::default(),
            created: Instant::now(),
            last_used: AtomicU64::default(),
        }
    }
}

impl Switch {
    pub(crate) fn set(&self, is_on: bool) {
        let mut turned_on = self.turned_on.lock();
        if !is_on && turned_on.is_cancelled() {
            // Forwarded watches have shown changes up to now.
            self.note_use();
            *turned_on = CancellationToken::new();
        }
        self.is_on.store(is_on, Release);
        if is_on {
            turned_on.cancel();
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.is_on.load(Acquire)
    }

    /// Resolves once the switch is on.
    pub(crate) async fn on(&self) {
        // A busy watch polls this often, and a token of its own shares no lock with the others.
        let turned_on = self.turned_on.lock().child_token();
        turned_on.cancelled().await;
    }

    /// Notes that a client may have seen upstream's present state because of the switch.
    pub(crate) fn note_use(&self) {
        let nanoseconds = self.created.elapsed().as_nanos() as u64;
        self.last_used.fetch_max(nanoseconds + 1, Release);
    }

    /// A cache must have every change before this time, or its clients could go back in time.
    pub(crate) fn last_used(&self) -> Option<Instant> {
        let nanoseconds = self.last_used.load(Acquire);
        (nanoseconds > 0).then(|| self.created + Duration::from_nanos(nanoseconds))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    #[tokio::test]
    async fn only_a_switch_that_has_been_on_holds_caches_back() {
        let switch = Switch::default();
        switch.set(false);
        assert_eq!(switch.last_used(), None);
        for _ in 0..2 {
            let mut on = Box::pin(switch.on());
            assert_eq!(on.as_mut().now_or_never(), None);
            switch.set(true);
            assert_eq!(on.now_or_never(), Some(()));
            let before = Instant::now();
            switch.set(false);
            assert!(switch.last_used() >= Some(before));
        }
    }
}
