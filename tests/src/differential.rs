//! One request to both servers, and a byte for byte comparison of what comes back.

use crate::{
    Audit, Client, ControlPlane, Event, Informerd, Response, Watch, eventually, mask, query, unique,
};
use anyhow::{Context, Result, bail, ensure};

/// The apiserver and an informerd in front of it.
#[derive(Clone)]
pub struct Differential {
    /// The apiserver, as an admin.
    pub direct: Client,
    /// informerd.
    pub proxy: Client,
    audit: Audit,
}

impl Differential {
    pub fn new(control_plane: &ControlPlane, informerd: &Informerd) -> Self {
        Self {
            direct: control_plane.admin(),
            proxy: informerd.client(),
            audit: control_plane.audit(),
        }
    }

    /// A comparison that sends this header to both.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        Self {
            direct: self.direct.with_header(name, value),
            proxy: self.proxy.with_header(name, value),
            audit: self.audit.clone(),
        }
    }

    /// Waits until the cache answers `path` as the apiserver does. Call it after writing directly.
    pub async fn settle(&self, path: &str) -> Result<()> {
        eventually("the cache to catch up", || async {
            let actual = self.proxy.get(path).await?.hit()?;
            same(&self.direct.get(path).await?, &actual)
        })
        .await
    }

    /// Requires the same answer, from the cache, and that the apiserver never saw the request.
    /// A list must also equal the apiserver's `Exact` list at the version that it claims.
    pub async fn hit(&self, path: &str) -> Result<Response> {
        let proxy = self.traceable();
        let actual = proxy.get(path).await?.hit()?;
        self.reached_upstream(&proxy, &actual, 0)?;
        same(&self.direct.get(path).await?, &actual)?;
        if let Some(version) = mask::list_version(&actual.body) {
            let exact = self.direct.get(&pinned(path, version)).await?;
            same_bytes(&exact.body, &actual.body)
                .with_context(|| format!("GET {path} is not the list at version {version}"))?;
        }
        Ok(actual)
    }

    /// Requires the same answer, forwarded once for `reason`.
    pub async fn forwarded(&self, path: &str, reason: &str) -> Result<Response> {
        let proxy = self.traceable();
        let (expected, actual) = tokio::try_join!(self.direct.get(path), proxy.get(path))?;
        same(&expected, &actual)?;
        let actual = actual.forwarded(reason)?;
        self.reached_upstream(&proxy, &actual, 1)?;
        Ok(actual)
    }

    /// Requires the same answer, wherever it came from.
    pub async fn same(&self, path: &str) -> Result<Response> {
        let (expected, actual) = tokio::try_join!(self.direct.get(path), self.proxy.get(path))?;
        same(&expected, &actual)?;
        Ok(actual)
    }

    /// Opens the same watch on both, and requires that the cache serves it.
    pub async fn watch(&self, path: &str) -> Result<WatchPair> {
        let proxy = self.traceable();
        let (expected, actual) = tokio::try_join!(self.direct.watch(path), proxy.watch(path))?;
        let actual = actual.hit()?;
        self.reached_upstream(&proxy, &actual.head, 0)?;
        same(&expected.head, &actual.head)?;
        Ok(WatchPair { expected, actual })
    }

    /// A client for one request, whose `User-Agent` starts as before but marks that request.
    fn traceable(&self) -> Client {
        let agent = format!("{} {}", self.proxy.user_agent(), unique("request"));
        self.proxy.with_header("user-agent", &agent)
    }

    fn reached_upstream(&self, client: &Client, response: &Response, times: usize) -> Result<()> {
        let seen = self.audit.by_agent(client.user_agent())?;
        ensure!(
            seen.len() == times,
            "expected {times} audit events, found {seen:?}: {response}"
        );
        Ok(())
    }
}

/// The request for the same list at exactly `version`.
fn pinned(path: &str, version: &str) -> String {
    let mut dropped = vec!["resourceVersion", "resourceVersionMatch"];
    if query::value(path, "resourceVersion").as_deref() == Some("0") {
        // The apiserver ignores it there.
        dropped.push("limit");
    }
    let path = query::without(path, &dropped);
    match query::value(&path, "continue") {
        Some(_) => path,
        None => format!("{path}&resourceVersion={version}&resourceVersionMatch=Exact"),
    }
}

fn same(expected: &Response, actual: &Response) -> Result<()> {
    ensure!(
        expected.status == actual.status,
        "the statuses differ\napiserver: {expected}\ninformerd: {actual}"
    );
    let request = &actual.request;
    let (want, got) = (
        expected.header("content-type"),
        actual.header("content-type"),
    );
    ensure!(want == got, "{request}: content type {got:?}, not {want:?}");
    same_bytes(&mask::list(&expected.body), &mask::list(&actual.body))
        .with_context(|| format!("{request}: the bodies differ"))
}

/// Fails with the bytes around the first difference.
pub fn same_bytes(expected: &[u8], actual: &[u8]) -> Result<()> {
    if expected == actual {
        return Ok(());
    }
    let at = expected
        .iter()
        .zip(actual)
        .take_while(|(a, b)| a == b)
        .count();
    let around = |bytes: &[u8]| {
        let range = at.saturating_sub(120)..bytes.len().min(at + 200);
        bytes[range]
            .escape_ascii()
            .to_string()
            .replace("\\\"", "\"")
    };
    let (expected, actual) = (around(expected), around(actual));
    bail!("at byte {at}\napiserver: {expected}\ninformerd: {actual}")
}

/// Compares two events, apart from a bookmark's version.
pub fn same_event(expected: &Event, actual: &Event) -> Result<()> {
    same_bytes(&mask::event(expected), &mask::event(actual))
}

/// The same watch on both servers, read in step. Periodic bookmarks are passed over.
pub struct WatchPair {
    expected: Watch,
    actual: Watch,
}

impl WatchPair {
    /// The next event, which must be the same on both, or `None` if both have ended.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        let events = tokio::try_join!(self.expected.next_change(), self.actual.next_change())?;
        let request = &self.actual.head.request;
        match events {
            (None, None) => Ok(None),
            (Some(expected), Some(actual)) => {
                same_event(&expected, &actual).with_context(|| request.clone())?;
                Ok(Some(actual))
            }
            (Some(event), None) => bail!("{request} ended without {}", event.summary()),
            (None, Some(event)) => bail!("{request} sent an extra {}", event.summary()),
        }
    }

    /// Requires that the next events are these, each written as by [`Event::summary`].
    pub async fn expect(&mut self, summaries: &[&str]) -> Result<()> {
        for &expected in summaries {
            let found = self.next().await?.map(|event| event.summary());
            let request = &self.actual.head.request;
            ensure!(
                found.as_deref() == Some(expected),
                "{request}: both sent {found:?}, not {expected}"
            );
        }
        Ok(())
    }

    /// Compares the events up to the end of both streams, and returns them.
    pub async fn finish(mut self) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await? {
            events.push(event);
        }
        Ok(events)
    }
}
