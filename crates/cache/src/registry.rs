mod api_watch;
mod catalog;
mod inputs;
mod reconcile;
mod spelling;
mod survey;
mod wanted;
mod writes;

pub use self::{
    reconcile::Readiness,
    spelling::ResourceArg,
    survey::{PlannedCache, Preflight},
    wanted::{CacheConfig, ResourceConfig},
    writes::PendingWrite,
};

use self::{api_watch::ApiWatch, catalog::Catalog, writes::RecentWrites};
use crate::{
    Cache, CacheLimits, CacheStatus, Index, KeyFilter, ListPermission, Miss, ReadOptions,
    ReadResult, ResourceOptions,
    cache::{CacheId, Floor, SYNC_TIMEOUT, Shared, Until},
    feed,
    problem::Problem,
};
use foldhash::HashMap;
use informerd_upstream::Upstream;
use informerd_wire::{Encoding, GroupVersionResource, path::is_dns_label};
use parking_lot::RwLock;
use std::sync::{Arc, atomic::AtomicBool};
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
    time::{Instant, timeout},
};

/// Clients choose which caches start on demand, so their number needs a bound.
const MAX_CACHES: usize = 1024;

/// The caches of one cluster: it starts them, finds the one for a read, and drops them.
pub struct Registry {
    upstream: Upstream,
    wanted: CacheConfig,
    shared: Arc<Shared>,
    /// By plural.
    caches: RwLock<HashMap<String, Vec<Arc<Cache>>>>,
    catalog: watch::Sender<Catalog>,
    /// Asks for discovery to be read again.
    refresh: Notify,
    api_watch: ApiWatch,
    recent_writes: RecentWrites,
    ready: AtomicBool,
}

impl Registry {
    /// Starts the feeds on `runtime`, where they run for as long as it does.
    pub fn start(
        upstream: Upstream,
        wanted: CacheConfig,
        policy: CacheLimits,
        runtime: Handle,
    ) -> Arc<Self> {
        let registry = Arc::new(Self {
            api_watch: ApiWatch::start(&upstream, policy, &runtime),
            upstream,
            wanted,
            shared: Shared::new(policy, runtime),
            caches: RwLock::default(),
            catalog: watch::Sender::default(),
            refresh: Notify::new(),
            recent_writes: RecentWrites::default(),
            ready: AtomicBool::new(false),
        });
        registry.shared.runtime.spawn(registry.clone().reconcile());
        registry
    }

    pub fn policy(&self) -> &CacheLimits {
        &self.shared.policy
    }

    /// A state of `resource` that meets `demand`, and the cache that it is from.
    pub async fn view(
        &self,
        resource: &GroupVersionResource,
        namespace: Option<&str>,
        encoding: Encoding,
        demand: &ReadOptions,
    ) -> Result<(Arc<Cache>, ReadResult), Miss> {
        let cache = match self.find(resource, namespace, encoding) {
            Some(cache) => cache,
            None => {
                self.start_on_demand(resource, namespace, encoding, demand.reach)
                    .await?
            }
        };
        let mut view = cache.view(demand).await;
        if view.is_ok() && self.absorb_narrower(&cache) {
            view = cache.view(demand).await;
        }
        let Err(miss) = view else {
            return view.map(|view| (cache, view));
        };
        // informerd may still be allowed to list the one namespace.
        let too_wide = !cache.listed
            && cache.id.namespace.is_none()
            && !cache.has_synced()
            && matches!(cache.problem(), Some(Problem::Forbidden(_)))
            && demand.reach >= ListPermission::Namespace;
        let Some(namespace) = namespace.filter(|it| too_wide && is_dns_label(it)) else {
            return Err(miss);
        };
        let id = CacheId {
            namespace: Some(namespace.to_owned()),
            ..cache.id.clone()
        };
        let cache = self.ensure(id, false, &cache.tuning)?;
        cache.view(demand).await.map(|view| (cache, view))
    }

    /// Two caches of the same objects would each be ahead of the other at times. So `wide` takes
    /// over from those of single namespaces, once it has all that they had. Returns false if there
    /// are none.
    fn absorb_narrower(&self, wide: &Arc<Cache>) -> bool {
        let CacheId {
            resource,
            namespace: None,
            encoding,
            ..
        } = &wide.id
        else {
            return false;
        };
        let narrower = |Cache { id, .. }: &Cache| {
            id.namespace.is_some() && (&id.resource, &id.encoding) == (resource, encoding)
        };
        let any = |siblings: &Vec<Arc<Cache>>| siblings.iter().any(|it| narrower(it));
        if wide.listed || !self.caches.read().get(&resource.plural).is_some_and(any) {
            return false;
        }
        if let Some(siblings) = self.caches.write().get_mut(&resource.plural) {
            for narrow in siblings.extract_if(.., |it| narrower(it)) {
                wide.raise(Floor {
                    scope: KeyFilter::default(),
                    until: Until::Version(narrow.retire()),
                });
            }
        }
        true
    }

    /// Whether a read of `resource` has any chance of being answered from a cache.
    pub fn may_hold(&self, resource: &GroupVersionResource) -> bool {
        self.takes_on_demand(resource)
            || self.catalog.borrow().admit(resource, false) != Err(Miss::NotCached)
    }

    fn takes_on_demand(&self, resource: &GroupVersionResource) -> bool {
        self.wanted.on_demand
            && !resource.holds_secrets()
            && !resource.is("coordination.k8s.io", "leases")
    }

