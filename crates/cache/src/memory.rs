//! Counts the bytes of every live object, and frees some when there are too many.

use crate::{Cache, Object};
use parking_lot::Mutex;
use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    vec,
};

/// The total of all [`Charge`]s, whether a store, a history or a slow response holds the object.
#[derive(Clone, Debug, Default)]
pub(crate) struct Meter(Arc<Account>);

#[derive(Debug, Default)]
struct Account {
    total: AtomicUsize,
    budget: usize,
}

/// Bytes that count until this is dropped. The default counts against nothing.
#[derive(Debug, Default)]
pub(crate) struct Charge {
    meter: Option<Meter>,
    bytes: AtomicUsize,
}

impl Meter {
    pub(crate) fn charge(&self, bytes: usize) -> Charge {
        let charge = Charge {
            meter: Some(self.clone()),
            bytes: AtomicUsize::new(0),
        };
        charge.add(bytes);
        charge
    }

    pub(crate) fn total(&self) -> usize {
        self.0.total.load(Relaxed)
    }
}

impl Charge {
    pub(crate) fn has_room_to_spare(&self) -> bool {
        self.meter
            .as_ref()
            .is_some_and(|it| it.total() < it.0.budget / 2)
    }

    pub(crate) fn add(&self, bytes: usize) {
        if let Some(meter) = &self.meter {
            meter.0.total.fetch_add(bytes, Relaxed);
            self.bytes.fetch_add(bytes, Relaxed);
        }
    }

    pub(crate) fn release(&self, bytes: usize) {
        if let Some(meter) = &self.meter {
            meter.0.total.fetch_sub(bytes, Relaxed);
            self.bytes.fetch_sub(bytes, Relaxed);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.release(self.bytes.load(Relaxed));
    }
}

#[derive(Debug)]
struct Unsent {
    of_listed_cache: bool,
    /// The charge is for the pointers, of which a stalled full list holds megabytes.
    objects: Mutex<Option<(vec::IntoIter<Arc<Object>>, Charge)>>,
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
    pub(crate) meter: Meter,
    caches: Mutex<Vec<Weak<Cache>>>,
    selections: Mutex<Vec<Weak<Unsent>>>,
}

/// Of the limit, this much, or a third if that is less, is left to the program and its buffers.
const RESERVE: usize = 32 << 20;

impl Memory {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            meter: Meter(Arc::new(Account {
                total: AtomicUsize::new(0),
                budget: limit - RESERVE.min(limit / 3),
            })),
            caches: Mutex::default(),
            selections: Mutex::default(),
        }
    }

    pub(crate) fn track(&self, cache: &Arc<Cache>) {
        remember(&self.caches, cache);
    }

    pub(crate) fn select(&self, from: &Cache, objects: Vec<Arc<Object>>) -> PendingItems {
        let charge = self
            .meter
            .charge(objects.capacity() * size_of::<Arc<Object>>());
        let unsent = Arc::new(Unsent {
            of_listed_cache: from.listed,
            objects: Mutex::new(Some((objects.into_iter(), charge))),
        });
        remember(&self.selections, &unsent);
        PendingItems(unsent)
    }

    /// Frees memory, least missed first, until all fits. Returns false if `growing` has to go.
    pub(crate) fn make_room(&self, growing: &Cache) -> bool {
        let fits = || self.meter.total() <= self.meter.0.budget;
        if fits() {
            return true;
        }
        let mut caches = alive(&self.caches);
        caches.sort_by_cached_key(|cache| cache.last_used());
        for cache in caches
            .iter()
            .filter(|it| !it.listed && !std::ptr::eq(&***it, growing))
        {
            cache.evict();
            if fits() {
                return true;
            }
        }
        // Nothing of a listed cache gives way to one that isn't.
        let gives_way = |listed: bool| growing.listed || !listed;
        caches.retain(|it| gives_way(it.listed));
        while caches.iter().filter(|cache| cache.shed()).count() > 0 {
            if fits() {
                return true;
            }
        }
        for selection in alive(&self.selections) {
            if gives_way(selection.of_listed_cache) {
                selection.objects.lock().take();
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
        CacheLimits, cache::Shared, feed::tests::synced, problem::Problem, store::tests::labelled,
    };
    use informerd_wire::ResourceVersion;
    use tokio::runtime::Handle;

    /// The budget has room for the pointers to 250 objects.
    fn tight() -> Arc<Shared> {
        let policy = CacheLimits {
            memory_limit: 375 * size_of::<usize>(),
            ..CacheLimits::default()
        };
        Shared::new(policy, Handle::current())
    }

    fn stall(cache: &Cache, objects: usize) -> PendingItems {
        cache.lend(vec![labelled("web", 1); objects])
    }

    #[tokio::test]
    async fn a_stalled_response_gives_way_before_its_cache() {
        for listed in [true, false] {
            let (cache, _silent) = synced(tight(), listed).await;
            let stalled = stall(&cache, 1000);
            assert_eq!(cache.apply(ResourceVersion(2), None), Ok(()));
            assert!(stalled.pop().is_err());
        }
    }

    #[tokio::test]
    async fn a_response_of_a_listed_cache_does_not_give_way_to_another_that_is_not() {
        let shared = tight();
        let (listed, _silent) = synced(shared.clone(), true).await;
        let (on_demand, _silent) = synced(shared, false).await;
        let stalled = stall(&listed, 1000);
        assert_eq!(
            on_demand.apply(ResourceVersion(2), None),
            Err(Problem::TooLarge)
        );
        assert!(stalled.pop().is_ok());
    }

    #[tokio::test]
    async fn a_selection_counts_for_as_long_as_it_is_held() {
        let (cache, _silent) = synced(tight(), true).await;
        let (memory, selection) = (&cache.shared.memory, stall(&cache, 1000));
        assert_eq!(memory.meter.total(), 1000 * size_of::<usize>());
        drop(selection);
        assert_eq!(memory.meter.total(), 0);
    }
}
