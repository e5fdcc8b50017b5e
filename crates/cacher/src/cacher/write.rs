//! The methods for the reflector, which is a cache's only writer.

use super::{
    Cacher, Phase, Remaining, barriers::BarrierSeq, freshness::Probe, generation::Generation,
    phase::EvictedSize, state::State,
};
use crate::{description::Description, memory::MIN_HISTORY, sync_error::SyncError};
use informerd_store::{Change, Object, Snapshot, TypeInfo};
use informerd_task::Instant;
use informerd_wire::ResourceVersion;
use std::{sync::Arc, time::Duration};

/// The effect of an event on the store.
pub(crate) enum Edit {
    Put(Object),
    Delete(Object),
}

/// When a list began, among the write barriers and on the clock.
#[derive(Clone, Copy)]
pub(crate) struct ListStart {
    barriers: BarrierSeq,
    sent: Instant,
}

/// The changes during a shorter list are not worth catching up with before the cache answers.
const MAX_QUICK_LIST: Duration = Duration::from_secs(1);

impl Cacher {
    pub(crate) fn enter(&self, phase: Phase) {
        self.update(|state| state.enter(phase));
    }

    /// Enters the phase that `sync_error` leads to.
    pub(crate) fn fail(&self, sync_error: SyncError) {
        self.update(|state| {
            let phase = match (sync_error, state.phase()) {
                (SyncError::TooLarge, Phase::Evicted(size)) => Phase::Evicted(*size),
                (SyncError::TooLarge, _) => Phase::Evicted(EvictedSize::default()),
                (sync_error, _) => Phase::Failed(sync_error),
            };
            state.enter(phase);
        });
    }

    /// Notes how much the list in progress has yet to fetch.
    pub(crate) fn note_remaining(&self, remaining: Remaining) {
        self.update(|state| {
            if let Phase::Listing { .. } = state.phase() {
                state.enter(Phase::Listing { remaining });
            }
        });
    }

    /// Enters `phase` with no object and no watch, since nothing will keep them current.
    pub(crate) fn abandon(&self, phase: Phase) {
        self.update(|state| {
            state.enter(phase);
            state.clear();
        });
    }

    /// Notes that etcd has gone back to before `held`, the cache's version.
    pub(crate) fn note_restore(&self, held: ResourceVersion) {
        self.state.lock().resume_limits.note_restore(held);
    }

    /// Notes that the changes up to `revision` have been made, however late their events come.
    pub(crate) fn note_missed(&self, revision: ResourceVersion) {
        self.state.lock().missed_until = revision;
    }

    /// Begins a list beside the current objects. Upstream must be asked for it after this.
    pub(crate) fn begin_list(&self, type_info: Arc<TypeInfo>) -> ListStart {
        self.update(|state| {
            let abandoned = state.incoming.replace(Snapshot::new(type_info));
            state.discarded.push(Box::new(abandoned));
            // The list ends every watch, and can use the memory.
            state.trim_to(MIN_HISTORY);
            ListStart {
                barriers: state.barriers.now(),
                sent: Instant::now(),
            }
        })
    }

    /// Returns how many objects the list has so far.
    pub(crate) fn add_to_list(&self, edit: Edit) -> Result<usize, SyncError> {
        match edit {
            Edit::Put(object) => self.put_in_list(object.into()),
            Edit::Delete(object) => {
                let mut state = self.state.lock();
                let incoming = state.incoming.as_mut().ok_or(SyncError::Dropped)?;
                incoming.remove(object.key());
                Ok(incoming.len())
            }
        }
    }

    pub(crate) fn put_in_list(&self, object: Arc<Object>) -> Result<usize, SyncError> {
        let mut state = self.state.lock();
        let State {
            incoming,
            generation,
            ..
        } = &mut *state;
        let incoming = incoming.as_mut().ok_or(SyncError::Dropped)?;
        // An unchanged object is shared, so a relist takes memory only for what changed.
        let object = self.transformed(incoming.type_info(), object);
        let held = generation
            .as_ref()
            .and_then(|it| it.snapshot.by_key(object.key()));
        let held = held.filter(|held| **held == object);
        incoming.insert(held.unwrap_or(&object).clone());
        let (added, count) = (held.is_none().then_some(object), incoming.len());
        drop(state);
        self.compress(None, added);
        self.check_memory().map(|()| count)
    }

    pub(crate) fn is_syncing(&self) -> bool {
        self.state.lock().phase().is_syncing()
    }

    pub(crate) fn is_evicted(&self) -> bool {
        matches!(self.state.lock().phase(), Phase::Evicted(_))
    }

    pub(crate) fn has_partial_list(&self) -> bool {
        self.state
            .lock()
            .incoming
            .as_ref()
            .is_some_and(|list| !list.is_empty())
    }

