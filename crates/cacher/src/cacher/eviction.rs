//! How a cacher gives up memory, and how it knows that there is room again.

use super::{
    Cacher,
    phase::{EvictedSize, Phase},
    state::State,
};
use crate::memory::{Evictable, PlainBytes, ResidentBytes, Usage};
use informerd_store::Snapshot;
use std::time::Duration;

impl Evictable for Cacher {
    fn usage(&self) -> Usage {
        let state = self.state.lock();
        let objects = state.largest_snapshot().map_or(0, Snapshot::size);
        Usage {
            is_configured: self.is_configured() && !state.is_on_trial,
            unused_for: match state.watchers.is_empty() {
                true => state.last_read.elapsed(),
                false => Duration::ZERO,
            },
            is_filling: state.incoming.is_some() && state.generation.is_none(),
            is_evicted: matches!(state.phase(), Phase::Evicted(_)),
            objects: PlainBytes(objects),
            growth: PlainBytes(objects.saturating_sub(state.listed_size)),
            history: state.generation.as_ref().map_or(0, |it| {
                (it.history.size() + it.inherited.size()).max(it.paging.size())
            }),
        }
    }

    fn resident_size(&self) -> ResidentBytes {
        let snapshot = self.state.lock().largest_snapshot().cloned();
        ResidentBytes(snapshot.as_ref().map_or(0, Snapshot::resident_size))
    }

    fn trim_history(&self, budget: usize) {
        self.state.lock().trim_to(budget);
    }

    fn drop_outdated(&self) {
        self.update(|state| {
            if state.incoming.is_some() && state.generation.is_some() {
                state.replace(None);
            }
        });
    }

    fn drop_history(&self) {
        self.trim_history(0);
        self.compression.forget_history();
    }

    fn compress_one(&self) -> bool {
        self.compress_next()
    }

    fn evict(&self) {
        self.update(|state| {
            if let Some(snapshot) = state.largest_snapshot() {
                let size = EvictedSize {
                    objects: snapshot.len(),
                    resident_bytes: ResidentBytes(snapshot.resident_size()),
                };
                state.is_on_trial = false;
                state.enter(Phase::Evicted(size));
                self.evicted.notify_waiters();
            }
        });
        self.compression.forget_objects();
    }
}

impl Cacher {
    /// Whether an evicted cache would fit now, with a tenth to spare. `count` is how many objects
    /// upstream has, if that is known.
    pub(crate) fn would_fit(&self, count: Option<usize>) -> bool {
        let EvictedSize {
            objects,
            resident_bytes: ResidentBytes(size),
        } = match self.state.lock().phase() {
            Phase::Evicted(size) => *size,
            _ => EvictedSize::default(),
        };
        let needed = count.map_or(size, |count| count.saturating_mul(size / objects.max(1)));
        ResidentBytes(needed.saturating_add(needed / 10)) <= self.context.memory.room_for(self)
    }

    /// Keeps the next list from taking much from other caches and from clients.
    pub(crate) fn put_on_trial(&self) {
        self.state.lock().is_on_trial = true;
    }
}

impl State {
    /// The current objects or the list in progress. They share most of their memory.
    fn largest_snapshot(&self) -> Option<&Snapshot> {
        let both = self.snapshot().into_iter().chain(&self.incoming);
        both.max_by_key(|snapshot| snapshot.size())
    }
}
