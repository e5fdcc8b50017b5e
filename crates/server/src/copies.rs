//! A cache of what can be made or fetched again, within a share of the memory limit.

use moka::sync::{Cache, CacheBuilder};
use parking_lot::{RwLock, RwLockReadGuard};
use std::{hash::Hash, sync::Arc};

/// Configures a cache for a memory limit.
type Builder<K, V> = fn(usize) -> CacheBuilder<K, V, Cache<K, V>>;

pub(crate) struct Copies<K, V> {
    cache: RwLock<Cache<K, V>>,
    builder: Builder<K, V>,
}

impl<K, V> Copies<K, V>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    pub(crate) fn new(memory_limit: usize, builder: Builder<K, V>) -> Self {
        let cache = builder(memory_limit).build().into();
        Self { cache, builder }
    }

    pub(crate) fn cache(&self) -> RwLockReadGuard<'_, Cache<K, V>> {
        self.cache.read()
    }

    pub(crate) fn clear(&self) {
        let cache = self.cache();
        cache.invalidate_all();
        cache.run_pending_tasks();
    }

    /// moka can't change a capacity, so the entries move to a new cache, as far as they fit.
    pub(crate) fn set_memory_limit(&self, memory_limit: usize) {
        let resized = (self.builder)(memory_limit).build();
        let mut cache = self.cache.write();
        for (key, value) in cache.iter() {
            resized.insert(Arc::unwrap_or_clone(key), value);
        }
        resized.run_pending_tasks();
        *cache = resized;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_limit_applies_in_both_directions_and_keeps_what_fits() {
        let copies = Copies::new(80, |limit| Cache::builder().max_capacity(limit as u64 / 8));
        let count_after_adding = |keys: std::ops::Range<u32>| {
            let cache = copies.cache();
            keys.for_each(|key| cache.insert(key, ()));
            cache.run_pending_tasks();
            cache.entry_count()
        };
        assert_eq!(count_after_adding(0..100), 10);
        copies.set_memory_limit(40);
        assert_eq!(count_after_adding(0..0), 5);
        copies.set_memory_limit(400);
        assert_eq!(count_after_adding(0..0), 5);
        assert_eq!(count_after_adding(100..200), 50);
    }
}