    pub(crate) fn abandon_list(&self) {
        let incoming = self.state.lock().incoming.take();
        drop(incoming);
    }

    /// Swaps the list in whole. After a long list, the cache has to catch up before it answers.
    pub(crate) fn finish_list(
        &self,
        ListStart { barriers, sent }: ListStart,
        description: Arc<Description>,
        version: ResourceVersion,
    ) -> Result<(), SyncError> {
        self.update(|state| {
            let mut incoming = state.incoming.take().ok_or(SyncError::Dropped)?;
            (incoming.version, incoming.unchanged_since) = (version, version);
            (state.listed_size, state.is_on_trial) = (incoming.size(), false);
            let pool = &self.context.memory.pool;
            state.replace(Some(Generation::new(incoming, description, pool)));
            state.resume_limits.listed(version);
            state.missed_until = version;
            state.barriers.relisted(barriers);
            state.lists += 1;
            state.freshness.listed(Probe {
                sent,
                revision: version,
            });
            let (phase, heard) = match sent.elapsed() > MAX_QUICK_LIST {
                true => (Phase::CatchingUp, sent),
                false => (Phase::Resuming, Instant::now()),
            };
            state.enter(phase);
            state.freshness.note_heard(heard);
            Ok(())
        })
    }

    /// Applies an event, or with no edit a bookmark. One that isn't news is ignored.
    pub(crate) fn apply(
        &self,
        version: ResourceVersion,
        edit: Option<Edit>,
    ) -> Result<(), SyncError> {
        let (marked, before, after) = self.update(|state| {
            let snapshot = &mut state
                .generation
                .as_mut()
                .ok_or(SyncError::Dropped)?
                .snapshot;
            // When a lease expires, etcd deletes all its Events in one revision.
            let shares_version =
                version == snapshot.version && matches!(edit, Some(Edit::Delete(_)));
            if version <= snapshot.version && !shares_version {
                return Ok(Default::default());
            }
            if edit.is_some() && !shares_version {
                state
                    .freshness
                    .note_change(snapshot.version, version, &state.limits);
            }
            snapshot.version = version;
            state.freshness.advance(version);
            state.resume_limits.reached(version);
            let (before, after) = match edit {
                Some(Edit::Put(object)) => {
                    let object = match snapshot.by_key(object.key()) {
                        Some(before) => object.share_with_previous(before),
                        None => object,
                    };
                    let object = self.transformed(snapshot.type_info(), object.into());
                    (snapshot.insert(object.clone()), Some(object))
                }
                Some(Edit::Delete(object)) => (snapshot.remove(object.key()), None),
                None => (None, None),
            };
            let mut marked = Vec::new();
            if before.is_some() || after.is_some() {
                snapshot.unchanged_since = version;
                let now = state.last_change.insert(Instant::now()).into_std();
                let change = Change::new(version, before.clone(), after.clone(), now);
                marked = state.record(match shares_version {
                    true => change.synthetic(),
                    false => change,
                });
            }
            let deleted = before.as_deref().filter(|_| after.is_none());
            state.advance_barriers(deleted.map(Object::uid));
            Ok::<_, SyncError>((marked, before, after))
        })?;
        marked.iter().for_each(|filter| filter.wake.notify_one());
        self.compress(before, after);
        self.check_memory()
    }

    /// Does what depends on the time alone.
    pub(crate) fn tick(&self) {
        self.expand_if_roomy();
        let limits = self.context.limits();
        let mut state = self.state.lock();
        let now = Instant::now();
        state.limits = limits;
        // After a suspend this comes first, while the silence still shows.
        state.report();
        if !state.watchers.is_empty()
            || self.options.role.is_always_followed()
            || state.reporter.is_some()
        {
            state.freshness.demand.note_watch(now);
        }
        if state.freshness.tick(now, &limits) {
            self.woken.notify_one();
        }
        state.resume_limits.forget_old_restore();
        if let Some(generation) = &mut state.generation {
            generation
                .paging
                .expire(now.into_std(), limits.paging_timeout());
        }
        state.trim();
        state.advance_barriers(None);
        if !state.holds_watches(true) {
            state.watchers.wake_all();
        }
    }

    fn check_memory(&self) -> Result<(), SyncError> {
        self.context
            .memory
            .make_room(self)
            .then_some(())
            .ok_or(SyncError::TooLarge)
    }

    /// Stops the cacher for good, and returns the last version that it could have answered with.
    pub(crate) fn retire(&self) -> ResourceVersion {
        self.stopped.cancel();
        self.update(|state| {
            let version = state.version();
            state.enter(Phase::Stopped);
            version.unwrap_or_default()
        })
    }
}
