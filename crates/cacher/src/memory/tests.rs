mod compression;

use super::*;
use crate::{
    CacheContext, CacheLimits, Cacher, Miss, ReadOptions, STALLED_AFTER, cacher::Edit,
    sync_error::SyncError, testing::*,
};
use futures_util::FutureExt;
use informerd_wire::{
    ResourceVersion,
    options::{List, VersionMatch},
};
use std::{iter, num::NonZero};
use tokio::time::advance;

const MIB: usize = 1 << 20;

/// The caches have 32 MiB, and the clients 4 MiB of their own.
fn limited() -> Arc<CacheContext> {
    limited_to(48 * MIB)
}

fn limited_to(limit: usize) -> Arc<CacheContext> {
    let context = context(CacheLimits::default());
    context.memory.set_limit(limit);
    context
}

/// A pod that takes a quarter of a mebibyte, and is too large to be compressed.
fn large_pod(cacher: &Cacher, number: usize, version: u64) -> Edit {
    let mut pod = pod_json(&format!("p{number}"), version);
    pod["spec"] = "x".repeat(250_000).into();
    Edit::Put(object(&pod, &cacher.context.memory.pool))
}

/// Adds or replaces the large pods with these numbers.
fn put(cacher: &Cacher, numbers: impl IntoIterator<Item = usize>) -> Result<(), SyncError> {
    numbers.into_iter().try_for_each(|number| {
        let version = cacher.snapshot().unwrap().version().0 + 1;
        cacher.apply(
            ResourceVersion(version),
            Some(large_pod(cacher, number, version)),
        )
    })
}

/// A cacher whose list had `mebibytes` of large pods.
fn listed(context: &Arc<CacheContext>, configured: bool, mebibytes: usize) -> Arc<Cacher> {
    let cacher = synced(context.clone(), configured);
    let began = cacher.begin_list(type_info());
    for number in 0..4 * mebibytes {
        cacher.add_to_list(large_pod(&cacher, number, 1)).unwrap();
    }
    cacher
        .finish_list(began, Default::default(), ResourceVersion(1))
        .unwrap();
    cacher
}

fn begin_response(cacher: &Cacher) -> PendingItems {
    cacher.track(cacher.snapshot().unwrap().iter().cloned().collect())
}

#[tokio::test(start_paused = true)]
async fn many_caches_give_up_history_and_keep_their_objects() {
    let context = limited();
    let cachers = Vec::from_iter((0..25).map(|index| listed(&context, index % 2 == 0, 1)));
    for cacher in cachers.iter().cycle().take(250) {
        assert_eq!(put(cacher, [0]), Ok(()));
        assert!(context.memory.total() <= 32 * MIB);
    }
    assert!(cachers.iter().all(|cacher| cacher.has_synced()));
}

