//! A change of the transform, beside the reflector's own writes.

use super::*;
use crate::{ResourceOptions, cacher::Edit, testing::*};
use informerd_wire::ResourceVersion;
use parking_lot::Mutex;

/// Writes its `mark` into each object, and affects the objects with these `names`.
#[derive(Default)]
struct Marker {
    mark: &'static str,
    names: &'static [&'static str],
    applied_to: Mutex<Vec<String>>,
    /// Runs within the first call of `apply`, as a reflector on another thread might.
    meanwhile: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Transform for Marker {
    fn apply(&self, _: &TypeInfo, object: &Object) -> Option<Vec<u8>> {
        self.applied_to.lock().push(object.name().into());
        let meanwhile = self.meanwhile.lock().take();
        meanwhile.into_iter().for_each(|work| work());
        let metadata = object.metadata(|it| String::from_utf8_lossy(it).into_owned());
        Some(format!(r#"{{"metadata":{metadata},"mark":"{}"}}"#, self.mark).into())
    }

    fn row(&self, _: &TypeInfo, _: &Row, _: &Node<'_>) -> Option<Row> {
        None
    }

    fn affected<'a>(
        &'a self,
        snapshot: &'a Snapshot,
    ) -> Box<dyn Iterator<Item = Arc<Object>> + Send + 'a> {
        let names = self.names.iter();
        Box::new(names.filter_map(|name| snapshot.get(Some("shop"), name).cloned()))
    }

    fn before_change(
        &self,
        _: &TypeInfo,
        _: Option<&Object>,
        _: &Object,
    ) -> Option<BoxFuture<'static, Result<(), Error>>> {
        None
    }
}

fn marker(mark: &'static str, names: &'static [&'static str]) -> Arc<Marker> {
    Arc::new(Marker {
        mark,
        names,
        ..Marker::default()
    })
}

fn put(cacher: &Cacher, name: &str, version: u64) {
    let edit = Some(Edit::Put(pod_object(name, version)));
    cacher.apply(ResourceVersion(version), edit).unwrap();
}

/// Begins a relist that has found the pods `a` and `b`, and returns the function that ends it.
fn relist(cacher: &Arc<Cacher>) -> impl FnOnce() + Send + use<> {
    let plain = synced(context(Default::default()), true);
    let began = cacher.begin_list(plain.snapshot().unwrap().type_info().clone());
    for pod in [pod_object("a", 2), pod_object("b", 5)] {
        cacher.add_to_list(Edit::Put(pod)).unwrap();
    }
    let cacher = cacher.clone();
    move || {
        cacher
            .finish_list(began, Default::default(), ResourceVersion(5))
            .unwrap()
    }
}

/// A cacher with the pods `a`, `b` and `c`, each marked `old`.
fn marked_cacher() -> Arc<Cacher> {
    let options = ResourceOptions {
        transformed_by: Some("the test"),
        ..ResourceOptions::default()
    };
    let (context, revisions) = (
        context(Default::default()),
        Arc::new(Apiserver::silent().collection()),
    );
    let type_info = synced(context.clone(), true).snapshot().unwrap();
    let cacher = Cacher::new(cache_id(), true, options.into(), context, revisions);
    cacher.set_transform(marker("old", &[]));
    let began = cacher.begin_list(type_info.type_info().clone());
    cacher
        .finish_list(began, Default::default(), ResourceVersion(1))
        .unwrap();
    for (name, version) in [("a", 2), ("b", 3), ("c", 4)] {
        put(&cacher, name, version);
    }
    cacher
}

/// Describes the objects as in `a@2:old b@3:new`.
fn marks(cacher: &Cacher) -> String {
    let describe = |object: &Arc<Object>| {
        let mut json = Vec::new();
        object.write_item(&mut json);
        let mark = Node::from_bytes(&json).unwrap().text("mark").unwrap();
        format!("{}@{}:{mark}", object.name(), object.version())
    };
    Vec::from_iter(cacher.snapshot().unwrap().iter().map(describe)).join(" ")
}

async fn change_transform(cacher: &Cacher, marker: &Arc<Marker>) {
    cacher.set_transform(marker.clone());
    cacher.reapply_transform().await;
}

#[tokio::test(start_paused = true)]
async fn only_affected_objects_are_rewritten_and_only_changed_ones_are_announced() {
    let cacher = marked_cacher();
    let mut watcher = subscribe(&cacher);
    change_transform(&cacher, &marker("old", &["a"])).await;
    let new = marker("new", &["b"]);
    change_transform(&cacher, &new).await;
    assert_eq!(*new.applied_to.lock(), ["b"]);
    assert_eq!(marks(&cacher), "a@2:old b@3:new c@4:old");
    assert_eq!(drain(&mut watcher).await, "Modified b@4");
}

#[tokio::test(start_paused = true)]
async fn an_event_that_arrives_meanwhile_is_not_undone() {
    let cacher = marked_cacher();
    let (new, writer) = (marker("new", &["a", "b", "c"]), cacher.clone());
    *new.meanwhile.lock() = Some(Box::new(move || {
        put(&writer, "a", 5);
        let deletion = Some(Edit::Delete(pod_object("b", 6)));
        writer.apply(ResourceVersion(6), deletion).unwrap();
    }));
    change_transform(&cacher, &new).await;
    assert_eq!(marks(&cacher), "a@5:new c@4:new");
}

#[tokio::test(start_paused = true)]
async fn a_relist_gets_the_new_transform_whenever_it_ends() {
    for ends_meanwhile in [false, true] {
        let cacher = marked_cacher();
        let new = marker("new", &["a", "b", "c"]);
        let mut finish: Option<Box<dyn FnOnce() + Send>> = Some(Box::new(relist(&cacher)));
        *new.meanwhile.lock() = finish.take_if(|_| ends_meanwhile);
        change_transform(&cacher, &new).await;
        finish.into_iter().for_each(|finish| finish());
        assert_eq!(marks(&cacher), "a@2:new b@5:new", "{ends_meanwhile}");
    }
}

#[tokio::test(start_paused = true)]
async fn changes_are_known_between_snapshots_of_one_list() {
    let cacher = marked_cacher();
    let from = cacher.snapshot().unwrap();
    put(&cacher, "b", 5);
    let to = cacher.snapshot().unwrap();
    put(&cacher, "c", 6);
    let changes = cacher.changes_between(&from, &to).unwrap();
    assert_eq!(Vec::from_iter(changes.iter().map(|it| it.version.0)), [5]);

    relist(&cacher)();
    (7..20).for_each(|version| put(&cacher, "a", version));
    let relisted = cacher.snapshot().unwrap();
    assert!(cacher.changes_between(&from, &to).is_none());
    assert!(cacher.changes_between(&to, &relisted).is_none());
}
