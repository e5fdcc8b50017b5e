//! Proofs of freshness against a scripted apiserver, on a paused clock.

use crate::{CacheLimits, Cacher, Miss, ReadOptions, WaitPolicy, testing::*};
use futures_util::future::try_join_all;
use std::sync::Arc;
use tokio::time::{Instant, sleep};

/// Reads once a second while another type is written. Returns the reads' outcomes.
async fn poll(
    server: &Apiserver,
    cacher: &Arc<Cacher>,
    seconds: usize,
) -> Vec<Result<String, Miss>> {
    let mut outcomes = Vec::new();
    for _ in 0..seconds {
        server.script().revision += 1;
        outcomes.push(read(cacher, latest()).await);
        sleep(SECOND).await;
    }
    outcomes
}

#[tokio::test(start_paused = true)]
async fn a_quiet_type_in_a_busy_cluster_stays_a_hit_for_six_requests_a_minute() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    server.take_requests();
    assert!(poll(&server, &cacher, 600).await.iter().all(Result::is_ok));
    let requests = server.take_requests();
    assert!((50..=60).contains(&requests.len()), "{requests:?}");
    let is_small = |it: &Request| matches!(it, Request::Probe | Request::Watch { .. });
    assert!(requests.iter().all(is_small), "{requests:?}");
}

#[tokio::test(start_paused = true)]
async fn so_does_a_type_without_bookmarks_and_one_with_the_lowest_bound() {
    for (has_bookmarks, max_staleness) in [(false, 10 * SECOND), (true, SECOND)] {
        let server = Apiserver::with_pods(&["a"]);
        server.script().rejects_streaming_lists = !has_bookmarks;
        server.script().omits_bookmarks = !has_bookmarks;
        let limits = CacheLimits {
            max_staleness,
            ..CacheLimits::default()
        };
        let cacher = server.cacher_with(limits).await;
        assert!(poll(&server, &cacher, 100).await.iter().all(Result::is_ok));
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_type_needs_no_second_watch() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    server.take_requests();
    for _ in 0..650 {
        server.script().revision += 1;
        server.put("a");
        sleep(SECOND / 10).await;
        read(&cacher, latest()).await.unwrap();
    }
    assert_eq!(server.take_requests(), [Request::Probe; 3]);
}

#[tokio::test(start_paused = true)]
async fn an_idle_cache_costs_nothing_and_its_next_read_is_a_hit() {
    for (objects, wait_policy, limit) in [
        (1, WaitPolicy::Short, SECOND / 10),
        (2000, WaitPolicy::Usual, 2 * SECOND),
    ] {
        let server = Apiserver::with_pods(&[]);
        for number in 0..objects {
            server.put(&format!("p{number}"));
        }
        let cacher = server.cacher().await;
        server.take_requests();
        sleep(610 * SECOND).await;
        server.script().revision += 1;
        assert_eq!(server.take_requests(), []);
        assert_eq!(cacher.status().answers, Ok(None));

        let started = Instant::now();
        read(
            &cacher,
            ReadOptions {
                wait_policy,
                ..latest()
            },
        )
        .await
        .unwrap();
        assert!(started.elapsed() < limit && cacher.status().lag < limit);
    }
}

#[tokio::test(start_paused = true)]
async fn nor_does_its_registry_send_anything_for_longer_than_the_bound() {
    let server = Apiserver::with_pods(&["a"]);
    let _registry = server.registry(warm_pods()).await;
    sleep(5 * SECOND).await;
    assert_eq!(server.take_reads(), [Request::StreamingList]);
    server.put("unread");
    server.script().revision += 1;
    sleep(CacheLimits::default().max_lag() * 3 / 2).await;
    assert_eq!(server.take_requests(), []);
}

#[tokio::test(start_paused = true)]
async fn an_idle_cache_that_has_fallen_behind_gives_no_old_answer() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    server.script().holds_events = true;
    server.put("b");
    sleep(60 * SECOND).await;
    assert_eq!(read(&cacher, latest()).await, Err(Miss::Stale));
}

#[tokio::test(start_paused = true)]
async fn reads_and_watches_end_within_thirty_seconds_when_no_watch_brings_events() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    let mut watcher = subscribe(&cacher);
    server.script().holds_events = true;
    server.put("b");
    let outcomes = poll(&server, &cacher, 100).await;
    assert!(
        outcomes[30..]
            .iter()
            .all(|outcome| *outcome == Err(Miss::Stale))
    );
    assert_eq!(drain(&mut watcher).await, "closed");

    server.script().holds_events = false;
    assert!(
        poll(&server, &cacher, 15).await[14]
            .as_ref()
            .is_ok_and(|pods| pods.contains("b@"))
    );
}

#[tokio::test(start_paused = true)]
async fn serve_stale_marks_the_answers_of_a_late_watch() {
    let server = Apiserver::with_pods(&["a"]);
    let limits = CacheLimits {
        serve_stale: 600 * SECOND,
        ..CacheLimits::default()
    };
    let cacher = server.cacher_with(limits).await;
    server.script().holds_events = true;
    server.put("b");
    poll(&server, &cacher, 45).await;
    let age = async || {
        cacher
            .read(&latest())
            .await
            .unwrap()
            .stale
            .unwrap()
            .as_secs()
    };
    assert_eq!(age().await, 45);
    // An idle time doesn't make the answer any younger.
    sleep(300 * SECOND).await;
    assert!(age().await >= 345);
}

