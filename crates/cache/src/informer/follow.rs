//! Keeps an informer's typed objects in step with a [`Cacher`].

use super::{
    Kind, Phase, Shared,
    indexer::{Entry, Objects},
    progress::{Position, Progress},
};
use informerd_cacher::{
    CacheContext, CacheId, Cacher, ResourceOptions, Role, SyncError, WatchUpdate, start_cacher,
};
use informerd_store::{ListSelectors, Object, Selection, Snapshot, TypeInfo};
use informerd_task::Backoff;
use informerd_upstream::{Upstream, discovery};
use informerd_wire::Encoding;
use std::{panic::resume_unwind, sync::Arc, time::Duration};
use tokio::{
    sync::watch,
    task::{JoinError, spawn_blocking},
    time::Instant,
};

/// Discovery lists a type a moment after its CRD is established.
const DISCOVERY_LAG: Duration = Duration::from_secs(2);

pub(super) struct Source {
    pub(super) upstream: Upstream,
    pub(super) context: Arc<CacheContext>,
    pub(super) namespace: Option<String>,
    pub(super) selectors: ListSelectors,
}

impl Source {
    pub(super) async fn run<K: Kind>(self, informer: Arc<Shared<K>>) {
        let (upstream, progress) = (self.upstream.clone(), &informer.progress);
        let options = Arc::new(ResourceOptions {
            selectors: self.selectors,
            role: Role::Embedded,
            ..ResourceOptions::default()
        });
        loop {
            let namespaced = discover(&upstream, progress).await;
            let id = CacheId {
                resource: progress.resource.clone(),
                namespace: self.namespace.clone().filter(|_| namespaced),
                encoding: Encoding::Json,
                private_to: None,
            };
            let position = watch::Sender::new(None);
            let cacher = {
                // The lock keeps a write from missing both the cacher and its list.
                let mut following = progress.following.lock();
                let (options, context) = (options.clone(), self.context.clone());
                let cacher = start_cacher(upstream.clone(), id, true, options, context);
                *following = Some((cacher.clone(), position.subscribe()));
                cacher
            };
            let _running = cacher.stop_on_drop();

            let following = async {
                while let Some(snapshot) = cacher.live().await {
                    follow(&cacher, snapshot, &informer, &position).await;
                }
            };
            tokio::select! {
                () = following => {}
                () = report_errors(&cacher, progress) => {}
            }
            progress.report(Some(SyncError::Absent));
            if *progress.phase.borrow() == Phase::Synced {
                informer.indexer.write().replace(Objects::new());
                progress.phase.send_replace(Phase::Removed);
            }
            Backoff::new().pause(Duration::from_secs(1)).await;
        }
    }
}

async fn report_errors(cacher: &Cacher, progress: &Progress) {
    loop {
        let changed = cacher.changed();
        progress.report(cacher.sync_error());
        changed.await;
    }
}

/// Waits until the cluster serves the informer's type, and says whether it is namespaced.
async fn discover(upstream: &Upstream, progress: &Progress) -> bool {
    let (resource, began) = (&progress.resource, Instant::now());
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
        match &problem {
            Some(error) => progress.report(Some(error.clone().into())),
            None if began.elapsed() > DISCOVERY_LAG => progress.report(Some(SyncError::Absent)),
            None => {}
        }
        logged = Some(problem);
        backoff.pause(Duration::ZERO).await;
    }
}

/// Takes `snapshot`, and then each change, for as long as none is lost.
async fn follow<K: Kind>(
    cacher: &Arc<Cacher>,
    snapshot: Snapshot,
    informer: &Arc<Shared<K>>,
    position: &watch::Sender<Position>,
) {
    let (type_info, generation) = (snapshot.type_info().clone(), snapshot.generation());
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
    informer.progress.phase.send_replace(Phase::Synced);
    informer.indexer.write().announce_sync();

    loop {
        // A bookmark moves the position too, and wakes no watcher.
        let changed = cacher.changed();
        position.send_replace(Some((generation, changes.position())));
        let batch = tokio::select! {
            update = changes.next() => match update {
                WatchUpdate::Changes(batch) => batch,
                WatchUpdate::Expired(_) | WatchUpdate::Closed => return,
            },
            () = changed => continue,
        };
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
