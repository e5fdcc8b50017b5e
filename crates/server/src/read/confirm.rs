//! Decides whether a read that must be current is worth a proof, or had better be forwarded.

use super::{ReadError, Selected};
use crate::consistency::Freshness;
use informerd_cacher::Miss;
use informerd_store::Selection;
use informerd_wire::options::{List, Read};

/// A list of fewer objects and bytes than these costs upstream no more than a proof does.
const LARGE_COUNT: usize = 100;
const LARGE_BYTES: usize = 256 << 10;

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
        match (freshness, read) {
            (Freshness::Current(time) | Freshness::AfterWatch(time), Read::List(list))
                if self.is_large(list).await? =>
            {
                return Ok(self.cache.prove(time).await?);
            }
            // One proof serves all the later reads of a program that has stopped watching.
            (Freshness::AfterWatch(time), _) => self.cache.start_proving(time),
            _ => {}
        }
        Err(Miss::Unproven.into())
    }

    async fn is_large(&self, list: &List) -> Result<bool, Miss> {
        let limit = list.limit.map_or(LARGE_COUNT, usize::from).min(LARGE_COUNT);
        let snapshot = &self.cached.snapshot;
        let query = Selection::new(snapshot.type_info(), self.namespace, &list.selectors)?;
        let first = self.cache.select_first(limit, snapshot, &query).await;
        let bytes: usize = first.iter().map(|object| object.item_length()).sum();
        Ok(first.len() >= LARGE_COUNT || bytes >= LARGE_BYTES)
    }
}
