mod any_upstream;
mod api_watcher;
mod caches;
mod catalog;
mod config;
mod documents;
mod encodings;
mod namespaces;
mod offline;
mod on_demand;
mod preflight;
mod queried_types;
mod readiness;
mod reconcile;
mod reconfigure;
mod recording;
mod resolve;
mod resource_arg;
mod save;
mod shown;
mod stored_types;
#[cfg(test)]
mod tests;
mod transforms;
mod verify;
mod writes;

pub use self::{
    catalog::Catalog,
    config::{CacheConfig, ResourceConfig},
    preflight::{PlannedCache, Preflight},
    queried_types::{QueriedType, TypeRead},
    readiness::Readiness,
    resource_arg::ResourceArg,
    writes::{PendingWrite, WriteTracker},
};

use self::{
    any_upstream::AnyUpstream, api_watcher::ApiWatcher, caches::Caches,
    namespaces::MissingNamespaces, on_demand::RecentReads, reconcile::Reconciler, save::Saver,
};
use crate::{
    CacheContext, CacheId, CacheLimits, CacheStatus, Cacher, ListPermission, ListWatch, Memory,
    Miss, ReadOptions, ReadResult, sync_error::SyncError,
};
use informerd_task::{Instant, RESTART_PAUSE, supervise};
use informerd_wire::{Encoding, GroupVersionResource, path::is_dns_label};
use std::sync::{Arc, OnceLock, atomic::AtomicBool};
use tokio::{runtime::Handle, sync::Mutex};
use tokio_util::sync::CancellationToken;

/// The caches of one cluster. It finds or starts the one for a read, and says whether they are ready.
///
/// Questions about types go to its [`Catalog`], and writes to its [`WriteTracker`].
pub struct Registry {
    upstream: Arc<dyn AnyUpstream>,
    context: Arc<CacheContext>,
    catalog: Arc<Catalog>,
    caches: Arc<Caches>,
    writes: Arc<WriteTracker>,
    /// `None` without `--cache-dir`.
    saver: Option<Arc<Saver>>,
    missing_namespaces: MissingNamespaces,
    recent_reads: RecentReads,
    first_command: OnceLock<Vec<u8>>,
    /// Held through a comparison of all caches with upstream.
    verifying: Mutex<()>,
    /// The registry has been ready at some time.
    ready: AtomicBool,
    /// Ends every task of the registry and its parts.
    stopped: CancellationToken,
}

impl Registry {
    /// Starts the reflectors on `runtime`, where they run until [`Self::stop`].
    pub fn start(
        upstream: impl ListWatch + Clone,
        config: CacheConfig,
        limits: CacheLimits,
        memory: Arc<Memory>,
        runtime: Handle,
    ) -> Arc<Self> {
        Self::start_with(Arc::default(), upstream, config, limits, memory, runtime)
    }

