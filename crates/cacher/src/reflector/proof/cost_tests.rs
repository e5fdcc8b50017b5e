//! What proofs cost upstream for each kind of demand, on a paused clock.

use crate::{CacheContext, CacheLimits, Cacher, Miss, ReadOptions, start_cacher, testing::*};
use informerd_wire::options::Read;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

const MINUTE: Duration = Duration::from_secs(60);

/// Writes another type each second, as a cluster's leases do.
fn keep_busy(server: &Apiserver) -> AbortOnDropHandle<()> {
    let server = server.clone();
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            sleep(SECOND).await;
            server.write_another_type();
        }
    }))
}

fn with_pods(count: usize) -> Apiserver {
    let names = Vec::from_iter((0..count).map(|number| format!("p{number}")));
    Apiserver::with_pods(&Vec::from_iter(names.iter().map(String::as_str)))
}

async fn start(server: &Apiserver, context: &Arc<CacheContext>) -> Arc<Cacher> {
    let options = Arc::default();
    let cacher = start_cacher(server.clone(), cache_id(), true, options, context.clone());
    run_pending().await;
    cacher
}

fn options(request: &Read) -> ReadOptions<'_> {
    let mut options = ReadOptions {
        request: Some(request),
        ..latest()
    };
    options.key_filter.namespace = Some("shop".into());
    if let Read::Get(_) = request {
        options.wait_policy = crate::WaitPolicy::Short;
    }
    options
}

