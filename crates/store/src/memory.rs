//! Counts the bytes of every live object.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// The total of all [`Reservation`]s, whether a store, a history or a slow response holds the object.
#[derive(Clone, Debug, Default)]
pub struct MemoryPool(Arc<Account>);

#[derive(Debug, Default)]
struct Account {
    total: AtomicUsize,
    budget: usize,
}

/// Bytes that count until this is dropped. The default counts against nothing.
#[derive(Debug, Default)]
pub struct Reservation {
    pool: Option<MemoryPool>,
    bytes: AtomicUsize,
}

impl MemoryPool {
    /// The pool only counts. Keeping the total within `budget` is its owner's job.
    pub fn new(budget: usize) -> Self {
        Self(Arc::new(Account {
            total: AtomicUsize::new(0),
            budget,
        }))
    }

    pub fn is_within_budget(&self) -> bool {
        self.total() <= self.0.budget
    }

    pub fn reserve(&self, bytes: usize) -> Reservation {
        let reservation = Reservation {
            pool: Some(self.clone()),
            bytes: AtomicUsize::new(0),
        };
        reservation.add(bytes);
        reservation
    }

    pub fn total(&self) -> usize {
        self.0.total.load(Relaxed)
    }
}

impl Reservation {
    pub(crate) fn has_room_to_spare(&self) -> bool {
        self.pool
            .as_ref()
            .is_some_and(|it| it.total() < it.0.budget / 2)
    }

    pub(crate) fn add(&self, bytes: usize) {
        if let Some(pool) = &self.pool {
            pool.0.total.fetch_add(bytes, Relaxed);
            self.bytes.fetch_add(bytes, Relaxed);
        }
    }

    pub(crate) fn release(&self, bytes: usize) {
        if let Some(pool) = &self.pool {
            pool.0.total.fetch_sub(bytes, Relaxed);
            self.bytes.fetch_sub(bytes, Relaxed);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release(self.bytes.load(Relaxed));
    }
}
