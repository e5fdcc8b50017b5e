use super::{
    Verifications,
    barriers::WriteBarriers,
    freshness::{Freshness, Need, Proof},
    generation::{Fallback, Generation},
    phase::Phase,
    reporter::Reporter,
    resume::ResumeLimits,
    watcher_index::{WatchFilter, WatcherIndex},
};
use crate::{CacheLimits, Miss, Role, sync_error::SyncError};
use informerd_store::{Arrival, Change, GenerationId, History, Object, Snapshot};
use informerd_task::Instant;
use informerd_wire::ResourceVersion;
use std::{
    mem,
    sync::Arc,
    time::{Duration, SystemTime},
};

/// All of a cache that changes. Its lock is held for a few tree operations and a look at the
/// watchers that a change may concern, for which their sieves read a bounded amount of it.
pub(super) struct State {
    /// A copy of the context's limits, which each tick renews.
    pub(super) limits: CacheLimits,
    /// Only [`Self::enter`] changes it.
    phase: Phase,
    /// The objects that readers see. They outlast a phase, so that a watch can resume after a
    /// failure and `--serve-stale` has something to serve.
    pub(super) generation: Option<Generation>,
    /// The next generation's objects so far, which no reader sees. A failed or evicted cache lists
    /// too, and stays in its phase meanwhile.
    pub(super) incoming: Option<Snapshot>,
    /// Freeing a generation takes long, so that waits until the lock is free.
    pub(super) discarded: Vec<Box<dyn Send>>,
    pub(super) freshness: Freshness,
    pub(super) barriers: WriteBarriers,
    pub(super) resume_limits: ResumeLimits,
    pub(super) watchers: WatcherIndex,
    pub(super) last_read: Instant,
    pub(super) was_read: bool,
    /// When an event last changed an object.
    pub(super) last_change: Option<Instant>,
    /// The size of the last complete list, or zero after a failure has dropped the objects.
    pub(super) listed_size: usize,
    /// The next list is not expected to fit, so it gets only the memory that an on-demand one would.
    pub(super) is_on_trial: bool,
    /// How many lists have been swapped in.
    pub(super) lists: u64,
    pub(super) verifications: Verifications,
    /// The changes up to this version were made before the cache last caught up.
    pub(super) missed_until: ResourceVersion,
    /// Present if the cache is recorded.
    pub(super) reporter: Option<Reporter>,
}

impl State {
    pub(super) fn new(
        phase: Phase,
        limits: CacheLimits,
        role: Role,
        reporter: Option<Reporter>,
    ) -> Self {
        Self {
            limits,
            phase,
            generation: None,
            incoming: None,
            discarded: Vec::new(),
            freshness: Freshness::new(role),
            barriers: WriteBarriers::default(),
            resume_limits: ResumeLimits::default(),
            watchers: WatcherIndex::default(),
            last_read: Instant::now(),
            was_read: false,
            last_change: None,
            listed_size: 0,
            is_on_trial: false,
            lists: 0,
            verifications: Verifications::default(),
            missed_until: ResourceVersion::default(),
            reporter,
        }
    }

    pub(super) fn phase(&self) -> &Phase {
        &self.phase
    }

    /// Changes the phase, with all that leaving the old one and entering the new one take.
    pub(super) fn enter(&mut self, phase: Phase) {
        // The reflector is on another thread, and may take one more step before it sees the stop.
        if let Phase::Stopped = self.phase {
            return;
        }
        // A cache that is stopped was current until now, and not only until upstream last spoke.
        if let Phase::Stopped = phase {
            self.report();
            self.reporter
                .iter_mut()
                .for_each(|it| it.lapsed(Duration::ZERO));
        }
        if let Some(watch) = self.phase.watch() {
            self.freshness.note_heard(watch.last_heard());
        }
        if phase.error().is_some_and(SyncError::is_permanent) {
            self.clear();
        }
        if let (Phase::Live(_), Some(generation)) = (&phase, &mut self.generation) {
            generation.from_file = None;
        }
        self.phase = phase;
        self.advance_barriers(None);
    }

