//! Frees what the server holds for clients when memory is short. Stalled clients see to themselves.

use crate::{discovery::DiscoveryCache, read::GzipCache, transport::Connections};
use informerd_cacher::Memory;
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The time for some connections to end, before more are asked to.
const SHED_INTERVAL: Duration = Duration::from_millis(100);

/// Drops one cluster's copies of what can be made or fetched again, and fits their caches to a
/// reloaded limit.
pub(crate) async fn drop_copies(
    memory: Arc<Memory>,
    discovery: Arc<DiscoveryCache>,
    gzip_cache: Arc<GzipCache>,
) {
    let mut fitted_to = None;
    loop {
        sleep(CHECK_INTERVAL).await;
        let limit = memory.limit();
        if fitted_to.replace(limit) != Some(limit) {
            discovery.set_memory_limit(limit);
            gzip_cache.set_memory_limit(limit);
        }
        memory.forget_idle_memos();
        if memory.stays_short() {
            discovery.clear();
            gzip_cache.clear();
        }
    }
}

pub(crate) async fn shed_connections(memory: Arc<Memory>, connections: Arc<Connections>) {
    loop {
        sleep(CHECK_INTERVAL).await;
        if !memory.make_room_for_connections() {
            tracing::warn!(
                "closing some connections, since the caches need their memory; raise --memory-limit"
            );
        }
        while !memory.make_room_for_connections() {
            connections.shed_some();
            sleep(SHED_INTERVAL).await;
        }
    }
}
