use super::{
    Cacher, SyncState,
    state::State,
    watcher_index::{Cursor, WatchFilter, WatcherId},
};
use crate::{Miss, limits::COMPACTION_INTERVAL};
use informerd_store::{Change, Selection, Snapshot};
use informerd_task::{Instant, YieldBudget, sleep_until};
use informerd_wire::{ResourceVersion, Status};
use std::{sync::Arc, time::Duration};
use tokio::sync::Notify;

/// The most that a watcher holds at once, however slowly its client reads.
const MAX_BATCH_CHANGES: usize = 64;
const MAX_BATCH_BYTES: usize = 64 << 10;

/// After a relist, watches end over this long for each of them, and over five seconds at most.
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
        let current = state.snapshot.as_ref().unwrap_or(snapshot).version;
        let restore = state.restore.as_ref();
        if restore.is_some_and(|it| it.may_have_lost(version, current)) {
            let message =
                format!("resource version {version} may have been lost in a restore of etcd");
            return Ok(Resumed::Expired(Status::new(410, "Expired", message)));
        }
        if !state
            .snapshot
            .as_ref()
            .is_some_and(|it| it.continues(snapshot.type_info()))
        {
            return Err(Miss::Syncing);
        }
        if version < state.view_since.min(current) {
            return Ok(Resumed::Expired(Status::expired(version, state.view_since)));
        }
        let from_first =
            || version > state.expired && state.misses_nothing_before_history(version, &query);
        let first = state.history.first();
        match state
            .history
            .after(version)
            .or_else(|| from_first().then_some(first))
        {
            // The right to watch Secrets must not reveal values that were replaced hours ago.
            Some(sequence) if self.id.resource.holds_secrets() && is_compacted(state, sequence) => {
                Err(Miss::PastVersion)
            }
            Some(sequence) => Ok(Resumed::Watching(CacheWatcher::new(
                self,
                state,
                snapshot,
                query,
                (sequence, version),
                strict,
            ))),
            None if version <= state.expired => Ok(Resumed::Expired(Status::expired(
                version,
                state.history.base(),
            ))),
            None => Err(Miss::PastVersion),
        }
    }

    /// Notes that upstream answered a watch from `version` with 410.
    pub fn note_expired(&self, version: ResourceVersion) {
        let mut state = self.state.lock();
        state.expired = state.expired.max(version);
    }
}

/// Whether the apiserver may have forgotten the change at `sequence`.
fn is_compacted(state: &State, sequence: u64) -> bool {
    let change = state.history.from(sequence).and_then(|mut it| it.next());
    change.is_some_and(|it| it.age(Instant::now().into_std()) > COMPACTION_INTERVAL)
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
        let type_info = snapshot.type_info().clone();
        let filter = Arc::new(WatchFilter {
            query,
            type_info,
            wake: Notify::new(),
        });
        let at_head = state
            .snapshot
            .as_ref()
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

    /// The latest version from which a new watch would miss nothing that this one has yet to give.
    pub fn position(&mut self) -> ResourceVersion {
        let mut state = self.cacher.state.lock();
        let idle = *state.watchers.cursor(self.id) == Cursor::Head;
        if let Some(snapshot) = &state.snapshot
            && snapshot.continues(&self.filter.type_info)
            && idle
        {
            self.position = self.position.max(snapshot.version);
        }
        self.position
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
        let relisted = match &state.snapshot {
            Some(snapshot) => !snapshot.continues(&self.filter.type_info),
            None => matches!(state.sync_state, SyncState::Syncing),
        };
        let overdue = !state.holds_watches(self.strict);
        if relisted || (overdue && matches!(state.sync_state, SyncState::Syncing)) {
            let spread = SPREAD_PER_WATCHER * state.watchers.len().min(1000) as u32;
            self.ends = Some(Instant::now() + spread.mul_f64(fastrand::f64()));
            return None;
        }
        let (Cursor::Behind(from), Some(_)) = (*state.watchers.cursor(self.id), &state.snapshot)
        else {
            return overdue.then_some(WatchUpdate::Closed);
        };
        let Some(mut changes) = state.history.from(from) else {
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
        WatchUpdate::Expired(Status::expired(self.position, state.history.base()))
    }
}

impl Drop for CacheWatcher {
    fn drop(&mut self) {
        let mut state = self.cacher.state.lock();
        state.watchers.remove(self.id);
        state.last_read = Instant::now();
    }
}
