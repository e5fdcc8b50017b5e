//! Brings objects that were loaded from a file up to date, when upstream can't resume their watch.
//!
//! A list of metadata shows which objects have changed, and only those are fetched.

use super::decode;
use crate::{Cacher, ListWatch, collection::Collection, pages::Pages, sync_error::SyncError};
use futures_util::{StreamExt, stream};
use informerd_store::{Object, TypeInfo, key};
use informerd_task::YieldBudget;
use informerd_upstream::Error;
use informerd_wire::{Malformed, ResourceVersion, list, partial};

/// Each changed object takes a request, so a whole list is cheaper once over a tenth of the objects
/// have changed. That many is taken to be at least the first of these, and at most the second.
const FEW_CHANGED: usize = 10;
const MAX_CHANGED: usize = 2000;

const CONCURRENT_FETCHES: usize = 8;

/// Adds upstream's objects to the list in progress, and returns their version. Returns `None`,
/// having added some, if too many have changed.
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
        path,
        query,
        partial::ACCEPT_LIST,
        usual_size,
    )
    .within(cacher.context.limits().memory_limit);
    let (mut changed, mut budget) = (Vec::new(), YieldBudget::default());
    while let Some(page) = pages.next().await? {
        let Some(held) = cacher.snapshot() else {
            return Ok(None);
        };
        for item in list::items(page.fetched.document()?)? {
            let metadata = item.metadata()?;
            let object = held.by_key(&key(Some(&metadata.namespace), &metadata.name));
            match object.filter(|held| {
                (Some(held.version()), held.uid()) == (metadata.version, &*metadata.uid)
            }) {
                Some(object) => _ = cacher.put_in_list(object.clone())?,
                None => changed.push((metadata.namespace.into_owned(), metadata.name.into_owned())),
            }
            budget.maybe_yield().await;
        }
        if changed.len() > (count / 10).clamp(FEW_CHANGED, MAX_CHANGED) {
            return Ok(None);
        }
    }
    let version = pages.version.expect("the last page has been read");
    tracing::info!(
        changed = changed.len(),
        "fetching only the objects that have changed"
    );
    let mut fetched = stream::iter(changed)
        .map(|key| fetch(cacher, collection, type_info, key, version))
        .buffer_unordered(CONCURRENT_FETCHES);
    while let Some(object) = fetched.next().await {
        cacher.put_in_list(object?.into())?;
    }
    Ok(Some(version))
}

async fn fetch(
    cacher: &Cacher,
    collection: &Collection<impl ListWatch>,
    type_info: &TypeInfo,
    (namespace, name): (String, String),
    version: ResourceVersion,
) -> Result<Object, Error> {
    let mut query = decode::query(type_info);
    query.set("resourceVersion", version);
    query.set("resourceVersionMatch", "Exact");
    let url = collection.url_of_one(&namespace, &name, query);
    let fetched = collection
        .upstream
        .fetch(&url, decode::accept(type_info))
        .await?;
    let object = decode::page(type_info, &fetched, &cacher.context.memory.pool)?.pop();
    Ok(object.ok_or(Malformed("two different lists at one version"))?)
}
