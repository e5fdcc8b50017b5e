//! The list-and-watch loop. `kube::runtime::watcher` hides what a server needs: bookmarks, the
//! list's version, and the objects' own bytes.

pub(crate) mod aggregation;
mod bookmarks;
mod decode;
mod describe;
mod list;
mod load;
mod pacing;
mod proof;
mod recheck;
mod resume_point;
mod reuse;
mod room;
mod sample;
#[cfg(test)]
mod tests;
pub(crate) mod trial;
mod watch;

use self::{
    describe::DiscoveredType,
    load::Verdict,
    pacing::{RelistBackoff, WatchTimeout},
    recheck::{Recheck, Renewal},
    resume_point::ResumePoint,
    room::RoomWait,
};
use crate::{
    CacheContext, CacheId, Cacher, ListWatch, ResourceOptions,
    cacher::{Phase, Probe, Remaining, RevisionSource},
    collection::Collection,
    difference::Depth,
    past_changes::SHORT_WATCH,
    shared_probe::Revision,
    sync_error::SyncError,
};
use futures_util::FutureExt;
use informerd_task::{Backoff, Instant, RESTART_PAUSE, SlowBackoff, supervise};
use informerd_upstream::{Error, Purpose};
use informerd_wire::ResourceVersion;
use std::{mem, sync::Arc, time::Duration};
use tokio::time::{interval, sleep};
use tracing::Instrument;

/// The next list may well end the same way.
const PAUSE_AFTER_PANIC: Duration = Duration::from_secs(60);

const MAX_PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(300);

enum Step<W> {
    List,
    /// Check that upstream is what the loaded objects were saved from.
    CheckFile {
        discovered: DiscoveredType,
    },
    /// Check that upstream is still what was listed, then watch from the last version. A `short`
    /// watch brings a bookmark soon.
    Resume {
        discovered: DiscoveredType,
        short: bool,
        /// The step before has just asked for etcd's revision, so this one need not.
        probe: Option<Probe>,
    },
    /// `behind` is the revision to reach before the cache answers, after a failure or a long list.
    Watch {
        discovered: DiscoveredType,
        stream: Box<W>,
        behind: Option<ResourceVersion>,
    },
    /// The last version has expired, and no change came up to `revision`. If a list agrees, the
    /// watch goes on from there, and clients' watches with it.
    Confirm {
        discovered: DiscoveredType,
        revision: ResourceVersion,
    },
}

impl<W> Step<W> {
    fn resume(discovered: DiscoveredType, short: bool) -> Self {
        Self::Resume {
            discovered,
            short,
            probe: None,
        }
    }

    /// The step to take if this one fails in a way that may pass.
    fn retry(&self) -> Self {
        match self {
            Self::List => Self::List,
            Self::CheckFile { discovered } => Self::CheckFile {
                discovered: discovered.clone(),
            },
            Self::Resume { discovered, .. }
            | Self::Watch { discovered, .. }
            | Self::Confirm { discovered, .. } => Self::resume(discovered.clone(), false),
        }
    }
}

/// Lists and watches one collection, and writes what it sees to one cacher.
struct Reflector<'a, L> {
    cacher: &'a Arc<Cacher>,
    collection: &'a Collection<L>,
    backoff: Backoff,
    refusals: SlowBackoff,
    /// The last failure, until the cache is live again. While there is one, a watch has to catch up
    /// first, and the same problem isn't logged twice.
    failure: Option<SyncError>,
    /// The last list was a streaming one, so upstream is known to support those.
    streamed: bool,
    resume_point: ResumePoint,
    relists: RelistBackoff,
    room: RoomWait,
    timeout: WatchTimeout,
    recheck: Recheck,
    /// The cache's version when a watch last brought an error.
    failed_at: Option<ResourceVersion>,
}

/// Makes a cacher, and spawns the reflector that keeps it current until it is stopped.
pub fn start_cacher(
    upstream: impl ListWatch,
    id: CacheId,
    configured: bool,
    options: Arc<ResourceOptions>,
    context: Arc<CacheContext>,
) -> Arc<Cacher> {
    let collection = Arc::new(Collection {
        upstream,
        id: id.clone(),
        selectors: options.selectors.clone(),
    });
    let cacher = Cacher::new(id, configured, options, context, collection.clone());
    spawn(cacher.clone(), collection);
    cacher
}

