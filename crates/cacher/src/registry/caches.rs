//! The running cachers of one cluster.

use super::{AnyUpstream, resolve::Discovery, shown::Shown};
use crate::{
    CacheContext, CacheId, Cacher, KeyFilter, Miss, ResourceOptions, Transform,
    cacher::{ClearedBy, WriteBarrier},
    disk::Saveable,
};
use foldhash::HashMap;
use informerd_store::Snapshot;
use informerd_wire::{Encoding, GroupVersionResource, ResourceVersion};
use parking_lot::{Mutex, RwLock};
use std::sync::Arc;
use tokio::sync::{Notify, futures::Notified};
use tokio_util::sync::CancellationToken;

/// Clients choose which caches start on demand, so their number needs a bound.
const MAX_CACHES: usize = 1024;

/// Starts, finds and drops cachers. Which ones there ought to be is for its callers to say.
pub(super) struct Caches {
    upstream: Arc<dyn AnyUpstream>,
    context: Arc<CacheContext>,
    /// The key is a type's plural, which all its groups, versions and encodings share.
    cachers: RwLock<HashMap<String, Vec<Arc<Cacher>>>>,
    shown: Arc<Shown>,
    /// The current transform of each type, by its qualified name, for cachers that start later.
    transforms: Mutex<HashMap<String, Arc<dyn Transform>>>,
    /// Says that discovery was read, or that a private cacher was started.
    changed: Notify,
    stopped: CancellationToken,
}

/// A cache that has stopped. Freeing its objects takes long, so that waits until this is dropped.
pub(super) struct Dropped {
    pub(super) id: CacheId,
    pub(super) unsaved: Option<Unsaved>,
    _objects: Option<Snapshot>,
}

/// The last state of a cache that has been dropped.
pub(super) struct Unsaved(
    pub(super) CacheId,
    pub(super) Arc<ResourceOptions>,
    pub(super) Saveable,
);

impl Unsaved {
    fn of(cacher: &Cacher) -> Option<Self> {
        let saveable = cacher.disk().and_then(|_| cacher.saveable())?;
        Some(Self(cacher.id.clone(), cacher.options.clone(), saveable))
    }
}

impl Caches {
    pub(super) fn new(
        upstream: Arc<dyn AnyUpstream>,
        context: Arc<CacheContext>,
        shown: Arc<Shown>,
        stopped: CancellationToken,
    ) -> Self {
        Self {
            upstream,
            context,
            cachers: RwLock::default(),
            shown,
            transforms: Mutex::default(),
            changed: Notify::new(),
            stopped,
        }
    }

    pub(super) fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    pub(super) fn note_change(&self) {
        self.changed.notify_waiters();
    }

    /// The cachers of every type that has this plural.
    pub(super) fn of_plural(&self, plural: &str) -> Vec<Arc<Cacher>> {
        self.cachers.read().get(plural).cloned().unwrap_or_default()
    }

    /// Sets the transform that cachers of `resource` will start with.
    pub(super) fn keep_transform(
        &self,
        resource: &GroupVersionResource,
        transform: Arc<dyn Transform>,
    ) {
        self.transforms
            .lock()
            .insert(resource.qualified(), transform);
    }

    fn transform_of(&self, cacher: &Cacher) -> Option<Arc<dyn Transform>> {
        cacher.options.transformed_by?;
        self.transforms
            .lock()
            .get(&cacher.id.resource.qualified())
            .cloned()
    }

    /// Two caches of the same objects would each be ahead of the other at times. So `wide` takes
    /// over from those of single namespaces, once it has all that they had. Returns false if there
    /// are none.
    pub(super) fn absorb_narrower(&self, wide: &Arc<Cacher>) -> bool {
        let CacheId {
            resource,
            namespace: None,
            encoding,
            ..
        } = &wide.id
        else {
            return false;
        };
        let narrower = |Cacher { id, .. }: &Cacher| {
            id.namespace.is_some() && (&id.resource, &id.encoding) == (resource, encoding)
        };
        let any = |siblings: &Vec<Arc<Cacher>>| siblings.iter().any(|it| narrower(it));
        if wide.is_configured() || !self.cachers.read().get(&resource.plural).is_some_and(any) {
            return false;
        }
        if let Some(siblings) = self.cachers.write().get_mut(&resource.plural) {
            for narrow in siblings.extract_if(.., |it| narrower(it)) {
                wide.inherit(&narrow);
                wide.add_barrier(WriteBarrier {
                    key_filter: KeyFilter::default(),
                    cleared_by: ClearedBy::Version(self.retire(&narrow)),
                });
            }
        }
        true
    }

