//! The store against a model that scans a sorted map.

use crate::{
    Change, EventForm, History, IndexHash, MemoryPool, Object, PageQuery, Scan, Selection,
    Snapshot, TypeInfo,
    ranked_set::{Keys, RankedSet, SPARSE},
};
use informerd_wire::{
    Document, Encoding, GroupVersionResource, ResourceVersion, TypeOrigin,
    accept::Representation,
    event::EventType,
    fields::FieldSelector,
    json::Node,
    labels::LabelSelector,
    options::{Read, Selectors},
    parameters::Parameters,
    path::ResourcePath,
    selectable,
};
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::{select, subsequence},
    test_runner::{Config, RngSeed},
};
use serde_json::json;
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

#[derive(Clone, Debug, Default)]
struct Pod {
    namespace: &'static str,
    name: &'static str,
    app: Option<&'static str>,
    node: &'static str,
}

type Requirement = (&'static str, fn(&Pod) -> bool);

const LABELS: [Requirement; 9] = [
    ("app notin (a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,web)", |pod| {
        pod.app != Some("web")
    }),
    ("app notin (db,web)", |pod| {
        !matches!(pod.app, Some("db" | "web"))
    }),
    ("app>5", |pod| pod.app == Some("7")),
    ("!tier", |_| true),
    ("app", |pod| pod.app.is_some()),
    ("!app", |pod| pod.app.is_none()),
    ("app=web", |pod| pod.app == Some("web")),
    ("app!=db", |pod| pod.app != Some("db")),
    ("app in (db,web)", |pod| {
        matches!(pod.app, Some("db" | "web"))
    }),
];

const FIELDS: [Requirement; 7] = [
    ("metadata.namespace=", |_| false),
    ("metadata.name!=q", |pod| pod.name != "q"),
    ("spec.nodeName=n1", |pod| pod.node == "n1"),
    ("spec.nodeName=", |pod| pod.node.is_empty()),
    ("spec.nodeName!=n2", |pod| pod.node != "n2"),
    ("metadata.name=p", |pod| pod.name == "p"),
    ("metadata.namespace=a", |pod| pod.namespace == "a"),
];

/// `a-b` sorts before `a/`, and `ab` after it.
const NAMESPACES: [&str; 3] = ["a", "a-b", "ab"];

fn type_info() -> Arc<TypeInfo> {
    let resource = GroupVersionResource::new("", "v1", "pods");
    Arc::new(TypeInfo {
        fields: selectable::built_in(&resource),
        resource,
        api_version: "v1".into(),
        kind: "Pod".into(),
        list_kind: "PodList".into(),
        omits_empty_items: false,
        namespaced: true,
        encoding: Encoding::Json,
        origin: TypeOrigin::BuiltIn,
        warnings: Vec::new(),
        table: None,
        selectors: Default::default(),
        drop_managed_fields: false,
        indexes: Vec::new(),
        bookmark: Default::default(),
        end_bookmark: Default::default(),
        watch_cache: Default::default(),
        frozen_at: None,
    })
}

impl Pod {
    fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    fn object(&self, version: u64, pool: &MemoryPool) -> Arc<Object> {
        let labels = BTreeMap::from_iter(self.app.map(|app| ("app", app)));
        let text = json!({
            "metadata": {
                "namespace": self.namespace,
                "name": self.name,
                "labels": labels,
                "resourceVersion": version.to_string(),
            },
            "spec": {"nodeName": self.node},
        })
        .to_string();
        let document = Document::Json(Node::new(&text));
        Arc::new(Object::new(&type_info(), &document, None, pool).unwrap())
    }
}

fn pod() -> impl Strategy<Value = Pod> {
    let parts = (
        select(&NAMESPACES[..]),
        select(&["p", "p-1", "p1", "q"][..]),
        option::of(select(&["web", "db", "7", ""][..])),
        select(&["", "n1", "n2"][..]),
    );
    parts.prop_map(|(namespace, name, app, node)| Pod {
        namespace,
        name,
        app,
        node,
    })
}

/// Each pod is put, or with `false` removed.
fn apply(edits: &[(Pod, bool)], pool: &MemoryPool) -> (Snapshot, BTreeMap<String, Pod>) {
    let (mut snapshot, mut model) = (Snapshot::new(type_info()), BTreeMap::new());
    snapshot.version = ResourceVersion(1);
    for (pod, put) in edits {
        let (before, expected) = match put {
            true => (
                snapshot.insert(pod.object(1, pool)),
                model.insert(pod.key(), pod.clone()),
            ),
            false => (snapshot.remove(&pod.key()), model.remove(&pod.key())),
        };
        assert_eq!(before.is_some(), expected.is_some());
    }
    (snapshot, model)
}

fn text(requirements: &[Requirement]) -> String {
    Vec::from_iter(requirements.iter().map(|it| it.0)).join(",")
}

fn query(namespace: Option<&str>, labels: &str, fields: &str) -> Selection {
    let selectors = Selectors {
        labels: LabelSelector::parse(labels).unwrap(),
        fields: FieldSelector::parse(fields).unwrap(),
        shard: None,
    };
    Selection::new(&type_info(), namespace, &selectors).unwrap()
}

fn edits() -> impl Strategy<Value = Vec<(Pod, bool)>> {
    vec((pod(), prop::bool::weighted(0.8)), 0..30)
}

proptest! {
    #![proptest_config(Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn an_index_finds_what_a_scan_would(
        edits in edits(),
        namespace in option::of(select(&NAMESPACES[..])),
        labels in subsequence(&LABELS[..], 0..3),
        fields in subsequence(&FIELDS[..], 0..3),
        from in select(&["", "", "a-b/p1", "a/p", "a/p\0", "ab/q", "b"][..]),
    ) {
        let (snapshot, mut model) = apply(&edits, &MemoryPool::default());
        model.retain(|_, pod| {
            namespace.is_none_or(|it| it == pod.namespace)
                && labels.iter().chain(&fields).all(|(_, holds)| holds(pod))
        });
        let query = query(namespace, &text(&labels), &text(&fields));
        let found = Vec::from_iter(snapshot.select(&query, from).map(|object| object.key()));
        prop_assert_eq!(found, Vec::from_iter(model.keys().filter(|it| &it[..] >= from)));
    }

    #[test]
    fn a_watcher_finds_each_match_under_whichever_hashes_it_waits(
        edits in edits(),
        namespace in option::of(select(&NAMESPACES[..])),
        (labels, _) in select(&LABELS[..]),
        fields in select(&["", "spec.nodeName=n1", "status.podIP=", "metadata.name=p"][..]),
    ) {
        let (snapshot, _) = apply(&edits, &MemoryPool::default());
        let query = query(namespace, labels, fields);
        for (hashes, _) in query.watchable_hashes(&snapshot) {
            for object in snapshot.iter().filter(|object| query.matches(object)) {
                let mut own = IndexHash::all(snapshot.type_info(), object);
                prop_assert!(own.any(|hash| hashes.contains(&hash)));
            }
        }
    }

    #[test]
    fn pages_add_up_to_the_list(
        edits in edits(),
        labels in subsequence(&LABELS[..], 0..2),
        limit in 1..5usize,
    ) {
        let (snapshot, mut model) = apply(&edits, &MemoryPool::default());
        model.retain(|_, pod| labels.iter().all(|(_, holds)| holds(pod)));
        let path = ResourcePath::parse("/api/v1/pods").unwrap();
        let mut parameters = Parameters::parse("");
        parameters.set("labelSelector", text(&labels));
        parameters.set("limit", limit);
        let mut found = Vec::new();
        while let Ok(Read::List(list)) = Read::parse(&path, &parameters) {
            let page_query = PageQuery::new(&snapshot, None, &list).unwrap();
            let (page, _) = finish(page_query.scan());
            let meta = page_query.meta(&page).unwrap();
            prop_assert!(page.len() <= limit);
            found.extend(page.iter().map(|object| object.key().to_owned()));
            if meta.token.is_empty() {
                break;
            }
            parameters.set("continue", meta.token);
        }
        prop_assert_eq!(found, Vec::from_iter(model.into_keys()));
    }

    #[test]
    fn later_edits_leave_a_clone_as_it_was(earlier in edits(), later in edits()) {
        let pool = MemoryPool::default();
        let (mut snapshot, model) = apply(&earlier, &pool);
        let clone = snapshot.clone();
        for (pod, put) in later {
            match put {
                true => snapshot.insert(pod.object(2, &pool)),
                false => snapshot.remove(&pod.key()),
            };
        }
        for (labels, holds) in LABELS {
            let query = query(None, labels, "");
            let found = clone.select(&query, "").map(|object| (object.key(), object.version()));
            let held = model.iter().filter(|(_, pod)| holds(pod));
            prop_assert_eq!(
                Vec::from_iter(found),
                Vec::from_iter(held.map(|(key, _)| (&key[..], ResourceVersion(1))))
            );
        }
    }

    #[test]
    fn a_deep_tree_ranks_as_a_sorted_list_does(
        edits in vec((0..200u8, prop::bool::weighted(0.6)), 0..400),
        emptied in 0..200u8,
        (from, below) in (0..200u8, 0..200u8),
    ) {
        static ALL: LazyLock<Vec<Arc<Object>>> = LazyLock::new(|| {
            let pod = |it| Pod { name: format!("{it:03}").leak(), ..Pod::default() };
            (0..200).map(|it| pod(it).object(1, &MemoryPool::default())).collect()
        });
        let object = |number: u8| &ALL[usize::from(number)];
        let (mut all, mut most, mut model) = (RankedSet::default(), RankedSet::default(), BTreeSet::new());
        for (number, put) in edits.into_iter().chain((0..emptied).map(|it| (it, false))) {
            for set in [&mut all].into_iter().chain((number % 7 != 0).then_some(&mut most)) {
                match put {
                    true => set.insert(object(number).clone()),
                    false => set.remove(object(number).key()),
                }
            }
            let _ = if put { model.insert(number) } else { model.remove(&number) };
        }
        prop_assert_eq!(all.len(), model.len());

        model.retain(|it| (from..below).contains(it));
        let numbers = |ranks| all.range(ranks).map(|object| object.key().parse::<u8>().unwrap());
        let ranks = all.ranks(Keys { from: object(from).key(), below: Some(object(below).key()) });
        prop_assert!(numbers(ranks.clone()).eq(model.iter().copied()));
        let found = Vec::from_iter(all.outside(vec![&most], ranks).flat_map(numbers));
        model.retain(|it| it % 7 == 0);
        prop_assert!(found.len() <= SPARSE * model.len());
        prop_assert!(found.into_iter().filter(|it| it % 7 == 0).eq(model));
    }

    #[test]
    fn only_held_objects_count_against_memory(edits in edits()) {
        let pool = MemoryPool::default();
        let (snapshot, _) = apply(&edits, &pool);
        prop_assert_eq!(pool.total(), snapshot.size());
        drop(snapshot);
        prop_assert_eq!(pool.total(), 0);
    }
}

