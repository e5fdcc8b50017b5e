//! Read-your-writes: the writes that have returned, but may not have reached the cache yet.

use crate::{Cacher, KeyFilter};
use informerd_task::Backoff;
use informerd_wire::{GroupVersionResource, ResourceVersion};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// An event trails its write's response by about a millisecond.
const EVENT_LAG: Duration = Duration::from_millis(30);

/// How many objects one cacher asks upstream for at once, to learn their barriers' versions.
pub(super) const MAX_LOOKUPS: usize = 4;

/// Beyond this many, barriers are merged into one.
const MAX_BARRIERS: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct WriteBarrier {
    pub(crate) key_filter: KeyFilter,
    pub(crate) cleared_by: ClearedBy,
}

/// The evidence that the cache has a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ClearedBy {
    Version(ResourceVersion),
    /// The DELETED event for this uid, or else this version. That the object is absent proves
    /// nothing: its ADDED event may still be on the way.
    Deleted(String, Option<ResourceVersion>),
    /// The write's response didn't say, so upstream has to be asked.
    Unknown,
    /// Upstream applies the write a moment after it has answered.
    Time(Instant),
}

/// Orders barriers, reads and lists by when they began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BarrierSeq(u64);

#[derive(Debug)]
struct Entry {
    seq: BarrierSeq,
    /// The first of the writes that a merged barrier stands for. Otherwise it equals `seq`.
    earliest: BarrierSeq,
    barrier: WriteBarrier,
    added: informerd_task::Instant,
    /// A read has met the barrier, and upstream is being asked what clears it.
    is_resolving: bool,
}

#[derive(Debug, Default)]
pub(super) struct WriteBarriers {
    entries: Vec<Entry>,
    next: BarrierSeq,
}

impl WriteBarriers {
    /// A place in the order that is after every barrier that exists, and before every later one.
    pub(super) fn now(&self) -> BarrierSeq {
        self.next
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn add(&mut self, mut barrier: WriteBarrier) -> BarrierSeq {
        let seq = self.next;
        self.next.0 += 1;
        let mut earliest = seq;
        if self.entries.len() >= MAX_BARRIERS {
            earliest = self
                .entries
                .drain(..)
                .map(|entry| entry.earliest)
                .fold(seq, Ord::min);
            barrier = WriteBarrier {
                key_filter: KeyFilter::default(),
                cleared_by: ClearedBy::Unknown,
            };
        }
        self.entries.push(Entry {
            seq,
            earliest,
            barrier,
            added: informerd_task::Instant::now(),
            is_resolving: false,
        });
        seq
    }

    fn get(&mut self, seq: BarrierSeq) -> Option<&mut WriteBarrier> {
        Some(
            &mut self
                .entries
                .iter_mut()
                .find(|entry| entry.seq == seq)?
                .barrier,
        )
    }

    /// Whether a write that returned before `arrival` may be missing from `key_filter` at `version`.
    pub(super) fn blocks_read(
        &self,
        arrival: BarrierSeq,
        key_filter: &KeyFilter,
        version: ResourceVersion,
    ) -> bool {
        let mut earlier = self.entries.iter().filter(|entry| entry.earliest < arrival);
        earlier.any(|entry| {
            entry.barrier.key_filter.overlaps(key_filter) && !entry.barrier.is_met_at(version)
        })
    }

    /// Drops the barriers that have been cleared by `version`, by a proof of the time `proved`, or
    /// by the deletion of the object with this uid.
    pub(super) fn advance(
        &mut self,
        version: ResourceVersion,
        proved: informerd_task::Instant,
        deleted: Option<&str>,
    ) {
        self.entries.retain(|Entry { barrier, added, .. }| {
            let is_cleared = match &barrier.cleared_by {
                ClearedBy::Deleted(uid, _) => deleted == Some(uid) || proved > *added,
                ClearedBy::Unknown => proved > *added,
                ClearedBy::Version(_) | ClearedBy::Time(_) => false,
            };
            !is_cleared && !barrier.is_met_at(version)
        });
    }

    /// The barriers on `key_filter` that no event may clear, and that nobody is resolving yet.
    fn unresolved(
        &mut self,
        key_filter: &KeyFilter,
        is_narrowed: bool,
    ) -> impl Iterator<Item = &mut Entry> {
        self.entries.iter_mut().filter(move |entry| {
            let needs_help = match entry.barrier.cleared_by {
                ClearedBy::Deleted(..) | ClearedBy::Unknown => true,
                ClearedBy::Version(_) => is_narrowed,
                ClearedBy::Time(_) => false,
            };
            needs_help && !entry.is_resolving && entry.barrier.key_filter.overlaps(key_filter)
        })
    }

    /// A consistent list has every write that returned before it began.
    pub(super) fn relisted(&mut self, began: BarrierSeq) {
        self.entries.retain(|entry| {
            entry.seq >= began || matches!(entry.barrier.cleared_by, ClearedBy::Time(_))
        });
    }
}

impl WriteBarrier {
    fn is_met_at(&self, version: ResourceVersion) -> bool {
        match self.cleared_by {
            ClearedBy::Version(barrier) | ClearedBy::Deleted(_, Some(barrier)) => {
                version >= barrier
            }
            ClearedBy::Time(time) => Instant::now() >= time,
            ClearedBy::Deleted(_, None) | ClearedBy::Unknown => false,
        }
    }
}

impl Cacher {
    pub(crate) fn may_hold(&self, resource: &GroupVersionResource, objects: &KeyFilter) -> bool {
        let held = KeyFilter {
            namespace: self.id.namespace.clone(),
            name: self.options.selectors.name().map(str::to_owned),
        };
        self.id.resource.shares_storage(resource) && held.overlaps(objects)
    }

