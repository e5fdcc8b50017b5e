//! The open watches of one cache, indexed so that a change costs only those that it concerns.

use crate::{Change, Query, TypeInfo, store::Term};
use foldhash::{HashMap, HashSet};
use std::sync::Arc;
use tokio::sync::Notify;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct WatcherId(u64);

pub(super) struct Interest {
    pub(super) query: Query,
    /// The one that `query` is bound to.
    pub(super) schema: Arc<TypeInfo>,
    pub(super) wake: Notify,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// Nothing since has concerned it, however long it has slept.
    Head,
    /// The sequence of the next change to look at.
    Behind(u64),
}

struct Watcher {
    interest: Arc<Interest>,
    place: Place,
}

#[derive(Default)]
pub(super) struct Watchers {
    all: HashMap<WatcherId, Watcher>,
    by_term: HashMap<Term, HashSet<WatcherId>>,
    next: WatcherId,
}

impl Watchers {
    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn add(&mut self, interest: Arc<Interest>, place: Place) -> WatcherId {
        self.next.0 += 1;
        for term in interest.query.watched_terms() {
            self.by_term.entry(term).or_default().insert(self.next);
        }
        self.all.insert(self.next, Watcher { interest, place });
        self.next
    }

    pub(super) fn remove(&mut self, id: WatcherId) {
        let Some(watcher) = self.all.remove(&id) else {
            return;
        };
        for term in watcher.interest.query.watched_terms() {
            if let Some(ids) = self.by_term.get_mut(&term)
                && ids.remove(&id)
                && ids.is_empty()
            {
                self.by_term.remove(&term);
            }
        }
    }

    /// A subscription is a watcher until it is dropped.
    pub(super) fn place(&mut self, id: WatcherId) -> &mut Place {
        &mut self.all.get_mut(&id).expect("it is subscribed").place
    }

    /// Marks the watchers that `change` concerns, and returns those to wake once the lock is free.
    pub(super) fn mark(
        &mut self,
        schema: &Arc<TypeInfo>,
        change: &Change,
        sequence: u64,
    ) -> Vec<Arc<Interest>> {
        if self.all.is_empty() {
            return Vec::new();
        }
        let mut terms: Vec<_> = change
            .objects()
            .flat_map(|it| Term::all(schema, it))
            .collect();
        terms.sort_unstable();
        terms.dedup();
        let mut marked = Vec::new();
        for id in terms
            .iter()
            .filter_map(|term| self.by_term.get(term))
            .flatten()
        {
            if let Some(Watcher {
                interest,
                place: place @ Place::Head,
            }) = self.all.get_mut(id)
                && Arc::ptr_eq(&interest.schema, schema)
                && change
                    .objects()
                    .any(|object| interest.query.matches(object))
            {
                *place = Place::Behind(sequence);
                marked.push(interest.clone());
            }
        }
        marked
    }

    pub(super) fn wake_all(&self) {
        self.all
            .values()
            .for_each(|it| it.interest.wake.notify_one());
    }
}