fn labelled(app: &'static str, version: u64) -> Arc<Object> {
    let pod = Pod {
        name: "p",
        app: Some(app),
        ..Pod::default()
    };
    pod.object(version, &MemoryPool::default())
}

/// `pod` gets a number, and needs no name.
fn store_of(count: usize, pod: impl Fn(usize) -> Pod) -> Snapshot {
    let (mut snapshot, pool) = (Snapshot::new(type_info()), MemoryPool::default());
    for number in 0..count {
        let name = format!("p{number}").leak();
        snapshot.insert(
            Pod {
                name,
                ..pod(number)
            }
            .object(1, &pool),
        );
    }
    snapshot
}

/// Returns the matches, and how many steps the scan took.
fn finish(mut scan: Scan<'_>) -> (Vec<Arc<Object>>, usize) {
    let mut steps = 1;
    loop {
        match scan.step() {
            ControlFlow::Break(found) => return (found, steps),
            ControlFlow::Continue(rest) => scan = rest,
        }
        steps += 1;
    }
}

#[test]
fn a_scan_of_many_objects_or_for_many_requirements_takes_several_steps() {
    for (objects, requirements, is_long) in [(5000, 1, true), (100, 100, true), (100, 1, false)] {
        let snapshot = store_of(objects, |_| Pod::default());
        let fields = vec!["status.phase=Failed"; requirements].join(",");
        let failed = query(None, "", &fields);
        let (found, steps) = finish(Scan::new(&snapshot, &failed, "", usize::MAX));
        assert!(found.is_empty());
        assert_eq!(steps > 1, is_long, "{objects}, {requirements}");
    }
}