#[tokio::test(start_paused = true)]
async fn one_late_watch_is_replaced_before_the_bound() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    let mut watcher = subscribe(&cacher);
    server.script().late_before = Some(Instant::now());
    server.put("b");
    let outcomes = poll(&server, &cacher, 60).await;
    assert!(outcomes.iter().all(Result::is_ok));
    assert_eq!(outcomes[25].as_deref(), Ok("a@2 b@3"));
    assert_eq!(drain(&mut watcher).await, "Added b@3");
}

#[tokio::test(start_paused = true)]
async fn a_backlog_ends_the_hits_though_events_keep_coming() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    server.script().event_time = SECOND;
    for _ in 0..100 {
        server.put("a");
    }
    let outcomes = poll(&server, &cacher, 120).await;
    assert!(
        outcomes[30..99]
            .iter()
            .all(|outcome| *outcome == Err(Miss::Stale))
    );
    assert_eq!(outcomes[119].as_deref(), Ok("a@102"));
}

#[tokio::test(start_paused = true)]
async fn the_first_hit_after_a_long_list_has_what_changed_during_the_list() {
    let server = Apiserver::with_pods(&[]);
    for number in 0..50 {
        server.put(&format!("p{number}"));
    }
    server.script().event_time = SECOND / 10;
    let cacher = server.cacher().await;
    sleep(2 * SECOND).await;
    let last = (0..10).map(|_| server.put("p0")).max().unwrap();
    while !cacher.is_warm() {
        assert_eq!(cacher.status().answers, Err(Miss::Syncing));
        sleep(SECOND / 100).await;
    }
    assert_eq!(cacher.snapshot().unwrap().version().0, last);
}

/// A cache that is too large to be proved by a list.
async fn large(server: &Apiserver) -> Arc<Cacher> {
    for number in 0..2000 {
        server.put(&format!("p{number}"));
    }
    let cacher = server.cacher().await;
    read(&cacher, latest()).await.unwrap();
    sleep(5 * SECOND).await;
    server.take_requests();
    cacher
}

#[tokio::test(start_paused = true)]
async fn a_probe_is_all_that_a_wanted_proof_takes_in_a_quiet_cluster() {
    let server = Apiserver::with_pods(&[]);
    let cacher = large(&server).await;
    cacher.prove(informerd_task::Instant::now()).await.unwrap();
    assert_eq!(server.take_requests(), [Request::Probe]);
}

#[tokio::test(start_paused = true)]
async fn reads_that_want_a_proof_share_one_second_watch() {
    let server = Apiserver::with_pods(&[]);
    let cacher = large(&server).await;
    server.script().revision += 1;
    let now = informerd_task::Instant::now();
    try_join_all((0..50).map(|_| cacher.prove(now)))
        .await
        .unwrap();
    assert!(cacher.read(&latest()).await.unwrap().proved >= now);
    let mut requests = server.take_requests();
    requests.retain(|request| *request != Request::Probe);
    assert_eq!(requests.len(), 1, "{requests:?}");
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_lacks_a_change_is_not_proved_and_the_read_waits_three_seconds() {
    let server = Apiserver::with_pods(&[]);
    let cacher = large(&server).await;
    server.script().holds_events = true;
    server.put("late");
    let now = informerd_task::Instant::now();
    assert_eq!(cacher.prove(now).await, Err(Miss::Unproven));
    assert_eq!(now.elapsed(), 3 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_type_without_a_watch_cache_stays_a_hit_and_keeps_its_watchers() {
    for names in [&[][..], &["a"], &["a", "b"]] {
        let server = Apiserver::with_pods(names);
        server.script().lacks_watch_cache = true;
        let cacher = server.cacher().await;
        let mut watcher = subscribe(&cacher);
        assert!(poll(&server, &cacher, 600).await.iter().all(Result::is_ok));
        assert_eq!(drain(&mut watcher).await, "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_proof_in_a_cluster_that_has_not_moved_takes_only_the_probe() {
    let server = Apiserver::with_pods(&[]);
    let cacher = large(&server).await;
    server.write_another_type();
    cacher.prove(informerd_task::Instant::now()).await.unwrap();
    sleep(5 * SECOND).await;
    server.take_requests();
    cacher.prove(informerd_task::Instant::now()).await.unwrap();
    assert_eq!(server.take_requests(), [Request::Probe]);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_came_and_went_before_a_proof_by_list_is_never_shown() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    sleep(40 * SECOND).await;
    server.script().holds_events = true;
    server.put("x");
    let deleted = server.delete("x");
    assert_eq!(read(&cacher, latest()).await.as_deref(), Ok("a@2"));

    server.script().lost = vec![deleted];
    server.script().holds_events = false;
    run_pending().await;
    assert_eq!(cacher.snapshot().unwrap().len(), 2);
    let options = ReadOptions {
        wait_policy: WaitPolicy::Short,
        ..latest()
    };
    assert_eq!(read(&cacher, options).await, Err(Miss::Stale));
}

#[tokio::test(start_paused = true)]
async fn a_watcher_does_not_shorten_the_time_for_stale_answers() {
    let server = Apiserver::with_pods(&["a"]);
    server.script().reports_no_progress = true;
    let limits = CacheLimits {
        serve_stale: 300 * SECOND,
        ..CacheLimits::default()
    };
    let cacher = server.cacher_with(limits).await;
    let _watcher = subscribe(&cacher);
    server.write_another_type();
    sleep(140 * SECOND).await;
    server.script().silent_since = Some(informerd_task::Instant::now());
    sleep(290 * SECOND).await;
    assert_eq!(cacher.status().answers, Ok(Some(290 * SECOND)));
}
