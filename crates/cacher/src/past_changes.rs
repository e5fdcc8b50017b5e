//! Asks upstream which objects changed between two versions, with one short watch.

use crate::{CacheId, ListWatch, WatchEvent, WatchStream};
use informerd_upstream::{Error, Purpose};
use informerd_wire::{ResourceVersion, event::EventType, parameters::Parameters, partial};
use std::time::Duration;
use tokio::time::timeout;

/// The apiserver sends a bookmark two seconds before a watch ends, so this gets one soonest
/// (`nextBookmarkTime` in k8s.io/apiserver `pkg/storage/cacher/cache_watcher.go`).
pub(crate) const SHORT_WATCH: Duration = Duration::from_secs(3);

/// A watch that ends with less than this left was ended by its timeout, and not cut.
const TIMELY: Duration = Duration::from_millis(500);

pub(crate) struct PastChange {
    pub(crate) version: ResourceVersion,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

/// The changes that are asked for.
pub(crate) struct Span {
    pub(crate) after: ResourceVersion,
    pub(crate) until: ResourceVersion,
    /// The watch is given up once it has brought this many.
    pub(crate) limit: usize,
    /// When upstream is to end the watch.
    pub(crate) duration: Duration,
}

/// What the watch has brought.
pub(crate) struct Replay {
    pub(crate) changes: Vec<PastChange>,
    /// The version of the last bookmark. Only a watch cache sends those.
    pub(crate) bookmark: Option<ResourceVersion>,
    pub(crate) end: End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// An event or a bookmark has shown that no change is missing.
    Complete,
    Limit,
    /// Upstream ended the watch on time. Whether that shows anything depends on its watch cache.
    Timeout,
    Cut,
}

/// `query` has the selectors of the cache `id`.
pub(crate) async fn changes_between(
    upstream: &impl ListWatch,
    purpose: Purpose,
    id: &CacheId,
    mut query: Parameters<'static>,
    Span {
        after,
        until,
        limit,
        duration,
    }: Span,
) -> Result<Replay, Error> {
    query.set("resourceVersion", after);
    let path = id.path();
    let mut stream = upstream
        .watch(purpose, &path, query, partial::ACCEPT, duration)
        .await?;
    let (mut changes, mut bookmark) = (Vec::new(), None);
    let end = loop {
        let Some(event) = stream.next().await? else {
            break match stream.remaining() < TIMELY {
                true => End::Timeout,
                false => End::Cut,
            };
        };
        let (kind, object) = event.decode(2)?;
        let metadata = object.metadata()?;
        let version = metadata.required_version()?;
        if kind == EventType::Bookmark {
            bookmark = Some(version);
            if version >= until {
                finish(stream);
                break End::Complete;
            }
        } else if version > until {
            break End::Complete;
        } else {
            changes.push(PastChange {
                version,
                namespace: metadata.namespace.into(),
                name: metadata.name.into(),
            });
            if changes.len() >= limit {
                break End::Limit;
            }
            // Several Events can be deleted at one version.
            if version == until && !id.resource.is_event() {
                break End::Complete;
            }
        }
    };
    Ok(Replay {
        changes,
        bookmark,
        end,
    })
}

/// Reads a watch to its end, so that an HTTP/1.1 connection can be used again.
fn finish(mut stream: impl WatchStream + 'static) {
    tokio::spawn(timeout(SHORT_WATCH, async move {
        while let Ok(Some(_)) = stream.next().await {}
    }));
}
