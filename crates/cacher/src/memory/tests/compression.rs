use super::*;

fn pod(number: usize) -> serde_json::Value {
    let mut pod = pod_json(&format!("p{number:05}"), 1);
    pod["spec"] = format!("container {number}, ").repeat(2000)[..16_000].into();
    pod
}

fn add(cacher: &Cacher, number: usize) -> Result<usize, SyncError> {
    cacher.add_to_list(Edit::Put(object(&pod(number), &cacher.context.memory.pool)))
}

/// A configured cacher whose list had about `mebibytes` of pods that compress well.
fn compressible(context: &Arc<CacheContext>, mebibytes: usize) -> Arc<Cacher> {
    let cacher = synced(context.clone(), true);
    let began = cacher.begin_list(type_info());
    for number in 0..64 * mebibytes {
        add(&cacher, number).unwrap();
        assert!(context.memory.pool.total() <= context.memory.budget());
    }
    cacher
        .finish_list(began, Default::default(), ResourceVersion(1))
        .unwrap();
    cacher
}

async fn finish_conversion(cacher: &Cacher) {
    let _ = tokio::time::timeout(SECOND, cacher.convert_in_background()).await;
}

fn assert_is_intact(cacher: &Cacher, mebibytes: usize) {
    let snapshot = cacher.snapshot().unwrap();
    assert_eq!(snapshot.len(), 64 * mebibytes);
    for (number, held) in snapshot.iter().enumerate() {
        assert!(**held == object(&pod(number), &MemoryPool::default()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_that_does_not_fit_is_compressed_and_smaller_caches_stay_plain() {
    let context = limited_to(9 * MIB);
    let (small, large) = (compressible(&context, 1), compressible(&context, 8));
    assert!(large.status().is_compressed && !small.status().is_compressed);
    finish_conversion(&large).await;
    assert!(context.memory.total() < 2 * MIB);
    assert_is_intact(&large, 8);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_could_never_fit_is_compressed_from_its_start() {
    for (remaining, is_compressed) in [(1000, false), (3000, true)] {
        let cacher = synced(limited(), true);
        cacher.begin_list(type_info());
        (0..100).for_each(|number| _ = add(&cacher, number));
        cacher.expect_objects(remaining);
        finish_conversion(&cacher).await;
        assert_eq!(cacher.context.memory.total() < MIB, is_compressed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lower_limit_compresses_and_a_higher_one_undoes_that() {
    let context = limited();
    let (memory, cacher) = (&context.memory, compressible(&context, 8));
    let plain = memory.total();
    memory.set_limit(3 * MIB);
    assert!(memory.total() <= memory.budget());
    for (limit, is_compressed) in [(15 * MIB, true), (48 * MIB, false)] {
        memory.set_limit(limit);
        advance(60 * SECOND).await;
        cacher.tick();
        finish_conversion(&cacher).await;
        assert_eq!(cacher.status().is_compressed, is_compressed);
        assert_is_intact(&cacher, 8);
    }
    assert_eq!(memory.total(), plain);
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_cannot_be_compressed_gets_the_room_of_those_that_can() {
    let context = limited_to(9 * MIB);
    let small = Vec::from_iter((0..8).map(|_| synced(context.clone(), false)));
    for (cacher, number) in small.iter().cycle().zip(2..258) {
        let edit = Edit::Put(object(&pod(number), &context.memory.pool));
        let version = ResourceVersion(number as u64);
        cacher.apply(version, Some(edit)).unwrap();
    }
    let large = listed(&context, true, 4);
    assert!(small.iter().all(|cacher| cacher.has_synced()));
    assert!(small.iter().any(|cacher| cacher.status().is_compressed));
    assert!(large.has_synced() && !large.status().is_compressed);
}

#[tokio::test(start_paused = true)]
async fn a_cache_is_compressed_for_watches_but_not_for_buffers() {
    let context = limited_to(9 * MIB);
    let (memory, cacher) = (&context.memory, compressible(&context, 5));
    for (class, is_compressed) in [(MemoryClass::Buffers, false), (MemoryClass::Watch, true)] {
        let taken = Vec::from_iter(iter::from_fn(|| memory.try_reserve(class, MIB)));
        assert_eq!(cacher.status().is_compressed, is_compressed);
        assert_eq!(taken.len() > 5, is_compressed);
    }
}
