//! Turns each write into a barrier for each cache that the write concerns.

use super::{Catalog, api_watcher::SETTLE_TIME, caches::Caches, shown::Shown};
use crate::{
    Effect, KeyFilter,
    cacher::{ClearedBy, WriteBarrier},
};
use foldhash::HashMap;
use informerd_wire::{DEFINING, GroupVersionResource, ResourceVersion};
use parking_lot::{Mutex, RwLock};
use std::{
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::time::Instant;

/// How long an apiserver's own cache is assumed to lag at worst.
const MAX_APISERVER_LAG: Duration = Duration::from_secs(300);

/// The writes that have gone through this instance to one cluster.
///
/// It outlasts a registry that stops, and goes on hearing of its peers' writes. So the next
/// registry of that context answers nothing from before a write, or from before an earlier answer.
#[derive(Default)]
pub struct WriteTracker {
    /// Locked through the note of a write, so that a registry which starts meanwhile misses none.
    running: RwLock<Option<Running>>,
    shown: Arc<Shown>,
    /// For each plural, when it was last written, and the highest version that a write returned.
    recent: Mutex<HashMap<String, (Instant, ResourceVersion)>>,
    /// The trackers of the other contexts that have the same server.
    peers: RwLock<Vec<Weak<Self>>>,
}

struct Running {
    catalog: Arc<Catalog>,
    caches: Arc<Caches>,
}

/// A write on its way. Once it is dropped, reads wait for it, and the more has been noted of its
/// outcome, the fewer reads wait and the less long.
pub struct PendingWrite {
    tracker: Arc<WriteTracker>,
    pub effect: Effect,
}

impl WriteTracker {
    pub(super) fn shown(&self) -> Arc<Shown> {
        self.shown.clone()
    }

    /// Sends the barriers to this registry from now on. It must have no cache yet.
    pub(super) fn attach(&self, catalog: Arc<Catalog>, caches: Arc<Caches>) {
        *self.running.write() = Some(Running { catalog, caches });
    }

    /// Lets go of a registry that has stopped, unless the next one has already taken its place.
    pub(super) fn detach(&self, caches: &Arc<Caches>) {
        let mut running = self.running.write();
        running.take_if(|it| Arc::ptr_eq(&it.caches, caches));
    }

    fn is_served(&self, resource: &GroupVersionResource) -> bool {
        let is_served = |it: &Running| it.catalog.discovery().served(resource).is_some();
        self.running.read().as_ref().is_some_and(is_served)
    }

    pub fn begin(self: &Arc<Self>, effect: Effect) -> PendingWrite {
        let tracker = self.clone();
        PendingWrite { tracker, effect }
    }

    /// Whether an apiserver's own cache may still lack a write to `resource` through this instance.
    pub fn recently_written(&self, resource: &GroupVersionResource) -> bool {
        let writes = self.recent.lock();
        writes
            .get(&resource.plural)
            .is_some_and(|(at, _)| at.elapsed() < MAX_APISERVER_LAG)
    }

    /// The highest version that a write to `resource`, or a cache of it, has shown to exist.
    pub fn newest_known(&self, resource: &GroupVersionResource) -> ResourceVersion {
        let written = self.recent.lock().get(&resource.plural).map(|it| it.1);
        let running = self.running.read();
        let cachers = running
            .iter()
            .flat_map(|it| it.caches.of_plural(&resource.plural));
        let cached = cachers
            .filter(|cacher| cacher.id.resource.shares_storage(resource))
            .filter_map(|it| Some(it.snapshot()?.version()));
        cached.chain(written).max().unwrap_or_default()
    }

    /// For two contexts of the same server, makes reads in each wait for the writes in the other.
    pub fn share_with(self: &Arc<Self>, other: &Arc<Self>) {
        self.peers.write().push(Arc::downgrade(other));
        other.peers.write().push(Arc::downgrade(self));
    }

    /// In an outage no barrier can be resolved, and it would keep reads from their stale answers.
    fn prepare_for_outage(&self, resource: &GroupVersionResource, barrier: &WriteBarrier) {
        let running = self.running.read();
        for cacher in running
            .iter()
            .flat_map(|it| it.caches.of_plural(&resource.plural))
        {
            if !cacher.context.limits().serve_stale.is_zero() {
                cacher.resolve_barriers(&barrier.key_filter);
            }
        }
    }

    fn note_write(&self, resource: &GroupVersionResource, barrier: &WriteBarrier, is_real: bool) {
        if is_real {
            let mut recent = self.recent.lock();
            let (at, newest) = recent
                .entry(resource.plural.clone())
                .or_insert((Instant::now(), ResourceVersion::default()));
            *at = Instant::now();
            if let ClearedBy::Version(version) = barrier.cleared_by {
                *newest = version.max(*newest);
            }
        }
        let running = self.running.read();
        let Some(Running { catalog, caches }) = &*running else {
            if is_real {
                self.shown
                    .note_write(resource, barrier.key_filter.namespace.as_deref());
            }
            return;
        };
        caches.add_barrier(resource, barrier, is_real);
        if DEFINING.contains(&(&resource.group, &resource.plural)) {
            catalog.api_watcher().note_change();
            // A CRD is named after the type that it defines, whose watch upstream is about to end.
            if let Some((plural, group)) = barrier
                .key_filter
                .name
                .as_ref()
                .and_then(|it| it.split_once('.'))
            {
                let cleared_by = ClearedBy::Time(Instant::now() + SETTLE_TIME);
                caches.add_barrier(
                    &GroupVersionResource::new(group, "", plural),
                    &WriteBarrier {
                        key_filter: KeyFilter::default(),
                        cleared_by,
                    },
                    false,
                );
            }
        }
    }
}

impl Drop for PendingWrite {
    fn drop(&mut self) {
        let Effect {
            resource,
            succeeded,
            barrier: Some(barrier),
            ..
        } = &self.effect
        else {
            return;
        };
        // A write to any path can fail, so only those to real types are remembered.
        let is_real = *succeeded || self.tracker.is_served(resource);
        self.tracker.note_write(resource, barrier, is_real);
        self.tracker.prepare_for_outage(resource, barrier);
        // A gateway may serve several clusters at one URL, so the write's version means nothing there.
        let barrier = WriteBarrier {
            key_filter: barrier.key_filter.clone(),
            cleared_by: ClearedBy::Unknown,
        };
        for peer in self.tracker.peers.read().iter().filter_map(Weak::upgrade) {
            peer.note_write(resource, &barrier, is_real);
        }
    }
}
