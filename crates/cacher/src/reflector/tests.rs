//! A reflector against a scripted apiserver, on a paused clock.

use super::{Reflector, Step};
use crate::{
    CacheLimits, Miss, Resumed, WatchUpdate,
    cacher::{Phase, Remaining},
    memory::Evictable,
    sync_error::SyncError,
    testing::*,
};
use futures_util::FutureExt;
use informerd_store::Selection;
use informerd_task::{Instant, simulate_suspend};
use informerd_upstream::Error;
use informerd_wire::ResourceVersion;
use std::time::Duration;
use tokio::time::sleep;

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
async fn a_streaming_list_goes_on_as_the_watch() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    let mut watcher = subscribe(&cacher);
    server.put("b");
    server.put("b");
    server.delete("a");
    assert_eq!(
        drain(&mut watcher).await,
        "Added b@3, Modified b@4, Deleted a@5"
    );
    assert_eq!(read(&cacher, latest()).await.unwrap(), "b@4");
    assert_eq!(server.take_reads(), [Request::StreamingList]);
}

#[tokio::test(start_paused = true)]
async fn without_streaming_lists_it_pages_and_then_watches() {
    let server = Apiserver::with_pods(&[]);
    for number in 0..30 {
        server.put(&format!("p{number}"));
    }
    server.script().rejects_streaming_lists = true;
    let cacher = server.cacher().await;
    assert_eq!(cacher.status().objects, 30);
    assert_eq!(
        server.take_reads(),
        [Request::Page, Request::Page, Request::Watch { from: 31 }]
    );
}

#[tokio::test(start_paused = true)]
async fn a_streaming_list_that_is_cut_is_repeated_in_pages() {
    let server = Apiserver::with_pods(&["a", "b"]);
    server.script().cuts_streaming_lists_after = Some(1);
    let cacher = server.cacher().await;
    assert_eq!(read(&cacher, latest()).await.unwrap(), "a@2 b@3");
    assert_eq!(
        server.take_reads(),
        [
            Request::StreamingList,
            Request::Page,
            Request::Watch { from: 3 }
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_throttled_page_is_repeated_after_retry_after() {
    let server = Apiserver::with_pods(&["a"]);
    server.script().rejects_streaming_lists = true;
    server.script().throttled_pages = 1;
    let cacher = server.cacher().await;
    server.take_requests();
    sleep(2 * SECOND).await;
    assert_eq!(server.take_requests(), []);
    sleep(SECOND).await;
    assert_eq!(server.take_requests()[0], Request::Page);
    assert!(cacher.has_synced());
}

#[tokio::test(start_paused = true)]
async fn a_cut_watch_resumes_without_a_list_or_a_gap() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    let mut watcher = subscribe(&cacher);
    sleep(5 * SECOND).await;
    server.take_requests();
    server.cut_watches();
    server.put("b");
    assert_eq!(drain(&mut watcher).await, "Added b@3");
    assert_eq!(server.take_reads(), [Request::Watch { from: 2 }]);
}

#[tokio::test(start_paused = true)]
async fn an_expired_version_causes_a_relist_that_expires_watchers() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    let mut watcher = subscribe(&cacher);
    sleep(5 * SECOND).await;
    server.cut_watches();
    server.put("b");
    server.script().compacted = 3;
    assert_eq!(drain(&mut watcher).await, "expired");
    assert_eq!(read(&cacher, latest()).await.unwrap(), "a@2 b@3");
    assert_eq!(cacher.status().relists, 1);
}

#[tokio::test(start_paused = true)]
async fn attempts_back_off_until_upstream_is_back() {
    let server = Apiserver::with_pods(&["a"]);
    server.script().error = Some(status(503));
    let cacher = server.cacher().await;
    sleep(60 * SECOND).await;
    let attempts = server.take_requests().len();
    assert!((10..=26).contains(&attempts), "{attempts}");
    server.script().error = None;
    sleep(7 * SECOND).await;
    assert_eq!(read(&cacher, latest()).await.unwrap(), "a@2");
}

#[tokio::test(start_paused = true)]
async fn a_forbidden_type_is_not_cached() {
    let server = Apiserver::with_pods(&["a"]);
    server.script().error = Some(status(403));
    let cacher = server.cacher().await;
    assert_eq!(read(&cacher, latest()).await, Err(Miss::NotCached));
}

#[tokio::test(start_paused = true)]
async fn a_restore_causes_a_relist_and_expires_the_lost_versions() {
    let server = Apiserver::with_pods(&["a", "b", "c"]);
    let cacher = server.cacher().await;
    sleep(5 * SECOND).await;
    server.restore(2);
    server.cut_watches();
    run_pending().await;
    assert_eq!(read(&cacher, latest()).await.unwrap(), "a@2");
    let snapshot = cacher.snapshot().unwrap();
    let resume = |version| {
        cacher.resume(
            &snapshot,
            Selection::default(),
            ResourceVersion(version),
            false,
        )
    };
    assert!(matches!(resume(3), Ok(Resumed::Expired(_))));
    assert!(matches!(resume(2), Ok(Resumed::Watching(_))));
}

#[tokio::test(start_paused = true)]
async fn an_outage_does_not_bring_back_what_a_restore_has_undone() {
    let server = Apiserver::with_pods(&["a", "b", "c"]);
    let limits = CacheLimits {
        serve_stale: 600 * SECOND,
        ..Default::default()
    };
    let cacher = server.cacher_with(limits).await;
    sleep(5 * SECOND).await;
    server.restore(2);
    server.script().rejects_streaming_lists = true;
    server.script().throttled_pages = 1;
    server.cut_watches();
    run_pending().await;
    server.script().error = Some(Error::Connect("refused".into()));
    sleep(30 * SECOND).await;
    assert_eq!(read(&cacher, latest()).await, Err(Miss::Stale));
}

#[tokio::test(start_paused = true)]
async fn a_silent_upstream_ends_reads_and_watches_after_max_staleness() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    let mut watcher = subscribe(&cacher);
    server.script().silent_since = Some(Instant::now());
    sleep(8 * SECOND).await;
    assert!(read(&cacher, latest()).await.is_ok());
    assert_eq!(drain(&mut watcher).await, "");
    sleep(3 * SECOND).await;
    assert_eq!(read(&cacher, latest()).await, Err(Miss::Stale));
    assert_eq!(drain(&mut watcher).await, "closed");
}

