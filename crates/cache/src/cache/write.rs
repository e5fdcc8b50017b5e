//! The way in for the feed, which is a cache's only writer.

use super::{Cache, Health, floors::Ticket, restore::Restore, state::State};
use crate::{Change, Object, Schema, Snapshot, problem::Problem};
use informerd_wire::Version;
use std::sync::Arc;

/// What is left of history in a relist or under memory pressure. It rides out a burst of changes.
const LEAST_HISTORY: usize = 1 << 20;

/// What an event does to the store.
pub(crate) enum Edit {
    Put(Object),
    Delete(Object),
}

impl Cache {
    pub(crate) fn set_health(&self, health: Health) {
        self.update(|state| {
            state.set_health(health);
            state.advance_floors(None);
        });
    }

    /// Drops every object and ends every watch, since nothing will keep them current.
    pub(crate) fn abandon(&self, problem: Problem) {
        self.update(|state| {
            state.set_health(Health::Failed(problem));
            state.clear();
        });
    }

    /// Notes that etcd has gone back to before `held`, the cache's version.
    pub(crate) fn note_restore(&self, held: Version) {
        self.state.lock().restore = Some(Restore::new(held));
    }

    /// Begins a list beside the current objects. Upstream must be asked for it after this.
    pub(crate) fn begin_list(&self, schema: Arc<Schema>) -> Ticket {
        self.update(|state| {
            let abandoned = state.incoming.replace(Snapshot::new(schema));
            state.discarded.push(Box::new(abandoned));
            // The list ends every watch, and can use the memory.
            state.trim_to(LEAST_HISTORY);
            state.floors.now()
        })
    }

    /// Returns how many objects the list has so far.
    pub(crate) fn add_to_list(&self, edit: Edit) -> Result<usize, Problem> {
        let mut state = self.state.lock();
        let State {
            incoming, snapshot, ..
        } = &mut *state;
        let incoming = incoming.as_mut().ok_or(Problem::TooLarge)?;
        let added = match edit {
            Edit::Put(object) => {
                // An unchanged object is shared, so a relist takes memory only for what changed.
                let object = self.filtered(incoming.schema(), object.into());
                let held = snapshot.as_ref().and_then(|it| it.by_key(object.key()));
                let held = held.filter(|held| **held == object);
                incoming.insert(held.unwrap_or(&object).clone());
                held.is_none().then_some(object)
            }
            Edit::Delete(object) => {
                incoming.remove(object.key());
                None
            }
        };
        let count = incoming.len();
        drop(state);
        self.pack(None, added);
        self.check_memory().map(|()| count)
    }

    pub(crate) fn has_partial_list(&self) -> bool {
        self.state
            .lock()
            .incoming
            .as_ref()
            .is_some_and(|it| it.len() > 0)
    }

    pub(crate) fn abandon_list(&self) {
        let incoming = self.state.lock().incoming.take();
        drop(incoming);
    }

    /// Swaps the list in whole.
    pub(crate) fn finish_list(&self, began: Ticket, version: Version) -> Result<(), Problem> {
        self.update(|state| {
            let mut listed = state.incoming.take().ok_or(Problem::TooLarge)?;
            (listed.version, listed.unchanged_since) = (version, version);
            if state.expired >= version {
                state.expired = Version::default();
            }
            state.replace(Some(listed));
            state.restore.iter_mut().for_each(|it| it.reached(version));
            state.floors.relisted(began);
            state.lists += 1;
            state.last_live = tokio::time::Instant::now();
            state.health = Health::Resuming;
            Ok(())
        })
    }

    /// Applies an event, or with no edit a bookmark. One that isn't news is ignored.
    pub(crate) fn apply(&self, version: Version, edit: Option<Edit>) -> Result<(), Problem> {
        let (marked, before, after) = self.update(|state| {
            let snapshot = state.snapshot.as_mut().ok_or(Problem::TooLarge)?;
            if version <= snapshot.version {
                return Ok(Default::default());
            }
            snapshot.version = version;
            state.restore.iter_mut().for_each(|it| it.reached(version));
            let (before, after) = match edit {
                Some(Edit::Put(object)) => {
                    let object = match snapshot.by_key(object.key()) {
                        Some(before) => object.succeeding(before),
                        None => object,
                    };
                    let object = self.filtered(snapshot.schema(), object.into());
                    (snapshot.insert(object.clone()), Some(object))
                }
                Some(Edit::Delete(object)) => (snapshot.remove(object.key()), None),
                None => (None, None),
            };
            let mut marked = Vec::new();
            if before.is_some() || after.is_some() {
                snapshot.unchanged_since = version;
                marked = state.record(Change::new(version, before.clone(), after.clone()));
            }
            let deleted = before.as_deref().filter(|_| after.is_none());
            state.advance_floors(deleted.map(Object::uid));
            Ok::<_, Problem>((marked, before, after))
        })?;
        marked
            .iter()
            .for_each(|interest| interest.wake.notify_one());
        self.pack(before, after);
        self.check_memory()
    }

    /// An object that only history holds is seldom read, so it is compressed in any case.
    fn pack(&self, replaced: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        let object = if self.shared.policy.compact {
            new
        } else {
            replaced
        };
        object.iter().for_each(|it| self.packer.pack(it));
    }

    /// Does what depends on the time alone.
    pub(crate) fn tick(&self) {
        let mut state = self.state.lock();
        state.last_tick = tokio::time::Instant::now();
        state.restore.take_if(|it| it.is_over());
        state.trim();
        state.advance_floors(None);
        if !state.holds_watches(true) {
            state.watchers.wake_all();
        }
    }

    fn check_memory(&self) -> Result<(), Problem> {
        self.shared
            .memory
            .make_room(self)
            .then_some(())
            .ok_or(Problem::TooLarge)
    }

    /// Stops it for good, and returns the last version that it could have answered with.
    pub(crate) fn retire(&self) -> Version {
        self.stopped.cancel();
        self.update(|state| {
            let version = state.snapshot.as_ref().map(Snapshot::version);
            state.set_health(Health::Failed(Problem::Absent));
            version.unwrap_or_default()
        })
    }

    /// Drops every object to make room for another cache.
    pub(crate) fn evict(&self) {
        self.update(|state| {
            if state.snapshot.is_some() || state.incoming.is_some() {
                state.set_health(Health::Failed(Problem::TooLarge));
                self.evicted.notify_waiters();
            }
        });
    }

    /// Frees some memory that the cache can do without. Returns false if there is none.
    pub(crate) fn shed(&self) -> bool {
        self.update(|state| {
            if state.incoming.is_some() && state.snapshot.is_some() {
                state.replace(None);
                return true;
            }
            let before = state.history.size();
            state.trim_to((before / 2).max(LEAST_HISTORY));
            state.history.size() < before
        })
    }
}
