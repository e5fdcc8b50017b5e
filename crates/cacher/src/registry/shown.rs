//! What this instance has shown of each type, in a write or from a cache. A cache that begins from a
//! file must not answer from before that, not even as stale.

use crate::{
    CacheId, Cacher, KeyFilter,
    cacher::{ClearedBy, WriteBarrier},
};
use foldhash::HashMap;
use informerd_task::Instant;
use informerd_wire::{GroupVersionResource, ResourceVersion};
use parking_lot::Mutex;
use std::sync::Arc;

/// Clients choose the namespaces. Beyond this many of one type, another counts as all of them.
const MAX_NAMESPACES: usize = 256;

/// The key is a type's plural. This is used under the lock of the running cachers,
/// so that no cache starts or stops
/// between a write's entry here and its barrier.
#[derive(Default)]
pub(super) struct Shown(Mutex<HashMap<String, OfType>>);

#[derive(Default)]
struct OfType {
    /// The time of the last write in each namespace.
    writes: HashMap<Option<String>, Instant>,
    dropped: HashMap<CacheId, Dropped>,
}

#[derive(Default)]
struct Dropped {
    version: ResourceVersion,
    /// That version has every write before this time.
    has_writes_before: Option<Instant>,
}

impl Shown {
    pub(super) fn note_write(&self, resource: &GroupVersionResource, namespace: Option<&str>) {
        let mut types = self.0.lock();
        let writes = &mut types.entry(resource.plural.clone()).or_default().writes;
        let namespace = namespace.map(str::to_owned);
        let has_room = writes.len() < MAX_NAMESPACES || writes.contains_key(&namespace);
        writes.insert(namespace.filter(|_| has_room), Instant::now());
    }

    pub(super) fn note_dropped(&self, id: &CacheId, version: ResourceVersion, has_writes: bool) {
        let mut types = self.0.lock();
        let dropped = &mut types.entry(id.resource.plural.clone()).or_default().dropped;
        let has_room = dropped.len() < MAX_NAMESPACES || dropped.contains_key(id);
        let entry = dropped.entry(CacheId {
            namespace: id.namespace.clone().filter(|_| has_room),
            ..id.clone()
        });
        let entry = entry.or_default();
        entry.version = entry.version.max(version);
        if has_writes && has_room {
            entry.has_writes_before = Some(Instant::now());
        }
    }

    /// The barriers for a new cache, beside the `running` ones of its plural.
    pub(super) fn barriers(&self, id: &CacheId, running: &[Arc<Cacher>]) -> Vec<WriteBarrier> {
        let (types, nothing) = (self.0.lock(), OfType::default());
        let OfType { writes, dropped } = types.get(&id.resource.plural).unwrap_or(&nothing);
        let running = running
            .iter()
            .filter_map(|it| Some((&it.id, it.shown_version()?)));
        let versions = running
            .chain(dropped.iter().map(|(id, it)| (id, it.version)))
            .filter(|(other, _)| {
                other.resource.shares_storage(&id.resource)
                    && (other.encoding, other.private_to) == (id.encoding, id.private_to)
            })
            .map(|(other, version)| (&other.namespace, ClearedBy::Version(version)));
        let held_before = dropped.get(id).and_then(|it| it.has_writes_before);
        let writes = writes
            .iter()
            .filter(|(_, at)| held_before.is_none_or(|before| **at >= before))
            .map(|(namespace, _)| (namespace, ClearedBy::Unknown));
        let within = |namespace: &Option<String>| KeyFilter {
            namespace: namespace.clone(),
            name: None,
        };
        versions
            .chain(writes)
            .map(|(namespace, cleared_by)| WriteBarrier {
                key_filter: within(namespace),
                cleared_by,
            })
            .filter(|barrier| barrier.key_filter.overlaps(&within(&id.namespace)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{SECOND, cache_id};
    use tokio::time::advance;

    #[tokio::test(start_paused = true)]
    async fn a_file_is_held_back_only_by_what_it_may_lack() {
        let shown = Shown::default();
        let id = |namespace: Option<&str>| CacheId {
            namespace: namespace.map(str::to_owned),
            ..cache_id()
        };
        let barriers = |namespace| {
            let barriers = shown.barriers(&id(namespace), &[]).into_iter();
            Vec::from_iter(barriers.map(|it| it.cleared_by))
        };
        let version = |number| ClearedBy::Version(ResourceVersion(number));
        for namespace in ["a", "b"] {
            shown.note_write(&cache_id().resource, Some(namespace));
        }
        advance(SECOND).await;
        shown.note_dropped(&id(Some("a")), ResourceVersion(5), true);
        shown.note_dropped(&id(Some("b")), ResourceVersion(9), false);
        assert_eq!(barriers(Some("a")), [version(5)]);
        assert_eq!(barriers(Some("b")), [version(9), ClearedBy::Unknown]);
        assert_eq!(barriers(Some("c")), []);
        assert_eq!(barriers(None).len(), 4);

        shown.note_write(&cache_id().resource, Some("a"));
        assert_eq!(barriers(Some("a")), [version(5), ClearedBy::Unknown]);
    }
}
