//! The snapshots that paged lists go on from.

use crate::{MemoryPool, Reservation, Snapshot};
use informerd_wire::ResourceVersion;
use itertools::Itertools;
use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

const MAX_SNAPSHOTS: usize = 1024;

/// The snapshots for which a continue token was given out. Each keeps its own copy of the tree nodes
/// that have changed since, and those count against the memory limit.
#[derive(Debug)]
pub struct PagingSnapshots {
    held: BTreeMap<ResourceVersion, Held>,
    /// The size of all but the newest snapshot, whose size grows with each change.
    older_size: usize,
    reservation: Reservation,
}

#[derive(Debug)]
struct Held {
    snapshot: Snapshot,
    last_used: Instant,
}

impl PagingSnapshots {
    pub fn new(pool: &MemoryPool) -> Self {
        Self {
            held: BTreeMap::new(),
            older_size: 0,
            reservation: pool.reserve(0),
        }
    }

    /// The memory of the snapshots as of the last [`Self::trim`].
    pub fn size(&self) -> usize {
        self.reservation.bytes()
    }

    pub fn at(&self, version: ResourceVersion) -> Option<Snapshot> {
        let mut later = self.held.range(version..);
        later.next()?.1.snapshot.at(version)
    }

    pub fn hold(&mut self, snapshot: Snapshot, now: Instant) {
        let held = Held {
            snapshot,
            last_used: now,
        };
        if self.held.insert(held.snapshot.version, held).is_none() {
            self.measure();
        }
    }

    /// Drops the snapshots that no list has used for `age`.
    pub fn expire(&mut self, now: Instant, age: Duration) {
        self.held.retain(|_, held| now - held.last_used <= age);
        self.measure();
    }

    /// Drops the snapshots from before the `first` change in history, so that none keeps an object
    /// that history doesn't. Then drops the least recently used until the rest are within `budget`.
    /// `current` is the sequence of the cache's own snapshot.
    pub fn trim(&mut self, first: u64, current: u64, budget: usize) {
        while let Some(oldest) = self.held.first_entry()
            && oldest.get().snapshot.sequence < first
        {
            oldest.remove();
            self.measure();
        }
        while (self.held.len() > MAX_SNAPSHOTS || self.size_at(current) > budget)
            && let Some((&version, _)) = self.held.iter().min_by_key(|(_, held)| held.last_used)
        {
            self.held.remove(&version);
            self.measure();
        }
        self.reservation.resize(self.size_at(current));
    }

    /// Takes all snapshots out. The caller drops them outside its lock, since that may take long.
    pub fn take(&mut self) -> impl Send + use<> {
        self.older_size = 0;
        self.reservation.resize(0);
        std::mem::take(&mut self.held)
    }

    fn size_at(&self, current: u64) -> usize {
        let newest = self.held.values().next_back();
        self.older_size + newest.map_or(0, |held| held.size_beside(current))
    }

    fn measure(&mut self) {
        let pairs = self.held.values().tuple_windows();
        self.older_size = pairs
            .map(|(held, next)| held.size_beside(next.snapshot.sequence))
            .sum();
    }
}

impl Held {
    /// The size of the nodes that the snapshot with a later `sequence` doesn't have.
    fn size_beside(&self, sequence: u64) -> usize {
        self.snapshot
            .unshared_size(sequence.saturating_sub(self.snapshot.sequence))
    }
}