#[tokio::test(start_paused = true)]
async fn serve_stale_covers_an_outage_for_a_limited_time() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server
        .cacher_with(CacheLimits {
            serve_stale: 60 * SECOND,
            ..Default::default()
        })
        .await;
    server.script().error = Some(Error::Connect("refused".into()));
    server.cut_watches();
    sleep(30 * SECOND).await;
    let age = cacher.read(&latest()).await.unwrap().stale;
    assert_eq!(age.map(|age| age.as_secs()), Some(30));
    sleep(31 * SECOND).await;
    assert_eq!(read(&cacher, latest()).await, Err(Miss::Stale));
}

#[tokio::test(start_paused = true)]
async fn a_quiet_type_without_bookmarks_outlasts_a_compaction_without_a_relist() {
    let server = Apiserver::with_pods(&["a"]);
    server.script().rejects_streaming_lists = true;
    server.script().omits_bookmarks = true;
    let cacher = server.cacher().await;
    let mut watcher = subscribe(&cacher);
    sleep(10 * SECOND).await;
    server.script().revision = 50;
    server.script().compacted = 40;
    sleep(160 * SECOND).await;
    assert_eq!(cacher.snapshot().unwrap().version(), ResourceVersion(50));
    server.put("b");
    assert_eq!(drain(&mut watcher).await, "Added b@51");
    assert_eq!(cacher.status().relists, 0);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_was_lost_before_such_a_compaction_expires_the_watchers() {
    let server = Apiserver::with_pods(&["a"]);
    server.script().rejects_streaming_lists = true;
    server.script().omits_bookmarks = true;
    let cacher = server.cacher().await;
    sleep(10 * SECOND).await;
    server.script().lost = vec![3];
    server.put("lost");
    server.script().revision = 50;
    server.script().compacted = 40;
    // A watcher would cause proofs, and one of those would find the loss first.
    let before = cacher.snapshot().unwrap();
    sleep(160 * SECOND).await;
    let mut watcher = cacher.subscribe(&before, Selection::default(), false);
    assert_eq!(drain(&mut watcher).await, "expired");
    assert_eq!(read(&cacher, latest()).await.unwrap(), "a@2 lost@3");
}

#[tokio::test(start_paused = true)]
async fn a_read_waits_for_a_small_list_but_at_most_two_seconds() {
    for (page_time, expected) in [(1, Ok("a@2".into())), (3, Err(Miss::Syncing))] {
        let server = Apiserver::with_pods(&["a"]);
        server.script().rejects_streaming_lists = true;
        server.script().page_time = page_time * SECOND;
        let (cacher, began) = (server.cacher().await, Instant::now());
        assert_eq!(read(&cacher, latest()).await, expected);
        assert!(began.elapsed() <= 2 * SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_or_remote_type_is_listed_in_pages_and_no_read_waits_for_it() {
    for (objects, is_remote) in [(501, false), (30, true)] {
        let server = Apiserver::with_pods(&[]);
        for number in 0..objects {
            server.put(&format!("p{number}"));
        }
        server.script().is_remote = is_remote;
        server.script().page_time = SECOND / 4;
        let cacher = server.cacher().await;
        let began = Instant::now();
        assert_eq!(read(&cacher, latest()).await, Err(Miss::Syncing));
        assert_eq!(began.elapsed(), Duration::ZERO);
        sleep(SECOND).await;
        assert_eq!(cacher.status().objects, objects);
        let streams = usize::from(!is_remote);
        assert_eq!(server.take_reads()[streams..][..2], [Request::Page; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_sleep_of_the_machine_counts_as_silence() {
    const NIGHT: Duration = Duration::from_secs(8 * 3600);
    for (serve_stale, expected) in [
        (Duration::ZERO, Err(Miss::Stale)),
        (NIGHT / 8, Err(Miss::Stale)),
        (NIGHT * 3, Ok(Some(NIGHT.as_secs()))),
    ] {
        let server = Apiserver::with_pods(&["a"]);
        let limits = CacheLimits {
            serve_stale,
            ..Default::default()
        };
        let cacher = server.cacher_with(limits).await;
        server.script().silent_since = Some(Instant::now());
        simulate_suspend(NIGHT);
        let age = cacher.read(&latest()).await.map(|read| read.stale);
        assert_eq!(age.map(|age| age.map(|it| it.as_secs())), expected);
        assert!(cacher.saveable().unwrap().contents.current_at.elapsed() >= NIGHT);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_sleep_the_next_hit_waits_for_a_proof_and_gets_it_soon() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    read(&cacher, latest()).await.unwrap();
    sleep(2 * SECOND).await;
    server.script().late_before = Some(tokio::time::Instant::now());
    server.put("b");
    simulate_suspend(60 * SECOND);
    assert_eq!(read(&cacher, latest()).await, Err(Miss::Stale));
    sleep(5 * SECOND).await;
    assert_eq!(read(&cacher, latest()).await.unwrap(), "a@2 b@3");
}

#[tokio::test(start_paused = true)]
async fn a_move_to_an_apiserver_with_other_answers_causes_a_relist() {
    for (patch, new_default, relists) in [(0, false, 0), (1, false, 1), (0, true, 1)] {
        let server = Apiserver::with_pods(&["a"]);
        let cacher = server.cacher().await;
        sleep(5 * SECOND).await;
        server.script().patch = patch;
        server.script().new_default = new_default;
        server.cut_watches();
        run_pending().await;
        assert_eq!(cacher.status().relists, relists);
        assert_eq!(cacher.verify().await, Ok(None));
    }
}

#[tokio::test(start_paused = true)]
async fn a_move_soon_after_another_is_checked_within_ten_seconds() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    for new_default in [false, true] {
        sleep(2 * SECOND).await;
        server.script().new_default = new_default;
        server.cut_watches();
    }
    sleep(9 * SECOND).await;
    assert_eq!(cacher.status().relists, 1);
}

#[tokio::test(start_paused = true)]
async fn a_planned_renewal_takes_two_more_small_requests_and_notices_a_move() {
    let server = Apiserver::with_pods(&["a", "b", "c"]);
    let cacher = server.cacher().await;
    server.take_requests();
    let mut requests = Vec::new();
    while requests.is_empty() {
        sleep(60 * SECOND).await;
        requests = server.take_requests();
    }
    let watch = Request::Watch { from: 4 };
    assert_eq!(
        requests,
        [Request::Probe, watch, Request::Version, Request::Named]
    );
    server.script().new_default = true;
    sleep(3600 * SECOND).await;
    assert_eq!(cacher.status().relists, 1);
}

#[tokio::test(start_paused = true)]
async fn an_error_event_that_comes_again_causes_a_relist() {
    for (code, expected) in [(500, Ok("a@2 b@3".into())), (429, Err(Miss::Stale))] {
        let server = Apiserver::with_pods(&["a"]);
        let cacher = server.cacher().await;
        server.script().unreadable = Some((3, code));
        server.put("b");
        sleep(40 * SECOND).await;
        assert_eq!(read(&cacher, latest()).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn dropped_objects_are_blamed_on_memory_only_after_an_eviction() {
    let server = Apiserver::with_pods(&["a"]);
    for (is_evicted, expected) in [(false, None), (true, Some(SyncError::TooLarge))] {
        let (cacher, collection) = (
            synced(context(Default::default()), true),
            server.collection(),
        );
        match is_evicted {
            true => cacher.evict(),
            false => cacher.abandon(Phase::Listing {
                remaining: Remaining::Few,
            }),
        }
        let error = cacher.apply(ResourceVersion(2), None).unwrap_err();
        let mut reflector = Reflector::new(&cacher, &collection);
        let next = reflector.recover(error, Step::List).await;
        assert!(matches!(next, Step::List));
        assert_eq!(cacher.sync_error(), expected);
    }
}
