use super::*;
use crate::{
    MemoryClass,
    testing::{pod_object, type_info},
};
use informerd_wire::json::UNPACED;
use tokio::time::advance;

const MIB: usize = 1 << 20;

/// The caches' budget is 32 MiB.
fn with_pods(count: u64) -> (Arc<Memory>, Snapshot) {
    let mut snapshot = Snapshot::new(type_info());
    for number in 0..count {
        snapshot.insert(pod_object(&format!("p{number}"), 1).into());
    }
    (Memory::new(48 * MIB).into(), snapshot)
}

fn open(memory: &Arc<Memory>, snapshot: &Snapshot, name: &str) -> Memo<String> {
    memory.memo(snapshot, MemoSpan::Cache, name, String::len)
}

/// Asks for a value of `bytes` for each pod, and returns how many had to be read.
fn scan(memo: &Memo<String>, snapshot: &Snapshot, bytes: usize) -> usize {
    let mut reads = 0;
    for pod in snapshot.iter() {
        let value = format!("{:bytes$}", pod.name());
        let read = || {
            reads += 1;
            value.clone()
        };
        assert_eq!(*memo.get_or_read(pod, UNPACED, read), value);
    }
    reads
}

#[test]
fn only_a_replaced_object_is_read_again_and_its_old_values_do_not_pile_up() {
    let (memory, mut snapshot) = with_pods(100);
    let reads = |snapshot: &Snapshot, name| scan(&open(&memory, snapshot, name), snapshot, 0);
    assert_eq!(
        ["a", "a", "b"].map(|it| reads(&snapshot, it)),
        [100, 0, 100]
    );
    let (mut total, before) = (0, memory.total());
    for _ in 0..2000 {
        // A transform, too, leaves the version as it was.
        snapshot.insert(pod_object("p7", 1).into());
        total += reads(&snapshot, "a");
    }
    assert!((2000..3000).contains(&total), "{total}");
    assert!(memory.total() < 2 * before);

    let mut relisted = Snapshot::new(type_info());
    snapshot
        .iter()
        .for_each(|pod| _ = relisted.insert(pod.clone()));
    assert_eq!(reads(&relisted, "a"), 100);
}

#[test]
fn a_value_whose_reading_was_cancelled_is_not_remembered() {
    let (memory, snapshot) = with_pods(1);
    let (memo, pod) = (
        open(&memory, &snapshot, "a"),
        snapshot.iter().next().unwrap(),
    );
    memo.insert(pod, &|_| false, "cut sh".into());
    assert_eq!(memo.get(pod), None);
}

#[tokio::test(start_paused = true)]
async fn memos_stay_within_their_share_and_the_least_recently_used_go_first() {
    let (memory, snapshot) = with_pods(200);
    let reads = |name: &str| scan(&open(&memory, &snapshot, name), &snapshot, 5000);
    for number in 0..20 {
        assert_eq!(reads(&number.to_string()), 200);
        assert_eq!(reads("often"), if number == 0 { 200 } else { 0 });
        advance(Duration::from_secs(1)).await;
    }
    let held = Vec::from_iter((0..20).map(|it| open(&memory, &snapshot, &it.to_string())));
    held.iter().for_each(|memo| _ = scan(memo, &snapshot, 5000));
    assert!((7 * MIB..=8 * MIB).contains(&memory.total()));

    drop(held);
    advance(IDLE).await;
    memory.forget_idle_memos();
    assert_eq!(memory.total(), 0);
}

#[test]
fn a_memo_gives_way_even_while_it_is_used_and_takes_only_spare_room() {
    let (memory, snapshot) = with_pods(1000);
    let memo = open(&memory, &snapshot, "a");
    scan(&memo, &snapshot, 5000);
    assert!(memory.total() > 5_000_000);
    let _objects = memory.pool.reserve(30 * MIB);
    let watch = memory.try_reserve(MemoryClass::Watch, 4 * MIB);
    assert!(watch.is_some());
    assert_eq!([(); 2].map(|()| scan(&memo, &snapshot, 5000)), [1000; 2]);
    assert!(memory.total() < 34 * MIB + 1000);
}
