//! A cacher's side of `--cache-dir`.

use super::{
    Cacher, FEW_OBJECTS, Fallback, Phase, Remaining, freshness::Probe, generation::Generation,
};
use crate::{
    Disk,
    description::Description,
    disk::{Contents, Saveable},
    sync_error::SyncError,
};
use informerd_store::History;
use informerd_task::Instant;
use informerd_wire::ResourceVersion;
use std::{sync::Arc, time::SystemTime};

impl Cacher {
    /// Where the cache is saved. Secrets are never written.
    pub(crate) fn disk(&self) -> Option<&Arc<Disk>> {
        self.context
            .disk
            .as_ref()
            .filter(|_| !self.id.resource.holds_secrets())
    }

    pub(crate) fn is_described_by(&self, description: &Description) -> bool {
        let generation = &self.state.lock().generation;
        generation
            .as_ref()
            .is_some_and(|it| *it.description == *description)
    }

    /// Whether the cache is reading a file that reads wait for.
    pub(crate) fn is_loading(&self) -> bool {
        matches!(
            self.state.lock().phase(),
            Phase::Loading { is_awaited: true }
        )
    }

    /// Goes on to list, unless the file has filled the cache or it has failed.
    pub(crate) fn end_loading(&self) {
        self.update(|state| {
            if let Phase::Loading { .. } = state.phase() {
                state.enter(Phase::Listing {
                    remaining: Remaining::Few,
                });
            }
        });
    }

    /// Whether the objects were loaded from a file, and have not caught up yet.
    pub(crate) fn is_from_disk(&self) -> bool {
        self.state.lock().fallback().is_some()
    }

    /// The latest version that a read may have been answered with.
    pub(crate) fn shown_version(&self) -> Option<ResourceVersion> {
        let state = self.state.lock();
        state.version().filter(|_| state.was_read)
    }

    /// Whether the cache has objects, with every write that has been reported to it.
    pub(crate) fn has_all_writes(&self) -> bool {
        let state = self.state.lock();
        state.generation.is_some() && state.barriers.is_empty()
    }

    /// Whether a short wait is likely to give the cache something newer to save.
    pub(crate) fn is_about_to_catch_up(&self) -> bool {
        let state = self.state.lock();
        match (state.phase(), state.snapshot()) {
            (phase, _) if phase.has_failed() || self.disk().is_none() => false,
            (phase, _) if phase.is_following() => !state.barriers.is_empty(),
            (_, Some(held)) => state.was_read || held.len() <= FEW_OBJECTS,
            (Phase::Loading { is_awaited }, None) => *is_awaited,
            (Phase::Listing { remaining }, None) => *remaining == Remaining::Few,
            (_, None) => true,
        }
    }

    /// Stops serving a file as stale, since upstream has the better answer again.
    pub(crate) fn note_upstream_answers(&self) {
        if let Some(generation) = &mut self.state.lock().generation
            && generation.from_file == Some(Fallback::InUse)
        {
            generation.from_file = Some(Fallback::InReserve);
        }
    }

    /// Whether the cache's file must never be served again, not even as stale.
    pub(crate) fn disowns_file(&self) -> bool {
        let state = self.state.lock();
        match state.phase() {
            _ if state.resume_limits.is_undone() => true,
            _ if self.stopped.is_cancelled() => false,
            Phase::Failed(sync_error) => matches!(
                sync_error,
                SyncError::Forbidden(_) | SyncError::Absent | SyncError::Aggregated
            ),
            _ => false,
        }
    }

    /// The cache's state, unless that is in doubt.
    pub(crate) fn saveable(&self) -> Option<Saveable> {
        let state = self.state.lock();
        let (phase, generation) = (state.phase(), state.generation.as_ref()?);
        let is_sound = (phase.is_following() || phase.error().is_some_and(SyncError::is_outage))
            && generation.from_file.is_none()
            && !state.resume_limits.is_undone();
        is_sound.then(|| Saveable {
            snapshot: generation.snapshot.clone(),
            contents: Contents {
                description: generation.description.clone(),
                current_at: Instant::now() - state.age(),
            },
        })
    }

    /// Swaps in the objects of a file, which were added as a list. The cache has yet to catch up, and
    /// each write barrier stays until the watch has passed it.
    pub(crate) fn finish_load(
        &self,
        contents: Contents,
        unchanged_since: ResourceVersion,
        version: ResourceVersion,
        fallback: Fallback,
    ) -> Result<(), SyncError> {
        self.update(|state| {
            let mut loaded = state.incoming.take().ok_or(SyncError::Dropped)?;
            (loaded.version, loaded.unchanged_since) = (version, unchanged_since);
            state.listed_size = loaded.size();
            let mut generation =
                Generation::new(loaded, contents.description, &self.context.memory.pool);
            generation.from_file = Some(fallback);
            // A view may have changed while its objects didn't.
            if !self.options.is_view() {
                generation.history = History::new(unchanged_since).begun_at(SystemTime::now());
            }
            state.replace(Some(generation));
            state.enter(Phase::CatchingUp);
            state.freshness.note_heard(contents.current_at);
            // A file is no proof, however young: its cache may have been idle behind a late watch.
            let lapsed = Instant::now().checked_sub(self.context.limits().max_lag());
            state.freshness.listed(Probe {
                sent: contents
                    .current_at
                    .min(lapsed.unwrap_or(contents.current_at)),
                revision: version,
            });
            Ok(())
        })
    }

    /// Notes the revision that a loaded cache is catching up to.
    pub(crate) fn note_restart(&self, revision: ResourceVersion) {
        if self.options.is_view() {
            self.state.lock().resume_limits.begin_view(revision);
        }
    }
}
