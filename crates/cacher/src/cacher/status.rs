use super::Cacher;
use crate::Miss;
use informerd_store::Snapshot;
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
    pub objects: usize,
    /// Uncompressed.
    pub bytes: usize,
    pub watchers: usize,
    /// Since upstream was last known to be alive, or else since the cache began.
    pub silence: Duration,
    pub relists: u64,
}

impl Cacher {
    pub(crate) fn status(&self) -> CacheStatus {
        let problem = self.sync_error().map(|it| it.to_string());
        let state = self.state.lock();
        CacheStatus {
            name: self.id.to_string(),
            resource: self.id.resource.clone(),
            encoding: self.id.encoding,
            answers: state.servable(false).map(|(_, stale)| stale),
            problem,
            objects: state.snapshot.as_ref().map_or(0, Snapshot::len),
            bytes: state.snapshot.as_ref().map_or(0, Snapshot::size),
            watchers: state.watchers.len(),
            silence: state.last_heard().elapsed(),
            relists: state.lists.saturating_sub(1),
        }
    }
}
