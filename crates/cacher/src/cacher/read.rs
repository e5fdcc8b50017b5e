//! The methods for readers: wait briefly for what they need, then get a snapshot or a reason why not.

use super::{
    Cacher, Fallback, PROOF_TIMEOUT, Phase, ReadOptions, Recency, Remaining, WaitPolicy,
    barriers::BarrierSeq, freshness::Proof, state::State,
};
use crate::{Miss, PendingItems, sync_error::SyncError};
use informerd_store::{Object, PageQuery, Scan, Selection, Snapshot};
use informerd_task::{Instant, yield_now};
use informerd_wire::{
    ResourceVersion,
    list::ListMeta,
    options::{List, VersionMatch},
};
use std::{ops::ControlFlow, sync::Arc, time::Duration};
use tokio::time::timeout;

/// How long a read waits for a cache that has nearly synced.
pub(crate) const SYNC_TIMEOUT: Duration = Duration::from_secs(2);
/// How much longer it waits for a file, and to learn whether upstream is in reach.
const LOAD_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a read waits for a probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a read with [`WaitPolicy::Short`] waits for a lapsed proof to be renewed.
const SHORT_PROOF_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a read waits for an event.
const EVENT_TIMEOUT: Duration = Duration::from_millis(100);
/// How long a read with [`WaitPolicy::Long`] waits for a bookmark.
const BOOKMARK_TIMEOUT: Duration = Duration::from_secs(3);

/// A state that meets a [`ReadOptions`].
#[derive(Clone, Debug)]
pub struct ReadResult {
    pub snapshot: Snapshot,
    /// For how long upstream has been unreachable, if it is.
    pub stale: Option<Duration>,
    /// The cache was known to have every change before this time.
    pub proved: Instant,
}

impl Cacher {
    pub async fn read(self: &Arc<Self>, options: &ReadOptions<'_>) -> Result<ReadResult, Miss> {
        if options.at.is_none()
            && let Some(read) = self.state.lock().while_relisting_after_restore()
        {
            return Ok(read);
        }
        let (arrived, needs) = (Instant::now(), options.needs());
        let mut arrival = None;
        let mut look = |state: &mut State| {
            (state.last_read, state.was_read) = (arrived, true);
            match (options.at, needs) {
                (None, _) => {
                    state.freshness.demand.note_watch(arrived);
                    self.woken.notify_one();
                }
                (_, Recency::Watched) => {}
                _ => state.freshness.demand.note_read(arrived),
            }
            arrival.get_or_insert(state.barriers.now());
            let servable = state.servable(options.recency.is_strict());
            let servable = servable.map(|(_, stale)| state.has_lapsed(stale));
            match self.is_worth_waiting_for(state, options.wait_policy) {
                true => ControlFlow::Continue(servable),
                false => ControlFlow::Break(servable),
            }
        };
        let mut synced = self.wait(SYNC_TIMEOUT, &mut look).await;
        if synced.is_err() && self.is_loading() {
            synced = self.wait(LOAD_TIMEOUT, look).await;
        }
        let (has_lapsed, arrival) = (synced?, arrival.unwrap_or_default());
        let mut revision = ResourceVersion::default();
        match needs {
            Recency::Bounded if has_lapsed => Box::pin(self.await_proof(options)).await?,
            Recency::Watched | Recency::Unchecked | Recency::Bounded => {}
            Recency::Proved => Box::pin(self.prove_with_others(arrived)).await?,
            Recency::Latest => {
                let probed = timeout(PROBE_TIMEOUT, self.revision()).await;
                revision = probed.ok().flatten().ok_or(Miss::Unproven)?;
            }
        }
        let first = self.state.lock().read(options, arrival, revision);
        match first {
            Err(Miss::PendingWrite | Miss::FutureVersion | Miss::Unproven) => {
                Box::pin(self.await_events(options, arrival, revision)).await
            }
            first => first,
        }
    }

    /// Waits for the cache to reach `revision`, the read's own version and the writes before `arrival`.
    async fn await_events(
        self: &Arc<Self>,
        options: &ReadOptions<'_>,
        arrival: BarrierSeq,
        revision: ResourceVersion,
    ) -> Result<ReadResult, Miss> {
        if options.at.is_some() {
            self.resolve_barriers(&options.key_filter);
        }
        let look = |state: &mut State| match state.read(options, arrival, revision) {
            miss @ Err(Miss::PendingWrite | Miss::FutureVersion | Miss::Unproven) => {
                ControlFlow::Continue(miss)
            }
            result => ControlFlow::Break(result),
        };
        let miss = match self.wait(EVENT_TIMEOUT, look).await {
            Ok(read) => return Ok(read),
            Err(miss) => miss,
        };
        let patient = options.wait_policy == WaitPolicy::Long;
        match miss {
            Miss::Unproven if options.needs() == Recency::Latest => self.request_bookmark(),
            Miss::FutureVersion if patient => self.request_bookmark(),
            _ => {}
        }
        match patient {
            true => self.wait(BOOKMARK_TIMEOUT, look).await,
            false => Err(miss),
        }
    }

    /// Whether the cache is syncing, and likely to be done about as soon as upstream would answer.
    fn is_worth_waiting_for(&self, state: &State, wait_policy: WaitPolicy) -> bool {
        let remaining = match *state.phase() {
            Phase::Loading { is_awaited: true } => return true,
            Phase::Loading { is_awaited: false } => Remaining::Many,
            Phase::Listing { remaining } => remaining,
            Phase::CatchingUp => Remaining::Few,
            _ => return false,
        };
        match wait_policy {
            _ if state.fallback() == Some(Fallback::InUse) => false,
            WaitPolicy::Long if state.servable(false).is_err() => true,
            WaitPolicy::Short if state.generation.is_some() => false,
            _ => remaining == Remaining::Few && !self.is_remote(),
        }
    }

