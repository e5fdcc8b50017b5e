//! The open watches of one cache, indexed so that a change costs only those that it concerns.

use super::sieves::{Sieve, Sieves};
use foldhash::{HashMap, HashSet};
use informerd_store::{Change, GenerationId, IndexHash, Selection, Snapshot};
use std::{mem, sync::Arc};
use tokio::sync::Notify;

/// Selectors that match less than one in this many objects spare a watcher more than a sieve would.
const NARROW: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct WatcherId(u64);

pub(super) struct WatchFilter {
    pub(super) query: Selection,
    /// The generation that is watched, and whose fields and indexes `query` refers to.
    pub(super) generation: GenerationId,
    pub(super) wake: Notify,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cursor {
    /// No change that concerns the watcher is waiting, however long it has slept.
    Head,
    /// The sequence of the next change to look at.
    Behind(u64),
}

struct Watcher {
    filter: Arc<WatchFilter>,
    place: Place,
    has_narrow_selectors: bool,
    cursor: Cursor,
}

/// Where in the index a watcher waits.
enum Place {
    Hashes(Vec<IndexHash>),
    Sieve(Sieve),
}

#[derive(Default)]
pub(super) struct WatcherIndex {
    all: HashMap<WatcherId, Watcher>,
    by_hash: HashMap<IndexHash, HashSet<WatcherId>>,
    sieves: Sieves<WatcherId>,
    next: WatcherId,
}

impl WatcherIndex {
    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Indexes a watcher by the requirement that the fewest objects meet. Between equals, as in an
    /// empty cache, the one with fewer watchers is more likely to be narrow.
    pub(super) fn add(
        &mut self,
        filter: Arc<WatchFilter>,
        snapshot: &Snapshot,
        cursor: Cursor,
    ) -> WatcherId {
        let watchers = |hashes: &[IndexHash]| -> usize {
            let sets = hashes.iter().filter_map(|hash| self.by_hash.get(hash));
            sets.map(HashSet::len).sum()
        };
        let choices = filter.query.watchable_hashes(snapshot).into_iter();
        let (hashes, objects) = choices
            .min_by_key(|(hashes, objects)| (*objects, watchers(hashes)))
            .expect("every query has a choice");
        self.next.0 += 1;
        for &hash in &hashes {
            self.by_hash.entry(hash).or_default().insert(self.next);
        }
        self.all.insert(
            self.next,
            Watcher {
                filter,
                place: Place::Hashes(hashes),
                has_narrow_selectors: objects * NARROW < snapshot.len(),
                cursor,
            },
        );
        self.next
    }

    /// Moves a watcher behind one of `sieves`, unless its selectors serve it better.
    pub(super) fn sift(&mut self, id: WatcherId, sieves: Vec<Sieve>) {
        if let Some(watcher) = self.all.get_mut(&id)
            && matches!(watcher.place, Place::Hashes(_))
            && !watcher.has_narrow_selectors
            && let generation = watcher.filter.generation
            && let Some(sieve) = self.sieves.add(id, generation, sieves)
        {
            let left = mem::replace(&mut watcher.place, Place::Sieve(sieve));
            self.leave(id, generation, left);
        }
    }

    pub(super) fn remove(&mut self, id: WatcherId) {
        if let Some(watcher) = self.all.remove(&id) {
            self.leave(id, watcher.filter.generation, watcher.place);
        }
    }

    fn leave(&mut self, id: WatcherId, generation: GenerationId, place: Place) {
        let hashes = match place {
            Place::Hashes(hashes) => hashes,
            Place::Sieve(sieve) => return self.sieves.remove(id, generation, &sieve),
        };
        for hash in hashes {
            if let Some(ids) = self.by_hash.get_mut(&hash)
                && ids.remove(&id)
                && ids.is_empty()
            {
                self.by_hash.remove(&hash);
            }
        }
    }

    /// A watcher stays in the index until its `CacheWatcher` is dropped.
    pub(super) fn cursor(&mut self, id: WatcherId) -> &mut Cursor {
        &mut self.all.get_mut(&id).expect("it is subscribed").cursor
    }

    /// Marks the watchers that `change` concerns, and returns those to wake once the lock is free.
    pub(super) fn mark(&mut self, snapshot: &Snapshot, change: &Change) -> Vec<Arc<WatchFilter>> {
        if self.all.is_empty() {
            return Vec::new();
        }
        let mut hashes: Vec<_> = change
            .objects()
            .flat_map(|it| IndexHash::all(snapshot.type_info(), it))
            .collect();
        hashes.sort_unstable();
        hashes.dedup();
        let mut marked = Vec::new();
        let sifted = self.sieves.passed_by(snapshot.generation(), change);
        let selecting = hashes.iter().filter_map(|hash| self.by_hash.get(hash));
        for id in selecting.flatten().chain(&sifted) {
            if let Some(Watcher {
                filter,
                cursor: cursor @ Cursor::Head,
                ..
            }) = self.all.get_mut(id)
                && filter.generation == snapshot.generation()
                && change.objects().any(|object| filter.query.matches(object))
            {
                *cursor = Cursor::Behind(snapshot.sequence);
                marked.push(filter.clone());
            }
        }
        marked
    }

    pub(super) fn wake_all(&self) {
        self.all.values().for_each(|it| it.filter.wake.notify_one());
    }
}
