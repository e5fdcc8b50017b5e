use super::{
    Fallback, Remaining, SyncState, Verifications,
    barriers::WriteBarriers,
    gap::Gap,
    lag::{Lag, Proof},
    restore::Restore,
    watcher_index::{WatchFilter, WatcherIndex},
};
use crate::{CacheLimits, Miss, Role, description::Description, sync_error::SyncError};
use informerd_store::{Change, History, MemoryPool, Object, PagingSnapshots, Snapshot};
use informerd_task::Instant;
use informerd_wire::ResourceVersion;
use std::{
    mem,
    sync::Arc,
    time::{Duration, SystemTime},
};

/// All of a cache that changes. Its lock is held for a few tree operations and a look at the
/// watchers that a change may concern. Only a new transform scans under it.
pub(super) struct State {
    /// A copy of the context's, which each tick renews.
    pub(super) limits: CacheLimits,
    role: Role,
    pub(super) sync_state: SyncState,
    pub(super) remaining: Remaining,
    /// Present while the objects were loaded from a file, and have not caught up yet.
    pub(super) from_disk: Option<Fallback>,
    /// The description that the snapshot's `TypeInfo` was made from.
    pub(super) description: Arc<Description>,
    /// A watch from before this version may have seen another view, in another process.
    pub(super) view_since: ResourceVersion,
    /// While the cache isn't live, when it last was.
    pub(super) last_live: Instant,
    pub(super) last_read: Instant,
    pub(super) was_read: bool,
    pub(super) lag: Lag,
    /// Whether the proof was overdue when that was last logged.
    pub(super) was_overdue: bool,
    pub(super) snapshot: Option<Snapshot>,
    /// A list in progress, which no reader sees.
    pub(super) incoming: Option<Snapshot>,
    /// Freeing a store or a history takes long, so that waits until the lock is free.
    pub(super) discarded: Vec<Box<dyn Send>>,
    pub(super) history: History,
    pub(super) gap: Gap,
    pub(super) paging: PagingSnapshots,
    /// The size of the last complete list, or zero after the objects were dropped.
    pub(super) listed_size: usize,
    /// How many objects the cache had when it was last evicted, and how much memory they took.
    pub(super) evicted: (usize, usize),
    /// The next list is not expected to fit, so it gets only the memory that an on-demand one would.
    pub(super) is_on_trial: bool,
    pub(super) watchers: WatcherIndex,
    pub(super) barriers: WriteBarriers,
    /// Upstream has refused to watch from this version, and so from any before it.
    pub(super) expired: ResourceVersion,
    pub(super) restore: Option<Restore>,
    /// When the reflector's task last ran. Pings go on while its thread is blocked.
    pub(super) last_tick: Instant,
    /// How many lists have been swapped in.
    pub(super) lists: u64,
    pub(super) verifications: Verifications,
}

impl State {
    pub(super) fn new(limits: CacheLimits, role: Role, pool: &MemoryPool) -> Self {
        Self {
            limits,
            role,
            lag: Lag::new(),
            was_overdue: false,
            sync_state: SyncState::Syncing,
            remaining: Remaining::Few,
            from_disk: None,
            description: Arc::default(),
            view_since: ResourceVersion::default(),
            gap: Gap::default(),
            last_live: Instant::now(),
            last_read: Instant::now(),
            was_read: false,
            snapshot: None,
            incoming: None,
            discarded: Vec::new(),
            history: History::default(),
            paging: PagingSnapshots::new(pool),
            listed_size: 0,
            evicted: (0, 0),
            is_on_trial: false,
            watchers: WatcherIndex::default(),
            barriers: WriteBarriers::default(),
            expired: ResourceVersion::default(),
            restore: None,
            last_tick: Instant::now(),
            lists: 0,
            verifications: Verifications::default(),
        }
    }

    pub(super) fn set_sync_state(&mut self, sync_state: SyncState) {
        if let SyncState::Live(liveness) = &self.sync_state {
            self.last_live = liveness.last_heard();
        }
        if matches!(&sync_state, SyncState::Failed(sync_error) if sync_error.is_permanent()) {
            self.clear();
        }
        if matches!(sync_state, SyncState::Live(_)) {
            self.from_disk = None;
        }
        self.sync_state = sync_state;
    }

    pub(super) fn last_heard(&self) -> Instant {
        match &self.sync_state {
            SyncState::Live(liveness) => liveness.last_heard().min(self.last_tick),
            _ => self.last_live,
        }
    }

    pub(super) fn proof(&self) -> Proof {
        self.proof_at(Instant::now())
    }

    fn proof_at(&self, now: Instant) -> Proof {
        match self.role {
            // The library's informers promise no more than client-go's.
            Role::Embedded => Proof::Recent,
            _ => self.lag.proof(now, self.limits.max_lag()),
        }
    }

    /// Whether someone depends on the cache between reads: a watcher, or a component.
    pub(super) fn is_followed(&self) -> bool {
        !self.watchers.is_empty() || self.role.private_to().is_some()
    }

    /// For how long the cache has been in doubt, if upstream is silent or the proof is overdue.
    fn staleness(&self, now: Instant) -> Option<Duration> {
        let silence = now - self.last_heard();
        match self.proof_at(now) {
            Proof::Overdue(since) => Some(silence.max(now - since)),
            _ => Some(silence).filter(|silence| *silence > self.limits.max_staleness),
        }
    }

