//! Decides whether a read that must be current is worth a proof, or had better be forwarded.

use super::{ReadError, Selected};
use crate::consistency::Freshness;
use informerd_cacher::Miss;
use informerd_wire::options::Read;

impl Selected<'_> {
    pub(super) fn meets(&self, freshness: Freshness) -> bool {
        match freshness {
            Freshness::Live | Freshness::LiveIfFound => true,
            Freshness::Current(time) | Freshness::AfterWatch(time) => self.cached.proved >= time,
            Freshness::Offline => self.cached.stale.is_some(),
        }
    }

    /// Waits until the cache is proved to meet `freshness`, if the answer to `read` is large.
    pub(super) async fn prove(&self, read: &Read, freshness: Freshness) -> Result<(), ReadError> {
        if self.cached.stale.is_some() {
            return Err(Miss::Unproven.into());
        }
        let snapshot = &self.cached.snapshot;
        match freshness {
            Freshness::Current(time) | Freshness::AfterWatch(time)
                if self.cache.is_large(snapshot, self.namespace, read).await =>
            {
                return Ok(self.cache.prove(time).await?);
            }
            // One proof serves all the later reads of a program that has stopped watching.
            Freshness::AfterWatch(time) => self.cache.start_proving(time),
            _ => {}
        }
        Err(Miss::Unproven.into())
    }
}
