//! Decides which objects to drop when the memory limit is reached.

use crate::pending_items::{PendingItems, Unsent};
use informerd_store::{MemoryPool, Object};
use parking_lot::Mutex;
use std::{
    ptr,
    sync::{Arc, Weak},
};
use tokio::time::Instant;

/// A cacher, as the memory limit sees it.
pub(crate) trait Evictable: Send + Sync {
    /// Whether the operator asked for the cache. Such a cache never gives way to an on-demand one.
    fn is_configured(&self) -> bool;

    /// The time of the last read, or now while there are watchers.
    fn last_used(&self) -> Instant;

    /// Drops every object to make room for another cache.
    fn evict(&self);

    /// Frees some memory that the cache can do without. Returns false if there is none.
    fn shrink(&self) -> bool;
}

/// The memory limit, and everything that can give way to keep it.
pub(crate) struct Memory {
    pub(crate) pool: MemoryPool,
    cachers: Mutex<Vec<Weak<dyn Evictable>>>,
    responses: Mutex<Vec<Weak<Unsent>>>,
}

/// Of the limit, this much, or a third if that is less, is left to the program and its buffers.
const RESERVE: usize = 32 << 20;

impl Memory {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            pool: MemoryPool::new(limit - RESERVE.min(limit / 3)),
            cachers: Mutex::default(),
            responses: Mutex::default(),
        }
    }

    pub(crate) fn register(&self, cacher: Weak<dyn Evictable>) {
        remember(&self.cachers, cacher);
    }

    pub(crate) fn track(&self, is_configured: bool, objects: Vec<Arc<Object>>) -> PendingItems {
        let items = PendingItems::new(objects, is_configured, &self.pool);
        remember(&self.responses, items.downgrade());
        items
    }

    /// Frees memory, least missed first, until all fits. Returns false if `growing` has to go.
    pub(crate) fn make_room(&self, growing: &dyn Evictable) -> bool {
        let fits = || self.pool.is_within_budget();
        if fits() {
            return true;
        }
        let mut cachers = alive(&self.cachers);
        cachers.sort_by_cached_key(|cacher| cacher.last_used());
        for cacher in cachers
            .iter()
            .filter(|cacher| !cacher.is_configured() && !ptr::addr_eq(Arc::as_ptr(cacher), growing))
        {
            cacher.evict();
            if fits() {
                return true;
            }
        }
        // Nothing of a configured cache gives way to one that isn't.
        let gives_way = |configured: bool| growing.is_configured() || !configured;
        cachers.retain(|cacher| gives_way(cacher.is_configured()));
        while cachers.iter().filter(|cacher| cacher.shrink()).count() > 0 {
            if fits() {
                return true;
            }
        }
        for response in alive(&self.responses) {
            if gives_way(response.is_configured) {
                response.revoke();
                if fits() {
                    return true;
                }
            }
        }
        fits()
    }
}

fn remember<T: ?Sized>(known: &Mutex<Vec<Weak<T>>>, new: Weak<T>) {
    let mut known = known.lock();
    if known.len() == known.capacity() {
        known.retain(|weak| weak.strong_count() > 0);
    }
    known.push(new);
}

fn alive<T: ?Sized>(known: &Mutex<Vec<Weak<T>>>) -> Vec<Arc<T>> {
    known.lock().iter().filter_map(Weak::upgrade).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        CacheContext, CacheLimits, Cacher,
        sync_error::SyncError,
        testing::{pod_object, synced},
    };
    use informerd_wire::ResourceVersion;
    use tokio::runtime::Handle;

    /// The budget has room for the pointers to 250 objects.
    fn tight() -> Arc<CacheContext> {
        let limits = CacheLimits {
            memory_limit: 375 * size_of::<usize>(),
            ..CacheLimits::default()
        };
        CacheContext::new(limits, Handle::current())
    }

    fn stall(cacher: &Cacher, objects: usize) -> PendingItems {
        let pod = Arc::new(pod_object("web", 1));
        cacher.track(vec![pod; objects])
    }

    #[tokio::test]
    async fn a_stalled_response_gives_way_before_its_cache() {
        for configured in [true, false] {
            let cacher = synced(tight(), configured);
            let stalled = stall(&cacher, 1000);
            assert_eq!(cacher.apply(ResourceVersion(2), None), Ok(()));
            assert!(stalled.pop().is_err());
        }
    }

    #[tokio::test]
    async fn a_response_of_a_listed_cache_does_not_give_way_to_another_that_is_not() {
        let context = tight();
        let configured = synced(context.clone(), true);
        let on_demand = synced(context, false);
        let stalled = stall(&configured, 1000);
        assert_eq!(
            on_demand.apply(ResourceVersion(2), None),
            Err(SyncError::TooLarge)
        );
        assert!(stalled.pop().is_ok());
    }

    #[tokio::test]
    async fn a_selection_counts_for_as_long_as_it_is_held() {
        let cacher = synced(tight(), true);
        let (memory, response) = (&cacher.context.memory, stall(&cacher, 1000));
        assert_eq!(memory.pool.total(), 1000 * size_of::<usize>());
        drop(response);
        assert_eq!(memory.pool.total(), 0);
    }
}
