//! Works out which caches a registry would start, and whether they sync.

use super::{
    CacheConfig, Registry, ResourceConfig, namespaces::MissingNamespace, resolve::Discovery,
};
use crate::{CacheId, ResourceOptions};
use informerd_upstream::{
    Error, Upstream,
    discovery::{self, ApiResource},
};
use informerd_wire::GroupVersionResource;
use itertools::Itertools;
use std::{fmt, sync::Arc};

pub struct Preflight {
    pub planned: Vec<PlannedCache>,
    /// The types that the cluster doesn't serve, and wildcards, which may come to mean more.
    pub unresolved: Vec<ResourceConfig>,
    pub writable: Vec<ApiResource>,
    /// Mistakes in the configured types, each with its remedy.
    pub warnings: Vec<String>,
}

/// A cache that would be kept warm.
pub struct PlannedCache {
    id: CacheId,
    pub options: Arc<ResourceOptions>,
}

impl Preflight {
    pub async fn take(upstream: &Upstream, config: &CacheConfig) -> Result<Self, Error> {
        let served = discovery::catalog(upstream).await?;
        let is_unresolved = |requested: &&ResourceConfig| {
            requested.arg.is_wildcard() || requested.arg.resolve(&served).is_err()
        };
        let unresolved = config
            .resources
            .iter()
            .filter(is_unresolved)
            .cloned()
            .collect();
        let discovery = Discovery::new(served, config.clone().into());
        let planned = discovery.resolved.iter().flat_map(|resolved| {
            resolved.cache_ids().unique().map(|id| PlannedCache {
                id,
                options: resolved.options.clone(),
            })
        });
        Ok(Self {
            planned: planned.collect(),
            unresolved,
            writable: discovery.writable,
            warnings: discovery.warnings,
        })
    }

    /// A message for each configured namespace that upstream says it doesn't have.
    pub async fn missing_namespaces(
        upstream: &Upstream,
        config: &CacheConfig,
    ) -> Result<Vec<String>, Error> {
        let mut messages = Vec::new();
        for name in config.all_namespaces() {
            let missing = MissingNamespace::check(upstream, name).await?;
            messages.extend(missing.map(|it| it.to_string()));
        }
        Ok(messages)
    }
}

impl PlannedCache {
    pub fn resource(&self) -> &GroupVersionResource {
        &self.id.resource
    }

    pub fn namespace(&self) -> Option<&str> {
        self.id.namespace.as_deref()
    }
}

impl fmt::Display for PlannedCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}

impl Registry {
    /// Waits until a planned cache is filled and watching. Fails with a message that says what to do.
    pub async fn first_sync(&self, planned: &PlannedCache) -> Result<(), String> {
        let mut discovery = self.catalog.subscribe();
        let _ = discovery
            .wait_for(|discovery| discovery.attempted.is_some())
            .await;
        let cachers = self.caches.all();
        if let Some(component) = planned.options.transformed_by {
            for input in self.private_cachers(component) {
                input
                    .first_sync()
                    .await
                    .map_err(|_| format!("it waits for {}", input.id))?;
            }
        }
        match cachers.iter().find(|cacher| cacher.id == planned.id) {
            Some(cacher) => cacher.first_sync().await.map_err(|it| it.to_string()),
            None => Err(discovery
                .borrow()
                .error
                .as_ref()
                .map_or("the cluster no longer serves it".into(), Error::to_string)),
        }
    }
}
