//! Decides when the caches are written to `--cache-dir`.

use super::Registry;
use crate::{CacheId, Disk, disk::SavedDiscovery};
use informerd_task::Instant;
use std::{
    collections::HashSet,
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::time::sleep;

/// How often the caches are looked at. A cache that has just been listed is saved at the next look.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// How often the state is written, and so by how much the age of a quiet cache can be overstated.
const STATE_INTERVAL: Duration = Duration::from_secs(30);

/// What has been written, apart from the caches.
#[derive(Default)]
pub(super) struct Saved {
    discovery: Weak<SavedDiscovery>,
    state_at: Option<Instant>,
    is_other_user: bool,
    on_demand: HashSet<CacheId>,
}

impl Registry {
    /// Starts the caches from the saved discovery, so that they can answer without upstream.
    pub(super) async fn adopt_saved(&self, disk: &Arc<Disk>) {
        if let Some((saved, current_at)) = disk.load_discovery().await {
            let served = saved.resources.clone();
            let saved = Arc::new(saved);
            self.saved.lock().await.discovery = Arc::downgrade(&saved);
            *self.documents.lock() = Some((saved, current_at));
            self.adopt(served, Instant::now());
        }
    }

    pub(super) async fn keep_saving(self: Arc<Self>) {
        loop {
            sleep(CHECK_INTERVAL).await;
            self.save(false).await;
        }
    }

    /// Writes all that has changed to `--cache-dir`, if there is one.
    pub async fn save_before_exit(&self) {
        self.save(true).await;
    }

    async fn save(&self, is_last: bool) {
        let Some(disk) = self
            .context
            .disk
            .as_ref()
            .filter(|_| self.discovery.borrow().is_loaded())
        else {
            return;
        };
        let mut saved = self.saved.lock().await;
        if !disk.is_for(&self.upstream.fingerprint()) {
            if !std::mem::replace(&mut saved.is_other_user, true) {
                tracing::warn!(
                    "not writing to --cache-dir, since the credentials are now another user's"
                );
            }
            return;
        }
        let mut cachers = self.all();
        cachers.retain(|cacher| cacher.disk().is_some());
        for cacher in &cachers {
            if cacher.disowns_file() {
                disk.remove(&cacher.id).await;
            } else if let Some(saveable) = cacher.saveable() {
                disk.save_cache(&cacher.id, &cacher.options, saveable, is_last)
                    .await;
            }
        }
        let on_demand = cachers.iter().filter(|cacher| !cacher.is_configured());
        let on_demand = HashSet::from_iter(on_demand.map(|cacher| cacher.id.clone()));
        let mut is_due = is_last
            || saved.on_demand != on_demand
            || saved
                .state_at
                .is_none_or(|at| at.elapsed() >= STATE_INTERVAL);
        let mut discovery_current_at = None;
        if let Some((discovery, current_at)) = self.documents() {
            if saved.discovery.as_ptr() != Arc::as_ptr(&discovery)
                && disk.save_discovery(&discovery).await
            {
                (saved.discovery, is_due) = (Arc::downgrade(&discovery), true);
            }
            discovery_current_at =
                (saved.discovery.as_ptr() == Arc::as_ptr(&discovery)).then_some(current_at);
        }
        if is_due {
            disk.save_state(&on_demand, discovery_current_at).await;
            (saved.state_at, saved.on_demand) = (Some(Instant::now()), on_demand);
        }
    }
}
