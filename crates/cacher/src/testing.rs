//! Fixtures for unit tests on the paused clock. Each test's type is `pods`, in JSON.

// Only this crate's own tests use the private fixtures.
#![cfg_attr(not(test), allow(dead_code))]

mod apiserver;

pub use self::apiserver::{Apiserver, Request, Script, status};

use crate::{
    CacheConfig, CacheContext, CacheId, CacheLimits, CacheWatcher, Cacher, KeyFilter,
    ListPermission, Miss, ReadOptions, Recency, ResourceArg, WaitPolicy, WatchUpdate,
};
use informerd_store::{MemoryPool, Object, Selection, Snapshot, TypeInfo};
use informerd_wire::{
    Document, Encoding, GroupVersionResource, ResourceVersion, TypeOrigin,
    json::Node,
    options::{Read, VersionMatch},
    parameters::Parameters,
    path::ResourcePath,
};
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};
use tokio::{
    runtime::Handle,
    time::{advance, sleep, timeout},
};

pub const SECOND: Duration = Duration::from_secs(1);

pub(crate) fn context(limits: CacheLimits) -> Arc<CacheContext> {
    CacheContext::new(limits, Handle::current())
}

/// A configuration that keeps the pods warm, and starts nothing on demand.
pub fn warm_pods() -> CacheConfig {
    let pods: ResourceArg = "pods".parse().unwrap();
    CacheConfig {
        resources: vec![pods.into()],
        idle_timeout: 600 * SECOND,
        ..CacheConfig::default()
    }
}

pub(crate) fn cache_id() -> CacheId {
    CacheId {
        resource: GroupVersionResource::new("", "v1", "pods"),
        namespace: None,
        encoding: Encoding::Json,
        private_to: None,
    }
}

pub(crate) fn type_info() -> Arc<TypeInfo> {
    Arc::new(TypeInfo {
        resource: cache_id().resource,
        api_version: "v1".into(),
        kind: "Pod".into(),
        list_kind: "PodList".into(),
        omits_empty_items: false,
        namespaced: true,
        encoding: Encoding::Json,
        origin: TypeOrigin::BuiltIn,
        warnings: Vec::new(),
        table: None,
        fields: Vec::new(),
        selectors: Default::default(),
        drop_managed_fields: false,
        indexes: Vec::new(),
        bookmark: Default::default(),
        end_bookmark: Default::default(),
        watch_cache: Default::default(),
        frozen_at: None,
    })
}

/// A pod in the namespace `shop`, whose uid is its name.
pub(crate) fn pod_json(name: &str, version: u64) -> Value {
    let version = version.to_string();
    json!({"metadata": {"namespace": "shop", "name": name, "uid": name, "resourceVersion": version}})
}

pub(crate) fn pod_object(name: &str, version: u64) -> Object {
    object(&pod_json(name, version), &MemoryPool::default())
}

pub(crate) fn object(pod: &Value, pool: &MemoryPool) -> Object {
    let text = pod.to_string();
    Object::new(&type_info(), &Document::Json(Node::new(&text)), None, pool).unwrap()
}

/// An empty cacher at version 1. It has no reflector, and its upstream never answers.
pub(crate) fn synced(context: Arc<CacheContext>, configured: bool) -> Arc<Cacher> {
    let revisions = Arc::new(Apiserver::silent().collection());
    let cacher = Cacher::new(cache_id(), configured, Arc::default(), context, revisions);
    cacher
        .finish_list(
            cacher.begin_list(type_info()),
            Default::default(),
            ResourceVersion(1),
        )
        .unwrap();
    cacher
}

/// Lets the other tasks do all that they can do without waiting for a timer.
pub async fn run_pending() {
    sleep(Duration::from_millis(2)).await;
}

/// Whether `work` lets another task run, once its time slice is over. The clock must be paused.
pub(crate) async fn yields(work: impl Future) -> bool {
    advance(Duration::from_millis(1)).await;
    let other = tokio::spawn(async {});
    work.await;
    other.is_finished()
}

/// The options of a plain list of all pods.
pub fn latest() -> ReadOptions<'static> {
    ReadOptions {
        key_filter: KeyFilter::default(),
        at: Some(VersionMatch::Latest),
        recency: Recency::Bounded,
        request: None,
        wait_policy: WaitPolicy::Usual,
        permission: ListPermission::Cluster,
    }
}

/// A read in the namespace `shop`, such as `pods?limit=5`.
pub(crate) fn request(target: &str) -> Read {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let path = ResourcePath::parse(&format!("/api/v1/namespaces/shop/{path}")).unwrap();
    Read::parse(&path, &Parameters::parse(query)).unwrap()
}

/// Reads the cacher, and describes the objects as in `a@2 b@3`.
pub(crate) async fn read(cacher: &Arc<Cacher>, options: ReadOptions<'_>) -> Result<String, Miss> {
    let read = cacher.read(&options).await?;
    cacher.note_hit();
    Ok(describe(&read.snapshot))
}

fn describe(snapshot: &Snapshot) -> String {
    let objects = snapshot
        .iter()
        .map(|pod| format!("{}@{}", pod.name(), pod.version()));
    Vec::from_iter(objects).join(" ")
}

pub(crate) fn subscribe(cacher: &Arc<Cacher>) -> CacheWatcher {
    cacher.subscribe(&cacher.snapshot().unwrap(), Selection::default(), false)
}

/// Describes all that a watcher gets until it is quiet for a second, as in `Added a@2, expired`.
pub(crate) async fn drain(watcher: &mut CacheWatcher) -> String {
    let mut seen = Vec::new();
    while let Ok(update) = timeout(SECOND, watcher.next()).await {
        let end = match update {
            WatchUpdate::Changes(changes) => {
                seen.extend(changes.iter().filter_map(|change| {
                    let (event, pod) = change.seen_by(watcher.query())?;
                    Some(format!("{event:?} {}@{}", pod.name(), change.version))
                }));
                continue;
            }
            WatchUpdate::Expired(_) => "expired",
            WatchUpdate::Closed => "closed",
        };
        seen.push(end.into());
        break;
    }
    seen.join(", ")
}
