//! Counts bytes against the memory limit.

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
    budget: AtomicUsize,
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
            budget: AtomicUsize::new(budget),
        }))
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

    pub fn budget(&self) -> usize {
        self.0.budget.load(Relaxed)
    }

    pub fn set_budget(&self, budget: usize) {
        self.0.budget.store(budget, Relaxed);
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Takes over the bytes of `other`, which must be from the same pool.
    pub fn merge(&mut self, mut other: Self) {
        *self.bytes.get_mut() += other.bytes();
        self.pool = other.pool.take().or(self.pool.take());
    }

    pub fn resize(&mut self, bytes: usize) {
        match bytes.checked_sub(self.bytes()) {
            Some(0) => {}
            Some(more) => self.add(more),
            None => self.release(self.bytes() - bytes),
        }
    }

    /// A separate reservation from the same pool.
    pub(crate) fn another(&self, bytes: usize) -> Self {
        self.pool
            .as_ref()
            .map_or_else(Self::default, |pool| pool.reserve(bytes))
    }

    pub(crate) fn has_room_to_spare(&self) -> bool {
        self.pool
            .as_ref()
            .is_some_and(|it| it.total() < it.budget() / 2)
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
        self.release(self.bytes());
    }
}
