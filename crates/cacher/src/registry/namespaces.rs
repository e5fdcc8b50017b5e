//! Reports the configured namespaces that don't exist. Their caches sync like any other, and stay empty.

use super::{AnyUpstream, Catalog};
use informerd_task::SlowBackoff;
use informerd_upstream::{Error, Purpose};
use informerd_wire::Encoding;
use parking_lot::Mutex;
use std::{collections::HashSet, fmt, time::Duration};
use tokio::time::timeout;

const MIN_PAUSE: Duration = Duration::from_secs(10);
const MAX_PAUSE: Duration = Duration::from_secs(300);

#[derive(Debug, PartialEq, Eq)]
pub(super) struct MissingNamespace(String);

impl MissingNamespace {
    /// Returns `None` if the namespace exists, or if informerd may not ask.
    pub(super) async fn check(
        upstream: &dyn AnyUpstream,
        name: &str,
    ) -> Result<Option<Self>, Error> {
        let path = format!("/api/v1/namespaces/{name}");
        match upstream
            .fetch(Purpose::Discovery, &path, Encoding::Json.media_type())
            .await
        {
            Err(error) if error.code() == Some(404) => Ok(Some(Self(name.to_owned()))),
            Err(error) if error.code() == Some(403) => Ok(None),
            fetched => fetched.map(|_| None),
        }
    }
}

impl fmt::Display for MissingNamespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the cluster has no namespace {}. Check `kubectl get namespaces`, or create it: its objects are cached as soon as they appear",
            self.0
        )
    }
}

#[derive(Default)]
pub(super) struct MissingNamespaces(Mutex<Vec<MissingNamespace>>);

impl MissingNamespaces {
    pub(super) fn notes(&self) -> Vec<String> {
        self.0.lock().iter().map(ToString::to_string).collect()
    }

    /// Upstream is asked about a namespace only until it has been found once.
    pub(super) async fn keep_checking(&self, upstream: &dyn AnyUpstream, catalog: &Catalog) {
        let mut discovery = catalog.subscribe();
        let _ = discovery.wait_for(|it| it.is_loaded()).await;
        let (mut found, mut backoff) = (HashSet::new(), SlowBackoff::up_to(MAX_PAUSE));
        loop {
            let config = discovery.borrow_and_update().config.clone();
            let mut missing = Vec::new();
            for name in config.all_namespaces() {
                if found.contains(name) {
                    continue;
                }
                match MissingNamespace::check(upstream, name).await {
                    Ok(Some(namespace)) => missing.push(namespace),
                    Ok(None) => _ = found.insert(name.to_owned()),
                    Err(error) => tracing::debug!(%error, "can't get the namespace {name}"),
                }
            }
            for namespace in &missing {
                if !self.0.lock().contains(namespace) {
                    tracing::warn!("{namespace}");
                }
            }
            *self.0.lock() = missing;
            let pause = backoff.next_pause().max(MIN_PAUSE);
            if timeout(pause, discovery.changed()).await.is_ok() {
                backoff.reset();
            }
        }
    }
}
