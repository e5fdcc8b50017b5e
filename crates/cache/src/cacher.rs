mod barriers;
mod filter;
mod read;
mod restore;
mod revision;
mod state;
mod status;
mod sync_state;
mod watcher;
mod watcher_index;
mod write;

pub(crate) use self::{
    barriers::{ClearedBy, WriteBarrier},
    read::SYNC_TIMEOUT,
    sync_state::SyncState,
    write::Edit,
};
pub use self::{
    filter::Filter,
    read::{Miss, ReadOptions, ReadResult, WaitPolicy},
    status::CacheStatus,
    watcher::{CacheWatcher, Resumed, WatchUpdate},
};

use self::{revision::RevisionProbe, state::State};
use crate::{
    CacheLimits, ResourceOptions, memory::Memory, store::Compressor, sync_error::SyncError,
};
use informerd_upstream::Upstream;
use informerd_wire::{Encoding, GroupVersionResource};
use parking_lot::Mutex;
use std::{fmt, mem, ops::ControlFlow, sync::Arc, time::Duration};
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

/// The objects of one resource type, in one encoding, kept current by a watch.
///
/// - Its answers never get older, short of an etcd restore.
/// - They reflect every write that has been reported to it.
/// - Otherwise they trail upstream by the watch's lag, and it stops answering once it has not
///   heard from upstream for [`CacheLimits::max_staleness`].
/// - A [`CacheWatcher`] sees every change once, in order, or is told that it can't.
/// - The feed and the other readers never wait for a slow reader.
pub struct Cacher {
    pub(crate) id: CacheId,
    /// The operator asked for it, so it is kept however idle.
    pub(crate) configured: bool,
    pub(crate) options: Arc<ResourceOptions>,
    pub(crate) context: Arc<CacheContext>,
    pub(crate) upstream: Upstream,
    state: Mutex<State>,
    /// Wakes the readers that wait for the state to change.
    changed: Notify,
    revision_probe: RevisionProbe,
    compressor: Compressor,
    /// Asks the feed for a new, short watch: the only way to get a bookmark soon.
    pub(crate) reopen: Notify,
    /// Tells the feed that the objects were dropped to free memory.
    pub(crate) evicted: Notify,
    pub(crate) stopped: CancellationToken,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CacheId {
    pub(crate) resource: GroupVersionResource,
    /// `None` for all namespaces, and for a cluster-scoped type.
    pub(crate) namespace: Option<String>,
    pub(crate) encoding: Encoding,
    /// Its role is [`Role::Input`](crate::Role::Input), so clients may have another of the type.
    pub(crate) input: bool,
}

/// What all caches of one registry have in common.
pub(crate) struct CacheContext {
    pub(crate) limits: CacheLimits,
    pub(crate) memory: Memory,
    /// Where feeds run.
    pub(crate) runtime: Handle,
    pub(crate) filter: watch::Sender<Option<Arc<dyn Filter>>>,
    pub(crate) inputs_changed: Notify,
}

impl CacheContext {
    pub(crate) fn new(limits: CacheLimits, runtime: Handle) -> Arc<Self> {
        Arc::new(Self {
            memory: Memory::new(limits.memory_limit),
            limits,
            runtime,
            filter: watch::Sender::new(None),
            inputs_changed: Notify::new(),
        })
    }
}

impl Cacher {
    /// It stays empty until a feed runs for it.
    pub(crate) fn new(
        id: CacheId,
        configured: bool,
        options: Arc<ResourceOptions>,
        context: Arc<CacheContext>,
        upstream: Upstream,
    ) -> Arc<Self> {
        let cacher = Arc::new(Self {
            id,
            configured,
            options,
            state: Mutex::new(State::new(context.limits)),
            context,
            upstream,
            changed: Notify::new(),
            revision_probe: RevisionProbe::default(),
            compressor: Compressor::default(),
            reopen: Notify::new(),
            evicted: Notify::new(),
            stopped: CancellationToken::new(),
        });
        cacher.context.memory.register(&cacher);
        cacher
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

    pub(crate) fn last_heard(&self) -> Option<Instant> {
        let state = self.state.lock();
        state.snapshot.is_some().then(|| state.last_heard())
    }

    pub(crate) fn last_used(&self) -> Instant {
        let state = self.state.lock();
        if state.watchers.is_empty() {
            state.last_read
        } else {
            Instant::now()
        }
    }

    /// Changes the state, and lets waiting readers look again.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let (result, _discarded) = (change(&mut state), mem::take(&mut state.discarded));
        drop(state);
        self.changed.notify_waiters();
        if self.id.input {
            self.context.inputs_changed.notify_one();
        }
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
            if Instant::now() >= deadline || timeout_at(deadline, changed).await.is_err() {
                return so_far;
            }
        }
    }
}

impl CacheId {
    pub(crate) fn path(&self) -> String {
        self.resource.collection_path(self.namespace.as_deref())
    }
}

impl fmt::Display for CacheId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.resource.fmt(f)?;
        if let Some(namespace) = &self.namespace {
            write!(f, " in {namespace}")?;
        }
        match self.encoding {
            Encoding::Json if self.input => f.write_str(" (for the view)"),
            Encoding::Json => Ok(()),
            Encoding::Protobuf => f.write_str(" (protobuf)"),
        }
    }
}
