//! Works out which caches a registry would start, and whether they sync.

use super::{CacheConfig, Registry, ResourceConfig, resolve::Discovery};
use crate::{CacheId, ResourceOptions};
use informerd_upstream::{Error, Upstream, discovery};
use informerd_wire::GroupVersionResource;
use itertools::Itertools;
use std::{fmt, sync::Arc};
use tokio::time::Instant;

pub struct Preflight {
    pub planned: Vec<PlannedCache>,
    /// The types that the cluster doesn't serve, and wildcards, which may come to mean more.
    pub unresolved: Vec<ResourceConfig>,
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
        let discovery = Discovery::new(served, config, Instant::now());
        let planned = discovery.resolved.iter().flat_map(|resolved| {
            resolved.cache_ids().unique().map(|id| PlannedCache {
                id,
                options: resolved.options.clone(),
            })
        });
        Ok(Self {
            planned: planned.collect(),
            unresolved,
            warnings: discovery.warnings,
        })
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
        let mut discovery = self.discovery.subscribe();
        let _ = discovery
            .wait_for(|discovery| discovery.attempted.is_some())
            .await;
        let cachers = self.all();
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
