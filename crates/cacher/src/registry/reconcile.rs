//! Keeps the set of caches in step with discovery.

use super::{AnyUpstream, Catalog, caches::Caches, resolve::Discovery, save::Saver};
use crate::{CacheContext, Cacher, memory::Evictable, sync_error::SyncError};
use informerd_task::{Backoff, Instant, SlowBackoff};
use informerd_upstream::discovery::ApiResource;
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// Discovery that is kept for an outage, or that lacks a configured type, is read at least this
/// often if no watch shows that it is unchanged.
const MAX_UNWATCHED_AGE: Duration = Duration::from_secs(300);

const DOCUMENTS_RETRY_PAUSE: Duration = Duration::from_secs(60);

/// Discovery is read at most this often, whatever clients ask for.
const MIN_PAUSE: Duration = Duration::from_millis(250);

/// The task that reads discovery, starts the configured caches, and drops the idle ones.
pub(super) struct Reconciler {
    pub(super) upstream: Arc<dyn AnyUpstream>,
    pub(super) context: Arc<CacheContext>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) caches: Arc<Caches>,
    pub(super) saver: Option<Arc<Saver>>,
}

impl Reconciler {
    pub(super) async fn run(&self) {
        let serves_stale = !self.context.limits().serve_stale.is_zero();
        // After a panic this runs again, and what it has read by then is newer than the file.
        if let Some(saver) = &self.saver
            && !self.catalog.discovery().is_loaded()
            && let Some(served) = saver.open(serves_stale).await
        {
            self.adopt(served, Instant::now());
        }
        self.catalog.note_opened();
        self.catalog.api_watcher().woken().await;
        let (documents, mut backoff) = (self.catalog.documents(), Backoff::new());
        let mut missing_types = SlowBackoff::up_to(MAX_UNWATCHED_AGE);
        loop {
            let attempted = Instant::now();
            match self.upstream.catalog().await {
                Ok(served) => {
                    backoff = Backoff::new();
                    self.adopt(served.clone(), attempted);
                    if documents.are_wanted
                        && let Err(error) = documents.update(served, attempted).await
                    {
                        tracing::warn!(
                            "can't fetch the discovery documents for an outage: {error}"
                        );
                    }
                    sleep(MIN_PAUSE).await;
                    let patience = missing_types.next_pause();
                    if !self.catalog.discovery().awaits_types {
                        missing_types.reset();
                    }
                    self.sweep_until_outdated(attempted, patience).await;
                }
                Err(error) => {
                    let pause = error.retry_after();
                    self.catalog.note_failure(error, attempted);
                    backoff.pause(pause).await;
                }
            }
        }
    }

    fn adopt(&self, served: Vec<ApiResource>, attempted: Instant) {
        self.catalog.adopt(served, attempted, |next| {
            self.sweep(next);
            if let Some(disk) = &self.context.disk
                && !self.catalog.discovery().is_loaded()
            {
                self.caches.restart_on_demand(next, disk.on_demand());
            }
        });
        self.caches.note_change();
    }

    /// If no watch would show it, a missing type is looked for after `patience`, or at its next read.
    async fn sweep_until_outdated(&self, read_at: Instant, patience: Duration) {
        let documents = self.catalog.documents();
        loop {
            let idle_timeout = self.catalog.discovery().config.idle_timeout;
            tokio::select! {
                () = self.catalog.outdates(read_at) => return,
                () = sleep(SWEEP_INTERVAL.min(idle_timeout / 2)) => {}
            }
            let discovery = self.catalog.discovery();
            self.sweep(&discovery);
            let is_old = documents.are_wanted && read_at.elapsed() > MAX_UNWATCHED_AGE;
            let lacks_types = discovery.awaits_types && read_at.elapsed() > patience;
            let is_incomplete =
                documents.are_incomplete() && read_at.elapsed() > DOCUMENTS_RETRY_PAUSE;
            if is_incomplete || (!self.catalog.watches_api() && (lacks_types || is_old)) {
                return;
            }
        }
    }

    /// Drops the caches that are idle or whose type is gone, and starts those that are configured.
    fn sweep(&self, discovery: &Discovery) {
        let dropped = self.caches.drop_cachers(|cacher| {
            cacher.sync_error() == Some(SyncError::Absent)
                || cacher.id.private_to.is_some_and(|component| {
                    discovery.private_version(component, &cacher.id.resource)
                        != Some(&cacher.id.resource)
                })
                || is_idle(cacher, discovery.config.idle_timeout)
        });
        if let Some(saver) = &self.saver {
            saver.keep(dropped);
        }
        self.caches.start_configured(discovery);
    }
}

/// A cache that serves stale answers is kept, since it could not be filled again. So is one that is recorded.
fn is_idle(cacher: &Cacher, idle_timeout: Duration) -> bool {
    !cacher.is_configured()
        && !cacher.is_recorded()
        && cacher.usage().unused_for > idle_timeout
        && !serves_stale(cacher)
}

pub(super) fn serves_stale(cacher: &Cacher) -> bool {
    matches!(cacher.status().answers, Ok(Some(_)))
}
