//! Asks upstream how far a cache has to get: for strict reads, and for barriers without a version.

use super::{Cacher, ClearedBy, SyncState, WriteBarrier, barriers::BarrierSeq, state::State};
use crate::{
    difference::{Depth, Difference},
    past_changes::PastChange,
};
use futures_util::future::BoxFuture;
use informerd_store::Snapshot;
use informerd_task::{Backoff, Instant};
use informerd_upstream::Error;
use informerd_wire::{ResourceVersion, list::ListMeta};
use std::{ops::ControlFlow, sync::Arc, time::Duration};
use tokio::sync::{Mutex, Semaphore};

/// An event trails its write's response by about a millisecond.
const EVENT_LAG: Duration = Duration::from_millis(30);

/// The questions that a cacher asks upstream.
pub(crate) trait RevisionSource: Send + Sync {
    fn is_remote(&self) -> bool;

    /// The changes `after` one version and `until` another, or `None` if upstream can't show them all.
    fn past_changes(
        &self,
        after: ResourceVersion,
        until: ResourceVersion,
    ) -> BoxFuture<'_, Result<Option<Vec<PastChange>>, Error>>;

    /// etcd's current revision. Asking also drives the apiserver's own cache up to it.
    fn revision(&self, namespaced: bool) -> BoxFuture<'_, Result<ResourceVersion, Error>>;

    /// The metadata and the length of a list with `limit=1` at version 0.
    fn page_of_one<'a>(
        &'a self,
        namespace: Option<&'a str>,
    ) -> BoxFuture<'a, Result<(ListMeta, usize), Error>>;

    /// How `snapshot` differs from upstream's list at `version`, if it does.
    fn compare<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        version: ResourceVersion,
        depth: Depth,
    ) -> BoxFuture<'a, Result<Option<Difference>, Error>>;

    /// The current version of one object. This takes the right to get the object.
    fn object_version<'a>(
        &'a self,
        namespace: Option<&'a str>,
        name: &'a str,
    ) -> BoxFuture<'a, Result<ResourceVersion, Error>>;

    /// etcd's revision and one object's version at it. This takes only the right to list.
    fn object_revision<'a>(
        &'a self,
        namespace: Option<&'a str>,
        name: &'a str,
    ) -> BoxFuture<'a, Result<ObjectRevision, Error>>;
}

pub(crate) struct ObjectRevision {
    pub(crate) revision: ResourceVersion,
    /// The object's version at `revision`, or `None` if the object didn't exist.
    pub(crate) version: Option<ResourceVersion>,
}

/// Bounds the requests that one cacher sends to its [`RevisionSource`].
pub(super) struct RevisionProbe {
    last_probe: Arc<Mutex<Option<Probe>>>,
    lookups: Semaphore,
}

#[derive(Clone, Copy)]
struct Probe {
    sent: Instant,
    /// `None` if it failed.
    revision: Option<ResourceVersion>,
}

impl Default for RevisionProbe {
    fn default() -> Self {
        Self {
            last_probe: Arc::default(),
            lookups: Semaphore::new(4),
        }
    }
}

impl Cacher {
    /// etcd's revision as of some moment after this call. One probe serves all who waited for it.
    pub(crate) async fn revision(self: &Arc<Self>) -> Option<ResourceVersion> {
        let asked = Instant::now();
        let mut last = self.revision_probe.last_probe.clone().lock_owned().await;
        if let Some(Probe { sent, revision }) = *last
            && sent > asked
        {
            return revision;
        }
        // The probe outlives this reader. Else each queued reader would send its own, too late.
        let cacher = self.clone();
        let task = tokio::spawn(async move {
            let sent = Instant::now();
            let revision = cacher.probe().await;
            *last = Some(Probe { sent, revision });
            revision
        });
        task.await.ok()?
    }

    async fn probe(&self) -> Option<ResourceVersion> {
        let held = self
            .snapshot()
            .map(|it| (it.type_info().namespaced, it.version));
        let (namespaced, version) = held?;
        let sent = Instant::now();
        let revision = self.revisions.revision(namespaced).await.ok()?;
        if revision < version {
            // etcd was restored under the open watch. The reflector checks for that when it reconnects.
            self.reopen.notify_one();
            return None;
        }
        self.note_probe(sent, revision);
        Some(revision)
    }

    /// Whether the cache gets to `version` within `limit`.
    pub(crate) async fn reaches(&self, version: ResourceVersion, limit: Duration) -> bool {
        let look = |state: &mut State| match &state.snapshot {
            Some(snapshot) if snapshot.version >= version => ControlFlow::Break(true),
            _ => ControlFlow::Continue(false),
        };
        self.wait(limit, look).await
    }