    /// Waits for a lapsed proof to be renewed, unless upstream had better answer the read itself.
    async fn await_proof(&self, options: &ReadOptions<'_>) -> Result<(), Miss> {
        if !self.renew_proof(self.is_worth_a_proof(options).await) {
            return Err(Miss::Unproven);
        }
        let limit = match options.wait_policy {
            WaitPolicy::Short => SHORT_PROOF_TIMEOUT,
            WaitPolicy::Usual | WaitPolicy::Long => PROOF_TIMEOUT,
        };
        let look = |state: &mut State| match state.servable(options.recency.is_strict()) {
            Ok((_, stale)) if state.has_lapsed(stale) => ControlFlow::Continue(Err(Miss::Stale)),
            servable => ControlFlow::Break(servable.map(drop)),
        };
        self.wait(limit, look).await
    }

    /// Waits up to `limit` until the cache is no longer on its way to a current state.
    pub(crate) async fn await_sync(&self, limit: Duration) {
        self.wait_until(limit, |state| !state.phase().is_syncing())
            .await;
    }

    /// Waits until the reflector is watching. Returns `None` once its type is gone.
    pub async fn live(&self) -> Option<Snapshot> {
        loop {
            let look = |state: &mut State| match (state.phase(), state.snapshot()) {
                (Phase::Live(_), Some(snapshot)) => {
                    ControlFlow::Break(Some(Some(snapshot.clone())))
                }
                (Phase::Failed(SyncError::Absent) | Phase::Stopped, _) => {
                    ControlFlow::Break(Some(None))
                }
                _ => ControlFlow::Continue(None),
            };
            if let Some(outcome) = self.wait(Duration::from_secs(3600), look).await {
                return outcome;
            }
        }
    }

    /// One page of `snapshot`, which is kept for the next if there is one.
    pub async fn list(
        &self,
        snapshot: &Snapshot,
        namespace: Option<&str>,
        list: &List,
    ) -> Result<(Vec<Arc<Object>>, ListMeta), Miss> {
        let page = PageQuery::new(snapshot, namespace, list)?;
        let objects = finish(page.scan()).await;
        let meta = page.meta(&objects)?;
        if !meta.token.is_empty() {
            self.hold_for_paging(snapshot);
        }
        Ok((objects, meta))
    }

    /// Keeps `snapshot` for the later pages of a list, as far as memory allows.
    pub fn hold_for_paging(&self, snapshot: &Snapshot) {
        self.state.lock().hold_for_paging(snapshot);
    }

    /// Every match of `query` in `snapshot`, for a watch that begins with the current state.
    pub async fn select(&self, snapshot: &Snapshot, query: &Selection) -> Vec<Arc<Object>> {
        self.select_first(usize::MAX, snapshot, query).await
    }

    pub async fn select_first(
        &self,
        limit: usize,
        snapshot: &Snapshot,
        query: &Selection,
    ) -> Vec<Arc<Object>> {
        finish(Scan::new(snapshot, query, "", limit)).await
    }

    /// Holds `objects` for a response that may be slow to take them.
    pub fn track(&self, objects: Vec<Arc<Object>>) -> PendingItems {
        self.context.memory.track(objects)
    }

    /// The objects as they are, however stale.
    pub fn snapshot(&self) -> Option<Snapshot> {
        self.state.lock().snapshot().cloned()
    }
}

/// Runs a scan to its end, and lets the thread's other tasks run between its steps.
async fn finish(mut scan: Scan<'_>) -> Vec<Arc<Object>> {
    loop {
        match scan.step() {
            ControlFlow::Break(found) => return found,
            ControlFlow::Continue(rest) => scan = rest,
        }
        yield_now().await;
    }
}

impl State {
    /// Returns the old snapshot, so that a watch which resumes gets its 410 here. Upstream would
    /// take a lost version for one of the future.
    fn while_relisting_after_restore(&self) -> Option<ReadResult> {
        let snapshot = self.snapshot().filter(|_| self.resume_limits.is_undone())?;
        Some(self.result(snapshot.clone(), None))
    }

    /// Whether an answer with this age would be too old, and not say so.
    fn has_lapsed(&self, stale: Option<Duration>) -> bool {
        stale.is_none() && self.proof() == Proof::Lapsed
    }

    pub(super) fn result(&self, snapshot: Snapshot, stale: Option<Duration>) -> ReadResult {
        ReadResult {
            snapshot,
            stale,
            proved: self.freshness.proved().sent,
        }
    }

    fn read(
        &self,
        options: &ReadOptions<'_>,
        arrival: BarrierSeq,
        revision: ResourceVersion,
    ) -> Result<ReadResult, Miss> {
        let (current, stale) = self.servable(options.recency.is_strict())?;
        if options.needs() != Recency::Watched && self.has_lapsed(stale) {
            return Err(Miss::Unproven);
        }
        let snapshot = match options.at {
            Some(VersionMatch::Least(version) | VersionMatch::Exactly(version))
                if current.version < version =>
            {
                return Err(Miss::FutureVersion);
            }
            Some(VersionMatch::Exactly(version)) => current
                .at(version)
                .or_else(|| self.generation.as_ref()?.paging.at(version))
                .ok_or(Miss::PastVersion)?,
            Some(_) if current.version < revision => return Err(Miss::Unproven),
            Some(_)
                if self
                    .barriers
                    .blocks_read(arrival, &options.key_filter, current.version) =>
            {
                return Err(Miss::PendingWrite);
            }
            _ => current.clone(),
        };
        Ok(self.result(snapshot, stale))
    }
}