#[tokio::test(start_paused = true)]
async fn history_but_no_cache_gives_way_to_memory_that_nothing_counts() {
    static RESIDENT: AtomicUsize = AtomicUsize::new(0);
    let memory = Memory::new(128 * MIB).measured_by(|| Some(RESIDENT.load(Relaxed)));
    let runtime = tokio::runtime::Handle::current();
    let context = CacheContext::sharing(CacheLimits::default(), memory.into(), None, None, runtime);
    let cacher = listed(&context, false, 5);
    for (uncounted, expected) in [(30, 30..40), (108, 10..21), (200, 5..7)] {
        for _ in 0..100 {
            RESIDENT.store(context.memory.total() + uncounted * MIB, Relaxed);
            advance(SECOND / 10).await;
            assert_eq!(put(&cacher, [0]), Ok(()));
        }
        let counted = context.memory.total() / MIB;
        assert!(expected.contains(&counted), "{counted} beside {uncounted}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_cache_that_grew_is_evicted_whichever_takes_the_last_byte() {
    let context = limited();
    let (large, grown) = (listed(&context, true, 20), listed(&context, true, 1));
    put(&grown, 4..46).unwrap();
    assert_eq!(put(&large, 80..84), Ok(()));
    assert_eq!(grown.sync_error(), Some(SyncError::TooLarge));
    assert_eq!(large.status().objects, 84);
}

#[tokio::test(start_paused = true)]
async fn a_lower_limit_evicts_no_more_than_it_must_and_a_higher_one_makes_room() {
    let context = limited();
    let cachers = [(false, 2), (true, 16), (true, 8)].map(|(is, size)| listed(&context, is, size));
    context.memory.set_limit(18 * MIB);
    assert_eq!(
        cachers.each_ref().map(|it| it.has_synced()),
        [false, false, true]
    );
    assert!(!cachers[1].would_fit(None));

    context.memory.set_limit(48 * MIB);
    assert!(cachers[1].would_fit(None));
}

#[tokio::test(start_paused = true)]
async fn an_on_demand_cache_gives_way_to_a_configured_one_or_when_idle() {
    for (configured, idle, is_evicted) in [(true, 0, true), (false, 60, true), (false, 0, false)] {
        let context = limited();
        let neighbour = listed(&context, false, 10);
        advance(idle * SECOND).await;
        let growing = listed(&context, configured, 1);
        assert_eq!(put(&growing, 4..100).is_ok(), is_evicted);
        assert_eq!(neighbour.has_synced(), !is_evicted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_response_gives_way_before_any_cache_and_a_moving_one_before_a_configured() {
    for (configured, stalled) in [(true, true), (true, false), (false, true), (false, false)] {
        let context = limited();
        let (served, growing) = (listed(&context, true, 10), listed(&context, configured, 1));
        let response = begin_response(&served);
        put(&served, 0..40).unwrap();
        advance(STALLED_AFTER).await;
        if !stalled {
            response.note_progress();
        }
        let gives_way = configured || stalled;
        assert_eq!(put(&growing, 4..64).is_ok(), gives_way);
        assert_eq!(response.pop().is_err(), gives_way);
    }
}

#[tokio::test(start_paused = true)]
async fn watches_take_history_but_no_cache_and_leave_room_for_other_clients() {
    let context = limited();
    let (memory, cacher) = (&context.memory, listed(&context, true, 10));
    put(&cacher, (0..40).chain(0..40)).unwrap();
    assert!(memory.total() > 30 * MIB);

    let watches = Vec::from_iter(iter::from_fn(|| {
        memory.try_reserve(MemoryClass::Watch, MIB)
    }));
    assert_eq!(watches.len(), 18);
    assert!(!memory.stays_short() && memory.make_room_for_connections());
    assert!(memory.try_reserve(MemoryClass::Connection, MIB).is_some());
    assert!(
        memory
            .reserve(MemoryClass::Buffers, 4 * MIB)
            .await
            .is_some()
    );

    assert_eq!(put(&cacher, 40..70), Ok(()));
    assert!(memory.stays_short() && !memory.make_room_for_connections());
}

#[tokio::test(start_paused = true)]
async fn watches_may_take_most_of_a_large_room_and_each_later_class_still_gets_some() {
    let memory = Memory::new(512 * MIB);
    let fill = |class| Vec::from_iter(iter::from_fn(|| memory.try_reserve(class, MIB)));
    let classes = [
        MemoryClass::Watch,
        MemoryClass::Connection,
        MemoryClass::Forwarded,
        MemoryClass::Buffers,
    ];
    let taken = classes.map(fill);
    assert_eq!(taken.each_ref().map(Vec::len), [480, 8, 4, 4]);
    assert!(memory.make_room_for_connections());
}

#[tokio::test(start_paused = true)]
async fn forwarded_requests_leave_room_for_hits() {
    let (memory, mut forwarded) = (Memory::new(48 * MIB), Vec::new());
    while let Some(reservation) = memory.reserve(MemoryClass::Forwarded, MIB).await {
        forwarded.push(reservation);
    }
    assert_eq!(forwarded.len(), 33);
    assert!(
        memory
            .try_reserve(MemoryClass::Buffers, 100 * MIB)
            .is_some()
    );
}

#[tokio::test(start_paused = true)]
async fn a_list_on_trial_takes_no_other_cache() {
    let context = limited();
    let (neighbour, retried) = (listed(&context, false, 10), synced(context, true));
    retried.put_on_trial();
    retried.begin_list(type_info());
    let add = |number| retried.add_to_list(large_pod(&retried, number, 1));
    assert!((0..100).map(add).any(|added| added.is_err()));
    assert!(neighbour.has_synced());
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_for_room_and_may_be_larger_than_all_of_it() {
    let memory = Memory::new(48 * MIB);
    let large = memory
        .reserve(MemoryClass::Buffers, 100 * MIB)
        .now_or_never()
        .unwrap();
    assert!(large.is_some());
    assert!(memory.reserve(MemoryClass::Buffers, 1).await.is_none());

    let finish = async {
        sleep(SECOND).await;
        drop(large);
    };
    assert!(
        tokio::join!(memory.reserve(MemoryClass::Buffers, 1), finish)
            .0
            .is_some()
    );
    assert_eq!(memory.total(), 0);
}

#[tokio::test(start_paused = true)]
async fn paging_snapshots_count_and_the_least_recently_used_go_first() {
    let cacher = synced(
        context(CacheLimits {
            history_size: Some(400_000),
            ..CacheLimits::default()
        }),
        true,
    );
    let change = |version: u64| {
        let pod = pod_object(&format!("p{version}"), version);
        cacher
            .apply(ResourceVersion(version), Some(Edit::Put(pod)))
            .unwrap();
        cacher.snapshot().unwrap()
    };
    let page = List {
        limit: NonZero::new(1),
        at: VersionMatch::Latest,
        selectors: Default::default(),
        token: None,
    };
    for version in 2..500 {
        change(version);
    }
    let slow = change(500);
    for version in 501..600 {
        for snapshot in [&slow, &change(version)] {
            cacher.list(snapshot, None, &page).await.unwrap();
        }
        advance(SECOND / 100).await;
    }
    assert!((350_000..=400_000).contains(&cacher.context.memory.total()));
    for (version, expected) in [(500, None), (501, Some(Miss::PastVersion)), (598, None)] {
        let at = Some(VersionMatch::Exactly(ResourceVersion(version)));
        assert_eq!(
            read(&cacher, ReadOptions { at, ..latest() }).await.err(),
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_evicted_cache_is_listed_again_once_it_fits_and_not_before() {
    let names = Vec::from_iter((0..200).map(|number| format!("p{number}")));
    let server = Apiserver::with_pods(&Vec::from_iter(names.iter().map(String::as_str)));
    let context = limited_to(150 * pod_object("p100", 100).size());
    let cacher = crate::start_cacher(server.clone(), cache_id(), true, Arc::default(), context);
    run_pending().await;
    assert_eq!(read(&cacher, latest()).await, Err(Miss::Memory));
    server.take_reads();

    names[120..].iter().for_each(|name| _ = server.delete(name));
    sleep(61 * SECOND).await;
    assert_eq!(server.take_requests(), [Request::Count; 4]);

    names[80..120]
        .iter()
        .for_each(|name| _ = server.delete(name));
    sleep(16 * SECOND).await;
    assert_eq!(cacher.status().objects, 80);
}
