//! Applies a new configuration to running caches.

use super::{CacheConfig, Registry, resolve::Discovery};
use crate::{CacheLimits, Cacher};

impl Registry {
    /// Starts, replaces and drops caches to match `config`. A cache that it leaves as it is goes on,
    /// and so do its watches. This needs no answer from upstream.
    ///
    /// Only the history may differ in `limits`, and [`CacheConfig::disk`] and
    /// [`CacheConfig::verify`] stay as they were. [`Memory`](crate::Memory) has its own limit to set.
    pub async fn reconfigure(&self, config: CacheConfig, limits: CacheLimits) {
        // An instance that is ready stays so, even if no probe has asked yet.
        self.unnamed_readiness();
        self.context.set_limits(limits);
        let mut dropped = Vec::new();
        self.catalog.reconfigure(config, |discovery| {
            dropped = self
                .caches
                .drop_cachers(|cacher| !is_wanted(discovery, cacher));
            for cacher in self.caches.all() {
                cacher.set_configured(discovery.keeps_warm(&cacher.id));
            }
            self.caches.start_configured(discovery);
        });
        self.caches.note_change();
        let dropped = Vec::from_iter(dropped.into_iter().map(|dropped| dropped.id));
        // A type may have been installed for this configuration.
        self.catalog.ask_for_refresh();
        if let Some(saver) = &self.saver {
            saver.reconfigure(&dropped).await;
        }
    }
}

/// Whether an instance that had started with this configuration could have the same cache.
fn is_wanted(discovery: &Discovery, cacher: &Cacher) -> bool {
    cacher.options == discovery.options(&cacher.id)
        && (discovery.keeps_warm(&cacher.id) || discovery.allows(&cacher.id))
}
