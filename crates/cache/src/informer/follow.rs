//! Keeps an informer's typed objects in step with a [`Cache`].

use super::{
    Kind, Phase, Shared,
    mirror::{Held, Objects},
};
use crate::{
    Cache, ListSelectors, Object, Query, ResourceOptions, Role, Snapshot, TypeInfo, WatchUpdate,
    cache::{self, CacheId},
    feed,
};
use informerd_task::Backoff;
use informerd_upstream::{Upstream, discovery};
use informerd_wire::{Encoding, GroupVersionResource};
use std::{panic::resume_unwind, sync::Arc, time::Duration};
use tokio::task::{JoinError, spawn_blocking};

pub(super) struct Source {
    pub(super) upstream: Upstream,
    pub(super) caches: Arc<cache::Shared>,
    pub(super) namespace: Option<String>,
    pub(super) narrowing: ListSelectors,
}

impl Source {
    pub(super) async fn feed<K: Kind>(self, informer: Arc<Shared<K>>) {
        let upstream = self.upstream.clone();
        let tuning = Arc::new(ResourceOptions {
            narrowing: self.narrowing,
            role: Role::Embedded,
            ..ResourceOptions::default()
        });
        loop {
            let namespaced = discover(&upstream, &informer.resource).await;
            let id = CacheId {
                resource: informer.resource.clone(),
                namespace: self.namespace.clone().filter(|_| namespaced),
                encoding: Encoding::Json,
                input: false,
            };
            let cache = Cache::new(
                id,
                true,
                tuning.clone(),
                self.caches.clone(),
                upstream.clone(),
            );
            let _running = cache.stopped.clone().drop_guard();
            feed::spawn(cache.clone());
            while let Some(snapshot) = cache.live().await {
                follow(&cache, snapshot, &informer).await;
            }
            if *informer.phase.borrow() == Phase::Synced {
                informer.mirror.write().replace(Objects::new());
                informer.phase.send_replace(Phase::Removed);
            }
            Backoff::new().pause(Duration::from_secs(1)).await;
        }
    }
}

/// Waits until the cluster serves `resource`, and says whether it is namespaced.
async fn discover(upstream: &Upstream, resource: &GroupVersionResource) -> bool {
    let (mut backoff, mut logged) = (Backoff::new(), None);
    loop {
        let problem = match discovery::served(upstream, &resource.group, &resource.version).await {
            Ok(served) => match served.iter().find(|it| it.resource == *resource) {
                Some(api) => return api.namespaced,
                None => None,
            },
            Err(error) => Some(error).filter(|it| it.code() != Some(404)),
        };
        match &problem {
            _ if logged.as_ref() == Some(&problem) => {}
            Some(error) => tracing::warn!(%resource, "can't read discovery: {error}"),
            None => tracing::info!(%resource, "waiting for the cluster to serve it"),
        }
        logged = Some(problem);
        backoff.pause(Duration::ZERO).await;
    }
}

/// Takes `snapshot`, and then each change, for as long as none is lost.
async fn follow<K: Kind>(cache: &Arc<Cache>, snapshot: Snapshot, informer: &Arc<Shared<K>>) {
    let schema = snapshot.schema().clone();
    let mut changes = cache.subscribe(&snapshot, Query::default(), false);
    let shared = informer.clone();
    let listed = spawn_blocking(move || {
        let held = |object: &Arc<Object>| {
            let unchanged = shared.mirror.read().unchanged(object);
            Some((
                object.shared_key(),
                unchanged.or_else(|| decode(snapshot.schema(), object))?,
            ))
        };
        snapshot.iter().filter_map(held).collect()
    });
    let listed = match listed.await.map_err(JoinError::try_into_panic) {
        Ok(listed) => listed,
        Err(Ok(panic)) => resume_unwind(panic),
        Err(Err(_)) => return,
    };
    informer.mirror.write().replace(listed);
    informer.phase.send_replace(Phase::Synced);
    informer.mirror.write().announce_sync();

    while let WatchUpdate::Changes(batch) = changes.next().await {
        for change in batch {
            let after = change.after.as_ref().and_then(|it| decode(&schema, it));
            if let Some(object) = change.objects().next() {
                informer.mirror.write().apply(object.shared_key(), after);
            }
        }
    }
}

fn decode<K: Kind>(schema: &TypeInfo, raw: &Arc<Object>) -> Option<Held<K>> {
    let mut json = Vec::new();
    raw.put(schema, &mut json);
    // The error's own text may quote the object.
    let report = |error: &serde_json::Error| {
        let (resource, key, byte) = (&schema.resource, raw.key(), error.column());
        tracing::error!(%resource, key, byte, "an object doesn't fit its Rust type, and is left out");
    };
    Some(Held {
        typed: Arc::new(serde_json::from_slice(&json).inspect_err(report).ok()?),
        raw: raw.clone(),
    })
}
