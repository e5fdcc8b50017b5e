//! Turns the response to a write into a barrier for each cache that the write concerns.

use super::{Catalog, api_watcher::SETTLE_TIME, caches::Caches};
use crate::{
    KeyFilter,
    cacher::{ClearedBy, WriteBarrier},
};
use foldhash::HashMap;
use http::{Method, StatusCode};
use informerd_wire::{
    DEFINING, Document, GroupVersionResource, ResourceVersion, Status, parameters::Parameters,
    path::ResourcePath,
};
use parking_lot::{Mutex, RwLock};
use std::{
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::time::Instant;

/// How long an apiserver's own cache is assumed to lag at worst.
const MAX_APISERVER_LAG: Duration = Duration::from_secs(300);

/// The writes that have gone through this instance to one cluster.
pub struct WriteTracker {
    catalog: Arc<Catalog>,
    caches: Arc<Caches>,
    /// For each plural, when it was last written, and the highest version that a write returned.
    recent: Mutex<HashMap<String, (Instant, ResourceVersion)>>,
    /// The trackers of the other contexts that have the same server.
    peers: RwLock<Vec<Weak<Self>>>,
}

/// A write on its way. Dropping it says that nothing is known of its outcome.
pub struct PendingWrite {
    tracker: Arc<WriteTracker>,
    resource: GroupVersionResource,
    deletes: bool,
    succeeded: bool,
    /// `None` once it is known to have changed nothing.
    barrier: Option<WriteBarrier>,
}

impl WriteTracker {
    pub(super) fn new(catalog: Arc<Catalog>, caches: Arc<Caches>) -> Self {
        Self {
            catalog,
            caches,
            recent: Mutex::default(),
            peers: RwLock::default(),
        }
    }

    /// Returns `None` for a request that can't change an object.
    pub fn begin_write(
        self: &Arc<Self>,
        method: &Method,
        path: &ResourcePath,
        query: &Parameters<'_>,
    ) -> Option<PendingWrite> {
        let deletes = method == Method::DELETE;
        // A DELETE with a body takes its options from there, whatever the query says.
        let dry_run = !deletes && query.get("dryRun") == Some("All");
        let connects = matches!(
            path.subresource.as_deref(),
            Some("attach" | "exec" | "portforward" | "proxy")
        );
        if method.is_safe() || dry_run || connects {
            return None;
        }
        let mut resource = path.resource.clone();
        if resource.is("", "bindings") {
            resource.plural = "pods".into();
        }
        let key_filter = KeyFilter {
            namespace: path.namespace.clone(),
            name: path.name.clone(),
        };
        Some(PendingWrite {
            tracker: self.clone(),
            resource,
            deletes,
            succeeded: false,
            barrier: Some(WriteBarrier {
                key_filter,
                cleared_by: ClearedBy::Unknown,
            }),
        })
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
        let cachers = self.caches.of_plural(&resource.plural).into_iter();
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

    fn note_write(&self, resource: &GroupVersionResource, barrier: &WriteBarrier, succeeded: bool) {
        // Any path can fail, so only real types are remembered.
        let is_real = succeeded || self.catalog.discovery().served(resource).is_some();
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
        self.caches.add_barrier(resource, barrier, is_real);
        if DEFINING.contains(&(&resource.group, &resource.plural)) {
            self.catalog.api_watcher().note_change();
            // A CRD is named after the type that it defines, whose watch upstream is about to end.
            if let Some((plural, group)) = barrier
                .key_filter
                .name
                .as_ref()
                .and_then(|it| it.split_once('.'))
            {
                let cleared_by = ClearedBy::Time(Instant::now() + SETTLE_TIME);
                self.caches.add_barrier(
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

impl PendingWrite {
    /// Whether the response's body can narrow the barrier. A deleted collection's can't: its
    /// versions are from before the deletions.
    pub fn needs_body(&self) -> bool {
        !self.deletes_collection()
    }

    fn deletes_collection(&self) -> bool {
        self.deletes
            && self
                .barrier
                .as_ref()
                .is_some_and(|it| it.key_filter.name.is_none())
    }

    /// Whether a write that failed with `status` may have changed something. A collection is
    /// deleted one object at a time, and any of them may be refused.
    pub fn is_in_doubt(&self, status: StatusCode) -> bool {
        match status.as_u16() {
            408 | 500.. => true,
            400.. => self.deletes_collection() && status != StatusCode::UNAUTHORIZED,
            _ => false,
        }
    }

    pub fn had_no_effect(mut self) {
        self.barrier = None;
    }

    pub fn answered(mut self, status: StatusCode, body: Option<&Document<'_>>) {
        self.succeeded = status.is_success();
        // After a conflict the client reads again, and must see what it conflicted with.
        if !self.succeeded && status != StatusCode::CONFLICT && !self.is_in_doubt(status) {
            self.barrier = None;
        }
        let (Some(barrier), Some(body)) = (&mut self.barrier, body) else {
            return;
        };
        let name = if let Some(status) = Status::read(body) {
            let details = status.details.unwrap_or_default();
            if self.succeeded && self.deletes && !details.uid.is_empty() {
                barrier.cleared_by = ClearedBy::Deleted(details.uid, None);
            }
            // Only a conflict's details are sure to be about the object that was written.
            Some(details.name).filter(|_| status.reason == "AlreadyExists")
        } else if let Ok(object) = body.metadata()
            && self.succeeded
            && !object.name.is_empty()
        {
            // An update that lifts the last finalizer deletes the object, and returns the old version.
            barrier.cleared_by = match object.version {
                _ if (self.deletes || object.deleting) && !object.held => {
                    ClearedBy::Deleted(object.uid.into_owned(), None)
                }
                Some(version) => ClearedBy::Version(version),
                None => ClearedBy::Unknown,
            };
            Some(object.name.into_owned())
        } else {
            None
        };
        barrier.key_filter.name = barrier
            .key_filter
            .name
            .take()
            .or(name.filter(|it| !it.is_empty()));
    }
}

impl Drop for PendingWrite {
    fn drop(&mut self) {
        let Some(barrier) = &self.barrier else {
            return;
        };
        self.tracker
            .note_write(&self.resource, barrier, self.succeeded);
        // A gateway may serve several clusters at one URL, so the write's version means nothing there.
        let barrier = WriteBarrier {
            key_filter: barrier.key_filter.clone(),
            cleared_by: ClearedBy::Unknown,
        };
        for peer in self.tracker.peers.read().iter().filter_map(Weak::upgrade) {
            peer.note_write(&self.resource, &barrier, self.succeeded);
        }
    }
}