    /// The narrowest running cache that covers a read.
    pub(super) fn find(
        &self,
        resource: &GroupVersionResource,
        namespace: Option<&str>,
        encoding: Encoding,
    ) -> Option<Arc<Cacher>> {
        let cachers = self.cachers.read();
        let covering = cachers.get(&resource.plural)?.iter().filter(|cacher| {
            let id = &cacher.id;
            (&id.resource, id.encoding, id.private_to) == (resource, encoding, None)
                && id
                    .namespace
                    .as_deref()
                    .is_none_or(|it| Some(it) == namespace)
        });
        covering
            .max_by_key(|cacher| cacher.id.namespace.is_some())
            .cloned()
    }

    pub(super) fn all(&self) -> Vec<Arc<Cacher>> {
        self.cachers.read().values().flatten().cloned().collect()
    }

    pub(super) fn cached_namespaces(
        &self,
        resource: &GroupVersionResource,
        encoding: Encoding,
    ) -> usize {
        let cachers = self.cachers.read();
        let siblings = cachers.get(&resource.plural).into_iter().flatten();
        siblings
            .filter(|cacher| cacher.id.resource == *resource && cacher.id.encoding == encoding)
            .count()
    }

    pub(super) fn ensure_on_demand(
        &self,
        discovery: &Discovery,
        id: CacheId,
    ) -> Result<Arc<Cacher>, Miss> {
        if !discovery.allows(&id) {
            return Err(Miss::NotCached);
        }
        let options = discovery.options(&id);
        self.ensure(id, false, &options)
    }

    /// Starts the on-demand caches of the last run again, as far as this configuration allows.
    pub(super) fn restart_on_demand(&self, discovery: &Discovery, ids: Vec<CacheId>) {
        for id in ids {
            let is_covered = self
                .find(&id.resource, id.namespace.as_deref(), id.encoding)
                .is_some();
            if !is_covered {
                let _ = self.ensure_on_demand(discovery, id);
            }
        }
    }

    pub(super) fn start_configured(&self, discovery: &Discovery) {
        for resolved in &discovery.resolved {
            for id in resolved.cache_ids() {
                let _ = self.ensure(id, true, &resolved.options);
            }
        }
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

    /// `holds_back_files` extends the barrier to the caches that later begin from a file.
    pub(super) fn add_barrier(
        &self,
        resource: &GroupVersionResource,
        barrier: &WriteBarrier,
        holds_back_files: bool,
    ) {
        let cachers = self.cachers.read();
        if holds_back_files && self.context.disk.is_some() {
            self.shown
                .note_write(resource, barrier.key_filter.namespace.as_deref());
        }
        for cacher in cachers.get(&resource.plural).into_iter().flatten() {
            if cacher.may_hold(resource, &barrier.key_filter) {
                cacher.add_barrier(barrier.clone());
            }
        }
    }

    fn ensure(
        &self,
        id: CacheId,
        configured: bool,
        options: &Arc<ResourceOptions>,
    ) -> Result<Arc<Cacher>, Miss> {
        let mut cachers = self.cachers.write();
        if self.stopped.is_cancelled() {
            return Err(Miss::NotCached);
        }
        let full = cachers.values().map(Vec::len).sum::<usize>() >= MAX_CACHES;
        let siblings = cachers.entry(id.resource.plural.clone()).or_default();
        if let Some(at) = siblings.iter().position(|cacher| cacher.id == id) {
            if siblings[at].is_configured() || !configured {
                return Ok(siblings[at].clone());
            }
            self.retire(&siblings.swap_remove(at));
        }
        if full && !configured {
            return Err(Miss::NotCached);
        }
        let cacher =
            self.upstream
                .start_cacher(id, configured, options.clone(), self.context.clone());
        if cacher.disk().is_some() {
            for barrier in self.shown.barriers(&cacher.id, siblings) {
                cacher.add_barrier(barrier);
            }
        }
        if let Some(transform) = self.transform_of(&cacher) {
            cacher.set_transform(transform);
        }
        siblings.push(cacher.clone());
        if cacher.id.private_to.is_some() {
            self.changed.notify_waiters();
        }

        Ok(cacher)
    }

    /// Stops a cacher, and returns the last version that it could have answered with.
    fn retire(&self, cacher: &Cacher) -> ResourceVersion {
        let (is_saved, has_writes) = (cacher.disk().is_some(), cacher.has_all_writes());
        let last = cacher.retire();
        if is_saved && last > ResourceVersion::default() {
            self.shown.note_dropped(&cacher.id, last, has_writes);
        }
        last
    }
}
