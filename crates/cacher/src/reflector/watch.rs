//! Follows one watch to its end, and applies its events.

use super::{Reflector, Step, decode, describe::DiscoveredType, recheck::Renewal};
use crate::{
    ListWatch, WatchEvent, WatchStream,
    cacher::{Edit, Phase, Probe, RevisionSource},
    past_changes::SHORT_WATCH,
    shared_probe::Revision,
    sync_error::SyncError,
};
use informerd_task::{Backoff, Instant};
use informerd_upstream::{Error, Purpose};
use informerd_wire::{Malformed, ResourceVersion};
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// No event says that a watch has replayed what was missed, but a pause this long does.
const REPLAY_PAUSE: Duration = Duration::from_millis(500);

/// A watch that ends sooner than this, without an event, has failed.
const MIN_WATCH: Duration = Duration::from_secs(1);

/// A watch without bookmarks asks for etcd's revision this long before its end.
const LAST_PROBE_LEAD: Duration = Duration::from_secs(5);

impl<L: ListWatch> Reflector<'_, L> {
    pub(super) async fn watch(
        &mut self,
        discovered: DiscoveredType,
        mut stream: L::Watch,
        behind: Option<ResourceVersion>,
    ) -> Result<Step<L::Watch>, SyncError> {
        let started_at = self.version()?;
        self.cacher.note_new_watch();
        let ended = match self.follow(&discovered, &mut stream, behind).await {
            Err(SyncError::Upstream(Error::Broken(cause))) => Ended::Cut(cause),
            Err(SyncError::Upstream(Error::Status(status))) if self.is_stuck(status.code) => {
                tracing::warn!("listing again, since its watch keeps failing: {status}");
                return Ok(self.relist());
            }
            ended => ended?,
        };
        let renewal = match ended {
            Ended::OnTime { .. } | Ended::BookmarkRequested | Ended::RecheckDue => Renewal::Planned,
            Ended::Cut(_) | Ended::Silent => Renewal::Forced,
        };
        self.recheck.note_renewal(self.cacher, renewal);
        let worked = stream.age() >= MIN_WATCH || self.version()? > started_at;
        match &ended {
            Ended::Cut(cause) if !worked => return Err(Error::Broken(cause.clone()).into()),
            Ended::Cut(_) => self.timeout.cut_after(stream.silence()),
            Ended::OnTime { probed } => {
                self.resume_point.complete_until = *probed;
                let is_from_etcd =
                    discovered.type_info.lacks_watch_cache() && !self.cacher.is_handed_proofs();
                // From etcd, a timely end shows that the watch has brought every change.
                if let Some(revision) = probed.filter(|_| is_from_etcd) {
                    self.cacher.note_complete(revision);
                }
            }
            Ended::Silent | Ended::BookmarkRequested | Ended::RecheckDue => {}
        }
        if worked {
            self.backoff = Backoff::new();
        }
        if !self.must_catch_up() {
            self.cacher.enter(Phase::Resuming);
        }
        if matches!(ended, Ended::Silent)
            && let Some(snapshot) = self.cacher.snapshot()
        {
            self.cacher.find_watch_cache(&snapshot).await;
        }
        let short = matches!(ended, Ended::BookmarkRequested);
        Ok(Step::resume(discovered, short))
    }

    /// Whether a watch has brought an error at the same version as the one before, as for an object
    /// that etcd can't decode. client-go lists at the first (`watch` in `tools/cache/reflector.go`).
    fn is_stuck(&mut self, code: u16) -> bool {
        let version = self.version().unwrap_or_default();
        !matches!(code, 410 | 429) && self.failed_at.replace(version) == Some(version)
    }

    async fn follow(
        &mut self,
        discovered: &DiscoveredType,
        stream: &mut L::Watch,
        behind: Option<ResourceVersion>,
    ) -> Result<Ended, SyncError> {
        let started_at = self.version()?;
        if let Some(revision) = behind {
            self.cacher.note_missed(revision);
        }
        // A file may be far behind, so its pause is long enough for a short watch's bookmark.
        let pause = match self.resume_point.is_in_file {
            true => SHORT_WATCH + REPLAY_PAUSE,
            false => REPLAY_PAUSE,
        };
        while let Some(revision) = behind
            && self.version()? < revision
            && let Ok(event) = timeout(pause, stream.next()).await
        {
            match event? {
                Some(event) => self.apply(discovered, &event).await?,
                None => {
                    // No bookmark came before the end, so the next watch settles for the short pause.
                    self.resume_point.is_in_file = false;
                    return Ok(Ended::closed(stream, None));
                }
            }
        }
        self.resume_point.is_in_file = false;
        self.cacher.enter(Phase::Live(stream.liveness()));
        self.refusals.reset();
        if self.failure.take().is_some() {
            tracing::info!("current again");
        }
        let is_long = stream.remaining() > SHORT_WATCH;
        let has_bookmarks = discovered.type_info.has_periodic_bookmarks();
        let (mut needs_probe, mut probed) = (is_long && !has_bookmarks, None);
        let probe_in = stream.remaining() - LAST_PROBE_LEAD.min(stream.remaining() / 2);
        let mut time_to_probe = std::pin::pin!(sleep(probe_in));
        let mut is_owed_bookmarks = false;
        loop {
            let overdue = stream.remaining() + LAST_PROBE_LEAD;
            let max_silence = match has_bookmarks {
                true => stream.max_silence().min(overdue),
                false => overdue,
            };
            tokio::select! {
                event = timeout(max_silence, stream.next()) => match event {
                    Ok(event) => match event? {
                        Some(event) => self.apply(discovered, &event).await?,
                        None => return Ok(Ended::closed(stream, probed)),
                    },
                    Err(_) if is_owed_bookmarks || max_silence == overdue || self.version()? > started_at => {
                        return Ok(Ended::Silent);
                    }
                    // No bookmark is sent until the apiserver's own cache has passed the watch's
                    // start. By default etcd moves it only every ten minutes, but so does a probe.
                    Err(_) => {
                        let revision = self.probe_beside(discovered, LAST_PROBE_LEAD).await;
                        is_owed_bookmarks = revision.is_none_or(|it| it > started_at);
                    }
                },
                () = self.cacher.reopen.notified(), if is_long => return Ok(Ended::BookmarkRequested),
                () = self.recheck.due(self.cacher), if is_long => return Ok(Ended::RecheckDue),
                () = &mut time_to_probe, if needs_probe => {
                    // The watch must have time left to bring the changes before that revision.
                    probed = self.probe_beside(discovered, stream.remaining() / 2).await;
                    needs_probe = false;
                }
            }
        }
    }

    /// Asks for etcd's revision while a watch is open.
    async fn probe_beside(
        &self,
        discovered: &DiscoveredType,
        limit: Duration,
    ) -> Option<ResourceVersion> {
        let (held, sent) = (self.version().ok()?, Instant::now());
        let namespaced = discovered.type_info.namespaced;
        let revision = self.collection.revision(Purpose::Check, namespaced, held);
        match timeout(limit, revision).await.ok()?.ok()? {
            revision if revision.version() < held => None,
            Revision::Etcd(revision) => {
                self.cacher.note_probe(sent, revision);
                Some(revision)
            }
            Revision::Cached(version) => Some(version),
        }
    }

    async fn apply(
        &mut self,
        discovered: &DiscoveredType,
        event: &impl WatchEvent,
    ) -> Result<(), SyncError> {
        if let Some((sent, revision)) = event.proof() {
            self.cacher.note_handed_proof(Probe { sent, revision });
            return Ok(());
        }
        let mut decoded = decode::event(self.cacher, &discovered.type_info, event)?;
        if let Some(Edit::Put(object)) = &mut decoded.edit {
            if decoded.may_lack_defaults {
                let (key, at) = ((object.namespace(), object.name()), Some(decoded.version));
                let pool = &self.cacher.context.memory.pool;
                let listed = self.collection.listed(&discovered.type_info, key, at, pool);
                let listed = listed.await?;
                *object = listed.ok_or(Malformed("an event for an object that no list has"))?;
            }
            self.cacher.before_change(object).await?;
        }
        let deletes_an_event =
            matches!(decoded.edit, Some(Edit::Delete(_))) && self.cacher.id.resource.is_event();
        self.resume_point.advance(decoded.version, deletes_an_event);
        self.cacher.apply(decoded.version, decoded.edit)
    }
}

/// How a watch ended, short of an error from upstream.
enum Ended {
    /// At its timeout. `probed` was etcd's revision a few seconds before.
    OnTime {
        probed: Option<ResourceVersion>,
    },
    Cut(String),
    Silent,
    BookmarkRequested,
    RecheckDue,
}

impl Ended {
    fn closed(stream: &impl WatchStream, probed: Option<ResourceVersion>) -> Self {
        match stream.remaining() <= MIN_WATCH {
            true => Self::OnTime { probed },
            false => Self::Cut("the watch ended early".into()),
        }
    }
}