fn spawn(cacher: Arc<Cacher>, collection: Arc<Collection<impl ListWatch>>) {
    cacher.context.runtime.clone().spawn(async move {
        // An error span exists at any log level, which a reload can change. It is made on this
        // thread so that it is within the cluster's span.
        let span = tracing::error_span!("reflector", resource = %cacher.id);
        let tasks = async {
            tokio::select! {
                () = supervise("reflector", PAUSE_AFTER_PANIC, || Reflector::new(&cacher, &collection).run()) => {}
                () = supervise("cache timer", RESTART_PAUSE, || keep_time(&cacher)) => {}
                () = supervise("compression", RESTART_PAUSE, || cacher.convert_in_background()) => {}
                () = supervise("proof of freshness", RESTART_PAUSE, || proof::run(&cacher, &collection)),
                    if cacher.options.role.promises_freshness() => {}
                () = supervise("shared probe", RESTART_PAUSE, || bookmarks::run(&cacher)),
                    if cacher.options.role.promises_freshness() => {}
                () = cacher.stopped.cancelled() => {}
            }
        };
        tasks.instrument(span).await;
    });
}

/// The connection's pings go on, so after a panic the cache would pass for current.
impl<L> Drop for Reflector<'_, L> {
    fn drop(&mut self) {
        let phase = match self.cacher.stopped.is_cancelled() {
            true => Phase::Stopped,
            false => Phase::Failed(Error::Broken("its reflector has ended".into()).into()),
        };
        self.cacher.abandon(phase);
    }
}

async fn keep_time(cacher: &Cacher) {
    let mut ticks =
        interval((cacher.context.limits().max_staleness / 10).min(Duration::from_secs(1)));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        cacher.tick();
        cacher.log_lag();
    }
}

impl<'a, L: ListWatch> Reflector<'a, L> {
    fn new(cacher: &'a Arc<Cacher>, collection: &'a Collection<L>) -> Self {
        Self {
            cacher,
            collection,
            backoff: Backoff::new(),
            refusals: SlowBackoff::up_to(MAX_PAUSE_AFTER_REFUSAL),
            failure: None,
            streamed: false,
            resume_point: ResumePoint::listed(ResourceVersion::default()),
            relists: RelistBackoff::default(),
            room: RoomWait::default(),
            timeout: WatchTimeout::default(),
            recheck: Recheck::new(cacher),
            failed_at: None,
        }
    }

    async fn run(mut self) {
        self.cacher.wait_for_transform().await;
        let mut step = match load::load(self.cacher, &self.collection.upstream).await {
            Some(discovered) => Step::CheckFile { discovered },
            None => Step::List,
        };
        loop {
            let retry = step.retry();
            let result = tokio::select! {
                biased;
                () = self.cacher.evicted.notified() => Err(SyncError::TooLarge),
                () = self.cacher.invalidated.notified() => Ok(self.relist()),
                result = self.take(step) => result,
            };
            step = match result {
                Ok(next) => next,
                Err(sync_error) => self.recover(sync_error, retry).await,
            };
        }
    }

    async fn take(&mut self, step: Step<L::Watch>) -> Result<Step<L::Watch>, SyncError> {
        match step {
            Step::List => self.list().await,
            Step::CheckFile { discovered } => self.check_file(discovered).await,
            Step::Resume {
                discovered,
                short,
                probe,
            } => self.resume(discovered, short, probe).await,
            Step::Watch {
                discovered,
                stream,
                behind,
            } => self.watch(discovered, *stream, behind).await,
            Step::Confirm {
                discovered,
                revision,
            } => self.confirm(discovered, revision).await,
        }
    }

