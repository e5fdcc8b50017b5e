use super::{
    Cache, Health,
    state::State,
    watchers::{Interest, Place, WatcherId},
};
use crate::{Change, Miss, Query, Snapshot, Turn};
use informerd_wire::{Status, Version};
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

/// The most that a subscriber holds at once, however slowly its client reads.
const BATCH_CHANGES: usize = 64;
const BATCH_SIZE: usize = 64 << 10;

/// After a relist, watches end over this long for each of them, and over five seconds at most.
const SPREAD_PER_WATCHER: Duration = Duration::from_millis(5);

/// A place in a cache's history. It holds no changes itself, so a slow subscriber costs nothing
/// until history has moved past it.
pub struct Subscription {
    cache: Arc<Cache>,
    id: WatcherId,
    interest: Arc<Interest>,
    /// Every change up to here has been given out, or was not wanted.
    position: Version,
    strict: bool,
    ends: Option<Instant>,
    /// Nothing was left at the last look, so anything new comes with a wake-up.
    caught_up: bool,
    turn: Turn,
}

pub enum Next {
    /// In order. Some may not concern the query.
    Changes(Vec<Arc<Change>>),
    /// Changes were lost, so the subscriber has to list again.
    Expired(Status),
    /// The cache is no longer current. Nothing was lost so far.
    Closed,
}

/// How a watch from a version begins.
pub enum Resumed {
    Watching(Subscription),
    /// Upstream is known to have expired the version.
    Expired(Status),
}

impl Cache {
    /// Follows the changes after `snapshot`. A `strict` subscriber isn't held through an outage.
    pub fn subscribe(
        self: &Arc<Self>,
        snapshot: &Snapshot,
        query: Query,
        strict: bool,
    ) -> Subscription {
        let state = &mut self.state.lock();
        Subscription::new(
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
        query: Query,
        version: Version,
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
            .is_some_and(|it| it.continues(snapshot.schema()))
        {
            return Err(Miss::Syncing);
        }
        match state.history.after(version) {
            Some(sequence) => Ok(Resumed::Watching(Subscription::new(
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
    pub fn note_expired(&self, version: Version) {
        let mut state = self.state.lock();
        state.expired = state.expired.max(version);
    }
}

impl Subscription {
    fn new(
        cache: &Arc<Cache>,
        state: &mut State,
        snapshot: &Snapshot,
        query: Query,
        (sequence, position): (u64, Version),
        strict: bool,
    ) -> Self {
        let schema = snapshot.schema().clone();
        let interest = Arc::new(Interest {
            query,
            schema,
            wake: Notify::new(),
        });
        let at_head = state
            .snapshot
            .as_ref()
            .is_some_and(|it| it.sequence == sequence);
        let place = if at_head {
            Place::Head
        } else {
            Place::Behind(sequence)
        };
        Self {
            cache: cache.clone(),
            id: state.watchers.add(interest.clone(), place),
            interest,
            position,
            strict,
            ends: None,
            caught_up: false,
            turn: Turn::default(),
        }
    }

    pub fn query(&self) -> &Query {
        &self.interest.query
    }

    /// The latest version from which a new watch would miss nothing that this one has yet to give.
    pub fn position(&mut self) -> Version {
        let mut state = self.cache.state.lock();
        let idle = *state.watchers.place(self.id) == Place::Head;
        if let Some(snapshot) = &state.snapshot
            && snapshot.continues(&self.interest.schema)
            && idle
        {
            self.position = self.position.max(snapshot.version);
        }
        self.position
    }

    /// Waits for the next changes. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Next {
        loop {
            if let Some(ends) = self.ends {
                sleep_until(ends).await;
                return self.expired(&self.cache.state.lock());
            }
            if self.caught_up {
                self.interest.wake.notified().await;
                self.caught_up = false;
            } else {
                self.turn.share().await;
            }
            match self.take() {
                Some(next) => return next,
                None => self.caught_up = true,
            }
        }
    }

    /// Returns `None` if there is nothing yet, or if it has set when the subscription `ends`.
    fn take(&mut self) -> Option<Next> {
        let state = &mut *self.cache.state.lock();
        let relisted = match &state.snapshot {
            Some(snapshot) => !snapshot.continues(&self.interest.schema),
            None => matches!(state.health, Health::Syncing),
        };
        let overdue = !state.holds_watches(self.strict);
        if relisted || (overdue && matches!(state.health, Health::Syncing)) {
            let spread = SPREAD_PER_WATCHER * state.watchers.len().min(1000) as u32;
            self.ends = Some(Instant::now() + spread.mul_f64(fastrand::f64()));
            return None;
        }
        let (Place::Behind(from), Some(_)) = (*state.watchers.place(self.id), &state.snapshot)
        else {
            return overdue.then_some(Next::Closed);
        };
        let Some(mut changes) = state.history.from(from) else {
            return Some(self.expired(state));
        };
        let (mut batch, mut size, mut next) = (Vec::new(), 0, from);
        while size < BATCH_SIZE
            && batch.len() < BATCH_CHANGES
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
        *state.watchers.place(self.id) = match changes.len() {
            0 => Place::Head,
            _ => Place::Behind(next),
        };
        Some(Next::Changes(batch))
    }

    fn expired(&self, state: &State) -> Next {
        Next::Expired(Status::expired(self.position, state.history.base()))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut state = self.cache.state.lock();
        state.watchers.remove(self.id);
        state.last_read = Instant::now();
    }
}
