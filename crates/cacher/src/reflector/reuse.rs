//! Brings objects that were loaded from a file up to date, when upstream can't resume their watch.
//!
//! A list of metadata shows which objects have changed, and only those are fetched.

use crate::{
    Cacher, ListWatch,
    collection::Collection,
    difference::{Held, diff},
    pages::Pages,
    sync_error::SyncError,
};
use futures_util::{StreamExt, stream};
use informerd_store::{MemoryPool, Object, TypeInfo};
use informerd_task::YieldBudget;
use informerd_upstream::{Error, Purpose};
use informerd_wire::{Malformed, ResourceVersion, partial};
use std::sync::Arc;

/// Each changed object takes a request, so a whole list is cheaper once over a tenth of the objects
/// have changed. These two bound that tenth, for a very small or very large type.
const FEW_CHANGED: usize = 10;
const MAX_CHANGED: usize = 2000;

const CONCURRENT_FETCHES: usize = 8;

/// Adds upstream's objects to the list in progress, and returns their version. Returns `None`,
/// having added some, if too many have changed or the others can't be trusted.
pub(super) async fn list_changes(
    cacher: &Cacher,
    collection: &Collection<impl ListWatch>,
    type_info: &TypeInfo,
) -> Result<Option<ResourceVersion>, SyncError> {
    let Some((count, size)) = cacher.snapshot().map(|held| (held.len(), held.size())) else {
        return Ok(None);
    };
    let query = type_info.selectors.query();
    let (path, usual_size) = (collection.id.path(), size / count.max(1));
    let mut pages = Pages::sized_for(
        &collection.upstream,
        Purpose::Sync,
        path,
        query,
        partial::ACCEPT_LIST,
        usual_size,
    )
    .within(cacher.context.memory.limit());
    let (mut changed, mut budget) = (Vec::new(), YieldBudget::default());
    let mut newest_kept: Option<Arc<Object>> = None;
    while let Some(page) = pages.next().await? {
        let Some(held) = cacher.snapshot() else {
            return Ok(None);
        };
        for listed in diff(&held, &page.fetched)? {
            let listed = listed?;
            match listed.held {
                Held::Same(object) => {
                    if newest_kept
                        .as_ref()
                        .is_none_or(|it| it.version() < object.version())
                    {
                        newest_kept = Some(object.clone());
                    }
                    cacher.put_in_list(object.clone())?;
                }
                Held::Outdated | Held::Missing => {
                    changed.push((listed.namespace.into_owned(), listed.name.into_owned()));
                }
            }
            budget.maybe_yield().await;
        }
        if changed.len() > (count / 10).clamp(FEW_CHANGED, MAX_CHANGED) {
            return Ok(None);
        }
    }
    let version = pages.version.expect("the last page has been read");
    if let Some(newest) = newest_kept
        && !has_same_bytes(collection, type_info, &newest, version).await?
    {
        tracing::warn!(
            "an object differs from upstream's of that version, as after an etcd restore"
        );
        return Ok(None);
    }
    tracing::info!(
        changed = changed.len(),
        "fetching only the objects that have changed"
    );
    let pool = &cacher.context.memory.pool;
    let mut fetched = stream::iter(changed)
        .map(|key| fetch(collection, type_info, key, version, pool))
        .buffer_unordered(CONCURRENT_FETCHES);
    while let Some(object) = fetched.next().await {
        cacher.put_in_list(object?.into())?;
    }
    Ok(Some(version))
}

/// Whether upstream's list at `version` has the very bytes of `held`.
///
/// After a restore of etcd, another write to the same object can get the same version. If the newest
/// of several objects has upstream's bytes, it was written before the backup, and so were the others.
pub(super) async fn has_same_bytes(
    collection: &Collection<impl ListWatch>,
    type_info: &TypeInfo,
    held: &Object,
    version: ResourceVersion,
) -> Result<bool, Error> {
    let (key, pool) = ((held.namespace(), held.name()), MemoryPool::default());
    let Some(listed) = collection
        .listed(type_info, key, Some(version), &pool)
        .await?
    else {
        return Ok(false);
    };
    let original = held.original();
    let [held, listed] = [original.as_deref().unwrap_or(held), &listed].map(|object| {
        let mut bytes = Vec::new();
        object.write_item(&mut bytes);
        bytes
    });
    Ok(held == listed)
}

async fn fetch(
    collection: &Collection<impl ListWatch>,
    type_info: &TypeInfo,
    (namespace, name): (String, String),
    version: ResourceVersion,
    pool: &MemoryPool,
) -> Result<Object, Error> {
    let object = collection.listed(type_info, (&namespace, &name), Some(version), pool);
    let object = object.await?;
    Ok(object.ok_or(Malformed("two different lists at one version"))?)
}
