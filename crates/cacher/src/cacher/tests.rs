//! Reads, barriers and watchers of a cacher, on a paused clock.

use super::Edit;
use crate::testing::*;
use futures_util::FutureExt;
use informerd_store::Query;
use informerd_wire::ResourceVersion;

#[tokio::test(start_paused = true)]
async fn a_watcher_that_is_behind_lets_other_tasks_run_and_one_that_is_woken_does_not() {
    let cacher = synced(context(Default::default()), true);
    let mut watcher = subscribe(&cacher);
    let write = |version| {
        let edit = Some(Edit::Put(pod_object("web", version)));
        cacher.apply(ResourceVersion(version), edit).unwrap();
    };
    (2..100).for_each(write);
    assert!(yields(watcher.next()).await && yields(watcher.next()).await);
    assert!(watcher.next().now_or_never().is_none());
    write(100);
    assert!(!yields(watcher.next()).await);
}

#[tokio::test(start_paused = true)]
async fn only_a_long_scan_lets_other_tasks_run() {
    for (objects, is_long) in [(5000, true), (100, false)] {
        let cacher = synced(context(Default::default()), true);
        for version in 2..objects {
            let edit = Some(Edit::Put(pod_object(&format!("p{version}"), version)));
            cacher.apply(ResourceVersion(version), edit).unwrap();
        }
        let snapshot = cacher.snapshot().unwrap();
        assert_eq!(
            yields(cacher.select(&snapshot, &Query::default())).await,
            is_long
        );
    }
}
