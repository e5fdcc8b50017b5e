//! Keeps the set of caches in step with discovery, and says when the listed ones are warm.

use super::{Registry, catalog::Catalog};
use crate::problem::Problem;
use informerd_task::Backoff;
use informerd_upstream::discovery;
use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};
use tokio::time::{Instant, sleep};

/// A cache that nobody listed is dropped after this long without a reader.
const IDLE: Duration = Duration::from_secs(600);

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// Discovery is read at most this often, whatever clients ask for.
const MIN_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Readiness {
    /// Each listed type that exists has synced, now or earlier.
    pub ready: bool,
    /// A line for each type that is not being served from its cache.
    pub notes: Vec<String>,
}

impl Registry {
    pub fn readiness(&self) -> Readiness {
        let catalog = self.catalog.borrow();
        let (mut ready, mut notes) = (catalog.is_loaded(), catalog.complaints.clone());
        match &catalog.error {
            Some(error) => notes.push(format!("discovery: {error}")),
            None if !ready => notes.push("discovery: waiting for the apiserver".into()),
            None => {}
        }
        for cache in self.all() {
            let problem = cache.problem();
            let settled = cache.has_synced() || problem.as_ref().is_some_and(Problem::is_final);
            ready &= settled || !cache.listed;
            match problem {
                Some(Problem::NoProtobuf) => {}
                Some(problem) => notes.push(format!("{}: {problem}", cache.id)),
                None if !settled => notes.push(format!("{}: syncing", cache.id)),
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
        loop {
            let attempted = Instant::now();
            match discovery::catalog(&upstream).await {
                Ok(served) => {
                    backoff = Backoff::new();
                    self.adopt(Catalog::new(served, &self.wanted, attempted));
                    sleep(MIN_PAUSE).await;
                    self.sweep_until_outdated(attempted).await;
                }
                Err(error) => {
                    if self.catalog.borrow().error.as_ref() != Some(&error) {
                        tracing::warn!("can't read discovery, and will keep trying: {error}");
                    }
                    let pause = error.retry_after();
                    self.catalog.send_modify(|it| {
                        (it.error, it.attempted) = (Some(error), Some(attempted))
                    });
                    backoff.pause(pause).await;
                }
            }
        }
    }

    fn adopt(&self, catalog: Catalog) {
        let reported = self.catalog.borrow().complaints.clone();
        for message in catalog
            .complaints
            .iter()
            .filter(|it| !reported.contains(it))
        {
            tracing::warn!("{message}");
        }
        self.sweep(&catalog);
        self.catalog.send_replace(catalog);
        self.shared.inputs_changed.notify_one();
    }

    async fn sweep_until_outdated(&self, read_at: Instant) {
        loop {
            tokio::select! {
                () = self.refresh.notified() => return,
                () = self.api_watch.outdates(read_at) => return,
                () = sleep(SWEEP_INTERVAL) => {}
            }
            let catalog = self.catalog.borrow();
            self.sweep(&catalog);
            if !self.api_watch.is_live() && catalog.awaits_types {
                return;
            }
        }
    }

    /// Drops the caches that are idle or whose type is gone, and starts those that are listed.
    fn sweep(&self, catalog: &Catalog) {
        self.caches.write().retain(|_, siblings| {
            let dropped = siblings.extract_if(.., |cache| {
                cache.problem() == Some(Problem::Absent)
                    || (cache.id.input
                        && catalog.input(&cache.id.resource) != Some(&cache.id.resource))
                    || (!cache.listed && cache.last_used().elapsed() > IDLE)
            });
            for cache in dropped {
                tracing::info!(resource = %cache.id, "dropped");
                cache.stopped.cancel();
            }
            !siblings.is_empty()
        });
        for plan in &catalog.plans {
            for id in plan.caches() {
                let _ = self.ensure(id, true, &plan.tuning);
            }
        }
    }
}
