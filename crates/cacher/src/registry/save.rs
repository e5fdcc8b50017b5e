//! Decides when the files of `--cache-dir` are opened and written.

use super::{
    AnyUpstream, Catalog,
    caches::{Caches, Dropped, Unsaved},
};
use crate::{
    CacheId, Disk,
    disk::{Ownership, SavedDiscovery},
};
use informerd_task::Instant;
use informerd_upstream::discovery::ApiResource;
use std::{
    collections::HashSet,
    mem,
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

/// How often the caches are looked at. A cache that has just been listed is saved at the next look.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// How often the state is written, and so by how much the age of a quiet cache can be overstated.
const STATE_INTERVAL: Duration = Duration::from_secs(30);

/// How long the end of a command may be put off for the sake of its files.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);
const CATCH_UP_INTERVAL: Duration = Duration::from_millis(20);

/// What has been written, apart from the caches.
#[derive(Default)]
struct Saved {
    discovery: Weak<SavedDiscovery>,
    state_at: Option<Instant>,
    is_foreign: bool,
    /// The directory has been given up, and may be another registry's by now.
    is_closed: bool,
    on_demand: HashSet<CacheId>,
}

/// Keeps the files of one cluster in step with its caches.
pub(super) struct Saver {
    disk: Arc<Disk>,
    upstream: Arc<dyn AnyUpstream>,
    catalog: Arc<Catalog>,
    caches: Arc<Caches>,
    /// Held through each use of `disk` that changes a file.
    saved: Mutex<Saved>,
    /// The last states of caches that were dropped for being idle.
    unsaved: parking_lot::Mutex<Vec<Unsaved>>,
}

impl Saver {
    pub(super) fn new(
        disk: Arc<Disk>,
        upstream: Arc<dyn AnyUpstream>,
        catalog: Arc<Catalog>,
        caches: Arc<Caches>,
    ) -> Self {
        Self {
            disk,
            upstream,
            catalog,
            caches,
            saved: Mutex::default(),
            unsaved: parking_lot::Mutex::default(),
        }
    }

    /// Settles whose the files are, which must precede the start of any cache. If the instance
    /// `serves_stale`, returns the saved types, so that their caches can start without upstream.
    pub(super) async fn open(&self, serves_stale: bool) -> Option<Vec<ApiResource>> {
        let mut saved = self.saved.lock().await;
        if saved.is_closed {
            return None;
        }
        self.check_owner(&mut saved).await;
        if !serves_stale {
            return None;
        }
        let (discovery, current_at) = self.disk.load_discovery().await?;
        if !self.disk.may_write() {
            // Upstream has not answered yet, and readiness depends on whether it does.
            self.upstream.is_reachable().await;
        }
        let discovery = Arc::new(discovery);
        saved.discovery = Arc::downgrade(&discovery);
        self.catalog.documents().load(discovery.clone(), current_at);
        Some(discovery.resources.clone())
    }

    /// Has the next save write the last states of these caches.
    pub(super) fn keep(&self, dropped: Vec<Dropped>) {
        let unsaved = dropped.into_iter().filter_map(|it| it.unsaved);
        self.unsaved.lock().extend(unsaved);
    }

    /// Removes the files of the caches that a new configuration has `dropped`.
    pub(super) async fn reconfigure(&self, dropped: &[CacheId]) {
        // A save that is under way may still write these files.
        let saved = self.saved.lock().await;
        for id in dropped.iter().filter(|_| !saved.is_closed) {
            self.disk.remove(id).await;
        }
    }

    /// Credentials can become another user's at any time. No cache of one user may then be saved
    /// for the other, and no file of one be served to the other.
    async fn check_owner(&self, saved: &mut Saved) {
        let ownership = self.disk.admit(&self.upstream.identity().await).await;
        let was_foreign = mem::replace(&mut saved.is_foreign, ownership == Ownership::Foreign);
        let whose = "are from another cluster or another user";
        let dropped = match ownership {
            Ownership::Same => return,
            Ownership::Foreign => {
                if !was_foreign {
                    tracing::warn!("ignoring the files in --cache-dir, which {whose}");
                }
                self.caches
                    .drop_cachers(|cacher| cacher.is_from_disk() || cacher.is_loading())
            }
            Ownership::TakenOver => {
                tracing::warn!("replacing the files in --cache-dir, which {whose}");
                *saved = Saved::default();
                self.unsaved.lock().clear();
                self.caches.drop_cachers(|_| true)
            }
        };
        if !dropped.is_empty() {
            self.caches.start_configured(&self.catalog.discovery());
            self.caches.note_change();
        }
    }

    /// Waits briefly until there is something current to save.
    pub(super) async fn catch_up(&self) {
        let is_behind = || {
            let has_failed = self.upstream.is_offline() || self.catalog.discovery().error.is_some();
            !has_failed
                && (!self.catalog.documents().are_fetched()
                    || self.caches.all().iter().any(|it| it.is_about_to_catch_up()))
        };
        let caught_up = async {
            while is_behind() {
                sleep(CATCH_UP_INTERVAL).await;
            }
        };
        let _ = timeout(CATCH_UP_TIMEOUT, caught_up).await;
    }

    /// Brings the files of idle caches up to date, ahead of the next look.
    pub(super) async fn save_dropped(&self) {
        if !self.unsaved.lock().is_empty() {
            let _saved = self.saved.lock().await;
            self.write_unsaved().await;
        }
    }

    async fn write_unsaved(&self) {
        let disk = &self.disk;
        let unsaved = mem::take(&mut *self.unsaved.lock());
        for Unsaved(id, options, saveable) in unsaved.into_iter().filter(|_| disk.may_write()) {
            disk.save_cache(&id, &options, saveable, true).await;
        }
    }

    pub(super) async fn keep_saving(&self) {
        loop {
            sleep(CHECK_INTERVAL).await;
            self.save(false).await;
        }
    }

    /// Writes all that has changed, and gives the directory up.
    pub(super) async fn close(&self) {
        self.save(true).await;
        let mut saved = self.saved.lock().await;
        saved.is_closed = true;
        self.disk.close();
    }

    /// Writes what is due, or all that has changed if this save `is_last`.
    pub(super) async fn save(&self, is_last: bool) {
        if !self.catalog.discovery().is_loaded() {
            return;
        }
        let disk = &self.disk;
        let mut saved = self.saved.lock().await;
        if saved.is_closed {
            return;
        }
        self.check_owner(&mut saved).await;
        self.write_unsaved().await;
        if !disk.may_write() {
            return;
        }
        let mut cachers = self.caches.all();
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
        if let Some((discovery, current_at)) = self.catalog.documents().current() {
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