#[test]
fn a_scan_loses_nothing_between_steps() {
    let snapshot = store_of(5000, |_| Pod::default());
    for limit in [1999, 2000, 2001, usize::MAX] {
        let (found, _) = finish(Scan::new(&snapshot, &Selection::default(), "", limit));
        assert!(found.iter().eq(snapshot.iter().take(limit)), "{limit}");
    }
}

#[test]
fn a_negation_leads_only_where_it_is_the_cheaper_way() {
    let selectors = query(None, "app!=db", "spec.nodeName=n1");
    // Ten pods aren't `db`, and finding them takes a look at up to twenty.
    for (on_node, by_node) in [(15, true), (50, false)] {
        let snapshot = store_of(200, |number| Pod {
            app: (number % 20 > 0).then_some("db"),
            node: if number < on_node { "n1" } else { "n2" },
            ..Pod::default()
        });
        let seen = Vec::from_iter(snapshot.candidates(&selectors, ""));
        let has_node = query(None, "", "spec.nodeName=n1");
        assert_eq!(seen.iter().all(|it| has_node.matches(it)), by_node);
        assert!(seen.len() <= 20, "{}", seen.len());
    }
}

#[test]
fn a_change_looks_different_through_each_selector() {
    let change = Change::new(
        ResourceVersion(2),
        Some(labelled("web", 1)),
        Some(labelled("db", 2)),
        Instant::now(),
    );
    for (labels, expected) in [
        ("app=web", Some((EventType::Deleted, ResourceVersion(1)))),
        ("app=db", Some((EventType::Added, ResourceVersion(2)))),
        ("app", Some((EventType::Modified, ResourceVersion(2)))),
        ("!app", None),
    ] {
        let seen = change.seen_by(&query(None, labels, ""));
        let seen = seen.map(|(event, object)| (event, object.version()));
        assert_eq!(seen, expected, "{labels}");
    }
}