    async fn list(&mut self) -> Result<Step<L::Watch>, SyncError> {
        sleep(self.relists.next_pause()).await;
        let started = Instant::now();
        let description = describe::describe(self.cacher, self.collection).await?;
        let may_reuse = mem::take(&mut self.resume_point.is_in_file)
            && self.cacher.is_described_by(&description);
        let discovered = DiscoveredType::new(description, self.cacher);
        let duration = self.timeout.next(!discovered.type_info.lacks_watch_cache());
        let streamed = mem::take(&mut self.streamed);
        let stream = list::list(
            self.cacher,
            self.collection,
            &discovered,
            duration,
            streamed,
            may_reuse,
        )
        .await;
        if stream.is_err() && self.cacher.has_partial_list() {
            self.relists.failed_midway();
        }
        let stream = stream?;
        self.streamed = stream.is_some();
        self.recheck.note_list();
        self.relists.note_list(started.elapsed());
        self.resume_point = ResumePoint::listed(self.version()?);
        Ok(match stream {
            Some(stream) => {
                // The list is kept even if the probe fails, and its lag then counts from its start.
                let behind = match self.cacher.is_syncing() {
                    true => self.cacher.revision().await,
                    false => None,
                };
                Step::Watch {
                    discovered,
                    stream: Box::new(stream),
                    behind,
                }
            }
            // A short watch brings the first bookmark, which later ones are copied from.
            None => {
                let short = discovered.type_info.bookmark().is_none();
                Step::resume(discovered, short)
            }
        })
    }

    async fn check_file(
        &mut self,
        discovered: DiscoveredType,
    ) -> Result<Step<L::Watch>, SyncError> {
        let Some(probe) = self.probe(Purpose::Proof, &discovered).await? else {
            return Ok(self.relist());
        };
        let verdict = load::check(self.cacher, self.collection, &discovered).await?;
        self.recheck.note_list();
        self.resume_point.is_in_file = verdict != Verdict::Outdated;
        self.cacher.note_restart(probe.revision);
        if verdict != Verdict::Resumable {
            tracing::info!("listing, since upstream may not be what the file was saved from");
            return Ok(self.relist());
        }
        Ok(Step::Resume {
            discovered,
            short: true,
            probe: Some(probe),
        })
    }

    /// Asks for etcd's revision. Returns `None` if etcd has gone back to before the cache's version.
    async fn probe(
        &mut self,
        purpose: Purpose,
        discovered: &DiscoveredType,
    ) -> Result<Option<Probe>, SyncError> {
        let (held, sent) = (self.version()?, Instant::now());
        let namespaced = discovered.type_info.namespaced;
        let (sent, revision) = match self.collection.revision(purpose, namespaced, held).await? {
            // The instance that is upstream has proved nothing new.
            Revision::Cached(version) if purpose != Purpose::Proof => {
                (self.cacher.proved().sent, version)
            }
            revision => (sent, revision.version()),
        };
        if revision < held {
            tracing::warn!(%held, %revision, "versions went backwards, as after an etcd restore");
            self.cacher.note_restore(held);
            self.resume_point.is_in_file = false;
            return Ok(None);
        }
        Ok(Some(Probe { sent, revision }))
    }

    async fn resume(
        &mut self,
        discovered: DiscoveredType,
        short: bool,
        probe: Option<Probe>,
    ) -> Result<Step<L::Watch>, SyncError> {
        let is_requested = self.cacher.reopen.notified().now_or_never().is_some();
        let short = short || is_requested || self.resume_point.is_in_file;
        let probe = match probe {
            Some(probe) => Some(probe),
            None => self.probe(Purpose::Check, &discovered).await?,
        };
        let Some(Probe { sent, revision }) = probe else {
            return Ok(self.relist());
        };
        if !discovered.still_holds(self.collection).await? {
            tracing::info!("its CRD changed");
            return Ok(self.relist());
        }
        self.cacher.note_probe(sent, revision);
        let held = self.version()?;
        let from = self
            .resume_point
            .begin_watch(held, &self.cacher.id, &discovered.description);
        let mut query = decode::query(&discovered.type_info);
        query.set("resourceVersion", from);
        let duration = match short {
            true => SHORT_WATCH,
            false => self
                .timeout
                .next(discovered.type_info.has_periodic_bookmarks()),
        };
        let (path, accept) = (self.cacher.id.path(), decode::accept(&discovered.type_info));
        let stream = self
            .collection
            .upstream
            .watch(Purpose::Sync, &path, query, accept, duration)
            .await?;
        // Only now is it settled which apiserver the events come from.
        let recheck = self.recheck.run(self.cacher, self.collection, &discovered);
        if let Some(change) = recheck.await? {
            tracing::info!("listing again, since {change}");
            self.resume_point.is_in_file = false;
            return Ok(self.relist());
        }
        let behind = (self.must_catch_up() && revision > held).then_some(revision);
        Ok(Step::Watch {
            discovered,
            stream: Box::new(stream),
            behind,
        })
    }

