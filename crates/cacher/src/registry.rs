mod any_upstream;
mod api_watcher;
mod config;
mod documents;
mod namespaces;
mod offline;
mod on_demand;
mod preflight;
mod queried_types;
mod readiness;
mod reconcile;
mod reconfigure;
mod resolve;
mod resource_arg;
mod save;
mod shown;
mod transforms;
mod verify;
mod writes;

pub use self::{
    config::{CacheConfig, ResourceConfig},
    preflight::{PlannedCache, Preflight},
    queried_types::{QueriedType, TypeRead},
    readiness::Readiness,
    resource_arg::ResourceArg,
    writes::PendingWrite,
};

use self::{
    any_upstream::AnyUpstream,
    api_watcher::ApiWatcher,
    documents::Documents,
    namespaces::MissingNamespace,
    on_demand::RecentGets,
    resolve::Discovery,
    save::{Saved, Unsaved},
    shown::Shown,
    transforms::Transforms,
    writes::RecentWrites,
};
use crate::{
    CacheContext, CacheId, CacheLimits, CacheStatus, Cacher, KeyFilter, ListPermission, ListWatch,
    Memory, Miss, ReadOptions, ReadResult, ResourceOptions,
    cacher::{ClearedBy, SYNC_TIMEOUT, WriteBarrier},
    sync_error::SyncError,
};
use foldhash::HashMap;
use informerd_store::Index;
use informerd_task::{Instant, RESTART_PAUSE, supervise};
use informerd_upstream::discovery::ApiResource;
use informerd_wire::{Encoding, GroupVersionResource, ResourceVersion, path::is_dns_label};
use parking_lot::RwLock;
use std::sync::{Arc, Weak, atomic::AtomicBool};
use tokio::{
    runtime::Handle,
    sync::{Mutex, Notify, OnceCell, watch},
    time::timeout,
};

/// Clients choose which caches start on demand, so their number needs a bound.
const MAX_CACHES: usize = 1024;

/// The caches of one cluster: it starts them, finds the one for a read, and drops them.
pub struct Registry {
    upstream: Arc<dyn AnyUpstream>,
    context: Arc<CacheContext>,
    /// By plural.
    cachers: RwLock<HashMap<String, Vec<Arc<Cacher>>>>,
    /// With the configuration. Whoever needs this and `cachers` locks this first.
    discovery: watch::Sender<Discovery>,
    /// Held while the next `discovery` is worked out from the present one.
    resolving: parking_lot::Mutex<()>,
    missing_namespaces: parking_lot::Mutex<Vec<MissingNamespace>>,
    /// Asks for discovery to be read again.
    refresh: Notify,
    /// Says that discovery was read, or that a private cacher was started.
    changed: Notify,
    transforms: Transforms,
    api_watcher: ApiWatcher,
    recent_writes: RecentWrites,
    /// The registries of the other contexts that have the same server.
    peers: RwLock<Vec<Weak<Self>>>,
    recent_gets: RecentGets,
    shown: Shown,
    documents: parking_lot::Mutex<Documents>,
    /// Set once it is known whose the files are, and their discovery has been adopted.
    files_opened: OnceCell<()>,
    saved: Mutex<Saved>,
    /// The last states of caches that were dropped for being idle.
    unsaved: parking_lot::Mutex<Vec<Unsaved>>,
    started: Instant,
    verifying: Mutex<()>,
    ready: AtomicBool,
}

impl Registry {
    /// Starts the reflectors on `runtime`, where they run for as long as it does.
    pub fn start(
        upstream: impl ListWatch + Clone,
        config: CacheConfig,
        limits: CacheLimits,
        memory: Arc<Memory>,
        runtime: Handle,
    ) -> Arc<Self> {
        let verify = config.verify;
        let context = CacheContext::sharing(limits, memory, config.disk.clone(), runtime);
        let registry = Arc::new(Self {
            api_watcher: ApiWatcher::start(&upstream, &context),
            upstream: Arc::new(upstream),
            context,
            cachers: RwLock::default(),
            discovery: watch::Sender::new(Discovery::unread(config.into())),
            resolving: Default::default(),
            missing_namespaces: Default::default(),
            refresh: Notify::new(),
            changed: Notify::new(),
            transforms: Transforms::default(),
            recent_writes: RecentWrites::default(),
            peers: RwLock::default(),
            recent_gets: RecentGets::default(),
            shown: Shown::default(),
            documents: Default::default(),
            files_opened: OnceCell::new(),
            saved: Mutex::default(),
            unsaved: Default::default(),
            started: Instant::now(),
            verifying: Mutex::default(),
            ready: AtomicBool::new(false),
        });
        let reconciler = registry.clone();
        let reconcile = move || reconciler.clone().reconcile();
        let runtime = registry.runtime();
        runtime.spawn(supervise("discovery", RESTART_PAUSE, reconcile));
        let reporter = registry.clone();
        let report = move || reporter.clone().report_missing_namespaces();
        runtime.spawn(supervise("namespaces", RESTART_PAUSE, report));
        if registry.context.disk.is_some() {
            let saver = registry.clone();
            runtime.spawn(supervise("saving", RESTART_PAUSE, move || {
                saver.clone().keep_saving()
            }));
        }
        if let Some(interval) = verify {
            let verifier = registry.clone();
            let verify = move || verifier.clone().verify_every(interval);
            runtime.spawn(supervise("verification", RESTART_PAUSE, verify));
        }
        registry
    }

