//! What the cluster serves, and what the configuration means there.

use super::{
    AnyUpstream, CacheConfig, api_watcher::ApiWatcher, documents::Documents, resolve::Discovery,
    stored_types::StoredTypes,
};
use crate::{ApiDocument, CacheContext, Miss, cacher::SYNC_TIMEOUT};
use informerd_store::Index;
use informerd_task::Instant;
use informerd_upstream::{Error, discovery::ApiResource};
use informerd_wire::GroupVersionResource;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::{Notify, SetOnce, watch},
    time::timeout,
};

/// The types of one cluster. It answers questions about them, and holds no object.
pub struct Catalog {
    /// Whoever needs this lock and that of the caches takes this one first.
    discovery: watch::Sender<Discovery>,
    /// Held while the next `discovery` is worked out from the present one.
    resolving: Mutex<()>,
    /// Asks for discovery to be read again.
    refresh: Notify,
    /// Set once any saved discovery has been adopted.
    opened: SetOnce<()>,
    api_watcher: ApiWatcher,
    documents: Documents,
    stored_types: StoredTypes,
    /// Upstream is asked nothing until a type is read again, or a query needs discovery.
    pub(super) is_lazy: bool,
}

impl Catalog {
    pub(super) fn new(
        upstream: Arc<dyn AnyUpstream>,
        api_watcher: ApiWatcher,
        config: CacheConfig,
        context: &CacheContext,
    ) -> Self {
        // A later run that has `--serve-stale` needs the documents too.
        let keeps_documents = !context.limits().serve_stale.is_zero()
            || context.disk.is_some()
            || context.journal.is_some();
        // Each of these settings asks for caches that are filled ahead of their use.
        let is_lazy = config.is_brief && config.resources.is_empty() && !keeps_documents;
        if !is_lazy {
            api_watcher.wake();
        }
        Self {
            is_lazy,
            stored_types: StoredTypes::new(upstream.clone()),
            discovery: watch::Sender::new(Discovery::unread(config.into())),
            resolving: Mutex::default(),
            refresh: Notify::new(),
            opened: SetOnce::new(),
            documents: Documents::new(upstream, api_watcher.clone(), keeps_documents),
            api_watcher,
        }
    }

    /// Whether a read of `resource` has any chance of being answered from a cache.
    pub fn may_hold(&self, resource: &GroupVersionResource) -> bool {
        let discovery = self.discovery.borrow();
        discovery.config.takes_on_demand(resource)
            || discovery.admit(resource, false) != Err(Miss::NotCached)
    }

