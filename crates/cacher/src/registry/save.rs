//! Decides when the files of `--cache-dir` are opened and written.

use super::Registry;
use crate::{
    CacheId, Cacher, Disk, ResourceOptions,
    disk::{Ownership, Saveable, SavedDiscovery},
};
use informerd_task::Instant;
use std::{
    collections::HashSet,
    mem,
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::time::{sleep, timeout};

/// How often the caches are looked at. A cache that has just been listed is saved at the next look.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// How often the state is written, and so by how much the age of a quiet cache can be overstated.
const STATE_INTERVAL: Duration = Duration::from_secs(30);

/// How long the end of a command may be put off for the sake of its files.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);
const CATCH_UP_INTERVAL: Duration = Duration::from_millis(20);

/// The last state of a cache that has been dropped.
pub(super) struct Unsaved(CacheId, Arc<ResourceOptions>, Saveable);

impl Unsaved {
    pub(super) fn of(cacher: &Cacher) -> Option<Self> {
        let saveable = cacher.disk().and_then(|_| cacher.saveable())?;
        Some(Self(cacher.id.clone(), cacher.options.clone(), saveable))
    }
}

/// What has been written, apart from the caches.
#[derive(Default)]
pub(super) struct Saved {
    discovery: Weak<SavedDiscovery>,
    state_at: Option<Instant>,
    is_foreign: bool,
    on_demand: HashSet<CacheId>,
}

impl Registry {
    /// Settles whose the files are. Under `--serve-stale`, it then starts the caches from the saved
    /// discovery, so that they can answer without upstream. No cache starts before this.
    pub(super) async fn open_files(&self) {
        let Some(disk) = &self.context.disk else {
            return;
        };
        let open = || async {
            let mut saved = self.saved.lock().await;
            self.check_owner(disk, &mut saved).await;
            if self.falls_back_on_files()
                && let Some((discovery, current_at)) = disk.load_discovery().await
            {
                if !disk.may_write() {
                    // Upstream has not answered yet, and readiness depends on whether it does.
                    self.upstream.is_reachable().await;
                }
                let served = discovery.resources.clone();
                let discovery = Arc::new(discovery);
                saved.discovery = Arc::downgrade(&discovery);
                *self.documents.lock() = Some((discovery, current_at));
                self.adopt(served, Instant::now());
            }
        };
        self.files_opened.get_or_init(|| Box::pin(open())).await;
    }

    /// Credentials can become another user's at any time. No cache of one user may then be saved
    /// for the other, and no file of one be served to the other.
    async fn check_owner(&self, disk: &Arc<Disk>, saved: &mut Saved) {
        let ownership = disk.admit(&self.upstream.identity().await).await;
        let was_foreign = mem::replace(&mut saved.is_foreign, ownership == Ownership::Foreign);
        let whose = "are from another cluster or another user";
        let dropped = match ownership {
            Ownership::Same => return,
            Ownership::Foreign => {
                if !was_foreign {
                    tracing::warn!("ignoring the files in --cache-dir, which {whose}");
                }
                self.drop_cachers(|cacher| cacher.is_from_disk() || cacher.is_loading())
            }
            Ownership::TakenOver => {
                tracing::warn!("replacing the files in --cache-dir, which {whose}");
                *saved = Saved::default();
                self.unsaved.lock().clear();
                self.drop_cachers(|_| true)
            }
        };
        if !dropped.is_empty() {
            self.start_configured(&self.discovery.borrow());
            self.changed.notify_waiters();
        }
    }

    /// Waits briefly until there is something current to save. A command can end sooner than that,
    /// and the files would then never be renewed.
    pub async fn catch_up_for_files(&self) {
        let is_behind = || {
            let has_failed = self.upstream.is_offline() || self.discovery.borrow().error.is_some();
            !has_failed
                && (!self.has_fetched_documents()
                    || self.all().iter().any(|it| it.is_about_to_catch_up()))
        };
        let caught_up = async {
            while self.falls_back_on_files() && is_behind() {
                sleep(CATCH_UP_INTERVAL).await;
            }
        };
        let _ = timeout(CATCH_UP_TIMEOUT, caught_up).await;
    }

    /// Brings the files of idle caches up to date, ahead of the next look.
    pub(super) async fn save_dropped(&self) {
        if let Some(disk) = &self.context.disk
            && !self.unsaved.lock().is_empty()
        {
            let _saved = self.saved.lock().await;
            self.write_unsaved(disk).await;
        }
    }

    async fn write_unsaved(&self, disk: &Arc<Disk>) {
        let unsaved = mem::take(&mut *self.unsaved.lock());
        for Unsaved(id, options, saveable) in unsaved.into_iter().filter(|_| disk.may_write()) {
            disk.save_cache(&id, &options, saveable, true).await;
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
        self.check_owner(disk, &mut saved).await;
        self.write_unsaved(disk).await;
        if !disk.may_write() {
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
