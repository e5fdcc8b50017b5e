//! Reads, barriers and watchers of a cacher, on a paused clock.

use super::{Cacher, ClearedBy, Edit, WriteBarrier};
use crate::{CacheLimits, KeyFilter, Miss, ReadOptions, Recency, Resumed, WaitPolicy, testing::*};
use futures_util::{FutureExt, future::join_all};
use informerd_store::Selection;
use informerd_wire::ResourceVersion;
use std::sync::Arc;
use tokio::time::sleep;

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
            yields(cacher.select(&snapshot, &Selection::default())).await,
            is_long
        );
    }
}

fn named(name: &str) -> KeyFilter {
    KeyFilter {
        namespace: Some("shop".into()),
        name: Some(name.into()),
    }
}

fn get(name: &str) -> ReadOptions<'static> {
    ReadOptions {
        key_filter: named(name),
        ..latest()
    }
}

fn strict() -> ReadOptions<'static> {
    ReadOptions {
        recency: Recency::Latest,
        ..latest()
    }
}

fn barrier(name: &str, cleared_by: ClearedBy) -> WriteBarrier {
    WriteBarrier {
        key_filter: named(name),
        cleared_by,
    }
}

#[tokio::test(start_paused = true)]
async fn a_barrier_blocks_only_overlapping_reads_until_its_event() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    server.script().holds_events = true;
    let version = ResourceVersion(server.put("b"));
    cacher.add_barrier(barrier("b", ClearedBy::Version(version)));
    assert_eq!(read(&cacher, get("b")).await, Err(Miss::PendingWrite));
    assert_eq!(read(&cacher, latest()).await, Err(Miss::PendingWrite));
    assert!(read(&cacher, get("a")).await.is_ok());
    server.script().holds_events = false;
    assert_eq!(read(&cacher, get("b")).await.unwrap(), "a@2 b@3");
}

#[tokio::test(start_paused = true)]
async fn a_barrier_without_a_version_gets_the_object_once() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    server.take_requests();
    server.script().holds_events = true;
    server.put("a");
    cacher.add_barrier(barrier("a", ClearedBy::Unknown));
    assert_eq!(read(&cacher, get("a")).await, Err(Miss::PendingWrite));
    server.script().holds_events = false;
    assert_eq!(read(&cacher, get("a")).await.unwrap(), "a@3");
    assert_eq!(server.take_requests(), [Request::Get]);
}

#[tokio::test(start_paused = true)]
async fn a_deletion_blocks_reads_even_if_the_cache_never_had_the_object() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    server.script().holds_events = true;
    server.put("b");
    server.delete("b");
    cacher.add_barrier(barrier("b", ClearedBy::Deleted("b".into(), None)));
    assert_eq!(read(&cacher, get("b")).await, Err(Miss::PendingWrite));
    server.script().holds_events = false;
    run_pending().await;
    assert_eq!(read(&cacher, get("b")).await.unwrap(), "a@2");
}

#[tokio::test(start_paused = true)]
async fn a_strict_read_misses_while_the_watch_is_behind() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    assert_eq!(read(&cacher, strict()).await.unwrap(), "a@2");
    server.script().holds_events = true;
    server.put("b");
    run_pending().await;
    assert_eq!(read(&cacher, latest()).await.unwrap(), "a@2");
    assert_eq!(read(&cacher, strict()).await, Err(Miss::Unproven));
}

#[tokio::test(start_paused = true)]
async fn a_strict_read_that_may_wait_gets_a_quiet_type_a_bookmark() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    server.script().revision = 50;
    let options = ReadOptions {
        wait_policy: WaitPolicy::Long,
        ..strict()
    };
    assert_eq!(
        cacher.read(&options).await.unwrap().snapshot.version(),
        ResourceVersion(50)
    );
}

#[tokio::test(start_paused = true)]
async fn strict_reads_that_arrive_during_a_probe_share_the_next() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    server.take_requests();
    server.script().delays_probes = true;
    let reads = join_all((0..10).map(|_| read(&cacher, strict()))).await;
    assert!(reads.iter().all(Result::is_ok));
    assert_eq!(server.take_requests(), [Request::Probe; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_watcher_that_history_has_left_behind_expires() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server
        .cacher_with(CacheLimits {
            history: 5 * SECOND,
            ..Default::default()
        })
        .await;
    let mut prompt = subscribe(&cacher);
    let mut slow = subscribe(&cacher);
    server.put("b");
    assert_eq!(drain(&mut prompt).await, "Added b@3");
    sleep(10 * SECOND).await;
    assert_eq!(drain(&mut slow).await, "expired");
    assert_eq!(drain(&mut prompt).await, "");
}

#[tokio::test(start_paused = true)]
async fn a_watcher_resumes_from_history_but_not_from_before_the_list() {
    let server = Apiserver::with_pods(&["a"]);
    let cacher = server.cacher().await;
    server.put("b");
    server.put("c");
    run_pending().await;
    let snapshot = cacher.snapshot().unwrap();
    let resume = |version| {
        cacher.resume(
            &snapshot,
            Selection::default(),
            ResourceVersion(version),
            false,
        )
    };
    assert!(matches!(resume(1), Err(Miss::PastVersion)));
    let Ok(Resumed::Watching(mut watcher)) = resume(3) else {
        panic!("history has version 3")
    };
    assert_eq!(drain(&mut watcher).await, "Added c@4");
}

#[tokio::test(start_paused = true)]
async fn deletions_that_share_a_version_all_take_effect() {
    let server = Apiserver::with_pods(&["a", "b", "c"]);
    let cacher = server.cacher().await;
    let mut watcher = subscribe(&cacher);
    let mut seen = Vec::new();
    for name in ["a", "b", "b"] {
        let edit = Some(Edit::Delete(pod_object(name, 5)));
        cacher.apply(ResourceVersion(5), edit).unwrap();
        seen.push(drain(&mut watcher).await);
    }
    assert_eq!(seen, ["Deleted a@5", "Deleted b@5", ""]);
    assert_eq!(read(&cacher, latest()).await.unwrap(), "c@4");
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_from_hours_ago_unless_it_would_show_old_secrets() {
    for (plural, resumes) in [("pods", true), ("secrets", false)] {
        let mut id = cache_id();
        id.resource.plural = plural.into();
        let context = context(CacheLimits {
            history: 6 * 3600 * SECOND,
            ..CacheLimits::default()
        });
        let revisions = Arc::new(Apiserver::silent().collection());
        let cacher = Cacher::new(id, true, Default::default(), context, revisions);
        let list = cacher.begin_list(type_info());
        cacher
            .finish_list(list, Default::default(), ResourceVersion(1))
            .unwrap();
        for version in [2, 3] {
            sleep(3600 * SECOND).await;
            let edit = Some(Edit::Put(pod_object("it", version)));
            cacher.apply(ResourceVersion(version), edit).unwrap();
        }
        let snapshot = cacher.snapshot().unwrap();
        let resume = |version| {
            cacher.resume(
                &snapshot,
                Selection::default(),
                ResourceVersion(version),
                false,
            )
        };
        assert_eq!(resume(1).is_ok(), resumes, "{plural}");
        assert!(matches!(resume(2), Ok(Resumed::Watching(_))));
    }
}
