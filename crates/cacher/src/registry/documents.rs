//! The discovery documents that a client needs to start during an outage.

use super::{AnyUpstream, api_watcher::ApiWatcher};
use crate::disk::{ApiDocument, SavedDiscovery};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::header;
use informerd_task::Instant;
use informerd_upstream::Purpose;
use informerd_upstream::{
    Error,
    discovery::{AGGREGATED, ApiResource},
};
use informerd_wire::Encoding;
use itertools::Itertools;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};

const JSON: &str = Encoding::Json.media_type();

/// These change with any type, and with an upgrade.
const ROOTS: [(&str, &str); 5] = [
    ("/api", AGGREGATED),
    ("/apis", AGGREGATED),
    ("/api", JSON),
    ("/apis", JSON),
    ("/version", JSON),
];

const CONCURRENT_FETCHES: usize = 4;

pub(super) struct Documents {
    upstream: Arc<dyn AnyUpstream>,
    api_watcher: ApiWatcher,
    /// False if no outage would ever be answered.
    pub(super) are_wanted: bool,
    /// The documents, and when the types that they list were last read.
    held: Mutex<Option<(Arc<SavedDiscovery>, Instant)>>,
    started: Instant,
}

impl SavedDiscovery {
    /// The document at `path` for a client that sends `accept`.
    pub fn find(&self, path: &str, accept: &str) -> Option<&ApiDocument> {
        let is_accepted = |document: &&ApiDocument| {
            let is_range = |range: &str| {
                let range = range.trim();
                range == document.content_type
                    || (document.content_type == JSON && matches!(range, "" | "*/*"))
            };
            document.path == path && accept.split(',').any(is_range)
        };
        // The aggregated form comes first, as it does for any client that accepts it.
        self.documents.iter().find(is_accepted)
    }
}

impl Documents {
    pub(super) fn new(
        upstream: Arc<dyn AnyUpstream>,
        api_watcher: ApiWatcher,
        are_wanted: bool,
    ) -> Self {
        Self {
            upstream,
            api_watcher,
            are_wanted,
            held: Mutex::default(),
            started: Instant::now(),
        }
    }

    /// Begins with the documents of an earlier run.
    pub(super) fn load(&self, discovery: Arc<SavedDiscovery>, current_at: Instant) {
        *self.held.lock() = Some((discovery, current_at));
    }

    /// The document at `path` for a client that sends `accept`, and its age.
    pub(super) fn find(&self, path: &str, accept: &str) -> Option<(ApiDocument, Duration)> {
        let (discovery, current_at) = self.current()?;
        Some((discovery.find(path, accept)?.clone(), current_at.elapsed()))
    }

    /// The documents, and until when they are known to have been current.
    pub(super) fn current(&self) -> Option<(Arc<SavedDiscovery>, Instant)> {
        let (discovery, read_at) = self.held.lock().clone()?;
        Some((discovery, self.api_watcher.current_until(read_at)))
    }

    /// Fetches the documents that differ for these types, which were read at `read_at`.
    pub(super) async fn update(
        &self,
        resources: Vec<ApiResource>,
        read_at: Instant,
    ) -> Result<(), Error> {
        let before = self.held.lock().clone().map(|(discovery, _)| discovery);
        let discovery = match before {
            Some(before) if before.resources == resources && !self.are_incomplete() => before,
            before => {
                let kept = before.filter(|_| self.are_fetched());
                let documents = self.fetch_documents(&resources, kept.as_deref()).await?;
                Arc::new(SavedDiscovery {
                    resources,
                    documents,
                })
            }
        };
        *self.held.lock() = Some((discovery, read_at));
        Ok(())
    }

    /// Whether a document is wanted, and could not be fetched.
    pub(super) fn are_incomplete(&self) -> bool {
        let is_whole = |(discovery, _): (Arc<SavedDiscovery>, _)| {
            let mut paths = discovery
                .resources
                .iter()
                .map(|api| api.resource.discovery_path())
                .dedup();
            paths.all(|path| {
                discovery
                    .documents
                    .iter()
                    .any(|document| document.path == path)
            })
        };
        self.are_wanted && !(self.are_fetched() && self.current().is_some_and(is_whole))
    }

    /// Whether this run has fetched them. An earlier run's may be those of another release.
    pub(super) fn are_fetched(&self) -> bool {
        self.held
            .lock()
            .as_ref()
            .is_some_and(|(_, read_at)| *read_at >= self.started)
    }

    async fn fetch_documents(
        &self,
        resources: &[ApiResource],
        before: Option<&SavedDiscovery>,
    ) -> Result<Vec<ApiDocument>, Error> {
        let by_path = |resources: &[ApiResource]| {
            resources
                .iter()
                .cloned()
                .into_group_map_by(|api| api.resource.discovery_path())
        };
        let old = before
            .map(|before| by_path(&before.resources))
            .unwrap_or_default();
        let (mut wanted, mut kept) = (
            Vec::from(ROOTS.map(|(path, accept)| (path.to_owned(), accept))),
            Vec::new(),
        );
        for (path, types) in by_path(resources) {
            let document =
                before.and_then(|before| before.documents.iter().find(|it| it.path == path));
            match document.filter(|_| old.get(&path) == Some(&types)) {
                Some(document) => kept.push(document.clone()),
                None => wanted.push((path, JSON)),
            }
        }
        let fetches = Vec::from_iter(
            wanted
                .into_iter()
                .map(|(path, accept)| self.fetch_document(path, accept)),
        );
        let fetched: Vec<_> = stream::iter(fetches)
            .buffered(CONCURRENT_FETCHES)
            .try_collect()
            .await?;
        Ok(fetched.into_iter().flatten().chain(kept).collect())
    }

    /// Returns `None` if a group fails, since an aggregated API that is down must not hide the rest.
    async fn fetch_document(
        &self,
        path: String,
        accept: &'static str,
    ) -> Result<Option<ApiDocument>, Error> {
        let fetched = match self.upstream.fetch(Purpose::Discovery, &path, accept).await {
            Err(error) if matches!(error.code(), Some(403 | 404)) => return Ok(None),
            Err(Error::Status(_) | Error::Timeout) if path.starts_with("/apis/") => {
                return Ok(None);
            }
            fetched => fetched?,
        };
        let content_type = fetched
            .headers
            .get(header::CONTENT_TYPE)
            .and_then(|value| value.to_str().ok());
        let content_type = content_type.unwrap_or(JSON).to_owned();
        Ok(Some(ApiDocument {
            path,
            content_type,
            body: fetched.body,
        }))
    }
}
