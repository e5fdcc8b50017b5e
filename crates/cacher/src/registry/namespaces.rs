//! Reports the configured namespaces that don't exist. Their caches sync like any other, and stay empty.

use super::{AnyUpstream, Registry};
use informerd_upstream::Error;
use informerd_wire::Encoding;
use std::{collections::HashSet, fmt, sync::Arc, time::Duration};
use tokio::time::timeout;

const CHECK_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq, Eq)]
pub(super) struct MissingNamespace(String);

impl MissingNamespace {
    /// Returns `None` if the namespace exists, or if informerd may not ask.
    pub(super) async fn check(
        upstream: &dyn AnyUpstream,
        name: &str,
    ) -> Result<Option<Self>, Error> {
        let path = format!("/api/v1/namespaces/{name}");
        match upstream.fetch(&path, Encoding::Json.media_type()).await {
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

impl Registry {
    /// Upstream is asked about a namespace only until it has been found once.
    pub(super) async fn report_missing_namespaces(self: Arc<Self>) {
        let mut discovery = self.discovery.subscribe();
        let _ = discovery.wait_for(|it| it.is_loaded()).await;
        let mut found = HashSet::new();
        loop {
            let config = discovery.borrow_and_update().config.clone();
            let mut missing = Vec::new();
            for name in config.all_namespaces() {
                if found.contains(name) {
                    continue;
                }
                match MissingNamespace::check(&*self.upstream, name).await {
                    Ok(Some(namespace)) => missing.push(namespace),
                    Ok(None) => _ = found.insert(name.to_owned()),
                    Err(error) => tracing::debug!(%error, "can't get the namespace {name}"),
                }
            }
            for namespace in &missing {
                if !self.missing_namespaces.lock().contains(namespace) {
                    tracing::warn!("{namespace}");
                }
            }
            *self.missing_namespaces.lock() = missing;
            let _ = timeout(CHECK_INTERVAL, discovery.changed()).await;
        }
    }
}
