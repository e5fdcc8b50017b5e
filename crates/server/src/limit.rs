//! Limits that a reload can change while requests are counted against them.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// A number that all its clones share.
#[derive(Clone, Default)]
pub(crate) struct Limit(Arc<AtomicUsize>);

/// Like a semaphore that nobody waits for, but its size may change. Those who hold a permit keep it
/// when the limit is lowered.
pub(crate) struct Quota {
    limit: Limit,
    used: Arc<AtomicUsize>,
}

pub(crate) struct QuotaPermit(Arc<AtomicUsize>);

impl Limit {
    pub(crate) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }
}

impl Quota {
    pub(crate) fn new(limit: Limit) -> Self {
        Self {
            limit,
            used: Arc::default(),
        }
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub(crate) fn try_acquire(&self) -> Option<QuotaPermit> {
        let one_more = |used| (used < self.limit.get()).then_some(used + 1);
        self.used.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(QuotaPermit(self.used.clone()))
    }
}

impl Drop for QuotaPermit {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lower_limit_admits_nobody_until_enough_have_left() {
        let limit = Limit::default();
        let quota = Quota::new(limit.clone());
        limit.set(2);
        let mut permits = Vec::from_iter((0..3).filter_map(|_| quota.try_acquire()));
        assert_eq!(quota.used(), 2);

        limit.set(1);
        permits.pop();
        assert!(quota.try_acquire().is_none());
        permits.pop();
        assert!(quota.try_acquire().is_some());
    }
}