    /// Whether `resource` is cached without `--on-demand`, or discovery can't tell yet.
    pub fn may_be_configured(&self, resource: &GroupVersionResource) -> bool {
        self.discovery.borrow().admit(resource, false) != Err(Miss::NotCached)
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

    /// Whether `resource` can be watched, if the cluster serves it at all.
    pub fn is_watchable(&self, resource: &GroupVersionResource) -> Option<bool> {
        Some(self.discovery.borrow().served(resource)?.watchable)
    }

    /// Whether kube-apiserver itself keeps this type in etcd, so that a dry run is sure to be one.
    pub async fn is_stored(&self, resource: &GroupVersionResource) -> Result<bool, Error> {
        self.stored_types.contains(resource).await
    }

    /// Whether changes to the API's description are being seen as they happen.
    pub fn watches_api(&self) -> bool {
        self.api_watcher.is_live()
    }

    /// Resolves if the first attempts to read discovery come back to the instance that made them.
    pub async fn loops_back(&self) {
        let mut discovery = self.discovery.subscribe();
        let looped = discovery.wait_for(|discovery| {
            let code = discovery.error.as_ref().and_then(|error| error.code());
            !discovery.is_loaded() && code == Some(http::StatusCode::LOOP_DETECTED.as_u16())
        });
        let _ = looped.await;
    }

    /// Waits for the files of `--cache-dir` to open, and then briefly for the first attempt at discovery.
    pub(super) async fn discovered(&self) {
        self.api_watcher.wake();
        self.opened().await;
        let mut discovery = self.discovery.subscribe();
        let _ = timeout(
            SYNC_TIMEOUT,
            discovery.wait_for(|discovery| discovery.attempted.is_some()),
        )
        .await;
    }

    /// Reads discovery again, in case a type was installed a moment ago.
    pub async fn look_for_new_types(&self) {
        let asked = Instant::now();
        self.api_watcher.wake();
        let mut discovery = self.discovery.subscribe();
        self.refresh.notify_one();
        let read_again = discovery.wait_for(|discovery| discovery.attempted > Some(asked));
        let _ = timeout(SYNC_TIMEOUT, read_again).await;
    }

    /// Whether no CRD or APIService is known to have changed since just before `read_at`.
    pub fn is_unchanged_since(&self, read_at: Instant) -> bool {
        self.api_watcher.unchanged_since(read_at).is_some()
    }

    /// How long ago a description of the API that was read at `read_at` was last known to be right.
    pub fn age_of(&self, read_at: Instant) -> Duration {
        self.api_watcher.current_until(read_at).elapsed()
    }

    /// The document that is kept for an outage at `path`, for a client that sends `accept`, and its age.
    pub async fn api_document(&self, path: &str, accept: &str) -> Option<(ApiDocument, Duration)> {
        self.opened().await;
        self.documents.find(path, accept)
    }

    pub(super) fn discovery(&self) -> watch::Ref<'_, Discovery> {
        self.discovery.borrow()
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Discovery> {
        self.discovery.subscribe()
    }

    pub(super) fn api_watcher(&self) -> &ApiWatcher {
        &self.api_watcher
    }

    pub(super) fn documents(&self) -> &Documents {
        &self.documents
    }

    pub(super) fn note_opened(&self) {
        let _ = self.opened.set(());
    }

    /// Waits until it is known whose the files of `--cache-dir` are.
    pub(super) async fn opened(&self) {
        self.opened.wait().await;
    }

    pub(super) fn ask_for_refresh(&self) {
        self.refresh.notify_one();
    }

    /// Returns when discovery that was read at `read_at` is worth reading again.
    pub(super) async fn outdates(&self, read_at: Instant) {
        tokio::select! {
            () = self.refresh.notified() => {}
            () = self.api_watcher.outdates(read_at) => {}
        }
    }

    /// Resolves the configuration against `served`. Readers see the result only after `prepare`.
    pub(super) fn adopt(
        &self,
        served: Vec<ApiResource>,
        attempted: Instant,
        prepare: impl FnOnce(&Discovery),
    ) {
        let _resolving = self.resolving.lock();
        let config = self.discovery().config.clone();
        let mut next = Discovery::new(served, config);
        next.attempted = Some(attempted);
        self.log_new_warnings(&next);
        prepare(&next);
        self.discovery.send_replace(next);
    }

    /// Resolves `config` against the known types. Reads start caches under the lock that `apply`
    /// runs in, so none can start one by the old configuration.
    pub(super) fn reconfigure(&self, config: CacheConfig, apply: impl FnOnce(&Discovery)) {
        let _resolving = self.resolving.lock();
        let mut next = self.discovery().with_config(config);
        self.log_new_warnings(&next);
        self.discovery.send_modify(|current| {
            (next.attempted, next.error) = (current.attempted, current.error.take());
            *current = next;
            apply(current);
        });
    }

    pub(super) fn note_failure(&self, error: Error, attempted: Instant) {
        if self.discovery().error.as_ref() != Some(&error) {
            tracing::warn!("can't read discovery, and will keep trying: {error}");
        }
        self.discovery
            .send_modify(|it| (it.error, it.attempted) = (Some(error), Some(attempted)));
    }

    fn log_new_warnings(&self, next: &Discovery) {
        let reported = &self.discovery.borrow().warnings;
        for message in next.warnings.iter().filter(|it| !reported.contains(it)) {
            tracing::warn!("{message}");
        }
    }
}
