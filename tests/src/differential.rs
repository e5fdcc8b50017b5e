//! One request to both servers, and a byte for byte comparison of what comes back.

use crate::{
    Audit, Client, ControlPlane, Event, Informerd, OrWait, Response, Watch, eventually,
    faults::Format, mask, protobuf, query, unique,
};
use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::HeaderValue;

/// The apiserver and an informerd in front of it.
#[derive(Clone)]
pub struct Differential {
    /// The apiserver, as an admin.
    pub direct: Client,
    /// informerd.
    pub proxy: Client,
    audit: Audit,
    minor: u32,
}

impl Differential {
    pub fn new(control_plane: &ControlPlane, informerd: &Informerd) -> Self {
        Self {
            direct: control_plane.admin(),
            proxy: informerd.client(),
            audit: control_plane.audit(),
            minor: control_plane.minor(),
        }
    }

    /// A comparison that sends this header to both.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        Self {
            direct: self.direct.with_header(name, value),
            proxy: self.proxy.with_header(name, value),
            ..self.clone()
        }
    }

    /// Whether the cache serves streaming lists in the form that this asks for. Of the releases
    /// before 1.34 only 1.32 has them, and there only those of whole objects are hits.
    pub fn streams(&self) -> bool {
        let converts = self
            .proxy
            .header("accept")
            .is_some_and(|it| it.contains("as="));
        self.minor >= 34 || (self.minor == 32 && !converts)
    }

    /// The query of a streaming list if the cache serves that, or else of a watch with the state.
    pub fn state_query(&self) -> &'static str {
        if self.streams() {
            query::STREAM
        } else {
            "watch=true"
        }
    }

    /// Waits until the cache answers `path` as the apiserver does. Call it after writing directly.
    pub async fn settle(&self, path: &str) -> Result<()> {
        eventually("the cache to catch up", || async {
            let actual = self.proxy.get(path).await?.hit()?;
            let outcome = same(&self.direct.get(path).await?, &actual, self.minor);
            if outcome.is_err() {
                self.was_once_true(path, &actual).await?;
            }
            outcome.or_wait()
        })
        .await
    }

    /// Waits until both give the same answer, wherever it comes from.
    pub async fn converge(&self, path: &str) -> Result<Response> {
        eventually("the same answer", || async {
            let (expected, actual) = tokio::try_join!(self.direct.get(path), self.proxy.get(path))?;
            let actual = actual.code(expected.status.as_u16())?;
            same(&expected, &actual, self.minor).or_wait()?;
            Ok(actual)
        })
        .await
    }

    /// A hit that is behind must still be readable. If it is a list, it must have the objects that
    /// the apiserver had at its version.
    async fn was_once_true(&self, path: &str, hit: &Response) -> Result<()> {
        let format = match protobuf::is_enveloped(&hit.body) {
            true => Format::Protobuf,
            false if hit.header("content-encoding").is_some() => return Ok(()),
            false if hit.json()?["kind"] == "Table" => Format::Table,
            false => Format::Json,
        };
        let Some(version) = mask::list_version(&hit.body) else {
            return Ok(());
        };
        let then = self.direct.get(&pinned(path, version)).await?.success()?;
        format
            .list(&hit.body)?
            .has_the_objects_of(&format.list(&then.body)?)
    }

    /// Requires the same answer, from the cache, and that the apiserver never saw the request.
    /// A list must also equal the apiserver's `Exact` list at the version that it claims.
    pub async fn hit(&self, path: &str) -> Result<Response> {
        let (proxy, audit) = self.traceable();
        let actual = proxy.get(path).await?.hit()?;
        reached_upstream(&audit, &proxy, &actual, 0)?;
        same(&self.direct.get(path).await?, &actual, self.minor)?;
        if let Some(version) = mask::list_version(&actual.body) {
            let exact = self.direct.get(&pinned(path, version)).await?;
            let masked = |response: &Response| match self.minor {
                34.. => mask::ages(&response.body),
                older => mask::list_of_release(&mask::ages(&response.body), older),
            };
            same_bytes(&masked(&exact), &masked(&actual))
                .with_context(|| format!("GET {path} is not the list at version {version}"))?;
        }
        Ok(actual)
    }

    /// [`hit`](Self::hit) for each path, several at a time.
    pub async fn hits(&self, paths: impl IntoIterator<Item = String>) -> Result<Vec<Response>> {
        let checks = stream::iter(paths).map(|path| async move { self.hit(&path).await });
        checks.buffered(8).try_collect().await
    }

    /// [`hit`](Self::hit) for each page of a list, following informerd's tokens.
    pub async fn pages(&self, path: &str, limit: usize) -> Result<Vec<Response>> {
        let first = query::with(path, "limit", &limit.to_string());
        let mut pages = Vec::new();
        let mut next = Some(first.clone());
        while let Some(path) = next {
            let page = self.hit(&path).await?;
            next = page
                .token()?
                .map(|token| query::with(&first, "continue", &token));
            pages.push(page);
        }
        Ok(pages)
    }

    /// Requires the same answer, forwarded once for `reason`.
    pub async fn forwarded(&self, path: &str, reason: &str) -> Result<Response> {
        let (proxy, audit) = self.traceable();
        let (expected, actual) = tokio::try_join!(self.direct.get(path), proxy.get(path))?;
        same(&expected, &actual, self.minor)?;
        let actual = actual.forwarded(reason)?;
        reached_upstream(&audit, &proxy, &actual, 1)?;
        Ok(actual)
    }

    /// Requires the same answer, wherever it came from.
    pub async fn same(&self, path: &str) -> Result<Response> {
        let (expected, actual) = tokio::try_join!(self.direct.get(path), self.proxy.get(path))?;
        same(&expected, &actual, self.minor)?;
        Ok(actual)
    }

    /// Opens the same watch on both, and requires that the cache serves it.
    pub async fn watch(&self, path: &str) -> Result<WatchPair> {
        let (proxy, audit) = self.traceable();
        let (expected, actual) = tokio::try_join!(self.direct.watch(path), proxy.watch(path))?;
        let actual = actual.hit()?;
        reached_upstream(&audit, &proxy, &actual.head, 0)?;
        same(&expected.head, &actual.head, self.minor)?;
        Ok(WatchPair {
            expected,
            actual,
            started: false,
        })
    }

    /// A client for one request, whose `User-Agent` starts as before but marks that request, and
    /// the part of the audit log that it would be in.
    fn traceable(&self) -> (Client, Audit) {
        let agent = format!("{} {}", self.proxy.user_agent(), unique("request"));
        let client = self.proxy.with_header("user-agent", &agent);
        (client, self.audit.since_now())
    }
}

