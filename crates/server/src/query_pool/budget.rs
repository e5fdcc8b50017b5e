use crate::request::ApiError;
use informerd_cacher::{Memory, MemoryClass};
use informerd_store::Reservation;
use std::sync::Arc;

/// Memory is reserved in steps of this size, so that a query stops soon after it has run out.
const STEP: usize = 64 << 10;

/// The memory of a running query, which isn't known beforehand. It counts against the limit.
pub(crate) struct Budget {
    memory: Arc<Memory>,
    reservation: Reservation,
    used: usize,
    /// For what is held only while one object is read.
    scratch: Reservation,
}

impl Budget {
    pub(crate) fn new(memory: Arc<Memory>) -> Self {
        Self {
            memory,
            reservation: Reservation::default(),
            used: 0,
            scratch: Reservation::default(),
        }
    }

    pub(crate) fn take(&mut self, bytes: usize) -> Result<(), ApiError> {
        self.used += bytes;
        while self.reservation.bytes() < self.used {
            let step = self.memory.try_reserve(MemoryClass::Buffers, STEP);
            self.reservation
                .merge(step.ok_or_else(ApiError::no_memory)?);
        }
        Ok(())
    }

    pub(crate) fn give_back(&mut self, bytes: usize) {
        self.used -= bytes;
    }

    /// Grows the scratch to at least `bytes`, and returns whether there was room for that.
    pub(super) fn have_scratch(&mut self, bytes: usize) -> bool {
        let lacking = bytes.saturating_sub(self.scratch.bytes());
        if lacking == 0 {
            return true;
        }
        let more = self
            .memory
            .try_reserve(MemoryClass::Buffers, lacking.next_multiple_of(STEP));
        more.map(|more| self.scratch.merge(more)).is_some()
    }

    /// Keeps what is still in use.
    pub(crate) fn into_reservation(mut self) -> Reservation {
        self.reservation.resize(self.used);
        self.reservation
    }
}