    /// Waits until the cache has all that upstream now has of one object. Returns etcd's revision.
    pub async fn catch_up(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<ResourceVersion, Error> {
        let ObjectRevision { revision, version } =
            self.revisions.object_revision(namespace, name).await?;
        let has_it = |held: &Snapshot| match version {
            Some(version) => held.version >= version,
            None => held.version >= revision || held.get(namespace, name).is_none(),
        };
        let look = |state: &mut State| match state.snapshot.as_ref().is_some_and(has_it) {
            true => ControlFlow::Break(Ok(revision)),
            false => ControlFlow::Continue(Err(Error::Timeout)),
        };
        self.wait(self.context.limits().max_staleness, look).await
    }

    /// Gets a quiet type a bookmark within about two seconds.
    pub(super) fn request_bookmark(&self) {
        let has_none = |it: Snapshot| it.type_info().lacks_watch_cache();
        if !self.snapshot().is_some_and(has_none) {
            self.reopen.notify_one();
        }
    }

    /// Holds back the reads that overlap a write until the cache has it.
    pub(crate) fn add_barrier(self: &Arc<Self>, barrier: WriteBarrier) {
        let mut state = self.state.lock();
        let met = match (&barrier.cleared_by, &state.sync_state, &state.snapshot) {
            // The next list has yet to begin, so it will have the write.
            (_, SyncState::Failed(_), None) if state.incoming.is_none() => true,
            (ClearedBy::Deleted(uid, _), ..) => state.history.saw_deletion(uid),
            // Any other state may be from before an etcd restore, and its version too high.
            (_, SyncState::Live(_), Some(snapshot)) => barrier.is_met_at(snapshot.version),
            _ => false,
        };
        if met {
            return;
        }
        let seq = state.barriers.add(barrier);
        let needs_help = |barrier: &mut WriteBarrier| match barrier.cleared_by {
            ClearedBy::Deleted(..) | ClearedBy::Unknown => true,
            ClearedBy::Version(_) => !self.options.selectors.is_none(),
            ClearedBy::Time(_) => false,
        };
        if state.barriers.get(seq).is_some_and(needs_help) {
            let cacher = self.clone();
            let resolve_version = async move { cacher.resolve_version(seq).await };
            self.context.runtime.spawn(
                self.stopped
                    .clone()
                    .run_until_cancelled_owned(resolve_version),
            );
        }
    }

    /// Finds the resourceVersion that a barrier must wait for: the object's, else etcd's revision.
    /// Returns early, at any `?`, if the barrier clears meanwhile.
    async fn resolve_version(self: &Arc<Self>, seq: BarrierSeq) -> Option<()> {
        let barrier = || self.state.lock().barriers.get(seq).cloned();
        if barrier()?.cleared_by != ClearedBy::Unknown {
            self.wait_for_barrier(seq).await;
        }
        let WriteBarrier {
            key_filter,
            cleared_by,
        } = barrier()?;
        if !matches!(cleared_by, ClearedBy::Version(_)) {
            if let Some(name) = &key_filter.name {
                let _permit = self.revision_probe.lookups.acquire().await;
                barrier()?;
                if let Ok(version) = self
                    .revisions
                    .object_version(key_filter.namespace.as_deref(), name)
                    .await
                {
                    self.set_barrier_version(seq, version)?;
                    if self.options.selectors.is_none() {
                        return Some(());
                    }
                }
            }
            let mut backoff = Backoff::new();
            while !matches!(
                barrier()?.cleared_by,
                ClearedBy::Version(_) | ClearedBy::Deleted(_, Some(_))
            ) {
                match self.revision().await {
                    Some(revision) => self.set_barrier_version(seq, revision)?,
                    None => backoff.pause(Duration::ZERO).await,
                }
            }
        }
        // The barrier's version may have no event in this cache, and then takes a bookmark.
        if !self.wait_for_barrier(seq).await {
            self.request_bookmark();
        }
        Some(())
    }

    fn set_barrier_version(&self, seq: BarrierSeq, version: ResourceVersion) -> Option<()> {
        self.update(|state| {
            match &mut state.barriers.get(seq)?.cleared_by {
                ClearedBy::Deleted(_, or_else) => *or_else = Some(version),
                cleared_by => *cleared_by = ClearedBy::Version(version),
            }
            state.advance_barriers(None);
            Some(())
        })
    }

    /// Whether the barrier is cleared within [`EVENT_LAG`].
    async fn wait_for_barrier(&self, seq: BarrierSeq) -> bool {
        self.wait(
            EVENT_LAG,
            |State {
                 barriers, snapshot, ..
             }| match (barriers.get(seq), snapshot) {
                (None, _) => ControlFlow::Break(true),
                (Some(barrier), Some(snapshot)) if barrier.is_met_at(snapshot.version) => {
                    ControlFlow::Break(true)
                }
                _ => ControlFlow::Continue(false),
            },
        )
        .await
    }
}