    /// Like [`Self::start`], with the tracker of `writes` that the context's earlier registries had.
    pub fn start_with(
        writes: Arc<WriteTracker>,
        upstream: impl ListWatch + Clone,
        config: CacheConfig,
        limits: CacheLimits,
        memory: Arc<Memory>,
        runtime: Handle,
    ) -> Arc<Self> {
        let stopped = CancellationToken::new();
        let (verify, disk) = (config.verify, config.disk.clone());
        let journal = config.journal.clone();
        let context = CacheContext::sharing(limits, memory, disk.clone(), journal, runtime);
        let api_watcher = ApiWatcher::start(&upstream, &context, &stopped);
        let upstream: Arc<dyn AnyUpstream> = Arc::new(upstream);
        let catalog = Arc::new(Catalog::new(
            upstream.clone(),
            api_watcher,
            config,
            &context,
        ));
        let caches = Arc::new(Caches::new(
            upstream.clone(),
            context.clone(),
            writes.shown(),
            stopped.clone(),
        ));
        writes.attach(catalog.clone(), caches.clone());
        let saver = |disk| Saver::new(disk, upstream.clone(), catalog.clone(), caches.clone());
        let registry = Arc::new(Self {
            saver: disk.map(saver).map(Arc::new),
            writes,
            upstream,
            context,
            catalog,
            caches,
            missing_namespaces: MissingNamespaces::default(),
            recent_reads: RecentReads::default(),
            first_command: OnceLock::new(),
            verifying: Mutex::default(),
            ready: AtomicBool::new(false),
            stopped,
        });
        registry.spawn("discovery", |it| async move { it.reconciler().run().await });
        registry.spawn("namespaces", |it| async move {
            let missing = &it.missing_namespaces;
            missing.keep_checking(&*it.upstream, &it.catalog).await;
        });
        registry.spawn("saving", |it| async move {
            if let Some(saver) = &it.saver {
                saver.keep_saving().await;
            }
        });
        if let Some(interval) = verify {
            let verify = move |it: Arc<Self>| async move { it.verify_every(interval).await };
            registry.spawn("verification", verify);
        }
        registry
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        name: &'static str,
        task: impl Fn(Arc<Self>) -> F + Send + 'static,
    ) {
        let this = self.clone();
        let supervised = supervise(name, RESTART_PAUSE, move || task(this.clone()));
        let stopped = self.stopped.clone();
        self.runtime()
            .spawn(stopped.run_until_cancelled_owned(supervised));
    }

    fn reconciler(&self) -> Reconciler {
        Reconciler {
            upstream: self.upstream.clone(),
            context: self.context.clone(),
            catalog: self.catalog.clone(),
            caches: self.caches.clone(),
            saver: self.saver.clone(),
        }
    }

    /// Waits briefly until there is something current to save. A command can end sooner than that,
    /// and the files that answer in an outage would then never be renewed.
    pub async fn catch_up_for_files(&self) {
        if let Some(saver) = self.saver.as_ref().filter(|_| self.falls_back_on_files()) {
            saver.catch_up().await;
        }
    }

    /// Writes all that has changed to `--cache-dir`, if there is one.
    pub async fn save_before_exit(&self) {
        if let Some(saver) = &self.saver {
            saver.save(true).await;
        }
    }

    /// Writes all that has changed to `--cache-dir`, and unlocks that. Call [`Self::stop`] next.
    pub async fn close_files(&self) {
        if let Some(saver) = &self.saver {
            saver.close().await;
        }
    }

    /// Ends all tasks and watches, and drops every cache. Later reads miss.
    pub fn stop(&self) {
        self.stopped.cancel();
        self.catalog.note_opened();
        self.caches.drop_cachers(|_| true);
        self.writes.detach(&self.caches);
    }

    /// Whether some cache gives stale answers. After a stop, it could not be filled again.
    pub fn serves_stale(&self) -> bool {
        self.caches
            .all()
            .iter()
            .any(|it| reconcile::serves_stale(it))
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn writes(&self) -> &Arc<WriteTracker> {
        &self.writes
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
        options: &ReadOptions<'_>,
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
        if read.as_ref().is_ok_and(|read| read.stale.is_none())
            && self.caches.absorb_narrower(&cacher)
        {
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
        let cacher = self
            .caches
            .ensure_on_demand(&self.catalog.discovery(), id)?;
        cacher.read(options).await.map(|read| (cacher, read))
    }

    /// The narrowest running cache that covers a read.
    pub fn find(
        &self,
        resource: &GroupVersionResource,
        namespace: Option<&str>,
        encoding: Encoding,
    ) -> Option<Arc<Cacher>> {
        self.caches.find(resource, namespace, encoding)
    }

    /// When any cache was last known to be current.
    pub fn last_heard(&self) -> Option<Instant> {
        self.caches
            .all()
            .iter()
            .filter_map(|cacher| cacher.last_heard())
            .max()
    }

    /// In the order of their names.
    pub fn statuses(&self) -> Vec<CacheStatus> {
        let meant = |cacher: &&Arc<Cacher>| cacher.sync_error() != Some(SyncError::NoProtobuf);
        let mut statuses = Vec::from_iter(
            self.caches
                .all()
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
}
