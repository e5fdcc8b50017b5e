use super::{Cacher, Verifications};
use crate::{Miss, sync_error::SyncError};
use informerd_store::{Index, Snapshot};
use informerd_task::Instant;
use informerd_wire::{Encoding, GroupVersionResource};
use std::time::Duration;

/// Where one cache stands, for an operator.
#[derive(Clone, Debug)]
pub struct CacheStatus {
    pub name: String,
    pub resource: GroupVersionResource,
    pub encoding: Encoding,
    /// With the age of its answers, if only `--serve-stale` lets it give them.
    pub answers: Result<Option<Duration>, Miss>,
    pub problem: Option<String>,
    /// Upstream's refusal, if the cache is beyond informerd's rights.
    pub forbidden: Option<String>,
    pub objects: usize,
    /// Uncompressed.
    pub bytes: usize,
    /// The objects are held compressed, under `--compact` or because memory was short.
    pub is_compressed: bool,
    pub watchers: usize,
    /// Since upstream was last known to be alive, or else since the cache began.
    pub silence: Duration,
    /// Since the cache was last proved current, or else since it began.
    pub lag: Duration,
    /// Only the lag of such a cache is kept within the bound for reads.
    pub is_being_read: bool,
    pub relists: u64,
    pub verifications: Verifications,
    snapshot: Option<Snapshot>,
}

impl CacheStatus {
    /// A cache has no indexes until it has listed its type.
    pub fn indexes(&self) -> &[Index] {
        self.snapshot
            .as_ref()
            .map_or(&[], |snapshot| &snapshot.type_info().indexes)
    }

    /// Whether a configured index is likely to have a wrong path. This may look at every object.
    pub fn matches_nothing(&self, index: &Index) -> bool {
        let is_unmatched = |it: &Snapshot| !it.is_empty() && !it.has_values_in(&index.name);
        *index != Index::owner() && self.snapshot.as_ref().is_some_and(is_unmatched)
    }
}

impl Cacher {
    /// Whether a client has asked for what informerd has never been allowed to list. That is no
    /// fault: someone with rights in one namespace causes it with each read of them all.
    pub(crate) fn is_beyond_rights(&self) -> bool {
        !self.is_configured()
            && !self.has_synced()
            && matches!(self.sync_error(), Some(SyncError::Forbidden(_)))
    }

    pub(crate) fn status(&self) -> CacheStatus {
        let sync_error = self.sync_error();
        let forbidden = match &sync_error {
            Some(SyncError::Forbidden(status)) if self.is_beyond_rights() => {
                Some(status.message.clone())
            }
            _ => None,
        };
        let is_compressed = self.compression.is_in_use();
        let state = self.state.lock();
        CacheStatus {
            name: self.id.to_string(),
            resource: self.id.resource.clone(),
            encoding: self.id.encoding,
            answers: state.servable(false).map(|(_, stale)| stale),
            lag: state.freshness.proved().sent.elapsed(),
            is_being_read: state.freshness.is_being_read(Instant::now(), &state.limits),
            problem: sync_error.map(|it| it.to_string()),
            forbidden,
            objects: state.snapshot().map_or(0, Snapshot::len),
            bytes: state.snapshot().map_or(0, Snapshot::size),
            is_compressed,
            watchers: state.watchers.len(),
            silence: state.last_heard().elapsed(),
            relists: state.lists.saturating_sub(1),
            verifications: state.verifications,
            snapshot: state.snapshot().cloned(),
        }
    }
}
