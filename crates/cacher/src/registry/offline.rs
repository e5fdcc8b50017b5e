//! Finds the file that can answer a read while upstream is out of reach.

use super::Registry;
use crate::{CacheId, Cacher, ListPermission, ReadOptions, disk::Tables};
use informerd_task::Instant;
use informerd_wire::{Encoding, GroupVersionResource};
use itertools::Itertools;
use std::sync::Arc;

impl Registry {
    /// Whether files may be served in an outage.
    pub(super) fn falls_back_on_files(&self) -> bool {
        self.context.disk.is_some() && !self.limits().serve_stale.is_zero()
    }

    /// The cache that is to answer in place of `found`, which can't until upstream is back. Of the
    /// caches for the read's own namespace and for all namespaces, it is the more recent one.
    pub(super) async fn stand_in(
        &self,
        found: Option<&Arc<Cacher>>,
        (resource, namespace, encoding): (&GroupVersionResource, Option<&str>, Encoding),
        options: &ReadOptions<'_>,
    ) -> Option<Arc<Cacher>> {
        let is_refused = |it: &Arc<Cacher>| it.sync_error().is_some_and(|it| !it.is_outage());
        if options.recency.is_strict() || found.is_some_and(is_refused) {
            return None;
        }
        self.catalog.opened().await;
        self.saver.as_ref()?.save_dropped().await;
        let mut held = Vec::new();
        for namespace in [namespace, None].into_iter().dedup() {
            let id = CacheId {
                resource: resource.clone(),
                namespace: namespace.map(str::to_owned),
                encoding,
                private_to: None,
            };
            let current_at = self.held_as_of(&id, options.permission).await;
            held.extend(current_at.map(|at| (at, id)));
        }
        let (_, id) = held.into_iter().max_by_key(|(at, _)| *at)?;
        if found.is_some_and(|it| it.id == id) || self.upstream.is_reachable().await {
            return None;
        }
        if let Some(narrow) = found.filter(|it| it.id.namespace.is_some() && !it.is_configured()) {
            // Later reads would find the narrower cache first.
            self.caches.drop_cachers(|cacher| cacher.id == narrow.id);
        }
        self.caches
            .ensure_on_demand(&self.catalog.discovery(), id)
            .ok()
    }

    /// When the objects of a running cache, or else those of its file, were last current.
    async fn held_as_of(&self, id: &CacheId, permission: ListPermission) -> Option<Instant> {
        let running = self.find(&id.resource, id.namespace.as_deref(), id.encoding);
        if let Some(heard) = running.and_then(|it| it.last_heard().filter(|_| it.id == *id)) {
            return Some(heard);
        }
        let needed = match id.namespace {
            Some(_) => ListPermission::Namespace,
            None => ListPermission::Cluster,
        };
        let options = {
            let discovery = self.catalog.discovery();
            (permission >= needed && discovery.allows(id)).then(|| discovery.options(id))?
        };
        let disk = self.context.disk.as_ref()?;
        let saved = disk.open_cache(id, &options, Tables::Omit).await.ok()??;
        (!saved.is_doubted).then_some(saved.contents.current_at)
    }
}
