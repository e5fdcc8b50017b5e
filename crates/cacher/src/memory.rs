//! Divides the memory limit between the caches and the clients.
//!
//! The caches have a budget. The clients have a small share of their own, and whatever the caches
//! leave of that budget. History counts with the caches, and gives way to both.

mod class;
mod evictable;
mod memo;
mod memo_tables;
mod reclaim;
mod resident;
#[cfg(test)]
mod tests;

pub(crate) use self::evictable::{Evictable, MIN_HISTORY, PlainBytes, ResidentBytes, Usage};
pub use self::{
    class::MemoryClass,
    memo::{Memo, MemoSpan},
};

use self::{memo_tables::MemoTables, resident::Gauge};
use crate::pending_items::{PendingItems, Unsent};
use informerd_store::{MemoryPool, Object, Reservation};
use parking_lot::Mutex;
use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::time::{Instant, sleep};

/// The part of the limit that is left to the program and its buffers, unless a third is less.
const RESERVE: usize = 32 << 20;
/// The clients' own share is this much, or a 32nd of the limit if that is more.
const MIN_CLIENT_SHARE: usize = 4 << 20;
/// The most that [`Memory::margin`] is, unless an eighth of the limit is more.
const MAX_MARGIN: usize = 64 << 20;

/// Memory counts as short for this long after something has found no room.
const SHORTAGE: Duration = Duration::from_secs(1);
/// How long a request waits for room. That is enough for stalled clients to be dropped.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a list waits for clients to give way.
const LIST_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(25);

/// The memory limit, and everything that counts against it.
#[derive(Debug)]
pub struct Memory {
    limit: AtomicUsize,
    /// Objects, history, paging snapshots, dictionaries and memos.
    pub(crate) pool: MemoryPool,
    memos: MemoTables,
    /// Connections and watches, which are held for long.
    connections: MemoryPool,
    /// The buffers of requests, responses and events, which are soon freed.
    buffers: MemoryPool,
    client_share: AtomicUsize,
    cachers: Mutex<Vec<Weak<dyn Evictable>>>,
    responses: Mutex<Vec<Weak<Unsent>>>,
    last_shortage: Mutex<Option<Instant>>,
    /// When shedding history last failed to make room for clients.
    last_exhausted: Mutex<Option<Instant>>,
    /// When compressing caches last failed to.
    last_incompressible: Mutex<Option<Instant>>,
    last_eviction: Mutex<Option<Instant>>,
    gauge: Mutex<Option<Gauge>>,
}

impl Memory {
    pub fn new(limit: usize) -> Self {
        let (budget, client_share) = divide(limit);
        Self {
            limit: limit.into(),
            pool: MemoryPool::new(budget),
            memos: MemoTables::default(),
            connections: MemoryPool::default(),
            buffers: MemoryPool::default(),
            client_share: client_share.into(),
            cachers: Mutex::default(),
            responses: Mutex::default(),
            last_shortage: Mutex::default(),
            last_exhausted: Mutex::default(),
            last_incompressible: Mutex::default(),
            last_eviction: Mutex::default(),
            gauge: Mutex::default(),
        }
    }