    /// The narrowest running cache that covers a read.
    pub fn find(
        &self,
        resource: &GroupVersionResource,
        namespace: Option<&str>,
        encoding: Encoding,
    ) -> Option<Arc<Cache>> {
        let caches = self.caches.read();
        let covering = caches.get(&resource.plural)?.iter().filter(|cache| {
            let id = &cache.id;
            (&id.resource, id.encoding, id.input) == (resource, encoding, false)
                && id
                    .namespace
                    .as_deref()
                    .is_none_or(|it| Some(it) == namespace)
        });
        covering
            .max_by_key(|cache| cache.id.namespace.is_some())
            .cloned()
    }

    /// The names of the indexes that `resource` has, or would have if it were cached.
    pub fn indexes(&self, resource: &GroupVersionResource) -> Vec<String> {
        let catalog = self.catalog.borrow();
        let own = catalog
            .plan(resource)
            .into_iter()
            .flat_map(|it| it.tuning.indexes.clone());
        [Index::owner()]
            .into_iter()
            .chain(own)
            .map(|it| it.name)
            .collect()
    }

    /// Whether the operator asked for this type by its name, not through a wildcard.
    pub async fn is_named(&self, resource: &GroupVersionResource) -> bool {
        self.discovered().await;
        self.catalog.borrow().is_named(resource)
    }

    /// Since when the API's description has been the same, and until when that is known.
    pub fn api_unchanged(&self) -> Option<std::ops::Range<Instant>> {
        self.api_watch.unchanged()
    }

    /// Whether changes to the API's description are being seen as they happen.
    pub fn watches_api(&self) -> bool {
        self.api_watch.is_live()
    }

    /// When any cache was last known to be current.
    pub fn last_heard(&self) -> Option<Instant> {
        self.all()
            .iter()
            .filter_map(|cache| cache.last_heard())
            .max()
    }

    /// In the order of their names.
    pub fn reports(&self) -> Vec<CacheStatus> {
        let meant = |cache: &&Arc<Cache>| cache.problem() != Some(Problem::NoProtobuf);
        let mut reports = Vec::from_iter(self.all().iter().filter(meant).map(|it| it.report()));
        reports.sort_by(|a, b| a.name.cmp(&b.name));
        reports
    }

    /// The bytes that count against the limit.
    pub fn memory(&self) -> usize {
        self.shared.memory.meter.total()
    }

    /// Whether it can be watched, if the cluster serves it at all.
    pub fn is_watchable(&self, resource: &GroupVersionResource) -> Option<bool> {
        Some(self.catalog.borrow().served(resource)?.watchable)
    }

    /// Waits briefly for the first attempt at discovery.
    async fn discovered(&self) {
        let mut catalog = self.catalog.subscribe();
        let _ = timeout(SYNC_TIMEOUT, catalog.wait_for(|it| it.attempted.is_some())).await;
    }

    async fn start_on_demand(
        &self,
        resource: &GroupVersionResource,
        namespace: Option<&str>,
        encoding: Encoding,
        reach: ListPermission,
    ) -> Result<Arc<Cache>, Miss> {
        self.discovered().await;
        let on_demand = self.takes_on_demand(resource) && reach > ListPermission::Nothing;
        let worth_a_look = |it: &Catalog| it.lacks(resource) && (on_demand || it.awaits_types);
        if worth_a_look(&self.catalog.borrow()) {
            let (asked, mut catalog) = (Instant::now(), self.catalog.subscribe());
            self.refresh.notify_one();
            let _ = timeout(
                SYNC_TIMEOUT,
                catalog.wait_for(|it| it.attempted > Some(asked)),
            )
            .await;
        }
        let catalog = self.catalog.borrow();
        let namespaced = catalog.admit(resource, on_demand)?;
        let plan = catalog.plan(resource);
        let namespaces = plan.map_or(&self.wanted.namespaces, |it| &it.namespaces);
        let namespace = match namespace {
            _ if !namespaced || namespaces.is_empty() => None,
            Some(namespace) if namespaces.iter().any(|it| it == namespace) => {
                Some(namespace.to_owned())
            }
            _ => return Err(Miss::OutsideScope),
        };
        if namespace.is_none() && reach < ListPermission::Cluster {
            catalog.admit(resource, false)?;
        }
        let id = CacheId {
            resource: resource.clone(),
            namespace,
            encoding,
            input: false,
        };
        self.ensure(
            id,
            false,
            &plan.map(|it| it.tuning.clone()).unwrap_or_default(),
        )
    }

    fn ensure(
        &self,
        id: CacheId,
        listed: bool,
        tuning: &Arc<ResourceOptions>,
    ) -> Result<Arc<Cache>, Miss> {
        let mut caches = self.caches.write();
        let full = caches.values().map(Vec::len).sum::<usize>() >= MAX_CACHES;
        let siblings = caches.entry(id.resource.plural.clone()).or_default();
        if let Some(at) = siblings.iter().position(|cache| cache.id == id) {
            if siblings[at].listed || !listed {
                return Ok(siblings[at].clone());
            }
            siblings.swap_remove(at).stopped.cancel();
        }
        if full && !listed {
            return Err(Miss::NotCached);
        }
        let cache = Cache::new(
            id,
            listed,
            tuning.clone(),
            self.shared.clone(),
            self.upstream.clone(),
        );
        siblings.push(cache.clone());
        feed::spawn(cache.clone());
        Ok(cache)
    }

    fn all(&self) -> Vec<Arc<Cache>> {
        self.caches.read().values().flatten().cloned().collect()
    }
}
