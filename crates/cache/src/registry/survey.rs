//! What a registry would cache, and whether it can.

use super::{CacheConfig, Registry, ResourceConfig, catalog::Catalog};
use crate::{ResourceOptions, Role, cache::CacheId};
use informerd_upstream::{Error, Upstream, discovery};
use informerd_wire::GroupVersionResource;
use itertools::Itertools;
use std::{fmt, sync::Arc};
use tokio::time::Instant;

pub struct Preflight {
    pub planned: Vec<PlannedCache>,
    /// Those that the cluster doesn't serve, and wildcards, which may come to mean more.
    pub open: Vec<ResourceConfig>,
    /// What is wrong with the operator's list, and what to do about it.
    pub complaints: Vec<String>,
}

/// A cache that would be kept warm.
pub struct PlannedCache {
    id: CacheId,
    pub tuning: Arc<ResourceOptions>,
}

impl Preflight {
    pub async fn take(upstream: &Upstream, wanted: &CacheConfig) -> Result<Self, Error> {
        let served = discovery::catalog(upstream).await?;
        let is_open = |want: &&ResourceConfig| {
            want.spelling.is_wildcard() || want.spelling.resolve(&served).is_err()
        };
        let open = wanted.resources.iter().filter(is_open).cloned().collect();
        let catalog = Catalog::new(served, wanted, Instant::now());
        let planned = catalog.plans.iter().flat_map(|plan| {
            plan.caches().unique().map(|id| PlannedCache {
                id,
                tuning: plan.tuning.clone(),
            })
        });
        Ok(Self {
            planned: planned.collect(),
            open,
            complaints: catalog.complaints,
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
        let mut catalog = self.catalog.subscribe();
        let _ = catalog.wait_for(|it| it.attempted.is_some()).await;
        let caches = self.all();
        if planned.tuning.role == Role::Filtered {
            for input in caches.iter().filter(|it| it.id.input) {
                input
                    .first_sync()
                    .await
                    .map_err(|_| format!("it waits for {}", input.id))?;
            }
        }
        match caches.iter().find(|it| it.id == planned.id) {
            Some(cache) => cache.first_sync().await.map_err(|it| it.to_string()),
            None => Err(catalog
                .borrow()
                .error
                .as_ref()
                .map_or("the cluster no longer serves it".into(), Error::to_string)),
        }
    }
}
