use super::Cacher;
use crate::Miss;
use informerd_store::Snapshot;
use informerd_wire::{Encoding, GroupVersionResource};
use std::time::Duration;
use tokio::time::Instant;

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
    /// Since the cache was last proved current, or else since it began.
    pub lag: Duration,
    /// Only such a cache is proved current again and again.
    pub is_being_read: bool,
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
            answers: match state.servable(false) {
                // An idle cache is proved current when it is next read.
                Err(Miss::Unproven) => Ok(None),
                servable => servable.map(|(_, stale)| stale),
            },
            lag: state.lag.proved().sent.elapsed(),
            is_being_read: state.lag.read_since(Instant::now()).is_some(),
            problem,
            objects: state.snapshot.as_ref().map_or(0, Snapshot::len),
            bytes: state.snapshot.as_ref().map_or(0, Snapshot::size),
            watchers: state.watchers.len(),
            silence: state.last_heard().elapsed(),
            relists: state.lists.saturating_sub(1),
        }
    }
}