    /// Where the reflectors run, and other work that must not hold up a serving thread.
    pub fn runtime(&self) -> &Handle {
        &self.context.runtime
    }

    pub fn limits(&self) -> CacheLimits {
        self.context.limits()
    }

    /// A state of `resource` that meets `options`, and the cache that it is from.
    pub async fn read(
        &self,
        resource: &GroupVersionResource,
        namespace: Option<&str>,
        encoding: Encoding,
        options: &ReadOptions,
    ) -> Result<(Arc<Cacher>, ReadResult), Miss> {
        let (mut found, wanted) = (
            self.find(resource, namespace, encoding),
            (resource, namespace, encoding),
        );
        if self.falls_back_on_files() && !found.as_ref().is_some_and(|it| it.has_synced()) {
            let stand_in = Box::pin(self.stand_in(found.as_ref(), wanted, options)).await;
            found = stand_in.or_else(|| self.find(resource, namespace, encoding));
        }
        let cacher = match found {
            Some(cacher) => cacher,
            None => {
                self.start_on_demand(resource, namespace, encoding, options)
                    .await?
            }
        };
        let mut read = cacher.read(options).await;
        if read.as_ref().is_ok_and(|read| read.stale.is_none()) && self.absorb_narrower(&cacher) {
            read = cacher.read(options).await;
        }
        let Err(miss) = read else {
            return read.map(|read| (cacher, read));
        };
        if cacher.stopped.is_cancelled() {
            // Another cache may have taken its place.
            return Err(Miss::Syncing);
        }
        if miss == Miss::PendingWrite
            && self.falls_back_on_files()
            && cacher.is_from_disk()
            && let Some(other) = Box::pin(self.stand_in(Some(&cacher), wanted, options)).await
        {
            return other.read(options).await.map(|read| (other, read));
        }
        // informerd may still be allowed to list the one namespace, or have room for it.
        let too_wide = !cacher.is_configured()
            && cacher.id.namespace.is_none()
            && !cacher.has_synced()
            && matches!(
                cacher.sync_error(),
                Some(SyncError::Forbidden(_) | SyncError::TooLarge)
            )
            && options.permission >= ListPermission::Namespace;
        let Some(namespace) = namespace.filter(|it| too_wide && is_dns_label(it)) else {
            return Err(miss);
        };
        let id = CacheId {
            namespace: Some(namespace.to_owned()),
            ..cacher.id.clone()
        };
        let cacher = self.ensure_on_demand(&self.discovery.borrow(), id)?;
        cacher.read(options).await.map(|read| (cacher, read))
    }

    /// Two caches of the same objects would each be ahead of the other at times. So `wide` takes
    /// over from those of single namespaces, once it has all that they had. Returns false if there
    /// are none.
    fn absorb_narrower(&self, wide: &Arc<Cacher>) -> bool {
        let CacheId {
            resource,
            namespace: None,
            encoding,
            ..
        } = &wide.id
        else {
            return false;
        };
        let narrower = |Cacher { id, .. }: &Cacher| {
            id.namespace.is_some() && (&id.resource, &id.encoding) == (resource, encoding)
        };
        let any = |siblings: &Vec<Arc<Cacher>>| siblings.iter().any(|it| narrower(it));
        if wide.is_configured() || !self.cachers.read().get(&resource.plural).is_some_and(any) {
            return false;
        }
        if let Some(siblings) = self.cachers.write().get_mut(&resource.plural) {
            for narrow in siblings.extract_if(.., |it| narrower(it)) {
                wide.add_barrier(WriteBarrier {
                    key_filter: KeyFilter::default(),
                    cleared_by: ClearedBy::Version(self.retire(&narrow)),
                });
            }
        }
        true
    }

    /// Whether a read of `resource` has any chance of being answered from a cache.
    pub fn may_hold(&self, resource: &GroupVersionResource) -> bool {
        let discovery = self.discovery.borrow();
        discovery.config.takes_on_demand(resource)
            || discovery.admit(resource, false) != Err(Miss::NotCached)
    }

    /// The narrowest running cache that covers a read.
    pub fn find(
        &self,
        resource: &GroupVersionResource,
        namespace: Option<&str>,
        encoding: Encoding,
    ) -> Option<Arc<Cacher>> {
        let cachers = self.cachers.read();
        let covering = cachers.get(&resource.plural)?.iter().filter(|cacher| {
            let id = &cacher.id;
            (&id.resource, id.encoding, id.private_to) == (resource, encoding, None)
                && id
                    .namespace
                    .as_deref()
                    .is_none_or(|it| Some(it) == namespace)
        });
        covering
            .max_by_key(|cacher| cacher.id.namespace.is_some())
            .cloned()
    }