#[tokio::test(start_paused = true)]
async fn fifty_five_watched_types_cost_a_few_requests_a_minute() {
    // The hour includes the renewal of each watch.
    for (reports_no_progress, most) in [(false, 7), (true, 27)] {
        let context = context(CacheLimits::default());
        let (mut servers, mut watched) = (Vec::new(), Vec::new());
        for _ in 0..55 {
            let server = Apiserver::with_pods(&["a"]);
            server.script().reports_no_progress = reports_no_progress;
            let cacher = start(&server, &context).await;
            watched.push((subscribe(&cacher), cacher));
            server.take_requests();
            servers.push(server);
        }
        for _ in 0..360 {
            servers.iter().for_each(Apiserver::write_another_type);
            sleep(10 * SECOND).await;
            assert!(watched.iter().all(|it| it.1.status().lag < 270 * SECOND));
        }
        let requests: usize = servers.iter().map(|it| it.take_requests().len()).sum();
        assert!(requests <= most * 60, "{requests} in an hour");
        assert_eq!(drain(&mut watched[0].0).await, "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_watched_type_without_bookmarks_is_proved_by_the_ends_of_its_watches() {
    let server = Apiserver::with_pods(&["a", "b"]);
    server.script().lacks_watch_cache = true;
    let (cacher, _busy) = (server.cacher().await, keep_busy(&server));
    cacher.find_watch_cache(&cacher.snapshot().unwrap()).await;
    server.cut_watches();
    let _watcher = subscribe(&cacher);
    // Such a watch lasts between 120 and 150 s.
    sleep(155 * SECOND).await;
    assert!(cacher.status().lag <= 40 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_late_watch_is_replaced_within_the_bound_for_watchers() {
    let server = Apiserver::with_pods(&["a"]);
    let (cacher, _busy) = (server.cacher().await, keep_busy(&server));
    let mut watcher = subscribe(&cacher);
    server.script().late_before = Some(Instant::now());
    let version = server.put("b");
    sleep(CacheLimits::default().max_watch_lag()).await;
    assert_eq!(drain(&mut watcher).await, format!("Added b@{version}"));
}

#[tokio::test(start_paused = true)]
async fn watchers_leave_a_backlog_at_their_bound_and_do_not_resume_on_it() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    let mut watcher = subscribe(&cacher);
    server.script().event_time = 30 * SECOND;
    (0..100).for_each(|_| _ = server.put("a"));
    sleep(CacheLimits::default().max_watch_lag() - 10 * SECOND).await;
    assert!(!drain(&mut watcher).await.ends_with("closed"));
    sleep(10 * SECOND).await;
    assert!(drain(&mut watcher).await.ends_with("closed"));
    drop(watcher);
    for _ in 0..10 {
        sleep(MINUTE).await;
        let resumes = ReadOptions {
            at: None,
            ..latest()
        };
        assert_eq!(read(&cacher, resumes).await, Err(Miss::Stale));
    }
}

#[tokio::test(start_paused = true)]
async fn the_probe_of_another_etcd_proves_nothing_and_holds_nothing_up() {
    let context = context(CacheLimits::default());
    let (low, high) = (Apiserver::with_pods(&["a"]), Apiserver::with_pods(&["a"]));
    high.script().revision = 100_000;
    let cachers = [start(&low, &context).await, start(&high, &context).await];
    let _busy = [&low, &high].map(keep_busy);
    let _watchers = cachers.each_ref().map(subscribe);
    for _ in 0..60 {
        sleep(10 * SECOND).await;
        assert!(cachers.iter().all(|it| it.status().lag < 270 * SECOND));
    }
    high.script().holds_events = true;
    high.put("late");
    sleep(CacheLimits::default().max_watch_lag() + SECOND).await;
    let answers = cachers.each_ref().map(|it| it.status().answers);
    assert_eq!(answers, [Ok(None), Err(Miss::Stale)]);
}

/// Reads in bursts for less time than a watch lasts. Returns the reads, the hits, and the requests
/// at upstream, where each miss is one.
async fn poll(objects: usize, path: &str, period: u32, burst: usize) -> [usize; 3] {
    let (server, request) = (with_pods(objects), request(path));
    let (cacher, _busy) = (server.cacher().await, keep_busy(&server));
    let _stop = cacher.stop_on_drop();
    sleep(MINUTE).await;
    server.take_requests();
    let (mut reads, mut hits, started) = (0, 0, Instant::now());
    for round in 1..=600 / period {
        for _ in 0..burst {
            reads += 1;
            if read(&cacher, options(&request)).await.is_ok() {
                hits += 1;
                assert!(cacher.status().lag <= 30 * SECOND);
            }
        }
        tokio::time::sleep_until(started + round * period * SECOND).await;
    }
    [reads, hits, server.take_requests().len() + reads - hits]
}

#[tokio::test(start_paused = true)]
async fn a_poller_of_a_small_cache_gets_only_hits_and_costs_no_more_than_its_reads() {
    for period in [3, 17, 25, 31, 60] {
        for burst in [1, 2, 5, 30] {
            let [reads, hits, requests] = poll(3, "pods", period, burst).await;
            assert_eq!(hits, reads, "{burst} every {period} s");
            assert!(requests <= reads, "{requests} for {burst} every {period} s");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn nor_do_small_reads_of_a_large_cache_beyond_the_proofs_that_show_their_pace() {
    for period in [3, 60] {
        for burst in [4, 7, 30] {
            let [reads, hits, requests] = poll(2000, "pods/p1", period, burst).await;
            assert!(
                requests <= reads + 4,
                "{requests} for {burst} every {period} s"
            );
            if period == 3 || burst == 30 {
                assert!(
                    hits >= reads * 9 / 10,
                    "{hits} for {burst} every {period} s"
                );
            }
        }
    }
    assert_eq!(poll(2000, "pods/p1", 60, 1).await, [10, 0, 10]);
}

#[tokio::test(start_paused = true)]
async fn a_large_list_once_a_minute_is_a_hit() {
    assert_eq!(poll(500, "pods", 60, 1).await, [10, 10, 10]);
    // Beyond one page, a quiet type takes a probe and a short watch.
    assert_eq!(poll(2000, "pods", 60, 1).await, [10, 10, 20]);
}

#[tokio::test(start_paused = true)]
async fn a_busy_large_type_takes_only_the_probe() {
    let (server, request) = (with_pods(2000), request("pods"));
    let cacher = server.cacher().await;
    let writer = server.clone();
    let _writes = AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            writer.put("p1");
            writer.write_another_type();
            sleep(SECOND * 7 / 10).await;
        }
    }));
    sleep(5 * SECOND).await;
    server.take_requests();
    for _ in 0..3 {
        sleep(MINUTE).await;
        read(&cacher, options(&request)).await.unwrap();
    }
    assert_eq!(server.take_requests(), [Request::Probe; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_forbidden_cache_backs_off_to_minutes_and_a_new_one_does_not() {
    let server = Apiserver::with_pods(&["a"]);
    server.script().error = Some(status(403));
    let cacher = server.cacher().await;
    sleep(10 * MINUTE).await;
    server.take_requests();
    sleep(30 * MINUTE).await;
    assert!((6..=8).contains(&server.take_requests().len()));
    server.script().error = None;
    sleep(5 * MINUTE).await;
    assert_eq!(read(&cacher, latest()).await.as_deref(), Ok("a@2"));

    server.script().error = Some(status(403));
    server.cut_watches();
    sleep(4 * SECOND).await;
    assert_eq!(read(&cacher, latest()).await, Err(Miss::Stale));
    server.script().error = None;
    sleep(5 * SECOND).await;
    assert_eq!(read(&cacher, latest()).await.as_deref(), Ok("a@2"));
}
