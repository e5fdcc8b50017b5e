//! A reflector against a scripted apiserver, on a paused clock.

use super::{Reflector, outliving_panics};
use crate::{WatchUpdate, sync_error::SyncError, testing::*};
use futures_util::FutureExt;
use tokio::time::Instant;

#[tokio::test(start_paused = true)]
async fn a_cacher_and_its_watchers_end_with_its_reflector() {
    let cacher = synced(context(Default::default()), true);
    let mut watcher = subscribe(&cacher);
    assert!(watcher.next().now_or_never().is_none());

    let collection = Apiserver::silent().collection();
    let mut running = Box::pin(Reflector::new(&cacher, &collection).run());
    assert_eq!(
        (running.as_mut().now_or_never(), cacher.sync_error()),
        (None, None)
    );
    drop(running);
    assert!(matches!(cacher.sync_error(), Some(SyncError::Upstream(_))));
    assert!(matches!(
        watcher.next().now_or_never(),
        Some(WatchUpdate::Closed)
    ));
}

#[tokio::test(start_paused = true)]
async fn a_reflector_begins_again_a_minute_after_a_panic() {
    let started = Instant::now();
    let mut runs = 1..;
    outliving_panics(|| {
        let run = runs.next();
        async move { assert_eq!(run, Some(3)) }
    })
    .await;
    assert_eq!(started.elapsed(), 120 * SECOND);
}