fn reached_upstream(audit: &Audit, client: &Client, answer: &Response, times: usize) -> Result<()> {
    let seen = audit.by_agent(client.user_agent())?;
    ensure!(
        seen.len() == times,
        "expected {times} audit events, found {seen:?}: {answer}"
    );
    Ok(())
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

fn same(expected: &Response, actual: &Response, minor: u32) -> Result<()> {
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
    let (want, got) = (warnings(expected), warnings(actual));
    ensure!(want == got, "{request}: warnings {got:?}, not {want:?}");
    let masked = |response: &Response| mask::list_of_release(&mask::ages(&response.body), minor);
    same_bytes(&masked(expected), &masked(actual))
        .with_context(|| format!("{request}: the bodies differ"))
}

/// The `Warning` headers, apart from informerd's own.
fn warnings(response: &Response) -> Vec<&HeaderValue> {
    let all = response.headers.get_all("warning").iter();
    all.filter(|warning| !warning.as_bytes().starts_with(b"299 - \"informerd:"))
        .collect()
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

/// Compares two events, apart from a bookmark's version and a Table's ages.
pub fn same_event(expected: &Event, actual: &Event) -> Result<()> {
    same_bytes(&mask::event(expected), &mask::event(actual))
}

/// The same watch on both servers, read in step. Periodic bookmarks are passed over.
pub struct WatchPair {
    expected: Watch,
    actual: Watch,
    started: bool,
}

impl WatchPair {
    /// The next event, which must be the same on both, or `None` if both have ended.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        let events = tokio::try_join!(self.expected.next_change(), self.actual.next_change())?;
        let request = &self.actual.head.request;
        match events {
            (None, None) => Ok(None),
            (Some(mut expected), Some(actual)) => {
                // Watchers of Tables share encoded events, so the apiserver may repeat the columns.
                let started = std::mem::replace(&mut self.started, true);
                if started && actual.object["columnDefinitions"].is_null() {
                    expected.line = mask::without_columns(&expected.line).into();
                }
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

    /// Like [`expect`](Self::expect), with the bookmark that follows if this is a streaming list.
    pub async fn expect_state(&mut self, summaries: &[&str]) -> Result<()> {
        self.expect(summaries).await?;
        match self.actual.head.request.contains(query::STREAM) {
            true => self.expect(&["BOOKMARK"]).await,
            false => Ok(()),
        }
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
