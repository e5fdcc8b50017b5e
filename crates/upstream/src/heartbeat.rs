use informerd_task::{Awake, Instant, sleep_until};
use parking_lot::Mutex;
use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

/// When upstream was last heard from. Clones share the time.
///
/// It stops when the machine sleeps: what a socket gives after that may have arrived before.
#[derive(Clone, Debug)]
pub struct Heartbeat {
    times: Arc<Mutex<Times>>,
    hits: Arc<AtomicU32>,
    pub(crate) awake: Awake,
}

#[derive(Debug)]
struct Times {
    heard: Instant,
    /// Upstream has been presumed alive at this time, since asking wasn't worth a request.
    presumed: Option<Instant>,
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
            times: Arc::new(Mutex::new(Times {
                heard: Instant::now(),
                presumed: None,
            })),
            hits: Arc::default(),
        }
    }

    pub fn last(&self) -> Instant {
        let times = self.times.lock();
        times.presumed.unwrap_or(times.heard)
    }

    /// Counts an answer that has relied on upstream being alive.
    pub fn note_hit(&self) {
        self.hits.fetch_add(1, Relaxed);
    }

    pub(crate) fn take_hits(&self) -> u32 {
        self.hits.swap(0, Relaxed)
    }

    pub(crate) fn beat(&self) {
        let heard = Instant::now();
        if !self.awake.is_over() {
            *self.times.lock() = Times {
                heard,
                presumed: None,
            };
        }
    }

    /// Presumes that upstream is alive now, unless it has not been heard for `limit`.
    pub(crate) fn presume(&self, limit: Duration) -> bool {
        let (mut times, now) = (self.times.lock(), Instant::now());
        let is_recent = now - times.heard < limit;
        if is_recent {
            times.presumed = Some(now);
        }
        is_recent
    }

    pub(crate) fn retract_presumption(&self) {
        self.times.lock().presumed = None;
    }

    pub(crate) async fn silent_for(&self, duration: Duration) {
        while self.last().elapsed() < duration {
            sleep_until(self.last() + duration).await;
        }
    }
}
