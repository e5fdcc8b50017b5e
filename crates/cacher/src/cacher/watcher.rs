use super::{
    Cacher,
    resume::{Resume, Watch},
    sieves::Sieve,
    state::State,
    watcher_index::{Cursor, WatchFilter, WatcherId},
};
use crate::{Miss, limits::COMPACTION_INTERVAL};
use informerd_store::{Change, History, Selection, Snapshot};
use informerd_task::{Instant, YieldBudget, sleep_until};
use informerd_wire::{ResourceVersion, Status};
use std::{sync::Arc, time::Duration};
use tokio::sync::Notify;

/// The most that a watcher holds at once, however slowly its client reads.
const MAX_BATCH_CHANGES: usize = 64;
const MAX_BATCH_BYTES: usize = 64 << 10;

/// After a relist, watches end at random times, so that their clients don't all list at once. The
/// period is this long for each watcher, and five seconds at most.
const SPREAD_PER_WATCHER: Duration = Duration::from_millis(5);

/// A position in a cache's history. It holds no changes itself, so a slow watcher costs nothing
/// until history has moved past it.
pub struct CacheWatcher {
    cacher: Arc<Cacher>,
    id: WatcherId,
    filter: Arc<WatchFilter>,
    /// Every change up to here has been given out, or was not wanted.
    position: ResourceVersion,
    strict: bool,
    ends: Option<Instant>,
    /// Nothing was left at the last look, so anything new comes with a wake-up.
    caught_up: bool,
    budget: YieldBudget,
}

pub enum WatchUpdate {
    /// In order. Some may not concern the query.
    Changes(Vec<Arc<Change>>),
    /// Changes were lost, so the watcher has to list again.
    Expired(Status),
    /// The cache is no longer current. Nothing was lost so far.
    Closed,
}

/// How a watch from a version begins.
pub enum Resumed {
    Watching(CacheWatcher),
    /// Upstream is known to have expired the version.
    Expired(Status),
}

impl Cacher {
    /// Follows the changes after `snapshot`. A `strict` watcher isn't held through an outage.
    pub fn subscribe(
        self: &Arc<Self>,
        snapshot: &Snapshot,
        query: Selection,
        strict: bool,
    ) -> CacheWatcher {
        let state = &mut self.state.lock();
        CacheWatcher::new(
            self,
            state,
            snapshot,
            query,
            (snapshot.sequence, snapshot.version),
            strict,
        )
    }

    /// Follows the changes after `version`, which may be ahead of the cache.
    pub fn resume(
        self: &Arc<Self>,
        snapshot: &Snapshot,
        query: Selection,
        version: ResourceVersion,
        strict: bool,
    ) -> Result<Resumed, Miss> {
        let state = &mut self.state.lock();
        let watch = Watch {
            version,
            query: &query,
            // The right to watch Secrets must not reveal values that the apiserver has forgotten.
            not_before: match self.id.resource.holds_secrets() {
                true => Instant::now().into_std().checked_sub(COMPACTION_INTERVAL),
                false => None,
            },
        };
        let current = state.version().unwrap_or(snapshot.version);
        let generation = state.current(snapshot.generation());
        match state.resume_limits.resume_from(watch, current, generation) {
            Resume::At(sequence) => {
                let start = (sequence, version);
                let watcher = CacheWatcher::new(self, state, snapshot, query, start, strict);
                Ok(Resumed::Watching(watcher))
            }
            Resume::Expired(status) => Ok(Resumed::Expired(status)),
            Resume::Forward(miss) => Err(miss),
        }
    }

    /// Notes that upstream answered a watch from `version` with 410.
    pub fn note_expired(&self, version: ResourceVersion) {
        self.state.lock().resume_limits.expire(version);
    }
}

impl CacheWatcher {
    fn new(
        cacher: &Arc<Cacher>,
        state: &mut State,
        snapshot: &Snapshot,
        query: Selection,
        (sequence, position): (u64, ResourceVersion),
        strict: bool,
    ) -> Self {
        let filter = Arc::new(WatchFilter {
            query,
            generation: snapshot.generation(),
            wake: Notify::new(),
        });
        let at_head = state
            .snapshot()
            .is_some_and(|snapshot| snapshot.sequence == sequence);
        let cursor = if at_head {
            Cursor::Head
        } else {
            Cursor::Behind(sequence)
        };
        Self {
            cacher: cacher.clone(),
            id: state.watchers.add(filter.clone(), snapshot, cursor),
            filter,
            position,
            strict,
            ends: None,
            caught_up: false,
            budget: YieldBudget::default(),
        }
    }

