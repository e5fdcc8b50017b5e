//! Decides what gives way when the memory limit is reached.

use super::{Evictable, MIN_HISTORY, Memory, PlainBytes, ResidentBytes, Usage, alive};
use std::{cmp::Reverse, ptr, sync::Arc, time::Duration};
use tokio::time::Instant;

/// An evicted cache's last readers hold its objects for a moment. No other cache goes meanwhile.
const EVICTION_PAUSE: Duration = Duration::from_secs(2);
/// Once compression has freed more than any object takes, it is ahead of whatever is growing, and
/// the rest can be left to the background.
const COMPRESSION_LEAD: usize = 4 << 20;

impl Memory {
    /// Frees memory after a cache has grown, least missed first. Returns false if `growing` itself
    /// was evicted.
    pub(crate) fn make_room(&self, growing: &dyn Evictable) -> bool {
        self.mind_resident_size();
        if self.shed_history_until(|| self.pool.total() <= self.budget())
            && self.shed_for_clients(|| self.overdraft() == 0)
        {
            return true;
        }
        self.note_shortage();
        // Clients give way to caches, but not to one that a single read has just started.
        let usage = growing.usage();
        let spares_clients = usage.is_filling && !usage.is_configured;
        let fits = || {
            self.pool.total() <= self.budget()
                && !(spares_clients && self.overdraft() > self.client_share() / 2)
        };
        if fits() || self.has_just_evicted() {
            return true;
        }
        let mut candidates = alive(&self.cachers);
        candidates.retain(|cacher| {
            let candidate = cacher.usage();
            candidate.objects > PlainBytes(0) && (usage.is_configured || !candidate.is_configured)
        });
        let victim = candidates
            .iter()
            .max_by_key(|cacher| cacher.usage().eviction_priority());
        let saves_configured = victim.is_some_and(|victim| victim.usage().is_configured);
        if self.shed_the_rest(&candidates, saves_configured, fits) {
            return true;
        }
        let Some(victim) = victim else {
            return true;
        };
        *self.last_eviction.lock() = Some(Instant::now());
        victim.evict();
        !ptr::addr_eq(Arc::as_ptr(victim), growing)
    }

    /// Frees memory after the budget has shrunk.
    pub(super) fn shrink(&self) {
        let fits = || self.pool.total() <= self.budget();
        while !self.shed_history_until(fits) && self.compress_towards(fits) {}
        let cachers = alive(&self.cachers);
        // Any cache may have to go for a configured one, and each call evicts one at most.
        if let Some(first) = cachers.iter().max_by_key(|it| it.usage().is_configured) {
            for _ in &cachers {
                self.make_room(&**first);
            }
        }
    }

    /// About how many bytes of objects an evicted cache could have without pushing out an equal.
    pub(crate) fn room_for(&self, evicted: &dyn Evictable) -> ResidentBytes {
        let usage = evicted.usage();
        let cachers = alive(&self.cachers);
        let staying = cachers
            .iter()
            .filter(|cacher| !cacher.usage().gives_way_to(&usage));
        let mut taken: usize = staying.map(|cacher| cacher.resident_size().0).sum();
        if !usage.is_configured {
            taken += self.clients().saturating_sub(self.client_share());
        }
        ResidentBytes(self.budget().saturating_sub(taken))
    }

    /// Whether a compressed cache may take `bytes` more. A third of the budget must stay free, and
    /// no evicted cache may be waiting for it.
    pub(crate) fn can_spare(&self, bytes: usize) -> bool {
        let is_waiting = |usage: Usage| usage.is_evicted && !usage.is_idle();
        self.total().saturating_add(bytes) <= self.budget() / 3 * 2
            && !alive(&self.cachers).iter().any(|it| is_waiting(it.usage()))
    }

    /// Compresses caches, the largest first. Returns whether `fits`, or is well on the way to it.
    pub(super) fn compress_towards(&self, fits: impl Fn() -> bool) -> bool {
        let before = self.pool.total();
        let is_enough = || fits() || self.pool.total() + COMPRESSION_LEAD <= before;
        let mut cachers = alive(&self.cachers);
        cachers.retain(|cacher| cacher.usage().objects > PlainBytes(0));
        cachers.sort_by_cached_key(|cacher| Reverse(cacher.usage().objects));
        cachers.iter().any(|cacher| {
            while !is_enough() && cacher.compress_one() {}
            is_enough()
        })
    }

    /// Forgets memos and then halves the largest histories until `fits`, and returns whether it does.
    /// Each cache keeps a little, or its watchers would lose their place at the first burst of changes.
    pub(super) fn shed_history_until(&self, fits: impl Fn() -> bool) -> bool {
        if fits() || self.memos.shed_until(&fits) {
            return true;
        }
        let mut cachers = alive(&self.cachers);
        let floor = MIN_HISTORY.min(self.budget() / 8 / cachers.len().max(1));
        while !cachers.is_empty() {
            cachers.sort_by_cached_key(|cacher| Reverse(cacher.usage().history));
            let half = cachers[0].usage().history / 2;
            let mut shrinkable = Vec::new();
            for cacher in cachers {
                let before = cacher.usage().history;
                if before > half.max(floor) {
                    cacher.trim_history(half.max(floor));
                    if fits() {
                        return true;
                    }
                }
                // A history that can't shrink leaves the list, so the loop ends.
                let after = cacher.usage().history;
                if after > floor && (after < before || before <= half) {
                    shrinkable.push(cacher);
                }
            }
            cachers = shrinkable;
        }
        false
    }

    /// Frees what comes before any cache, until `fits`. Only a configured cache is worth the
    /// responses that clients are still reading, and the last of history.
    fn shed_the_rest(
        &self,
        cachers: &[Arc<dyn Evictable>],
        saves_configured: bool,
        fits: impl Fn() -> bool,
    ) -> bool {
        let (stalled, moving): (Vec<_>, Vec<_>) = alive(&self.responses)
            .into_iter()
            .partition(|response| response.is_stalled());
        let stalled = stalled.iter().map(|response| response.revoke());
        let outdated = cachers.iter().map(|cacher| cacher.drop_outdated());
        let history = cachers.iter().map(|cacher| cacher.drop_history());
        let moving = moving.iter().map(|response| response.revoke());
        // The steps are lazy, so each is taken only if those before it were not enough.
        stalled.chain(outdated).any(|()| fits())
            || self.compress_towards(&fits)
            || (saves_configured && history.chain(moving).any(|()| fits()))
    }

    /// Whether to wait for the last eviction to take effect, since the excess is small.
    fn has_just_evicted(&self) -> bool {
        let excess = self.pool.total().saturating_sub(self.budget()) + self.overdraft();
        excess <= self.client_share()
            && self
                .last_eviction
                .lock()
                .is_some_and(|at| at.elapsed() < EVICTION_PAUSE)
    }
}
