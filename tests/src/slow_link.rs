//! The time that bytes take to cross a [`TcpFaultProxy`](crate::TcpFaultProxy).

use parking_lot::Mutex;
use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};
use tokio::time::Instant;

pub(crate) const ROUND_TRIP: Duration = Duration::from_millis(100);
const BYTES_PER_SECOND: f64 = 20e6 / 8.0;

/// One direction of a link.
pub(crate) struct Direction {
    bytes: AtomicUsize,
    /// `None` if crossing takes no time.
    busy_until: Option<Mutex<Instant>>,
}

impl Direction {
    pub(crate) const CHUNK: usize = 16 << 10;

    pub(crate) fn fast() -> Self {
        Self {
            bytes: 0.into(),
            busy_until: None,
        }
    }

    pub(crate) fn slow() -> Self {
        Self {
            bytes: 0.into(),
            busy_until: Some(Instant::now().into()),
        }
    }

    pub(crate) fn is_slow(&self) -> bool {
        self.busy_until.is_some()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// How many chunks a sender can be ahead. On a slow link that is twice what the link holds.
    pub(crate) fn capacity(&self) -> usize {
        if self.is_slow() { 32 } else { 2 }
    }

    /// When a chunk that is sent now reaches the other end, unless it does so at once.
    pub(crate) fn arrival(&self, length: usize) -> Option<Instant> {
        self.bytes.fetch_add(length, Relaxed);
        let mut busy_until = self.busy_until.as_ref()?.lock();
        *busy_until = Instant::now().max(*busy_until)
            + Duration::from_secs_f64(length as f64 / BYTES_PER_SECOND);
        Some(*busy_until + ROUND_TRIP / 2)
    }
}