    pub(super) fn snapshot(&self) -> Option<&Snapshot> {
        Some(&self.generation.as_ref()?.snapshot)
    }

    pub(super) fn version(&self) -> Option<ResourceVersion> {
        self.snapshot().map(Snapshot::version)
    }

    pub(super) fn history(&self) -> Option<&History> {
        Some(&self.generation.as_ref()?.history)
    }

    /// The generation with this identity, unless it has been replaced or dropped.
    pub(super) fn current(&self, id: GenerationId) -> Option<&Generation> {
        let generation = self.generation.as_ref();
        generation.filter(|it| it.snapshot.generation() == id)
    }

    /// Present while the objects are from a file, and have not caught up yet.
    pub(super) fn fallback(&self) -> Option<Fallback> {
        self.generation.as_ref()?.from_file
    }

    /// Whether the cache has neither objects nor a list in progress.
    pub(super) fn is_empty(&self) -> bool {
        self.generation.is_none() && self.incoming.is_none()
    }

    pub(super) fn last_heard(&self) -> Instant {
        self.freshness.last_heard(self.phase.watch())
    }

    pub(super) fn proof(&self) -> Proof {
        self.freshness.proof(Instant::now(), &self.limits)
    }

    pub(super) fn need(&self) -> Option<Need> {
        self.freshness.need(Instant::now(), &self.limits)
    }

    fn staleness(&self, now: Instant) -> Option<Duration> {
        match &self.phase {
            Phase::Frozen => None,
            phase => self.freshness.staleness(now, phase.watch(), &self.limits),
        }
    }

    /// The time since the cache was last known to be current.
    pub(super) fn age(&self) -> Duration {
        let now = Instant::now();
        self.staleness(now)
            .unwrap_or_else(|| now - self.last_heard())
    }

    /// The snapshot if it may be served, with its age if that takes a warning. This is the table
    /// of [`Phase`]. A read that needs a recent proof must also look at [`Self::proof`].
    pub(super) fn servable(&self, strict: bool) -> Result<(&Snapshot, Option<Duration>), Miss> {
        let Some(snapshot) = self.snapshot() else {
            return Err(match &self.phase {
                Phase::Evicted(_) => Miss::Memory,
                Phase::Stopped | Phase::Failed(SyncError::Forbidden(_)) => Miss::NotCached,
                Phase::Failed(sync_error) if sync_error.is_permanent() => Miss::NotCached,
                _ => Miss::Syncing,
            });
        };
        let stale_or = |miss, age| match self.may_serve_stale(strict, age) {
            true => Ok((snapshot, Some(age))),
            false => Err(miss),
        };
        match &self.phase {
            Phase::Live(_) | Phase::Resuming | Phase::Frozen => {
                match self.staleness(Instant::now()) {
                    Some(age) => stale_or(Miss::Stale, age),
                    None => Ok((snapshot, None)),
                }
            }
            Phase::Loading { .. } | Phase::Listing { .. } | Phase::CatchingUp => {
                match self.fallback() {
                    Some(Fallback::InReserve) => Err(Miss::Syncing),
                    _ => stale_or(Miss::Syncing, self.age()),
                }
            }
            Phase::Failed(_) | Phase::Evicted(_) | Phase::Stopped => {
                stale_or(Miss::Stale, self.age())
            }
        }
    }

    /// Whether a watch may stay open. It outlasts a failure, which mostly passes in a moment.
    pub(super) fn holds_watches(&self, strict: bool) -> bool {
        self.generation.is_some()
            && self
                .staleness(Instant::now())
                .is_none_or(|age| self.may_serve_stale(strict, age))
    }

