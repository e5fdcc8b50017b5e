//! Counts the bytes of every live object, and frees some when there are too many.

use crate::{Cacher, Object};
use parking_lot::Mutex;
use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    vec,
};

/// The total of all [`Reservation`]s, whether a store, a history or a slow response holds the object.
#[derive(Clone, Debug, Default)]
pub(crate) struct MemoryPool(Arc<Account>);

#[derive(Debug, Default)]
struct Account {
    total: AtomicUsize,
    budget: usize,
}

/// Bytes that count until this is dropped. The default counts against nothing.
#[derive(Debug, Default)]
pub(crate) struct Reservation {
    pool: Option<MemoryPool>,
    bytes: AtomicUsize,
}

impl MemoryPool {
    pub(crate) fn reserve(&self, bytes: usize) -> Reservation {
        let reservation = Reservation {
            pool: Some(self.clone()),
            bytes: AtomicUsize::new(0),
        };
        reservation.add(bytes);
        reservation
    }

    pub(crate) fn total(&self) -> usize {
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

#[derive(Debug)]
struct Unsent {
    is_configured: bool,
    /// The charge is for the pointers, of which a stalled full list holds megabytes.
    objects: Mutex<Option<(vec::IntoIter<Arc<Object>>, Reservation)>>,
}

/// The objects that a response has yet to send. They are taken away if memory runs out, since a
/// client that stops reading would otherwise keep a whole generation of them alive.
#[derive(Debug)]
pub struct PendingItems(Arc<Unsent>);

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the response was given up to free memory")]
pub struct Revoked;

impl PendingItems {
    pub fn pop(&self) -> Result<Option<Arc<Object>>, Revoked> {
        Ok(self.0.objects.lock().as_mut().ok_or(Revoked)?.0.next())
    }
}

pub(crate) struct Memory {
    pub(crate) pool: MemoryPool,
    caches: Mutex<Vec<Weak<Cacher>>>,
    responses: Mutex<Vec<Weak<Unsent>>>,
}

/// Of the limit, this much, or a third if that is less, is left to the program and its buffers.
const RESERVE: usize = 32 << 20;

impl Memory {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            pool: MemoryPool(Arc::new(Account {
                total: AtomicUsize::new(0),
                budget: limit - RESERVE.min(limit / 3),
            })),
            caches: Mutex::default(),
            responses: Mutex::default(),
        }
    }

    pub(crate) fn register(&self, cacher: &Arc<Cacher>) {
        remember(&self.caches, cacher);
    }

    pub(crate) fn track(&self, from: &Cacher, objects: Vec<Arc<Object>>) -> PendingItems {
        let reservation = self
            .pool
            .reserve(objects.capacity() * size_of::<Arc<Object>>());
        let unsent = Arc::new(Unsent {
            is_configured: from.configured,
            objects: Mutex::new(Some((objects.into_iter(), reservation))),
        });
        remember(&self.responses, &unsent);
        PendingItems(unsent)
    }

    /// Frees memory, least missed first, until all fits. Returns false if `growing` has to go.
    pub(crate) fn make_room(&self, growing: &Cacher) -> bool {
        let fits = || self.pool.total() <= self.pool.0.budget;
        if fits() {
            return true;
        }
        let mut caches = alive(&self.caches);
        caches.sort_by_cached_key(|cacher| cacher.last_used());
        for cacher in caches
            .iter()
            .filter(|it| !it.configured && !std::ptr::eq(&***it, growing))
        {
            cacher.evict();
            if fits() {
                return true;
            }
        }
        // Nothing of a listed cache gives way to one that isn't.
        let gives_way = |configured: bool| growing.configured || !configured;
        caches.retain(|it| gives_way(it.configured));
        while caches.iter().filter(|cacher| cacher.shrink()).count() > 0 {
            if fits() {
                return true;
            }
        }
        for response in alive(&self.responses) {
            if gives_way(response.is_configured) {
                response.objects.lock().take();
                if fits() {
                    return true;
                }
            }
        }
        fits()
    }
}

fn remember<T>(known: &Mutex<Vec<Weak<T>>>, new: &Arc<T>) {
    let mut known = known.lock();
    if known.len() == known.capacity() {
        known.retain(|it| it.strong_count() > 0);
    }
    known.push(Arc::downgrade(new));
}

fn alive<T>(known: &Mutex<Vec<Weak<T>>>) -> Vec<Arc<T>> {
    known.lock().iter().filter_map(Weak::upgrade).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        CacheLimits, cacher::CacheContext, reflector::tests::synced, store::tests::labelled,
        sync_error::SyncError,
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
        cacher.track(vec![labelled("web", 1); objects])
    }

    #[tokio::test]
    async fn a_stalled_response_gives_way_before_its_cache() {
        for configured in [true, false] {
            let (cacher, _silent) = synced(tight(), configured).await;
            let stalled = stall(&cacher, 1000);
            assert_eq!(cacher.apply(ResourceVersion(2), None), Ok(()));
            assert!(stalled.pop().is_err());
        }
    }

    #[tokio::test]
    async fn a_response_of_a_listed_cache_does_not_give_way_to_another_that_is_not() {
        let context = tight();
        let (configured, _silent) = synced(context.clone(), true).await;
        let (on_demand, _silent) = synced(context, false).await;
        let stalled = stall(&configured, 1000);
        assert_eq!(
            on_demand.apply(ResourceVersion(2), None),
            Err(SyncError::TooLarge)
        );
        assert!(stalled.pop().is_ok());
    }

    #[tokio::test]
    async fn a_selection_counts_for_as_long_as_it_is_held() {
        let (cacher, _silent) = synced(tight(), true).await;
        let (memory, response) = (&cacher.context.memory, stall(&cacher, 1000));
        assert_eq!(memory.pool.total(), 1000 * size_of::<usize>());
        drop(response);
        assert_eq!(memory.pool.total(), 0);
    }
}
