//! Keeps the set of caches in step with discovery.

use super::{Registry, resolve::Discovery, save::Unsaved};
use crate::{CacheId, Cacher, memory::Evictable, sync_error::SyncError};
use informerd_store::Snapshot;
use informerd_task::{Backoff, Instant};
use informerd_upstream::discovery::ApiResource;
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// Discovery that is kept for an outage is read this often, if no watch shows that it is unchanged.
const MAX_UNWATCHED_AGE: Duration = Duration::from_secs(300);

const DOCUMENTS_RETRY_PAUSE: Duration = Duration::from_secs(60);

/// Discovery is read at most this often, whatever clients ask for.
const MIN_PAUSE: Duration = Duration::from_millis(250);

/// A cache that has stopped. Freeing its objects takes long, so that waits until this is dropped.
pub(super) struct Dropped {
    pub(super) id: CacheId,
    unsaved: Option<Unsaved>,
    _objects: Option<Snapshot>,
}

impl Registry {
    pub(super) async fn reconcile(self: Arc<Self>) {
        let mut backoff = Backoff::new();
        self.open_files().await;
        loop {
            let attempted = Instant::now();
            match self.upstream.catalog().await {
                Ok(served) => {
                    backoff = Backoff::new();
                    self.adopt(served.clone(), attempted);
                    if self.keeps_documents()
                        && let Err(error) = self.update_documents(served, attempted).await
                    {
                        tracing::warn!(
                            "can't fetch the discovery documents for an outage: {error}"
                        );
                    }
                    sleep(MIN_PAUSE).await;
                    self.sweep_until_outdated(attempted).await;
                }
                Err(error) => {
                    if self.discovery.borrow().error.as_ref() != Some(&error) {
                        tracing::warn!("can't read discovery, and will keep trying: {error}");
                    }
                    let pause = error.retry_after();
                    self.discovery.send_modify(|it| {
                        (it.error, it.attempted) = (Some(error), Some(attempted))
                    });
                    backoff.pause(pause).await;
                }
            }
        }
    }

    pub(super) fn adopt(&self, served: Vec<ApiResource>, attempted: Instant) {
        let _turn = self.resolving.lock();
        let config = self.discovery.borrow().config.clone();
        let mut discovery = Discovery::new(served, config);
        discovery.attempted = Some(attempted);
        self.log_new_warnings(&discovery);
        self.sweep(&discovery);
        if let Some(disk) = &self.context.disk
            && !self.discovery.borrow().is_loaded()
        {
            self.restart_on_demand(&discovery, disk.on_demand());
        }
        self.discovery.send_replace(discovery);
        self.changed.notify_waiters();
    }

    pub(super) fn log_new_warnings(&self, next: &Discovery) {
        let reported = &self.discovery.borrow().warnings;
        for message in next.warnings.iter().filter(|it| !reported.contains(it)) {
            tracing::warn!("{message}");
        }
    }

    async fn sweep_until_outdated(&self, read_at: Instant) {
        loop {
            let idle_timeout = self.discovery.borrow().config.idle_timeout;
            tokio::select! {
                () = self.refresh.notified() => return,
                () = self.api_watcher.outdates(read_at) => return,
                () = sleep(SWEEP_INTERVAL.min(idle_timeout / 2)) => {}
            }
            let discovery = self.discovery.borrow();
            self.sweep(&discovery);
            let is_old = self.keeps_documents() && read_at.elapsed() > MAX_UNWATCHED_AGE;
            let is_incomplete = self.lacks_documents() && read_at.elapsed() > DOCUMENTS_RETRY_PAUSE;
            if is_incomplete || (!self.api_watcher.is_live() && (discovery.awaits_types || is_old))
            {
                return;
            }
        }
    }

    /// Drops the caches that are idle or whose type is gone, and starts those that are configured.
    fn sweep(&self, discovery: &Discovery) {
        let dropped = self.drop_cachers(|cacher| {
            cacher.sync_error() == Some(SyncError::Absent)
                || cacher.id.private_to.is_some_and(|component| {
                    discovery.private_version(component, &cacher.id.resource)
                        != Some(&cacher.id.resource)
                })
                || is_idle(cacher, discovery.config.idle_timeout)
        });
        self.unsaved
            .lock()
            .extend(dropped.into_iter().filter_map(|it| it.unsaved));
        self.start_configured(discovery);
    }

    pub(super) fn drop_cachers(&self, is_unwanted: impl Fn(&Cacher) -> bool) -> Vec<Dropped> {
        let mut dropped = Vec::new();
        self.cachers.write().retain(|_, siblings| {
            for cacher in siblings.extract_if(.., |cacher| is_unwanted(cacher)) {
                tracing::info!(resource = %cacher.id, "dropped");
                dropped.push(Dropped {
                    id: cacher.id.clone(),
                    unsaved: Unsaved::of(&cacher),
                    _objects: cacher.snapshot(),
                });
                self.retire(&cacher);
            }
            !siblings.is_empty()
        });
        dropped
    }

    pub(super) fn start_configured(&self, discovery: &Discovery) {
        for resolved in &discovery.resolved {
            for id in resolved.cache_ids() {
                let _ = self.ensure(id, true, &resolved.options);
            }
        }
    }
}

/// A cache that serves stale answers is kept, since it could not be filled again.
fn is_idle(cacher: &Cacher, idle_timeout: Duration) -> bool {
    !cacher.is_configured()
        && cacher.usage().unused_for > idle_timeout
        && !matches!(cacher.status().answers, Ok(Some(_)))
}
