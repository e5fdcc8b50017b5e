//! Decides whether a read starts a cache, and how wide that cache is.

use super::{Registry, resolve::Discovery};
use crate::{CacheId, Cacher, ListPermission, Miss, ReadOptions, WaitPolicy};
use foldhash::HashMap;
use informerd_wire::{Encoding, GroupVersionResource, options::Read, path::is_dns_label};
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// Once this many namespaces of a type are cached, one cache of them all costs less.
const MAX_NAMESPACES: usize = 8;

/// This many GETs within [`WINDOW`] start a cache. One kubectl command makes up to two.
const GETS_FOR_A_CACHE: usize = 3;
/// In a lazy registry, so do this many lists.
const LISTS_FOR_A_CACHE: usize = 2;
const WINDOW: Duration = Duration::from_secs(60);
const MAX_COUNTED: usize = 1024;

/// For each cache that reads would start, the time of the first of them and their number.
#[derive(Default)]
pub(super) struct RecentReads(Mutex<HashMap<CacheId, (Instant, usize)>>);

impl RecentReads {
    /// Counts one more read, and returns their number.
    pub(super) fn add(&self, id: &CacheId) -> usize {
        let mut recent = self.0.lock();
        recent.retain(|_, (first, _)| first.elapsed() < WINDOW);
        if recent.len() >= MAX_COUNTED {
            recent.clear();
        }
        let (_, count) = recent.entry(id.clone()).or_insert((Instant::now(), 0));
        *count += 1;
        *count
    }
}

impl Registry {
    /// Whether this is a lazy registry, and the first `command` to name itself there. No cache
    /// would repay that one's reads, though they count towards the next one's.
    pub fn is_first_command(&self, command: &[u8]) -> bool {
        self.catalog.is_lazy
            && !command.is_empty()
            && self.first_command.get_or_init(|| command.to_vec()) == command
    }

    pub(super) async fn start_on_demand(
        &self,
        resource: &GroupVersionResource,
        namespace: Option<&str>,
        encoding: Encoding,
        options: &ReadOptions<'_>,
    ) -> Result<Arc<Cacher>, Miss> {
        let on_demand = self.catalog.discovery().config.takes_on_demand(resource)
            && options.permission > ListPermission::Nothing;
        let is_lazy = self.catalog.is_lazy && options.wait_policy != WaitPolicy::Long;
        if is_lazy && !(self.is_read_again(resource, namespace, encoding, options) && on_demand) {
            return Err(Miss::NotCached);
        }
        self.look_for(resource, on_demand).await;
        let discovery = self.catalog.discovery();
        let namespaced = discovery.admit(resource, on_demand)?;
        let is_configured = discovery.admit(resource, false).is_ok();
        let allowed = discovery.namespaces_of(resource);
        let is_narrow = |namespace| {
            !is_configured
                && is_dns_label(namespace)
                && (options.permission < ListPermission::Cluster
                    || self.caches.cached_namespaces(resource, encoding) < MAX_NAMESPACES)
        };
        let namespace = match namespace {
            _ if !namespaced => None,
            _ if allowed.is_empty() => namespace.filter(|namespace| is_narrow(*namespace)),
            Some(namespace) if allowed.iter().any(|it| it == namespace) => Some(namespace),
            _ => return Err(Miss::OutsideScope),
        };
        if namespace.is_none() && options.permission < ListPermission::Cluster && !is_configured {
            return Err(Miss::NotCached);
        }
        let id = CacheId {
            resource: resource.clone(),
            namespace: namespace.map(str::to_owned),
            encoding,
            private_to: None,
        };
        if !is_configured
            && !is_lazy
            && options.wait_policy == WaitPolicy::Short
            && self.recent_reads.add(&id) < GETS_FOR_A_CACHE
        {
            return Err(Miss::NotCached);
        }
        self.caches.ensure_on_demand(&discovery, id)
    }

    /// Counts a read, and returns whether there have been more than one command usually makes.
    fn is_read_again(
        &self,
        resource: &GroupVersionResource,
        namespace: Option<&str>,
        encoding: Encoding,
        options: &ReadOptions<'_>,
    ) -> bool {
        // A later page, or the watch that follows a list, is part of the same reading.
        let is_later_page =
            matches!(options.request, Some(Read::List(list)) if list.token.is_some());
        if is_later_page || options.at.is_none() {
            return false;
        }
        let id = CacheId {
            resource: resource.clone(),
            namespace: namespace.map(str::to_owned),
            encoding,
            private_to: None,
        };
        let enough = match options.key_filter.name {
            Some(_) => GETS_FOR_A_CACHE,
            None => LISTS_FOR_A_CACHE,
        };
        self.recent_reads.add(&id) >= enough
    }

    /// Reads discovery again if it lacks a type that may have been installed a moment ago.
    async fn look_for(&self, resource: &GroupVersionResource, on_demand: bool) {
        self.catalog.discovered().await;
        let worth_a_look = |discovery: &Discovery| {
            discovery.lacks(resource) && (on_demand || discovery.awaits_types)
        };
        if worth_a_look(&self.catalog.discovery()) {
            self.catalog.look_for_new_types().await;
        }
    }
}
