//! A registry against the apiserver in memory.

use super::*;
use crate::{
    Disk, DiskError, Effect, KeyFilter, WaitPolicy,
    testing::{
        Apiserver, Request, SECOND, cache_id, drain, latest, run_pending, status, subscribe,
        warm_pods,
    },
};
use informerd_wire::ResourceVersion;
use std::path::Path;
use tokio::time::{sleep, timeout};

fn pods() -> GroupVersionResource {
    cache_id().resource
}

fn on_demand() -> CacheConfig {
    CacheConfig {
        resources: Vec::new(),
        on_demand: true,
        ..warm_pods()
    }
}

fn saved_in(dir: &Path) -> CacheConfig {
    CacheConfig {
        disk: Some(
            Disk::open(dir, Memory::new(usize::MAX).into())
                .unwrap()
                .into(),
        ),
        ..warm_pods()
    }
}

/// Starts a registry that serves stale answers, and waits until it is ready.
async fn resume(server: &Apiserver, dir: &Path, writes: &Arc<WriteTracker>) -> Arc<Registry> {
    let limits = CacheLimits {
        serve_stale: 3600 * SECOND,
        ..CacheLimits::default()
    };
    let memory = Arc::new(Memory::new(usize::MAX));
    let (writes, upstream, runtime) = (writes.clone(), server.clone(), Handle::current());
    let registry = Registry::start_with(writes, upstream, saved_in(dir), limits, memory, runtime);
    let ready = async {
        while !registry.readiness().ready {
            run_pending().await;
        }
    };
    timeout(60 * SECOND, ready).await.unwrap();
    registry
}

async fn stop(registry: &Registry) {
    registry.close_files().await;
    registry.stop();
}

fn go_offline(server: &Apiserver) {
    server.script().silent_since = Some(Instant::now());
}

/// The names of the pods that a read gets.
async fn read_with(
    registry: &Registry,
    namespace: Option<&str>,
    options: ReadOptions<'_>,
) -> Result<String, Miss> {
    let (_, read) = registry
        .read(&pods(), namespace, Encoding::Json, &options)
        .await?;
    Ok(Vec::from_iter(read.snapshot.iter().map(|pod| pod.name().to_owned())).join(" "))
}

async fn read(registry: &Registry) -> Result<String, Miss> {
    read_with(registry, None, latest()).await
}

/// The namespace of each running cache, with `*` for all.
fn scopes(registry: &Registry) -> Vec<String> {
    let scope = |it: Arc<Cacher>| it.id.namespace.clone().unwrap_or("*".into());
    registry.caches.all().into_iter().map(scope).collect()
}

fn write(writes: &Arc<WriteTracker>, version: u64) {
    let mut pending = writes.begin(Effect::change(pods(), KeyFilter::default()));
    pending.effect.succeeded = true;
    pending.effect.note_version(ResourceVersion(version));
}

#[tokio::test(start_paused = true)]
async fn the_ninth_namespace_widens_the_caches_into_one() {
    let registry = Apiserver::with_pods(&[]).registry(on_demand()).await;
    for count in 1..=8 {
        read_with(&registry, Some(&format!("team-{count}")), latest())
            .await
            .unwrap();
        assert_eq!(scopes(&registry).len(), count);
    }
    read_with(&registry, Some("team-9"), latest())
        .await
        .unwrap();
    assert_eq!(scopes(&registry), ["*"]);
}

#[tokio::test(start_paused = true)]
async fn a_brief_registry_asks_nothing_until_a_type_is_read_again() {
    let server = Apiserver::with_pods(&["a"]);
    let config = CacheConfig {
        is_brief: true,
        ..on_demand()
    };
    let registry = server.registry(config).await;
    assert_eq!(read(&registry).await, Err(Miss::NotCached));
    let resumed_watch = ReadOptions {
        at: None,
        ..latest()
    };
    assert_eq!(
        read_with(&registry, None, resumed_watch).await,
        Err(Miss::NotCached)
    );
    sleep(5 * SECOND).await;
    assert!(server.take_requests().is_empty() && !registry.catalog.discovery().is_loaded());
    assert_eq!(read(&registry).await.as_deref(), Ok("a"));
}