    pub fn query(&self) -> &Selection {
        &self.filter.query
    }

    /// Lets the watcher sleep through changes of objects that fail one of `sieves`. It may still
    /// be given some.
    pub fn sift(&mut self, sieves: Vec<Sieve>) {
        self.cacher.state.lock().watchers.sift(self.id, sieves);
    }

    /// The latest version from which a new watch would miss nothing that this one has yet to give.
    pub fn position(&mut self) -> ResourceVersion {
        let mut state = self.cacher.state.lock();
        let idle = *state.watchers.cursor(self.id) == Cursor::Head;
        if let Some(generation) = state.current(self.filter.generation).filter(|_| idle) {
            self.position = self.position.max(generation.snapshot.version);
        }
        self.position
    }

    /// The time before which every change has been given out, and etcd's revision then, if the
    /// watcher has caught up.
    pub fn proved(&self) -> Option<(Instant, ResourceVersion)> {
        let mut state = self.cacher.state.lock();
        let has_all = *state.watchers.cursor(self.id) == Cursor::Head
            && state.current(self.filter.generation).is_some()
            // A view also depends on other caches, which this proof says nothing of.
            && !self.cacher.options.is_view();
        let proved = state.freshness.proved();
        has_all.then_some((proved.sent, proved.revision))
    }

    /// Waits for the next changes. Cancelling this loses nothing.
    pub async fn next(&mut self) -> WatchUpdate {
        loop {
            if let Some(ends) = self.ends {
                sleep_until(ends).await;
                return self.expired(&self.cacher.state.lock());
            }
            if self.caught_up {
                self.filter.wake.notified().await;
                self.caught_up = false;
            } else {
                self.budget.maybe_yield().await;
            }
            match self.take() {
                Some(next) => return next,
                None => self.caught_up = true,
            }
        }
    }

    /// Returns `None` if there is nothing yet, or if it has set when the watcher `ends`.
    fn take(&mut self) -> Option<WatchUpdate> {
        let state = &mut *self.cacher.state.lock();
        let relisted = match state.snapshot() {
            Some(snapshot) => snapshot.generation() != self.filter.generation,
            None => state.phase().is_syncing(),
        };
        let overdue = !state.holds_watches(self.strict);
        if relisted || (overdue && state.phase().is_syncing()) {
            let spread = SPREAD_PER_WATCHER * state.watchers.len().min(1000) as u32;
            self.ends = Some(Instant::now() + spread.mul_f64(fastrand::f64()));
            return None;
        }
        let (Cursor::Behind(from), Some(generation)) =
            (*state.watchers.cursor(self.id), &state.generation)
        else {
            return overdue.then_some(WatchUpdate::Closed);
        };
        let Some(mut changes) = generation.history.from(from) else {
            return Some(self.expired(state));
        };
        let mut batch = Vec::new();
        let mut size = 0;
        let mut next = from;
        while size < MAX_BATCH_BYTES
            && batch.len() < MAX_BATCH_CHANGES
            && let Some(change) = changes.next()
        {
            next += 1;
            if change.known_from() > self.position {
                self.position = change.version;
                size += change.objects().last().map_or(0, |it| it.size());
                batch.push(change.clone());
            }
        }
        self.caught_up = changes.len() == 0 && !overdue;
        *state.watchers.cursor(self.id) = match changes.len() {
            0 => Cursor::Head,
            _ => Cursor::Behind(next),
        };
        Some(WatchUpdate::Changes(batch))
    }

    fn expired(&self, state: &State) -> WatchUpdate {
        let base = state.history().map(History::base).unwrap_or_default();
        WatchUpdate::Expired(Status::expired(self.position, base))
    }
}

impl Drop for CacheWatcher {
    fn drop(&mut self) {
        let mut state = self.cacher.state.lock();
        state.watchers.remove(self.id);
        state.last_read = Instant::now();
    }
}