    fn may_serve_stale(&self, strict: bool, age: Duration) -> bool {
        !strict
            && self.phase.error().is_none_or(SyncError::is_outage)
            && !self.resume_limits.is_undone()
            && self.fallback() != Some(Fallback::Never)
            && age < self.limits.serve_stale
    }

    /// Drops the barriers that the cache's version, its proof or the deletion of this uid has cleared.
    pub(super) fn advance_barriers(&mut self, deleted: Option<&str>) {
        if let Some(version) = self.version().filter(|_| self.phase.is_live()) {
            let proved = self.freshness.proved().sent;
            self.barriers.advance(version, proved, deleted);
        }
    }

    /// Whether changes arrive as they happen.
    fn is_current(&self) -> bool {
        self.phase.is_following() && self.fallback().is_none() && self.holds_watches(true)
    }

    /// Tells the journal, if the cache has become current or has ceased to be.
    pub(super) fn report(&mut self) {
        let Some(mut reporter) = self.reporter.take() else {
            return;
        };
        match &self.generation {
            Some(generation) if self.is_current() && !self.resume_limits.is_undone() => {
                reporter.current(generation);
            }
            _ => reporter.lapsed(self.age()),
        }
        self.reporter = Some(reporter);
    }

    /// Adds a change of the snapshot to history. Returns the watchers to wake.
    pub(super) fn record(&mut self, mut change: Change) -> Vec<Arc<WatchFilter>> {
        change.arrival = Arrival {
            time: SystemTime::now(),
            is_delayed: !self.is_current() || change.version <= self.missed_until,
        };
        let Some(Generation {
            snapshot, history, ..
        }) = &mut self.generation
        else {
            return Vec::new();
        };
        let marked = self.watchers.mark(snapshot, &change);
        snapshot.sequence += 1;
        let change = Arc::new(change);
        if let Some(reporter) = &self.reporter {
            reporter.changed(snapshot.type_info(), &change);
        }
        history.push(change);
        self.trim();
        marked
    }

    /// Replaces an object that upstream has not changed.
    pub(super) fn record_synthetic(&mut self, object: Arc<Object>) {
        if let Some(Generation { snapshot, .. }) = &mut self.generation {
            let change = Change::new(
                snapshot.version,
                snapshot.insert(object.clone()),
                Some(object),
                Instant::now().into_std(),
            );
            self.record(change.synthetic())
                .iter()
                .for_each(|filter| filter.wake.notify_one());
        }
    }

    pub(super) fn hold_for_paging(&mut self, snapshot: &Snapshot) {
        if let Some(generation) = &mut self.generation
            && generation.snapshot.generation() == snapshot.generation()
        {
            generation
                .paging
                .hold(snapshot.clone(), Instant::now().into_std());
            self.trim();
        }
    }

    pub(super) fn trim(&mut self) {
        let size = self.snapshot().map_or(0, Snapshot::size);
        self.trim_to(self.limits.history_budget(size));
    }

    /// Trims history, and the snapshots for paging, to `budget` bytes each.
    pub(super) fn trim_to(&mut self, budget: usize) {
        if let Some(Generation {
            snapshot,
            history,
            inherited,
            paging,
            ..
        }) = &mut self.generation
        {
            let now = Instant::now().into_std();
            history.trim(now, self.limits.history, budget, snapshot.version);
            inherited.trim(history, now, self.limits.history, budget);
            paging.trim(history.first(), snapshot.sequence, budget);
        }
    }

    /// Drops every object, also those of a list in progress.
    pub(super) fn clear(&mut self) {
        self.discarded.push(Box::new(self.incoming.take()));
        self.listed_size = 0;
        self.replace(None);
    }

    /// Ends the current generation, and with it every watch.
    pub(super) fn replace(&mut self, generation: Option<Generation>) {
        let old = mem::replace(&mut self.generation, generation);
        self.discarded.push(Box::new(old));
        self.watchers.wake_all();
    }
}