#[tokio::test(start_paused = true)]
async fn only_the_third_get_starts_a_cache_and_only_with_the_right_to_list() {
    let registry = Apiserver::with_pods(&["a"]).registry(on_demand()).await;
    let get = async |permission| {
        let options = ReadOptions {
            wait_policy: WaitPolicy::Short,
            permission,
            ..latest()
        };
        let _ = read_with(&registry, Some("shop"), options).await;
        scopes(&registry).len()
    };
    for _ in 0..3 {
        assert_eq!(get(ListPermission::Nothing).await, 0);
    }
    for expected in [0, 0, 1] {
        assert_eq!(get(ListPermission::Namespace).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cache_goes_idle_unless_it_is_configured_or_watched() {
    let server = Apiserver::with_pods(&["a"]);
    let (warm, lazy) = (
        server.registry(warm_pods()).await,
        server.registry(on_demand()).await,
    );
    read(&lazy).await.unwrap();
    let watcher = subscribe(&lazy.caches.all()[0]);
    sleep(700 * SECOND).await;
    assert_eq!(scopes(&lazy), ["*"]);
    drop(watcher);
    sleep(700 * SECOND).await;
    assert_eq!((scopes(&warm).len(), scopes(&lazy).len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_new_configuration_keeps_only_what_it_could_have_started() {
    let server = Apiserver::with_pods(&["a"]);
    let registry = server.registry(warm_pods()).await;
    let mut watcher = subscribe(&registry.caches.all()[0]);
    registry.reconfigure(on_demand(), registry.limits()).await;
    server.put("b");
    assert_eq!(drain(&mut watcher).await, "Added b@3");

    let narrowed = CacheConfig {
        namespaces: vec!["shop".into()],
        ..warm_pods()
    };
    registry.reconfigure(narrowed, registry.limits()).await;
    assert_eq!(drain(&mut watcher).await, "closed");
    assert_eq!(scopes(&registry), ["shop"]);
    assert_eq!(read(&registry).await, Err(Miss::OutsideScope));
}

#[tokio::test(start_paused = true)]
async fn readiness_waits_for_upstream_and_then_lasts() {
    let server = Apiserver::with_pods(&["a"]);
    server.script().error = Some(status(503));
    let registry = server.registry(warm_pods()).await;
    assert_eq!(
        registry.unnamed_readiness().notes,
        ["waiting for the apiserver"]
    );
    server.script().error = None;
    sleep(60 * SECOND).await;
    let Readiness { ready, notes } = registry.readiness();
    assert_eq!((ready, notes), (true, Vec::new()));

    server.script().error = Some(status(403));
    server.cut_watches();
    sleep(60 * SECOND).await;
    let Readiness { ready, notes } = registry.readiness();
    assert!(ready && !notes.is_empty(), "{notes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_write_to_a_crd_ends_the_time_in_which_discovery_is_known_to_be_right() {
    let registry = Apiserver::with_pods(&[]).registry(warm_pods()).await;
    let catalog = registry.catalog();
    assert!(catalog.is_named(&pods()).await);
    sleep(10 * SECOND).await;
    let read_at = Instant::now();
    sleep(20 * SECOND).await;
    assert_eq!(catalog.age_of(read_at).as_secs(), 0);
    let (group, plural) = informerd_wire::CRDS;
    let crds = GroupVersionResource::new(group, "v1", plural);
    drop(
        registry
            .writes()
            .begin(Effect::change(crds, KeyFilter::default())),
    );
    assert_eq!(catalog.age_of(read_at).as_secs(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_write_holds_back_reads_here_and_in_a_peer_unless_it_had_no_effect() {
    let server = Apiserver::with_pods(&["a"]);
    let (own, peer) = (
        server.registry(warm_pods()).await,
        server.registry(warm_pods()).await,
    );
    own.writes().share_with(peer.writes());
    server.script().holds_events = true;
    let version = server.put("b");
    own.writes()
        .begin(Effect::change(pods(), KeyFilter::default()))
        .effect
        .had_no_effect();
    assert_eq!(read(&own).await.as_deref(), Ok("a"));

    write(own.writes(), version);
    assert_eq!(own.writes().newest_known(&pods()).0, version);
    for registry in [&own, &peer] {
        assert_eq!(read(registry).await, Err(Miss::PendingWrite));
    }
    server.script().holds_events = false;
    run_pending().await;
    for registry in [&own, &peer] {
        assert_eq!(read(registry).await.as_deref(), Ok("a b"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_leaves_no_task_no_watch_and_no_object() {
    let server = Apiserver::with_pods(&["a"]);
    let config = CacheConfig {
        verify: Some(60 * SECOND),
        ..warm_pods()
    };
    let registry = server.registry(config).await;
    let (memory, writes) = (registry.memory().clone(), registry.writes().clone());
    let mut watcher = subscribe(&registry.caches.all()[0]);
    assert!(memory.total() > 0);
    registry.stop();
    assert_eq!(drain(&mut watcher).await, "closed");
    server.take_requests();
    assert_eq!(read(&registry).await, Err(Miss::NotCached));
    let caches = Arc::downgrade(&registry.caches);
    drop((registry, watcher));
    sleep(3600 * SECOND).await;
    assert_eq!(server.take_requests(), []);
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
    assert_eq!((memory.total(), caches.strong_count()), (0, 0));
    drop(writes);
}

#[tokio::test(start_paused = true)]
async fn a_stop_saves_and_unlocks_the_files_and_the_next_start_needs_no_list() {
    let (server, dir) = (Apiserver::with_pods(&["a"]), tempfile::tempdir().unwrap());
    let first = resume(&server, dir.path(), &Arc::default()).await;
    server.put("b");
    run_pending().await;
    let second = Disk::open(dir.path(), Memory::new(0).into());
    assert!(matches!(second, Err(DiskError::Locked)));
    stop(&first).await;

    server.take_requests();
    let second = resume(&server, dir.path(), first.writes()).await;
    assert_eq!(read(&second).await.as_deref(), Ok("a b"));
    let requests = server.take_reads();
    assert!(
        requests.contains(&Request::Watch { from: 3 }),
        "{requests:?}"
    );
    assert!(!requests.contains(&Request::StreamingList), "{requests:?}");
}

#[tokio::test(start_paused = true)]
async fn a_file_does_not_answer_from_before_a_write_that_its_registry_never_saw() {
    for (has_written, expected) in [(false, Ok("a".into())), (true, Err(Miss::PendingWrite))] {
        let (server, dir) = (Apiserver::with_pods(&["a"]), tempfile::tempdir().unwrap());
        let (writes, peer) = (Arc::<WriteTracker>::default(), Arc::default());
        writes.share_with(&peer);
        stop(&*resume(&server, dir.path(), &writes).await).await;
        sleep(SECOND).await;
        if has_written {
            write(&peer, server.put("b"));
        }
        go_offline(&server);
        let registry = resume(&server, dir.path(), &writes).await;
        sleep(60 * SECOND).await;
        assert_eq!(read(&registry).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_does_not_answer_from_before_an_earlier_registrys_answer() {
    let (server, dir) = (Apiserver::with_pods(&["a"]), tempfile::tempdir().unwrap());
    let first = resume(&server, dir.path(), &Arc::default()).await;
    first.close_files().await;
    server.put("b");
    run_pending().await;
    assert_eq!(read(&first).await.as_deref(), Ok("a b"));
    first.stop();
    go_offline(&server);
    let second = resume(&server, dir.path(), first.writes()).await;
    sleep(60 * SECOND).await;
    assert_eq!(read(&second).await, Err(Miss::PendingWrite));
}

#[tokio::test(start_paused = true)]
async fn another_user_gets_new_caches() {
    let (server, dir) = (Apiserver::with_pods(&["a"]), tempfile::tempdir().unwrap());
    let registry = resume(&server, dir.path(), &Arc::default()).await;
    let mut watcher = subscribe(&registry.caches.all()[0]);
    server.script().user = 1;
    registry.save_before_exit().await;
    assert_eq!(drain(&mut watcher).await, "closed");
    assert_eq!(read(&registry).await.as_deref(), Ok("a"));
}

#[tokio::test(start_paused = true)]
async fn writes_cost_another_context_nothing_until_it_is_read() {
    for (writes, expected) in [(1, Request::Get), (20, Request::Page)] {
        let server = Apiserver::with_pods(&[]);
        let writer = server.registry(on_demand()).await;
        let other = server.registry(warm_pods()).await;
        writer.writes().share_with(other.writes());
        read(&other).await.unwrap();
        sleep(5 * SECOND).await;
        server.take_requests();

        for number in 0..writes {
            let key_filter = KeyFilter {
                namespace: Some("shop".into()),
                name: Some(format!("p{number}")),
            };
            let mut pending = writer.writes().begin(Effect::change(pods(), key_filter));
            pending.effect.succeeded = true;
            pending
                .effect
                .note_version(ResourceVersion(server.put(&format!("p{number}"))));
        }
        sleep(5 * SECOND).await;
        assert_eq!(server.take_requests(), []);

        let names = read(&other).await.unwrap();
        assert_eq!(names.split(' ').count(), writes);
        assert_eq!(server.take_requests(), [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_encoding_starts_only_for_reads_that_are_worth_it() {
    let (json, protobuf) = (Encoding::Json, Encoding::Protobuf);
    for (objects, config, is_remote, target, reads, expected) in [
        (1, warm_pods(), false, "pods/p0", 1, &[json, protobuf][..]),
        (300, warm_pods(), false, "pods/p0", 3, &[json]),
        (300, warm_pods(), false, "pods?limit=5", 3, &[json]),
        (
            300,
            warm_pods(),
            false,
            "pods?limit=100",
            1,
            &[json, protobuf],
        ),
        (300, warm_pods(), true, "pods", 1, &[json]),
        (
            300,
            warm_pods(),
            false,
            "pods?watch=1&labelSelector=a",
            2,
            &[json],
        ),
        (
            300,
            warm_pods(),
            false,
            "pods?watch=1&labelSelector=a",
            3,
            &[json, protobuf],
        ),
        (300, on_demand(), false, "pods", 1, &[protobuf]),
    ] {
        let server = Apiserver::with_pods(&[]);
        (0..objects).for_each(|number| _ = server.put(&format!("p{number}")));
        server.script().is_remote = is_remote;
        let registry = server.registry(config).await;
        while !registry.readiness().ready {
            run_pending().await;
        }
        let request = crate::testing::request(target);
        let options = ReadOptions {
            request: Some(&request),
            ..latest()
        };
        // This apiserver speaks only JSON, so the read itself may fail.
        for _ in 0..reads {
            let _ = registry
                .read_in_either(&pods(), Some("shop"), &options)
                .await;
        }
        let encodings = Vec::from_iter(registry.caches.all().iter().map(|it| it.id.encoding));
        assert_eq!(encodings, expected, "{objects} {target}");
        registry.stop();
    }
}
