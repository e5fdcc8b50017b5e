mod barriers;
mod changes;
mod eviction;
mod gap;
mod lag;
mod look_back;
mod progress;
mod prove;
mod read;
mod restore;
mod revision;
mod saved;
mod state;
mod status;
mod sync_state;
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
    lag::PROOF_TIMEOUT,
    read::SYNC_TIMEOUT,
    revision::{ObjectRevision, RevisionSource},
    sync_state::{FEW_OBJECTS, Fallback, Remaining, SyncState},
    write::Edit,
};
pub use self::{
    read::{ReadOptions, ReadResult, WaitPolicy},
    status::CacheStatus,
    transform::Transform,
    verify::{Unverified, Verification, Verifications},
    watcher::{CacheWatcher, Resumed, WatchUpdate},
};

use self::{revision::RevisionProbe, state::State};
use crate::{CacheContext, CacheId, ResourceOptions, sync_error::SyncError};
use informerd_store::Compressor;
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
    sync::{Notify, futures::Notified, watch},
    time::{Instant, timeout_at},
};
use tokio_util::sync::{CancellationToken, DropGuard};

/// The objects of one resource type, in one encoding, kept current by a watch.
///
/// - Its answers never get older, short of an etcd restore.
/// - They reflect every write that has been reported to it.
/// - They lack no change that is older than `CacheLimits::max_lag`, and it stops answering once it
///   has not heard from upstream for `CacheLimits::max_staleness`.
/// - A [`CacheWatcher`] sees every change once, in order, or is told that it can't.
/// - The reflector and the other readers never wait for a slow reader.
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
    revision_probe: RevisionProbe,
    /// Held while upstream is asked for the changes before history.
    looking_back: tokio::sync::Mutex<()>,
    /// Held while upstream is asked whether it has a watch cache.
    asking_for_watch_cache: tokio::sync::Mutex<()>,
    compressor: Compressor,
    /// `None` until one is set, and always unless the options ask for one.
    transform: watch::Sender<Option<Arc<dyn Transform>>>,
    /// Asks the reflector for a new, short watch: the only way to get a bookmark soon.
    pub(crate) reopen: Notify,
    /// Says that an idle cache is being read again, or that a read wants a proof.
    woken: Notify,
    /// Tells the reflector that the objects were dropped to free memory.
    pub(crate) evicted: Notify,
    /// Tells the reflector that the objects were dropped because they differed from upstream's.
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
        let cacher = Arc::new(Self {
            id,
            configured: configured.into(),
            state: Mutex::new(State::new(
                context.limits(),
                options.role,
                &context.memory.pool,
            )),
            options,
            context,
            revisions,
            changed: Notify::new(),
            revision_probe: RevisionProbe::default(),
            looking_back: Default::default(),
            asking_for_watch_cache: Default::default(),
            compressor: Compressor::default(),
            transform: watch::Sender::new(None),
            reopen: Notify::new(),
            woken: Notify::new(),
            evicted: Notify::new(),
            invalidated: Notify::new(),
            stopped: CancellationToken::new(),
        });
        if cacher.disk().is_some() {
            cacher.note_remaining(Remaining::Loading);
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

    pub(crate) fn sync_error(&self) -> Option<SyncError> {
        match &self.state.lock().sync_state {
            SyncState::Failed(sync_error) => Some(sync_error.clone()),
            _ => None,
        }
    }

    pub(crate) fn has_synced(&self) -> bool {
        self.state.lock().snapshot.is_some()
    }

    /// Whether the cache has listed, and caught up with what changed during its list.
    pub(crate) fn is_warm(&self) -> bool {
        let state = self.state.lock();
        if state.from_disk.is_some() {
            return state.servable(false).is_ok();
        }
        state.snapshot.is_some()
            && (state.lists > 1 || !matches!(state.sync_state, SyncState::Syncing))
    }

    pub(crate) fn last_heard(&self) -> Option<informerd_task::Instant> {
        let state = self.state.lock();
        state.snapshot.is_some().then(|| state.last_heard())
    }

    /// Changes the state, and lets waiting readers look again.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        let _discarded = mem::take(&mut state.discarded);
        drop(state);
        self.changed.notify_waiters();
        result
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
