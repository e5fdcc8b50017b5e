use crate::request::ApiError;
use informerd_cacher::Memory;
use informerd_store::Reservation;
use std::sync::Arc;

/// Memory is reserved in steps of this size, so that a query stops soon after it has run out.
const STEP: usize = 64 << 10;

/// The memory of a running query, which isn't known beforehand. It counts against the limit.
pub(super) struct Budget {
    memory: Arc<Memory>,
    reservation: Reservation,
    used: usize,
}

impl Budget {
    pub(super) fn new(memory: Arc<Memory>) -> Self {
        Self {
            memory,
            reservation: Reservation::default(),
            used: 0,
        }
    }

    pub(super) fn take(&mut self, bytes: usize) -> Result<(), ApiError> {
        self.used += bytes;
        while self.reservation.bytes() < self.used {
            let step = self.memory.try_reserve_buffers(STEP);
            self.reservation
                .merge(step.ok_or_else(ApiError::no_memory)?);
        }
        Ok(())
    }

    pub(super) fn give_back(&mut self, bytes: usize) {
        self.used -= bytes;
    }

    /// Keeps what is still in use.
    pub(super) fn into_reservation(mut self) -> Reservation {
        self.reservation.resize(self.used);
        self.reservation
    }
}
