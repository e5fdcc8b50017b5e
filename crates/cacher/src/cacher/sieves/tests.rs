use super::*;
use crate::{
    CacheWatcher, Cacher,
    cacher::Edit,
    testing::{context, object, pod_json, subscribe, synced},
};
use futures_util::FutureExt;
use informerd_store::MemoryPool;
use informerd_wire::{
    ResourceVersion,
    json::UNPACED,
    list_query::{Condition, QueryPath},
    table::Timestamp,
};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

struct Reader {
    path: QueryPath,
    reads: Arc<AtomicUsize>,
}

impl ValueReader for Reader {
    fn name(&self) -> String {
        self.path.to_string()
    }

    fn cost(&self, object: &Object) -> usize {
        object.item_length()
    }

    fn values(&self, object: &Object) -> Option<Vec<Scalar>> {
        self.reads.fetch_add(1, Relaxed);
        let QueryPath::Field(path) = &self.path else {
            panic!("these pods have no Table")
        };
        let json = String::from_utf8(object.without_metadata()).unwrap();
        let values = path.scalars_in(&json, self.path.reading(), UNPACED);
        values.into_vec().ok()
    }
}

struct Watched {
    cacher: Arc<Cacher>,
    watchers: Vec<(&'static str, CacheWatcher)>,
    reads: Arc<AtomicUsize>,
}

impl Watched {
    /// Each watcher's conditions have `&` between them.
    fn by(watchers: &[&'static str]) -> Self {
        let (cacher, reads) = (
            synced(context(Default::default()), true),
            Arc::<AtomicUsize>::default(),
        );
        let sieve = |text: &str| {
            let condition: Condition = text.parse().unwrap();
            Sieve {
                predicate: condition.predicate(None, Timestamp::UNIX_EPOCH).into(),
                reader: Arc::new(Reader {
                    path: condition.path,
                    reads: reads.clone(),
                }),
            }
        };
        let watch = |conditions: &&'static str| {
            let mut watcher = subscribe(&cacher);
            watcher.sift(conditions.split('&').map(sieve).collect());
            (*conditions, watcher)
        };
        let watchers = watchers.iter().map(watch).collect();
        Self {
            cacher,
            watchers,
            reads,
        }
    }

    /// Gives the one pod this `spec`, and returns the watchers that get the change.
    fn write(&mut self, spec: Value) -> Vec<&'static str> {
        let version = self.cacher.snapshot().unwrap().version().0 + 1;
        let mut pod = pod_json("web", version);
        pod["spec"] = spec;
        let edit = Edit::Put(object(&pod, &MemoryPool::default()));
        self.cacher
            .apply(ResourceVersion(version), Some(edit))
            .unwrap();
        let watchers = self.watchers.iter_mut();
        let woken = watchers.filter_map(|(name, it)| it.next().now_or_never().map(|_| *name));
        woken.collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_wakes_those_whose_condition_holds_before_or_after_and_is_read_once() {
    let all @ [a, list, gibibyte, above, null, not_a] = [
        "spec.v=a",
        "spec.v=b,c",
        "spec.v=1Gi",
        "spec.v>5",
        "spec.v=null",
        "spec.v!=a",
    ];
    let mut watched = Watched::by(&all);
    for (value, expected) in [
        (json!("a"), &[a][..]),
        (json!(["x", "c"]), &[a, list, not_a]),
        (json!("1024Mi"), &[list, gibibyte, above, not_a]),
        (json!(null), &[gibibyte, above, null, not_a]),
        (json!("b,c"), &[list, null, not_a]),
    ] {
        assert_eq!(watched.write(json!({"v": value})), expected, "{value}");
    }
    assert_eq!(watched.reads.load(Relaxed), 9);

    let (_, sleeper) = &mut watched.watchers[0];
    assert_eq!(sleeper.position(), ResourceVersion(6));
    watched.watchers.truncate(1);
    assert_eq!(watched.write(json!({"v": "a"})), [a]);
    watched.watchers.clear();
    watched.write(json!({}));
    assert_eq!(watched.reads.load(Relaxed), 11);
}

#[tokio::test(start_paused = true)]
async fn what_is_too_much_to_read_wakes_everyone() {
    let all = ["spec.v=a", "spec.v>5"];
    for spec in [
        json!({"filler": "x".repeat(ALLOWANCE)}),
        json!({"v": vec![0; 1000]}),
    ] {
        assert_eq!(Watched::by(&all).write(spec), all);
    }
}

#[tokio::test(start_paused = true)]
async fn a_watcher_waits_behind_the_text_that_fewest_others_wait_for() {
    let all = ["spec.v=a", "spec.n>0&spec.v=a&spec.w=b"];
    let woken = Watched::by(&all).write(json!({"n": 1, "v": "a", "w": "c"}));
    assert_eq!(woken, all[..1]);
}
