mod await_write;
mod barriers;
mod changes;
mod compression;
mod cost;
mod effect;
mod etcd_restore;
mod eviction;
mod freshness;
mod frozen;
mod gap;
mod generation;
mod inherited;
mod look_back;
mod phase;
mod read;
mod read_options;
mod reporter;
mod resume;
mod saved;
mod sieves;
mod source;
mod state;
mod status;
#[cfg(test)]
mod tests;
mod transform;
mod verify;
mod watch_cache;
mod watcher;
mod watcher_index;
mod write;

pub(crate) use self::{
    barriers::{ClearedBy, WriteBarrier},
    freshness::{Need, PROOF_TIMEOUT, Probe},
    generation::Fallback,
    phase::{FEW_OBJECTS, Phase, Remaining},
    read::SYNC_TIMEOUT,
    source::{ObjectRevision, RevisionSource},
    write::Edit,
};
pub use self::{
    effect::Effect,
    read::ReadResult,
    read_options::{ReadOptions, Recency, WaitPolicy},
    sieves::{Sieve, ValueReader},
    status::CacheStatus,
    transform::Transform,
    verify::{Unverified, Verification, Verifications},
    watcher::{CacheWatcher, Resumed, WatchUpdate},
};

use self::{barriers::MAX_LOOKUPS, compression::Compression, reporter::Reporter, state::State};
use crate::{
    CacheContext, CacheId, ResourceOptions, shared_probe::SharedProbe, sync_error::SyncError,
};
use parking_lot::Mutex;
use std::{
    mem,
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::{
    sync::{Notify, Semaphore, futures::Notified, watch},
    time::{Instant, timeout_at},
};
use tokio_util::sync::{CancellationToken, DropGuard};

/// The objects of one resource type, in one encoding, kept current by a watch.
///
/// # Phases
///
/// A cacher begins by loading its file or by listing. After a file or a long list it catches up, and
/// then it is live. It gives plain hits only while it is live, or between two watches. When its
/// watch can't go on it lists again, beside the old objects. When upstream fails it keeps those and
/// tries again, and when memory runs out it is compressed, or else evicted. In each of these phases
/// a read gets a [`Miss`](crate::Miss) that says why, or under `CacheLimits::serve_stale` the old
/// objects with their age.
///
/// Each list or file begins a new generation ([`Snapshot::generation`]). Sequences, history and
/// watches hold within one generation only.
///
/// # What is promised
///
/// An answer is one snapshot, which never changes. Answers never get older, short of an etcd restore
/// or a read of an exact version. They reflect every write that was reported before the read began.
///
/// An answer without an age lacks no change that is older than `CacheLimits::max_lag`, and upstream
/// was heard within `CacheLimits::max_staleness`. Both count the time that the machine has slept, so
/// after a long sleep the cacher gives no plain hit until it has been proved current again. A strict
/// read lacks no change that was committed before it began.
///
/// A [`CacheWatcher`] sees every change once, in order and within `CacheLimits::max_watch_lag`, or
/// is told that it can't. Neither the reflector nor another reader ever waits for a slow reader.
///
/// # What is not promised
///
/// Two cachers are not in step, whether they hold two types or belong to two processes. A write that
/// went around this process is seen only when its event arrives. A relist doesn't say what changed,
/// and an object that came and went meanwhile is never seen. An informer of the library gets no
/// proofs, so only upstream's silence bounds its lag.
///
/// [`Snapshot::generation`]: informerd_store::Snapshot::generation
pub struct Cacher {
    pub(crate) id: CacheId,
    /// The operator asked for this cache, so it is kept however idle.
    configured: AtomicBool,
    pub(crate) options: Arc<ResourceOptions>,
    pub(crate) context: Arc<CacheContext>,
    revisions: Arc<dyn RevisionSource>,
    state: Mutex<State>,
    /// Wakes the readers that wait for the state to change.
    changed: Notify,
    shared_probe: SharedProbe,
    /// The time of the latest proof, for the watchers that hand it on to other instances.
    proofs: watch::Sender<informerd_task::Instant>,
    barrier_lookups: Semaphore,
    /// Held while upstream is asked for the changes before history.
    looking_back: tokio::sync::Mutex<()>,
    /// Held while upstream is asked whether it has a watch cache.
    asking_for_watch_cache: tokio::sync::Mutex<()>,
    compression: Compression,
    /// `None` until a component sets it, which only happens to a view.
    transform: watch::Sender<Option<Arc<dyn Transform>>>,
    /// Asks the reflector for a new, short watch: the only way to get a bookmark soon.
    pub(crate) reopen: Notify,
    /// Says that a proof may be needed.
    woken: Notify,
    /// Tells the reflector that the objects were dropped to free memory.
    pub(crate) evicted: Notify,
    /// Tells the reflector to list again, since the objects differ from upstream's.
    pub(crate) invalidated: Notify,
    pub(crate) stopped: CancellationToken,
}

impl Cacher {
    /// The cacher stays empty until a reflector runs for it.
    pub(crate) fn new(
        id: CacheId,
        configured: bool,
        options: Arc<ResourceOptions>,
        context: Arc<CacheContext>,
        revisions: Arc<dyn RevisionSource>,
    ) -> Arc<Self> {
        let journal = context.journal.clone().filter(|_| id.is_recordable());
        let reporter = journal.map(|journal| Reporter::new(journal, id.clone()));
        let cacher = Arc::new(Self {
            id,
            configured: configured.into(),
            state: Mutex::new(State::new(
                Phase::Listing {
                    remaining: Remaining::Few,
                },
                context.limits(),
                options.role,
                reporter,
            )),
            compression: Compression::new(context.limits().compact),
            options,
            context,
            revisions,
            changed: Notify::new(),
            shared_probe: SharedProbe::default(),
            proofs: watch::Sender::new(informerd_task::Instant::now()),
            barrier_lookups: Semaphore::new(MAX_LOOKUPS),
            looking_back: Default::default(),
            asking_for_watch_cache: Default::default(),
            transform: watch::Sender::new(None),
            reopen: Notify::new(),
            woken: Notify::new(),
            evicted: Notify::new(),
            invalidated: Notify::new(),
            stopped: CancellationToken::new(),
        });
        if cacher.disk().is_some() {
            cacher.enter(Phase::Loading { is_awaited: true });
        }
        cacher
            .context
            .memory
            .register(Arc::<Self>::downgrade(&cacher));
        cacher
    }

    /// Resolves at the first change of the cacher's state after this call.
    pub fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    /// Stops the reflector when the guard is dropped.
    pub fn stop_on_drop(&self) -> DropGuard {
        self.stopped.clone().drop_guard()
    }

    pub(crate) fn is_configured(&self) -> bool {
        self.configured.load(Relaxed)
    }

    pub(crate) fn set_configured(&self, configured: bool) {
        self.configured.store(configured, Relaxed);
    }

    /// Whether the journal gets its changes, which one beyond informerd's rights never has.
    pub(crate) fn is_recorded(&self) -> bool {
        self.state.lock().reporter.is_some() && !self.is_beyond_rights()
    }

    /// Tells the journal whether the cache is current.
    pub(crate) fn report(&self) {
        self.state.lock().report();
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.revisions.is_remote()
    }

    pub fn sync_error(&self) -> Option<SyncError> {
        self.state.lock().phase().error().cloned()
    }

    pub(crate) fn has_synced(&self) -> bool {
        self.state.lock().generation.is_some()
    }

    /// Whether the cache has listed, and caught up with what changed during its list.
    pub(crate) fn is_warm(&self) -> bool {
        let state = self.state.lock();
        if state.fallback().is_some() {
            return state.servable(false).is_ok();
        }
        state.generation.is_some() && (state.lists > 1 || !state.phase().is_syncing())
    }

    pub(crate) fn last_heard(&self) -> Option<informerd_task::Instant> {
        let state = self.state.lock();
        state.generation.is_some().then(|| state.last_heard())
    }

    /// Changes the state, and lets waiting readers look again.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        state.report();
        let _discarded = mem::take(&mut state.discarded);
        let proved = state.freshness.proved().sent;
        self.proofs
            .send_if_modified(|last| mem::replace(last, proved) != proved);
        drop(state);
        self.changed.notify_waiters();
        result
    }

    /// Whether `holds` is true of the state now, or becomes so within `limit`.
    async fn wait_until(&self, limit: Duration, mut holds: impl FnMut(&mut State) -> bool) -> bool {
        let look = |state: &mut State| match holds(state) {
            true => ControlFlow::Break(true),
            false => ControlFlow::Continue(false),
        };
        self.wait(limit, look).await
    }

    /// Looks at the state after each change, until `look` breaks or `limit` is over.
    async fn wait<T>(
        &self,
        limit: Duration,
        mut look: impl FnMut(&mut State) -> ControlFlow<T, T>,
    ) -> T {
        let mut deadline = None;
        loop {
            let changed = self.changed.notified();
            let so_far = match look(&mut self.state.lock()) {
                ControlFlow::Break(result) => return result,
                ControlFlow::Continue(so_far) => so_far,
            };
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + limit);
            if Instant::now() >= deadline {
                return so_far;
            }
            // After a timeout it looks once more, since time alone can clear a barrier.
            let _ = timeout_at(deadline, changed).await;
        }
    }
}
