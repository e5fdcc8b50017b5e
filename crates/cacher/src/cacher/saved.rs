//! A cacher's side of `--cache-dir`.

use super::{Cacher, FEW_OBJECTS, Fallback, Remaining, SyncState, lag::Probe};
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
        *self.state.lock().description == *description
    }

    pub(crate) fn is_loading(&self) -> bool {
        let state = self.state.lock();
        matches!(state.sync_state, SyncState::Syncing) && state.remaining == Remaining::Loading
    }

    /// Whether the objects were loaded from a file, and have not caught up yet.
    pub(crate) fn is_from_disk(&self) -> bool {
        self.state.lock().from_disk.is_some()
    }

    /// The latest version that a read may have been answered with.
    pub(crate) fn shown_version(&self) -> Option<ResourceVersion> {
        let state = self.state.lock();
        let snapshot = state.snapshot.as_ref().filter(|_| state.was_read)?;
        Some(snapshot.version)
    }

    /// Whether the cache has objects, with every write that has been reported to it.
    pub(crate) fn has_all_writes(&self) -> bool {
        let state = self.state.lock();
        state.snapshot.is_some() && state.barriers.is_empty()
    }

    /// Whether a short wait is likely to give the cache something newer to save.
    pub(crate) fn is_about_to_catch_up(&self) -> bool {
        let state = self.state.lock();
        match (&state.sync_state, &state.snapshot) {
            _ if self.disk().is_none() => false,
            (SyncState::Failed(_), _) => false,
            (SyncState::Syncing, Some(held)) => state.was_read || held.len() <= FEW_OBJECTS,
            (SyncState::Syncing, None) => state.remaining != Remaining::Many,
            (SyncState::Live(_) | SyncState::Resuming, _) => !state.barriers.is_empty(),
        }
    }

    pub(crate) fn note_upstream_answers(&self) {
        let mut state = self.state.lock();
        if state.from_disk == Some(Fallback::InUse) {
            state.from_disk = Some(Fallback::InReserve);
        }
    }

    /// Whether the cache's file must never be served again, not even as stale.
    pub(crate) fn disowns_file(&self) -> bool {
        let state = self.state.lock();
        match &state.sync_state {
            _ if state.is_undone() => true,
            // A cache that has been stopped says that its type is absent.
            _ if self.stopped.is_cancelled() => false,
            SyncState::Failed(sync_error) => matches!(
                sync_error,
                SyncError::Forbidden(_) | SyncError::Absent | SyncError::Aggregated
            ),
            _ => false,
        }
    }

    /// The cache's state, unless that is in doubt.
    pub(crate) fn saveable(&self) -> Option<Saveable> {
        let state = self.state.lock();
        let is_sound = match &state.sync_state {
            SyncState::Live(_) | SyncState::Resuming => true,
            SyncState::Failed(sync_error) => sync_error.is_outage(),
            SyncState::Syncing => false,
        };
        Some(Saveable {
            snapshot: state
                .snapshot
                .clone()
                .filter(|_| is_sound && state.from_disk.is_none() && !state.is_undone())?,
            contents: Contents {
                description: state.description.clone(),
                current_at: Instant::now() - state.age(),
            },
        })
    }

    /// Swaps in the objects of a file, which were added as a list. The cache is still syncing, and
    /// each write barrier stays until the watch has passed it.
    pub(crate) fn finish_load(
        &self,
        contents: Contents,
        unchanged_since: ResourceVersion,
        version: ResourceVersion,
        fallback: Fallback,
    ) -> Result<(), SyncError> {
        self.update(|state| {
            let mut loaded = state.incoming.take().ok_or(SyncError::TooLarge)?;
            (loaded.version, loaded.unchanged_since) = (version, unchanged_since);
            state.listed_size = loaded.size();
            state.replace(Some(loaded));
            // A view may have changed while its objects didn't.
            if self.options.transformed_by.is_none() {
                state.history = History::new(unchanged_since).begun_at(SystemTime::now());
            }
            (state.description, state.from_disk) = (contents.description, Some(fallback));
            (state.remaining, state.last_live) = (Remaining::Few, contents.current_at);
            // A file is no proof, however young: its cache may have been idle behind a late watch.
            let lapsed = Instant::now().checked_sub(self.context.limits().max_lag());
            state.lag.listed(Probe {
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
        if self.options.transformed_by.is_some() {
            self.state.lock().view_since = revision;
        }
    }
}