    /// The names of the indexes that `resource` has, or would have if it were cached.
    pub fn indexes(&self, resource: &GroupVersionResource) -> Vec<String> {
        let discovery = self.discovery.borrow();
        let own = discovery
            .resolved(resource)
            .into_iter()
            .flat_map(|it| it.options.indexes.clone());
        [Index::owner()]
            .into_iter()
            .chain(own)
            .map(|it| it.name)
            .collect()
    }

    /// Whether the operator asked for this type by its name, not through a wildcard.
    pub async fn is_named(&self, resource: &GroupVersionResource) -> bool {
        self.discovered().await;
        self.discovery.borrow().is_named(resource)
    }

    /// Whether [`CacheConfig::writable`] names this type, or `None` while discovery can't tell.
    pub async fn is_writable(&self, resource: &GroupVersionResource) -> Option<bool> {
        if self.discovery.borrow().config.writable.is_empty() {
            return Some(false);
        }
        self.discovered().await;
        let discovery = self.discovery.borrow();
        let is_named = |api: &ApiResource| api.resource.shares_storage(resource);
        discovery
            .is_loaded()
            .then(|| discovery.writable.iter().any(is_named))
    }

    /// Since when the API's description has been the same, and until when that is known.
    pub fn api_unchanged(&self) -> Option<std::ops::Range<Instant>> {
        self.api_watcher.unchanged()
    }

    /// Whether changes to the API's description are being seen as they happen.
    pub fn watches_api(&self) -> bool {
        self.api_watcher.is_live()
    }

    /// When any cache was last known to be current.
    pub fn last_heard(&self) -> Option<Instant> {
        self.all()
            .iter()
            .filter_map(|cacher| cacher.last_heard())
            .max()
    }

    /// In the order of their names.
    pub fn statuses(&self) -> Vec<CacheStatus> {
        let meant = |cacher: &&Arc<Cacher>| cacher.sync_error() != Some(SyncError::NoProtobuf);
        let mut statuses = Vec::from_iter(
            self.all()
                .iter()
                .filter(meant)
                .map(|cacher| cacher.status()),
        );
        statuses.sort_by(|a, b| a.name.cmp(&b.name));
        statuses
    }

    pub fn memory(&self) -> &Arc<Memory> {
        &self.context.memory
    }

    /// Whether `resource` can be watched, if the cluster serves it at all.
    pub fn is_watchable(&self, resource: &GroupVersionResource) -> Option<bool> {
        Some(self.discovery.borrow().served(resource)?.watchable)
    }

    /// Waits briefly for the first attempt at discovery.
    async fn discovered(&self) {
        self.open_files().await;
        let mut discovery = self.discovery.subscribe();
        let _ = timeout(
            SYNC_TIMEOUT,
            discovery.wait_for(|discovery| discovery.attempted.is_some()),
        )
        .await;
    }

    fn ensure(
        &self,
        id: CacheId,
        configured: bool,
        options: &Arc<ResourceOptions>,
    ) -> Result<Arc<Cacher>, Miss> {
        let mut cachers = self.cachers.write();
        let full = cachers.values().map(Vec::len).sum::<usize>() >= MAX_CACHES;
        let siblings = cachers.entry(id.resource.plural.clone()).or_default();
        if let Some(at) = siblings.iter().position(|cacher| cacher.id == id) {
            if siblings[at].is_configured() || !configured {
                return Ok(siblings[at].clone());
            }
            self.retire(&siblings.swap_remove(at));
        }
        if full && !configured {
            return Err(Miss::NotCached);
        }
        let cacher =
            self.upstream
                .start_cacher(id, configured, options.clone(), self.context.clone());
        if cacher.disk().is_some() {
            for barrier in self.shown.barriers(&cacher.id, siblings) {
                cacher.add_barrier(barrier);
            }
        }
        if let Some(transform) = self.transforms.of(&cacher) {
            cacher.set_transform(transform);
        }
        siblings.push(cacher.clone());
        if cacher.id.private_to.is_some() {
            self.changed.notify_waiters();
        }

        Ok(cacher)
    }

    /// Stops a cacher, and returns the last version that it could have answered with.
    fn retire(&self, cacher: &Cacher) -> ResourceVersion {
        let (is_saved, has_writes) = (cacher.disk().is_some(), cacher.has_all_writes());
        let last = cacher.retire();
        if is_saved && last > ResourceVersion::default() {
            self.shown.note_dropped(&cacher.id, last, has_writes);
        }
        last
    }

    fn all(&self) -> Vec<Arc<Cacher>> {
        self.cachers.read().values().flatten().cloned().collect()
    }
}