#[test]
fn a_watchers_requirements_are_told_apart_by_how_many_objects_meet_them() {
    let mut snapshot = Snapshot::new(type_info());
    for (name, node) in [("p", "n1"), ("q", "n2"), ("r", "n2")] {
        let pod = Pod {
            namespace: "a",
            name,
            app: Some("web"),
            node,
        };
        snapshot.insert(pod.object(1, &MemoryPool::default()));
    }
    for (namespace, labels, fields, expected) in [
        (None, "app=web", "spec.nodeName=n1", &[1, 3][..]),
        (Some("ab"), "app=web", "", &[3, 0]),
        (None, "app", "status.podIP=10.0.0.1", &[3, 0]),
        (None, "!app", "", &[3]),
    ] {
        let choices = query(namespace, labels, fields).watchable_hashes(&snapshot);
        let objects = Vec::from_iter(choices.iter().map(|(_, objects)| *objects));
        assert_eq!(objects, expected, "{labels} {fields}");
    }
}

#[test]
fn an_event_is_encoded_once_for_each_projection() {
    let change = Change::new(
        ResourceVersion(2),
        None,
        Some(labelled("web", 2)),
        Instant::now(),
    );
    let mut encoded = Vec::new();
    for paths in ["spec", "status", "spec", "status"] {
        let form = EventForm {
            representation: Representation::Object(Encoding::Json),
            event: EventType::Added,
            projection: Some(Arc::new(paths.parse().unwrap())),
            drops_managed_fields: false,
            is_gzip: false,
        };
        let frame = change.frame(form, 0, || {
            encoded.push(paths);
            paths.into()
        });
        assert_eq!(frame, paths);
    }
    assert_eq!(encoded, ["spec", "status"]);
}

#[test]
fn history_refuses_to_go_on_from_what_it_has_forgotten() {
    let now = Instant::now();
    let mut history = History::new(ResourceVersion(10));
    for version in [20, 30, 40] {
        let object = Some(labelled("web", version));
        history.push(Change::new(ResourceVersion(version), object.clone(), object, now).into());
    }
    let after =
        |history: &History| [9, 10, 29, 30, 50].map(|it| history.after(ResourceVersion(it)));
    assert_eq!(after(&history), [None, Some(0), Some(1), Some(2), Some(3)]);

    history.trim(now, Duration::MAX, 0, ResourceVersion(40));
    assert_eq!(after(&history), [None, None, None, Some(2), Some(3)]);
    assert!(history.from(1).is_none());
    assert_eq!(history.from(2).map(|it| it.len()), Some(1));
}

#[test]
fn a_change_counts_against_memory_beside_its_object() {
    let pool = MemoryPool::default();
    let pod = Pod {
        name: "p",
        ..Pod::default()
    };
    let object = pod.object(10, &pool);
    for (before, after) in [(None, Some(object.clone())), (Some(object.clone()), None)] {
        let change = Change::new(ResourceVersion(10), before, after, Instant::now());
        assert!(pool.total() >= object.size() + size_of::<Change>());
        drop(change);
        assert_eq!(pool.total(), object.size());
    }
}

#[test]
fn history_forgets_changes_by_their_age() {
    let start = Instant::now();
    let at = |second| start + Duration::from_secs(second);
    let mut history = History::new(ResourceVersion(1));
    for version in [10, 20] {
        let object = Some(labelled("web", version));
        history.push(Change::new(ResourceVersion(version), None, object, at(version)).into());
    }
    for (now, base) in [(70, 1), (71, 10), (81, 20)] {
        history.trim(
            at(now),
            Duration::from_secs(60),
            usize::MAX,
            ResourceVersion(20),
        );
        assert_eq!(history.base(), ResourceVersion(base), "at {now}");
    }
}