    /// Under a lower limit, history and caches give way at once, as if the caches had grown.
    pub fn set_limit(&self, limit: usize) {
        let (budget, client_share) = divide(limit);
        let is_lower = budget < self.budget();
        self.limit.store(limit, Relaxed);
        self.pool.set_budget(budget);
        self.client_share.store(client_share, Relaxed);
        if is_lower {
            self.shrink();
        }
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    /// The bytes of the limit that the caches may take.
    pub fn budget(&self) -> usize {
        self.pool.budget()
    }

    /// The bytes that count against the limit.
    pub fn total(&self) -> usize {
        self.pool.total() + self.clients()
    }

    /// Reserves `bytes` if the share of `class` has room for them, after history has given way.
    pub fn try_reserve(&self, class: MemoryClass, bytes: usize) -> Option<Reservation> {
        let share = class.share();
        // The bytes count before the check, so that two threads can't both take the last room.
        let reservation = match share.lasts {
            true => self.connections.reserve(bytes),
            false => self.buffers.reserve(bytes),
        };
        let fits = || {
            let taken = match share.lasts {
                true => self.connections.total(),
                false => self.clients(),
            };
            let room = self.client_room();
            taken.saturating_sub(bytes) + share.needs(bytes, room, self.margin(room)) <= room
        };
        if self.shed_for_clients(fits) || (share.lasts && self.compress_for_connections(fits)) {
            return Some(reservation);
        }
        // Dropping stalled clients frees buffers, which would not help a class that lasts.
        if !share.lasts {
            self.note_shortage();
        }
        None
    }

    /// Like [`Self::try_reserve`], but waits briefly for room.
    pub async fn reserve(&self, class: MemoryClass, bytes: usize) -> Option<Reservation> {
        let mut deadline = None;
        loop {
            if let Some(reservation) = self.try_reserve(class, bytes) {
                return Some(reservation);
            }
            let now = Instant::now();
            if *deadline.get_or_insert(now + REQUEST_TIMEOUT) <= now {
                return None;
            }
            // The timer is boxed to keep the future of a hit small.
            Box::pin(sleep(RETRY_INTERVAL)).await;
        }
    }

    /// The pool for objects that clients hold for long, and that no cache has. Whoever adds to it
    /// asks [`Self::try_reserve`] whether there is still room.
    pub fn lasting_pool(&self) -> &MemoryPool {
        &self.connections
    }

    /// Counts a buffer that exists already, and so can't be refused.
    pub fn count_buffer(&self, bytes: usize) -> Reservation {
        self.buffers.reserve(bytes)
    }

    /// Whether clients that have stopped reading should be dropped, and spare copies with them.
    /// History goes first, so this sheds that if the clients have overdrawn their room.
    pub fn stays_short(&self) -> bool {
        let recently = self
            .last_shortage
            .lock()
            .is_some_and(|at| at.elapsed() < SHORTAGE);
        recently || !self.shed_for_clients(|| self.overdraft() == 0)
    }

    /// Returns false if the caches have grown into the room that connections were admitted to.
    pub fn make_room_for_connections(&self) -> bool {
        let fits = || {
            let room = self.client_room();
            self.connections.total() <= room - self.margin(room) / 16
        };
        self.shed_for_clients(fits) || self.compress_for_connections(fits)
    }

    /// Holds a list up while clients have the memory that it is growing into. They mostly leave in
    /// a moment. `waited` adds up the waits of one list.
    pub(crate) async fn wait_for_clients(&self, waited: &mut Duration) {
        while self.overdraft() > self.client_share() && *waited < LIST_TIMEOUT {
            sleep(RETRY_INTERVAL).await;
            *waited += RETRY_INTERVAL;
        }
    }

    pub(crate) fn register(&self, cacher: Weak<dyn Evictable>) {
        remember(&self.cachers, cacher);
    }

    pub(crate) fn track(&self, objects: Vec<Arc<Object>>) -> PendingItems {
        let items = PendingItems::new(objects);
        remember(&self.responses, items.downgrade());
        items
    }

    fn clients(&self) -> usize {
        self.connections.total() + self.buffers.total()
    }

    fn client_share(&self) -> usize {
        self.client_share.load(Relaxed)
    }

    fn client_room(&self) -> usize {
        let left_by_caches = self.budget().saturating_sub(self.pool.total());
        self.client_share().saturating_add(left_by_caches)
    }

    /// The part of the clients' `room` of which each class leaves some to the later ones. Hits need
    /// no more because the room is large, and thousands of watches do.
    fn margin(&self, room: usize) -> usize {
        room.min(MAX_MARGIN.max(self.limit() / 8))
    }

    /// By how much the clients exceed their room.
    fn overdraft(&self) -> usize {
        self.clients().saturating_sub(self.client_room())
    }

    /// Sheds history until `fits`, unless there was none left to shed a moment ago.
    fn shed_for_clients(&self, fits: impl Fn() -> bool) -> bool {
        fits() || unless_hopeless(&self.last_exhausted, || self.shed_history_until(fits))
    }

    /// Dearer reads are better than refused watches. Buffers are soon free, and not worth that.
    fn compress_for_connections(&self, fits: impl Fn() -> bool) -> bool {
        unless_hopeless(&self.last_incompressible, || self.compress_towards(fits))
    }

    fn note_shortage(&self) {
        *self.last_shortage.lock() = Some(Instant::now());
    }
}

/// Makes an attempt, unless the last one failed a moment ago.
fn unless_hopeless(last_failure: &Mutex<Option<Instant>>, attempt: impl FnOnce() -> bool) -> bool {
    let failed_at = *last_failure.lock();
    if failed_at.is_some_and(|at| at.elapsed() < RETRY_INTERVAL) {
        return false;
    }
    let succeeded = attempt();
    *last_failure.lock() = (!succeeded).then(Instant::now);
    succeeded
}

/// The caches' budget, and the clients' own share.
fn divide(limit: usize) -> (usize, usize) {
    let budget = limit - RESERVE.min(limit / 3);
    (budget, (limit / 32).max(MIN_CLIENT_SHARE))
}

fn remember<T: ?Sized>(known: &Mutex<Vec<Weak<T>>>, new: Weak<T>) {
    let mut known = known.lock();
    if known.len() == known.capacity() {
        known.retain(|weak| weak.strong_count() > 0);
    }
    known.push(new);
}

fn alive<T: ?Sized>(known: &Mutex<Vec<Weak<T>>>) -> Vec<Arc<T>> {
    known.lock().iter().filter_map(Weak::upgrade).collect()
}
