//! What a registry would cache, without starting it.

use super::{Want, Wanted, catalog::Catalog};
use crate::{
    Cache, Policy, Role, Upstream, cache::Shared, discovery, feed, problem::Problem,
    upstream::Error,
};
use informerd_wire::Resource;
use itertools::Itertools;
use std::{fmt, sync::Arc};
use tokio::{runtime::Handle, time::Instant};

pub struct Survey {
    pub planned: Vec<Planned>,
    /// Those that the cluster doesn't serve, and wildcards, which may come to mean more.
    pub open: Vec<Want>,
    /// What is wrong with the operator's list, and what to do about it.
    pub complaints: Vec<String>,
}

/// A cache that would be kept warm.
pub struct Planned(Arc<Cache>);

impl Survey {
    pub async fn take(upstream: &Upstream, wanted: &Wanted) -> Result<Self, Error> {
        let served = discovery::catalog(&upstream).await?;
        let is_open =
            |want: &&Want| want.spelling.is_wildcard() || want.spelling.resolve(&served).is_err();
        let open = wanted.resources.iter().filter(is_open).cloned().collect();
        let catalog = Catalog::new(served, wanted, Instant::now());
        let shared = Shared::new(Policy::default(), Handle::current());
        let planned = catalog.plans.iter().flat_map(|plan| {
            let cache = |id| {
                Cache::new(
                    id,
                    true,
                    plan.tuning.clone(),
                    shared.clone(),
                    upstream.clone(),
                )
            };
            plan.caches().unique().map(cache).map(Planned)
        });
        Ok(Self {
            planned: planned.collect(),
            open,
            complaints: catalog.complaints,
        })
    }
}

impl Planned {
    pub fn resource(&self) -> &Resource {
        &self.0.id.resource
    }

    pub fn namespace(&self) -> Option<&str> {
        self.0.id.namespace.as_deref()
    }

    pub fn role(&self) -> Role {
        self.0.tuning.role
    }

    /// Takes a feed's first steps. Fails with a message that says what to do.
    pub async fn try_out(&self) -> Result<(), String> {
        feed::try_out(&self.0)
            .await
            .map_err(|problem: Problem| problem.to_string())
    }
}

impl fmt::Display for Planned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.id.fmt(f)
    }
}
