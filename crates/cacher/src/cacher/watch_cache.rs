//! Finds out whether the apiserver serves a type from its watch cache, when that first matters.
//!
//! `--watch-cache-sizes` and `--watch-cache=false` send a type's reads straight to etcd. Only the
//! watch cache sends periodic bookmarks, and only it ignores `limit` at version 0
//! (`computeListLimit` in k8s.io/apiserver `pkg/storage/cacher/cacher.go`).

use super::Cacher;
use informerd_store::Snapshot;
use informerd_wire::ResourceVersion;
use itertools::Itertools;
use std::time::Duration;
use tokio::time::timeout;

/// After this long, a read goes on as if there were a watch cache, as there nearly always is.
const READ_TIMEOUT: Duration = Duration::from_secs(1);

impl Cacher {
    /// Whether upstream would cut a list at version 0 to its `limit`.
    pub async fn obeys_limit_at_any_version(&self, snapshot: &Snapshot) -> bool {
        let _ = timeout(READ_TIMEOUT, self.find_watch_cache(snapshot)).await;
        snapshot.type_info().lacks_watch_cache()
    }

    /// Asks upstream, unless the answer is known or there are too few objects to show it.
    pub(crate) async fn find_watch_cache(&self, snapshot: &Snapshot) {
        let is_open = || snapshot.len() > 1 && snapshot.type_info().has_watch_cache().is_none();
        if is_open() {
            let _turn = self.asking_for_watch_cache.lock().await;
            if is_open() {
                self.ask_for_watch_cache(snapshot, None).await;
            }
        }
    }

    /// Asks upstream. `missed` is a revision for which a watch cache would have sent a bookmark.
    pub(crate) async fn ask_for_watch_cache(
        &self,
        snapshot: &Snapshot,
        missed: Option<ResourceVersion>,
    ) {
        let namespace = smallest_namespace(snapshot);
        let Ok((meta, count)) = self.revisions.page_of_one(namespace).await else {
            return;
        };
        // A watch cache that had reached that revision would have said so.
        let is_mute = missed.is_some() && meta.version >= missed;
        let type_info = snapshot.type_info();
        if count > 1 {
            type_info.watch_cache.set(true);
        } else if is_mute || !meta.token.is_empty() {
            tracing::debug!(resource = %self.id, "upstream has no watch cache for it");
            type_info.watch_cache.set(false);
        }
    }
}

/// The namespace with the fewest objects, of those that have several.
fn smallest_namespace(snapshot: &Snapshot) -> Option<&str> {
    let namespaces = snapshot.iter().map(|object| object.namespace());
    let (_, namespace) = namespaces
        .dedup_with_count()
        .filter(|(count, namespace)| *count > 1 && !namespace.is_empty())
        .min()?;
    Some(namespace)
}
