//! Asks upstream which objects changed between two versions, with one short watch.

use crate::{CacheId, ListWatch, WatchEvent, WatchStream};
use informerd_upstream::Error;
use informerd_wire::{ResourceVersion, event::EventType, parameters::Parameters, partial};
use std::time::Duration;

/// The apiserver sends a bookmark two seconds before a watch ends, so this gets one soonest.
pub(crate) const SHORT_WATCH: Duration = Duration::from_secs(3);

/// A type with more changes is not quiet, so its watchers have recent versions.
const MAX_CHANGES: usize = 1000;

pub(crate) struct PastChange {
    pub(crate) version: ResourceVersion,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

/// Returns `None` if the changes are very many, or if nothing shows that they are complete.
pub(crate) async fn replay(
    upstream: &impl ListWatch,
    id: &CacheId,
    mut query: Parameters<'static>,
    after: ResourceVersion,
    until: ResourceVersion,
) -> Result<Option<Vec<PastChange>>, Error> {
    query.set("resourceVersion", after);
    let path = id.path();
    let mut stream = upstream
        .watch(&path, query, partial::ACCEPT, SHORT_WATCH)
        .await?;
    let mut changes = Vec::new();
    while let Some(event) = stream.next().await? {
        let (kind, object) = event.decode(2)?;
        let metadata = object.metadata()?;
        let version = metadata.required_version()?;
        if kind != EventType::Bookmark && version <= until {
            changes.push(PastChange {
                version,
                namespace: metadata.namespace.into(),
                name: metadata.name.into(),
            });
        }
        if changes.len() > MAX_CHANGES {
            return Ok(None);
        }
        // Several Events can be deleted at one version.
        if version > until || (version == until && !id.resource.is_event()) {
            return Ok(Some(changes));
        }
    }
    // Events get no bookmark. They come straight from etcd, so no cache of upstream's can lag.
    let is_timely = stream.remaining() < SHORT_WATCH / 6;
    Ok((id.resource.is_event() && is_timely).then_some(changes))
}