    /// Holds back the reads that overlap a write until the cache has it.
    pub(crate) fn add_barrier(&self, barrier: WriteBarrier) {
        let mut state = self.state.lock();
        let met = match &barrier.cleared_by {
            // The next list has yet to begin, so it will have the write.
            _ if state.phase().has_failed() && state.is_empty() => true,
            ClearedBy::Deleted(uid, _) => state.history().is_some_and(|it| it.saw_deletion(uid)),
            // In any other phase the objects may be from before an etcd restore, and their version
            // too high.
            _ => state.phase().is_live() && state.version().is_some_and(|it| barrier.is_met_at(it)),
        };
        if !met {
            state.barriers.add(barrier);
        }
    }

    /// Asks upstream what clears the barriers on `key_filter`, where the write's response didn't say.
    /// That waits until a read meets them, so that a write costs nothing while nobody reads.
    pub(crate) fn resolve_barriers(self: &Arc<Self>, key_filter: &KeyFilter) {
        let mut state = self.state.lock();
        let unresolved = state
            .barriers
            .unresolved(key_filter, !self.options.selectors.is_none());
        let (mut entries, versioned): (Vec<_>, Vec<_>) =
            unresolved.partition(|it| !matches!(it.barrier.cleared_by, ClearedBy::Version(_)));
        // One proof clears any number of them.
        let takes_proof = entries.len() > MAX_LOOKUPS && self.options.role.promises_freshness();
        if takes_proof {
            entries.clear();
        }
        for entry in entries.into_iter().chain(versioned) {
            entry.is_resolving = true;
            let (cacher, seq) = (self.clone(), entry.seq);
            let resolve_version = async move { cacher.resolve_version(seq).await };
            let stopped = self.stopped.clone();
            let task = stopped.run_until_cancelled_owned(resolve_version);
            self.context.runtime.spawn(task);
        }
        drop(state);
        if takes_proof {
            self.start_proving(informerd_task::Instant::now());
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
                let _permit = self.barrier_lookups.acquire().await;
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
        self.wait_until(EVENT_LAG, |state| {
            let version = state.version();
            let barrier = state.barriers.get(seq);
            barrier.is_none_or(|barrier| version.is_some_and(|it| barrier.is_met_at(it)))
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_barriers_cover_all_that_they_replace() {
        let (mut barriers, before) = (WriteBarriers::default(), informerd_task::Instant::now());
        let mut add = |n: usize| {
            let key_filter = KeyFilter {
                namespace: None,
                name: Some(n.to_string()),
            };
            barriers.add(WriteBarrier {
                key_filter,
                cleared_by: ClearedBy::Version(ResourceVersion(5)),
            })
        };
        let seqs: Vec<_> = (0..=MAX_BARRIERS).map(&mut add).collect();
        barriers.advance(ResourceVersion(5), before, None);
        barriers.relisted(seqs[MAX_BARRIERS]);

        let [
            Entry {
                earliest, barrier, ..
            },
        ] = &barriers.entries[..]
        else {
            panic!("{barriers:?}");
        };
        assert_eq!(*earliest, seqs[0]);
        assert_eq!(
            (&barrier.key_filter, &barrier.cleared_by),
            (&KeyFilter::default(), &ClearedBy::Unknown)
        );
    }
}
