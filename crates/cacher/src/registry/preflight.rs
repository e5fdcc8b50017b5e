//! Works out which caches a registry would start, and whether they would sync.

use super::{CacheConfig, ResourceConfig, namespaces::MissingNamespace, resolve::Discovery};
use crate::{
    CacheContext, CacheId, CacheLimits, ResourceOptions,
    reflector::trial::{self, Footprint},
};
use futures_util::{StreamExt, stream};
use informerd_upstream::{
    Error, Upstream,
    discovery::{self, ApiResource},
};
use informerd_wire::GroupVersionResource;
use itertools::Itertools;
use std::{fmt, sync::Arc};
use tokio::{runtime::Handle, sync::Mutex};

const TRIALS_AT_ONCE: usize = 8;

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

    /// For each planned cache, the memory that it would take, or a message that says why it would
    /// not sync and what to do. This holds no cache.
    pub async fn try_out(
        &self,
        upstream: &Upstream,
        limits: CacheLimits,
    ) -> Vec<Result<Footprint, String>> {
        let (context, reading) = (
            CacheContext::new(limits, Handle::current()),
            Mutex::default(),
        );
        let trials = stream::iter(&self.planned).map(|PlannedCache { id, options }| {
            let (upstream, context) = (upstream.clone(), context.clone());
            trial::try_out(upstream, id.clone(), options.clone(), context, &reading)
        });
        let tried: Vec<_> = trials.buffered(TRIALS_AT_ONCE).collect().await;
        let all = || self.planned.iter().zip(&tried);
        let verdicts = all().map(|(planned, tried)| {
            let view = planned.options.transformed_by;
            let is_input = |it: &PlannedCache| view.is_some() && it.id.private_to == view;
            match all().find(|(input, tried)| is_input(input) && tried.is_err()) {
                Some((input, _)) => Err(format!("it waits for {input}")),
                None => tried.clone().map_err(|error| error.to_string()),
            }
        });
        verdicts.collect()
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
