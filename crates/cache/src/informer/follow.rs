//! Keeps an informer's typed objects in step with a [`Cacher`].

use super::{
    Kind, Phase, Shared,
    indexer::{Entry, Objects},
};
use informerd_cacher::{
    CacheContext, CacheId, Cacher, ResourceOptions, Role, WatchUpdate, start_cacher,
};
use informerd_store::{ListSelectors, Object, Selection, Snapshot, TypeInfo};
use informerd_task::Backoff;
use informerd_upstream::{Upstream, discovery};
use informerd_wire::{Encoding, GroupVersionResource};
use std::{panic::resume_unwind, sync::Arc, time::Duration};
use tokio::task::{JoinError, spawn_blocking};

pub(super) struct Source {
    pub(super) upstream: Upstream,
    pub(super) context: Arc<CacheContext>,
    pub(super) namespace: Option<String>,
    pub(super) selectors: ListSelectors,
}

impl Source {
    pub(super) async fn run<K: Kind>(self, informer: Arc<Shared<K>>) {
        let upstream = self.upstream.clone();
        let options = Arc::new(ResourceOptions {
            selectors: self.selectors,
            role: Role::Embedded,
            ..ResourceOptions::default()
        });
        loop {
            let namespaced = discover(&upstream, &informer.resource).await;
            let id = CacheId {
                resource: informer.resource.clone(),
                namespace: self.namespace.clone().filter(|_| namespaced),
                encoding: Encoding::Json,
                private_to: None,
            };
            let cacher = start_cacher(
                upstream.clone(),
                id,
                true,
                options.clone(),
                self.context.clone(),
            );
            let _running = cacher.stop_on_drop();

            while let Some(snapshot) = cacher.live().await {
                follow(&cacher, snapshot, &informer).await;
            }
            if *informer.phase.borrow() == Phase::Synced {
                informer.indexer.write().replace(Objects::new());
                informer.phase.send_replace(Phase::Removed);
            }
            Backoff::new().pause(Duration::from_secs(1)).await;
        }
    }
}

/// Waits until the cluster serves `resource`, and says whether it is namespaced.
async fn discover(upstream: &Upstream, resource: &GroupVersionResource) -> bool {
    let mut backoff = Backoff::new();
    let mut logged = None;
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
async fn follow<K: Kind>(cacher: &Arc<Cacher>, snapshot: Snapshot, informer: &Arc<Shared<K>>) {
    let type_info = snapshot.type_info().clone();
    let mut changes = cacher.subscribe(&snapshot, Selection::default(), false);
    let shared = informer.clone();
    let listed = spawn_blocking(move || {
        let entry = |object: &Arc<Object>| {
            let unchanged = shared.indexer.read().unchanged(object);
            Some((
                object.shared_key(),
                unchanged.or_else(|| decode(snapshot.type_info(), object))?,
            ))
        };
        snapshot.iter().filter_map(entry).collect()
    });
    let listed = match listed.await.map_err(JoinError::try_into_panic) {
        Ok(listed) => listed,
        Err(Ok(panic)) => resume_unwind(panic),
        Err(Err(_)) => return,
    };
    informer.indexer.write().replace(listed);
    informer.phase.send_replace(Phase::Synced);
    informer.indexer.write().announce_sync();

    while let WatchUpdate::Changes(batch) = changes.next().await {
        for change in batch {
            let after = change.after.as_ref().and_then(|it| decode(&type_info, it));
            if let Some(object) = change.objects().next() {
                informer.indexer.write().apply(object.shared_key(), after);
            }
        }
    }
}

fn decode<K: Kind>(type_info: &TypeInfo, raw: &Arc<Object>) -> Option<Entry<K>> {
    let mut json = Vec::new();
    raw.write(type_info, &mut json);
    // The error's own text may quote the object.
    let report = |error: &serde_json::Error| {
        let (resource, key, byte) = (&type_info.resource, raw.key(), error.column());
        tracing::error!(%resource, key, byte, "an object doesn't fit its Rust type, and is left out");
    };
    Some(Entry {
        typed: Arc::new(serde_json::from_slice(&json).inspect_err(report).ok()?),
        raw: raw.clone(),
    })
}
