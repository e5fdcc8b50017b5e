//! Keeps the set of caches in step with discovery, and says when the configured ones are warm.

use super::{Registry, resolve::Discovery};
use crate::{Cacher, memory::Evictable, sync_error::SyncError};
use informerd_task::Backoff;
use informerd_upstream::discovery;
use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};
use tokio::time::{Instant, sleep};

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// Discovery that is kept for an outage is read this often, if no watch shows that it is unchanged.
const MAX_UNWATCHED_AGE: Duration = Duration::from_secs(300);

const DOCUMENTS_RETRY_PAUSE: Duration = Duration::from_secs(60);

/// Discovery is read at most this often, whatever clients ask for.
const MIN_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Readiness {
    /// Each configured type that exists has synced, now or earlier.
    pub ready: bool,
    /// A line for each type that is not being served from its cache.
    pub notes: Vec<String>,
}

impl Registry {
    pub fn readiness(&self) -> Readiness {
        let discovery = self.discovery.borrow();
        let mut ready = discovery.is_loaded();
        let mut notes = discovery.warnings.clone();
        match &discovery.error {
            Some(error) => notes.push(format!("discovery: {error}")),
            None if !ready => notes.push("discovery: waiting for the apiserver".into()),
            None => {}
        }
        for cacher in self.all() {
            let sync_error = cacher.sync_error();
            let settled =
                cacher.is_warm() || sync_error.as_ref().is_some_and(SyncError::is_permanent);
            ready &= settled || !cacher.configured;
            match sync_error {
                Some(SyncError::NoProtobuf) => {}
                Some(sync_error) => notes.push(format!("{}: {sync_error}", cacher.id)),
                None if !settled => notes.push(format!("{}: syncing", cacher.id)),
                None => {}
            }
        }
        notes.sort();
        // A CRD that appears later must not take a serving instance out of its Service.
        let ready = self.ready.fetch_or(ready, Relaxed) || ready;
        Readiness { ready, notes }
    }

    pub(super) async fn reconcile(self: Arc<Self>) {
        let upstream = self.upstream.clone();
        let mut backoff = Backoff::new();
        let serves_stale = !self.limits().serve_stale.is_zero();
        if let Some(disk) = &self.config.disk
            && serves_stale
            && !self.discovery.borrow().is_loaded()
        {
            self.adopt_saved(disk).await;
        }
        loop {
            let attempted = Instant::now();
            match discovery::catalog(&upstream).await {
                Ok(served) => {
                    backoff = Backoff::new();
                    self.adopt(Discovery::new(served.clone(), &self.config, attempted));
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

    pub(super) fn adopt(&self, discovery: Discovery) {
        let reported = self.discovery.borrow().warnings.clone();
        for message in discovery
            .warnings
            .iter()
            .filter(|it| !reported.contains(it))
        {
            tracing::warn!("{message}");
        }
        self.sweep(&discovery);
        if let Some(disk) = &self.config.disk
            && !self.discovery.borrow().is_loaded()
        {
            self.restart_on_demand(&discovery, disk.on_demand());
        }
        self.discovery.send_replace(discovery);
        self.changed.notify_waiters();
    }

    async fn sweep_until_outdated(&self, read_at: Instant) {
        loop {
            tokio::select! {
                () = self.refresh.notified() => return,
                () = self.api_watcher.outdates(read_at) => return,
                () = sleep(SWEEP_INTERVAL.min(self.config.idle_timeout / 2)) => {}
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

    /// A cache that serves stale answers is kept, since it could not be filled again.
    fn is_idle(&self, cacher: &Cacher) -> bool {
        !cacher.configured
            && cacher.usage().unused_for > self.config.idle_timeout
            && !matches!(cacher.status().answers, Ok(Some(_)))
    }

    /// Drops the caches that are idle or whose type is gone, and starts those that are configured.
    fn sweep(&self, discovery: &Discovery) {
        self.cachers.write().retain(|_, siblings| {
            let dropped = siblings.extract_if(.., |cacher| {
                cacher.sync_error() == Some(SyncError::Absent)
                    || cacher.id.private_to.is_some_and(|component| {
                        discovery.private_version(component, &cacher.id.resource)
                            != Some(&cacher.id.resource)
                    })
                    || self.is_idle(cacher)
            });
            for cacher in dropped {
                tracing::info!(resource = %cacher.id, "dropped");
                let last = cacher.retire();
                let mut dropped = self.dropped.lock();
                let highest = dropped
                    .entry(cacher.id.resource.plural.clone())
                    .or_default();
                *highest = last.max(*highest);
            }
            !siblings.is_empty()
        });
        for resolved in &discovery.resolved {
            for id in resolved.cache_ids() {
                let _ = self.ensure(id, true, &resolved.options);
            }
        }
    }
}