    /// The time since the cache was last known to be current.
    pub(super) fn age(&self) -> Duration {
        self.staleness(Instant::now())
            .unwrap_or_else(|| self.last_heard().elapsed())
    }

    /// The snapshot if it may be served, with its age if that takes a warning. After a lapse of
    /// the proof, a read has to wait for the next.
    pub(super) fn servable(&self, strict: bool) -> Result<(&Snapshot, Option<Duration>), Miss> {
        let snapshot = match (&self.sync_state, &self.snapshot) {
            (SyncState::Failed(SyncError::TooLarge), _) => return Err(Miss::Memory),
            (SyncState::Failed(SyncError::Forbidden(_)), None) => return Err(Miss::NotCached),
            (SyncState::Failed(sync_error), _) if sync_error.is_permanent() => {
                return Err(Miss::NotCached);
            }
            (SyncState::Syncing, Some(snapshot)) => {
                let age = self.age();
                let is_in_reserve = self.from_disk == Some(Fallback::InReserve);
                let may_serve = self.may_serve_stale(strict, age) && !is_in_reserve;
                return may_serve
                    .then_some((snapshot, Some(age)))
                    .ok_or(Miss::Syncing);
            }
            (_, None) => return Err(Miss::Syncing),
            (_, Some(snapshot)) => snapshot,
        };
        let has_failed = matches!(self.sync_state, SyncState::Failed(_));
        let now = Instant::now();
        match self
            .staleness(now)
            .or_else(|| has_failed.then(|| now - self.last_heard()))
        {
            None if self.proof_at(now) == Proof::Lapsed => Err(Miss::Unproven),
            None => Ok((snapshot, None)),
            Some(age) if self.may_serve_stale(strict, age) => Ok((snapshot, Some(age))),
            Some(_) => Err(Miss::Stale),
        }
    }

    /// Whether the objects are from before a restore of etcd.
    pub(super) fn is_undone(&self) -> bool {
        self.restore.as_ref().is_some_and(Restore::awaits_list)
    }

    /// Whether a watch may stay open. It outlasts a failure, which mostly passes in a moment.
    pub(super) fn holds_watches(&self, strict: bool) -> bool {
        self.snapshot.is_some()
            && self
                .staleness(Instant::now())
                .is_none_or(|age| self.may_serve_stale(strict, age))
    }

    fn may_serve_stale(&self, strict: bool, age: Duration) -> bool {
        let refused =
            matches!(&self.sync_state, SyncState::Failed(sync_error) if !sync_error.is_outage());
        !strict
            && !refused
            && !self.is_undone()
            && self.from_disk != Some(Fallback::Never)
            && age < self.limits.serve_stale
    }

    pub(super) fn advance_barriers(&mut self, deleted: Option<&str>) {
        if let (SyncState::Live(_), Some(snapshot)) = (&self.sync_state, &self.snapshot) {
            self.barriers.advance(snapshot.version, deleted);
        }
    }

    /// Adds a change of the snapshot to history. Returns the watchers to wake.
    pub(super) fn record(&mut self, change: Change) -> Vec<Arc<WatchFilter>> {
        let Some(snapshot) = &mut self.snapshot else {
            return Vec::new();
        };
        let marked = self
            .watchers
            .mark(snapshot.type_info(), &change, snapshot.sequence);
        snapshot.sequence += 1;
        self.history.push(self.stamped(change).into());
        self.trim();
        marked
    }

    /// Replaces an object that upstream has not changed.
    pub(super) fn record_synthetic(&mut self, object: Arc<Object>) {
        if let Some(snapshot) = &mut self.snapshot {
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
        if self
            .snapshot
            .as_ref()
            .is_some_and(|it| it.continues(snapshot.type_info()))
        {
            self.paging
                .hold(snapshot.clone(), Instant::now().into_std());
            self.trim();
        }
    }

    pub(super) fn trim(&mut self) {
        let size = self.snapshot.as_ref().map_or(0, Snapshot::size);
        self.trim_to(self.limits.history_budget(size));
    }

    pub(super) fn trim_to(&mut self, budget: usize) {
        let age = self.limits.history;
        let current = self.snapshot.as_ref().map(Snapshot::version);
        self.history.trim(
            Instant::now().into_std(),
            age,
            budget,
            current.unwrap_or_default(),
        );
        let sequence = self
            .snapshot
            .as_ref()
            .map_or(0, |snapshot| snapshot.sequence);
        self.paging.trim(self.history.first(), sequence, budget);
    }

    /// Drops every object, and with them the watchers' place.
    pub(super) fn clear(&mut self) {
        self.discarded.push(Box::new(self.incoming.take()));
        self.listed_size = 0;
        self.replace(None);
    }

    pub(super) fn replace(&mut self, snapshot: Option<Snapshot>) {
        let history = History::new(snapshot.as_ref().map(Snapshot::version).unwrap_or_default())
            .begun_at(SystemTime::now());
        self.discarded.push(Box::new((
            mem::replace(&mut self.history, history),
            self.paging.take(),
            mem::replace(&mut self.snapshot, snapshot),
        )));
        self.gap = Gap::default();
        self.watchers.wake_all();
    }
}
