//! Proves a watched cache by the bookmarks that its watch gets anyway.
//!
//! All types in one etcd count by the same revision. So one probe a minute serves every cache of the
//! cluster, and each is proved when its next event or bookmark passes that revision.

use crate::Cacher;
use informerd_task::Instant;
use std::sync::Arc;
use tokio::time::sleep;

/// How many probes are sent within the bound on a watch's lag.
const ROUNDS: u32 = 5;

pub(super) async fn run(cacher: &Arc<Cacher>) {
    let interval = cacher.context.limits().max_watch_lag() / ROUNDS;
    let started = cacher.context.started;
    loop {
        // All caches wake at the same times, and the first of them sends the probe.
        let round = started + interval * (started.elapsed().div_duration_f64(interval) as u32 + 1);
        sleep(round - Instant::now()).await;
        match cacher.lag_for_watchers() {
            // A cache that reads keep proved needs no more.
            Some(lag) if lag < interval / 2 => {}
            Some(lag) if lag < interval * ROUNDS / 2 => _ = cacher.share_probe(round).await,
            // A quiet type's bookmarks stand still unless etcd reports progress, by default every
            // ten minutes. A probe of the type itself moves the next one on.
            Some(_) => _ = cacher.revision().await,
            None => {}
        }
    }
}