    async fn confirm(
        &mut self,
        discovered: DiscoveredType,
        revision: ResourceVersion,
    ) -> Result<Step<L::Watch>, SyncError> {
        let snapshot = self.cacher.snapshot().ok_or(SyncError::Dropped)?;
        let difference = self
            .collection
            .compare(&snapshot, revision, Depth::Metadata);
        if difference.await?.is_some() {
            return Ok(self.relist());
        }
        self.cacher.apply(revision, None)?;
        self.resume_point = ResumePoint::listed(revision);
        Ok(Step::resume(discovered, false))
    }

    fn must_catch_up(&self) -> bool {
        self.failure.is_some() || self.cacher.is_syncing()
    }

    fn version(&self) -> Result<ResourceVersion, SyncError> {
        Ok(self.cacher.snapshot().ok_or(SyncError::Dropped)?.version())
    }

    fn relist(&self) -> Step<L::Watch> {
        let count = self.cacher.snapshot().map_or(0, |snapshot| snapshot.len());
        let remaining = Remaining::objects(count);
        self.cacher.enter(Phase::Listing { remaining });
        Step::List
    }

    /// Chooses the step after upstream has answered a watch with 410.
    fn after_expiry(&mut self, discovered: DiscoveredType) -> Step<L::Watch> {
        let held = self.version().unwrap_or_default();
        self.cacher.note_expired(self.resume_point.refused(held));
        if let Some(revision) = self
            .resume_point
            .complete_until
            .take()
            .filter(|it| *it > held)
        {
            self.cacher.enter(Phase::Resuming);
            return Step::Confirm {
                discovered,
                revision,
            };
        }
        tracing::info!(version = %held, "listing again, since upstream has expired the version");
        self.relist()
    }

    async fn recover(&mut self, sync_error: SyncError, retry: Step<L::Watch>) -> Step<L::Watch> {
        self.cacher.abandon_list();
        let sync_error = match sync_error {
            SyncError::Dropped if self.cacher.is_evicted() => SyncError::TooLarge,
            SyncError::Dropped => return self.relist(),
            sync_error => sync_error,
        };
        self.recheck.note_renewal(self.cacher, Renewal::Forced);
        let code = match &sync_error {
            SyncError::Upstream(error) => error.code(),
            _ => None,
        };
        if let Step::CheckFile { discovered } | Step::Resume { discovered, .. } = &retry {
            if code == Some(410) {
                return self.after_expiry(discovered.clone());
            }
            if let SyncError::Upstream(Error::OtherColumns) = sync_error {
                tracing::info!(problem = %sync_error, "listing again");
                return self.relist();
            }
        }
        if self.failure.as_ref() != Some(&sync_error) && sync_error != SyncError::NoProtobuf {
            tracing::warn!("not caching {}: {sync_error}", self.cacher.id);
        }
        self.cacher.fail(sync_error.clone());
        if let (SyncError::Aggregated | SyncError::MaybeAggregated, Some(disk)) =
            (&sync_error, self.cacher.disk())
        {
            disk.remove(&self.cacher.id).await;
        }
        self.timeout = WatchTimeout::default();
        match sync_error {
            SyncError::TooLarge => self.room.wait(self.cacher, self.collection).await,
            SyncError::Forbidden(_) => sleep(self.refusals.next_pause()).await,
            _ => self.backoff.pause(sync_error.pause()).await,
        }
        let next = match sync_error.is_permanent() {
            true => Step::List,
            false => retry,
        };
        self.failure = Some(sync_error);
        next
    }
}
