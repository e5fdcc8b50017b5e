//! Holds history back by what the process really takes.
//!
//! Reservations miss the allocator's partly used pages, and upstream's data that waits for a
//! reflector. With hundreds of busy caches those are tens of megabytes. They come and go, so only
//! history gives way to them, and never a cache or a client.

use super::{Memory, RESERVE};
use std::time::Duration;
use tokio::time::Instant;

/// A reflector takes in a few megabytes at most in this time.
const INTERVAL: Duration = Duration::from_millis(25);

#[derive(Debug)]
pub(super) struct Gauge {
    measure: fn() -> Option<usize>,
    next: Instant,
    /// The counted bytes at which the process is expected to reach its limit.
    ceiling: usize,
}

impl Memory {
    /// `measure` gives the resident memory of the process, whose limit this must be.
    pub fn measured_by(self, measure: fn() -> Option<usize>) -> Self {
        *self.gauge.lock() = Some(Gauge {
            measure,
            next: Instant::now(),
            ceiling: usize::MAX,
        });
        self
    }

    pub(super) fn mind_resident_size(&self) {
        // The program itself may not fit in a very low limit.
        let limit = self.budget().saturating_add(RESERVE);
        let measure = |gauge: &mut Gauge| gauge.ceiling_if_due(self.total(), limit);
        let ceiling = self.gauge.lock().as_mut().and_then(measure);
        if let Some(ceiling) = ceiling {
            self.shed_history_until(|| self.total() <= ceiling);
        }
    }
}

impl Gauge {
    fn ceiling_if_due(&mut self, counted: usize, limit: usize) -> Option<usize> {
        let now = Instant::now();
        if now < self.next {
            return None;
        }
        self.next = now + INTERVAL;
        let resident = (self.measure)()?;
        // Freed pages stay resident for a while. If a small excess lowered the ceiling, it would do so
        // again at each measurement, until no history was left.
        if resident <= limit || resident - limit > limit / 16 {
            self.ceiling = counted.saturating_add(limit).saturating_sub(resident);
        }
        Some(self.ceiling)
    }
}
