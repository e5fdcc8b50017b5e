//! Applies a new configuration to running caches.

use super::{CacheConfig, Registry, resolve::Discovery};
use crate::{CacheId, CacheLimits, Cacher};

impl Registry {
    /// Starts, replaces and drops caches to match `config`. A cache that it leaves as it is goes on,
    /// and so do its watches. This needs no answer from upstream.
    ///
    /// Only the history and the memory limit may differ in `limits`, and [`CacheConfig::disk`] and
    /// [`CacheConfig::verify`] stay as they were. [`Memory`](crate::Memory) has its own limit to set.
    pub async fn reconfigure(&self, config: CacheConfig, limits: CacheLimits) {
        // An instance that is ready stays so, even if no probe has asked yet.
        self.unnamed_readiness();
        self.context.set_limits(limits);
        let dropped = self.apply(config);
        // A type may have been installed for this configuration.
        self.refresh.notify_one();
        if let Some(disk) = &self.context.disk {
            disk.set_max_size(limits.memory_limit);
            // A save that is under way may still write these files.
            let _saved = self.saved.lock().await;
            for id in &dropped {
                disk.remove(id).await;
            }
        }
    }

    /// Returns the caches that were dropped or replaced.
    fn apply(&self, config: CacheConfig) -> Vec<CacheId> {
        let _turn = self.resolving.lock();
        let mut next = self.discovery.borrow().with_config(config);
        self.log_new_warnings(&next);
        let mut dropped = Vec::new();
        // Reads start caches under this lock, so none can start one by the old configuration.
        self.discovery.send_modify(|current| {
            (next.attempted, next.error) = (current.attempted, current.error.take());
            *current = next;
            dropped = self.drop_cachers(|cacher| !is_wanted(current, cacher));
            for cacher in self.all() {
                cacher.set_configured(current.keeps_warm(&cacher.id));
            }
            self.start_configured(current);
        });
        self.changed.notify_waiters();
        Vec::from_iter(dropped.into_iter().map(|dropped| dropped.id))
    }
}

/// Whether an instance that had started with this configuration could have the same cache.
fn is_wanted(discovery: &Discovery, cacher: &Cacher) -> bool {
    cacher.options == discovery.options(&cacher.id)
        && (discovery.keeps_warm(&cacher.id) || discovery.allows(&cacher.id))
}
