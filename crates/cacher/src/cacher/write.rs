//! The methods for the reflector, which is a cache's only writer.

use super::{
    Cacher, Remaining, SyncState, barriers::BarrierSeq, lag::Probe, restore::Restore, state::State,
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
pub(crate) struct ListStart(BarrierSeq, Instant);

/// The changes during a shorter list are not worth catching up with before the cache answers.
const MAX_QUICK_LIST: Duration = Duration::from_secs(1);

impl Cacher {
    pub(crate) fn set_sync_state(&self, sync_state: SyncState) {
        self.update(|state| {
            state.set_sync_state(sync_state);
            state.advance_barriers(None);
        });
    }

    pub(crate) fn note_remaining(&self, remaining: Remaining) {
        if self.state.lock().remaining != remaining {
            self.update(|state| state.remaining = remaining);
        }
    }

    /// Drops every object and ends every watch, since nothing will keep them current.
    pub(crate) fn abandon(&self, sync_error: SyncError) {
        self.update(|state| {
            state.set_sync_state(SyncState::Failed(sync_error));
            state.clear();
        });
    }

    /// Notes that etcd has gone back to before `held`, the cache's version.
    pub(crate) fn note_restore(&self, held: ResourceVersion) {
        self.state.lock().restore = Some(Restore::new(held));
    }

    /// Begins a list beside the current objects. Upstream must be asked for it after this.
    pub(crate) fn begin_list(&self, type_info: Arc<TypeInfo>) -> ListStart {
        self.update(|state| {
            let abandoned = state.incoming.replace(Snapshot::new(type_info));
            state.discarded.push(Box::new(abandoned));
            // The list ends every watch, and can use the memory.
            state.trim_to(MIN_HISTORY);
            ListStart(state.barriers.now(), Instant::now())
        })
    }

    /// Returns how many objects the list has so far.
    pub(crate) fn add_to_list(&self, edit: Edit) -> Result<usize, SyncError> {
        match edit {
            Edit::Put(object) => self.put_in_list(object.into()),
            Edit::Delete(object) => {
                let mut state = self.state.lock();
                let incoming = state.incoming.as_mut().ok_or(SyncError::TooLarge)?;
                incoming.remove(object.key());
                Ok(incoming.len())
            }
        }
    }

    pub(crate) fn put_in_list(&self, object: Arc<Object>) -> Result<usize, SyncError> {
        let mut state = self.state.lock();
        let State {
            incoming, snapshot, ..
        } = &mut *state;
        let incoming = incoming.as_mut().ok_or(SyncError::TooLarge)?;
        // An unchanged object is shared, so a relist takes memory only for what changed.
        let object = self.transformed(incoming.type_info(), object);
        let held = snapshot.as_ref().and_then(|it| it.by_key(object.key()));
        let held = held.filter(|held| **held == object);
        incoming.insert(held.unwrap_or(&object).clone());
        let (added, count) = (held.is_none().then_some(object), incoming.len());
        drop(state);
        self.compress(None, added);
        self.check_memory().map(|()| count)
    }

    pub(crate) fn is_syncing(&self) -> bool {
        matches!(self.state.lock().sync_state, SyncState::Syncing)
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

    /// Swaps the list in whole. After a long list, the cache is still syncing until it has caught up.
    pub(crate) fn finish_list(
        &self,
        ListStart(began, sent): ListStart,
        description: Arc<Description>,
        version: ResourceVersion,
    ) -> Result<(), SyncError> {
        self.update(|state| {
            let mut incoming = state.incoming.take().ok_or(SyncError::TooLarge)?;
            (incoming.version, incoming.unchanged_since) = (version, version);
            if state.expired >= version {
                state.expired = ResourceVersion::default();
            }
            (state.listed_size, state.is_on_trial) = (incoming.size(), false);
            state.replace(Some(incoming));
            state
                .restore
                .iter_mut()
                .for_each(|restore| restore.reached(version));
            state.barriers.relisted(began);
            state.lists += 1;
            (state.description, state.from_disk) = (description, None);
            state.remaining = Remaining::Few;
            state.lag.listed(Probe {
                sent,
                revision: version,
            });
            (state.sync_state, state.last_live) = match sent.elapsed() > MAX_QUICK_LIST {
                true => (SyncState::Syncing, sent),
                false => (SyncState::Resuming, Instant::now()),
            };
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
            let snapshot = state.snapshot.as_mut().ok_or(SyncError::TooLarge)?;
            // When a lease expires, etcd deletes all its Events in one revision.
            let shares_version =
                version == snapshot.version && matches!(edit, Some(Edit::Delete(_)));
            if version <= snapshot.version && !shares_version {
                return Ok(Default::default());
            }
            snapshot.version = version;
            state.lag.advance(version);
            state
                .restore
                .iter_mut()
                .for_each(|restore| restore.reached(version));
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
                let now = Instant::now().into_std();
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

    /// An object that only history holds is seldom read, so it is compressed in any case.
    fn compress(&self, replaced: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        let object = if self.context.limits().compact {
            new
        } else {
            replaced
        };
        if let Some(object) = object {
            self.compressor.compress(&object, &self.context.memory.pool);
        }
    }

    /// Does what depends on the time alone.
    pub(crate) fn tick(&self) {
        let limits = self.context.limits();
        let mut state = self.state.lock();
        let now = Instant::now();
        (state.last_tick, state.limits) = (now, limits);
        if state.is_followed() && state.lag.note_read(now) {
            self.woken.notify_one();
        }
        state.restore.take_if(|restore| restore.is_over());
        state.paging.expire(now.into_std(), limits.paging_timeout());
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
            let version = state.snapshot.as_ref().map(Snapshot::version);
            state.set_sync_state(SyncState::Failed(SyncError::Absent));
            version.unwrap_or_default()
        })
    }
}
