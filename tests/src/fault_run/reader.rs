//! A client that gets, lists and watches at random, through informerd.

use super::{
    CLIENT_TIMEOUT,
    cluster::{Cluster, pick},
    record::{Demand, Kind, Observation, Read, Record, Scope, Watch},
};
use crate::{
    Client, Response,
    faults::{Format, Listing, Message, Stream},
    query,
};
use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

pub(super) struct Reader {
    cluster: Cluster,
    client: Client,
    rng: Rng,
    /// The version of the last list, whatever its type.
    known: Option<u64>,
}

/// The objects to read, and the format to read them in.
#[derive(Clone)]
struct Query {
    kind: Kind,
    scope: Scope,
    format: Format,
    demand: Demand,
}

impl Reader {
    pub(super) fn new(cluster: Cluster, client: Client, rng: Rng) -> Self {
        Self {
            cluster,
            client,
            rng,
            known: None,
        }
    }

    pub(super) async fn keep_reading(mut self) -> Result<()> {
        loop {
            let kind = pick(&mut self.rng, &Kind::ALL);
            if self.rng.bool() {
                let scope = Scope::random_object(&mut self.rng);
                self.read_object(kind, scope).await?;
            } else {
                let scope = Scope::random_collection(&mut self.rng);
                let mut query = self.query(kind, scope);
                match (self.known, self.rng.u8(..10)) {
                    (Some(version), 0) => query.demand = Demand::Exact(version),
                    (Some(version), 1) => query.demand = Demand::NotOlderThan(version),
                    _ => {}
                }
                self.known = self.list(&query).await?;
            }
            sleep(Duration::from_millis(self.rng.u64(..80))).await;
        }
    }

    /// Behaves as an informer: gets the state, then watches and resumes until that fails.
    pub(super) async fn keep_watching(mut self) -> Result<()> {
        loop {
            let kind = pick(&mut self.rng, &Kind::ALL);
            let scope = Scope::random_collection(&mut self.rng);
            let query = self.query(kind, scope);
            let mut position = match self.rng.bool() {
                true => self.list(&query).await?,
                false => self.watch(&query, None).await?,
            };
            for _ in 0..3 {
                sleep(Duration::from_millis(self.rng.u64(..500))).await;
                if position.is_some() {
                    position = self.watch(&query, position).await?;
                }
            }
        }
    }

    pub(super) async fn read_object(&mut self, kind: Kind, scope: Scope) -> Result<()> {
        let query = self.query(kind, scope);
        if self.rng.u8(..4) == 0 {
            return self.list(&query).await.map(drop);
        }
        let collection = self.cluster.collection(kind, query.scope.namespace);
        let path = format!("{collection}/{}", query.scope.name.context("no name")?);
        let (client, path) = self.demanding(query.demand, path);
        let started = Instant::now();
        let Some(response) = fetch(&query.format.for_objects(&client), &path).await? else {
            return Ok(());
        };
        let mut read = query.read(&response, started);
        if response.status == 200 {
            read.items.push(query.format.object(&response.body)?);
        } else if !response.text().contains("\" not found") {
            // A starting apiserver may not know the type yet.
            return Ok(());
        }
        self.record(kind, Observation::Read(read));
        Ok(())
    }

    /// Returns the list's version, if all its pages came.
    async fn list(&mut self, query: &Query) -> Result<Option<u64>> {
        let mut selection = self.cluster.selection(query.kind, &query.scope);
        if self.rng.u8(..3) == 0 {
            selection = query::with(&selection, "limit", "3");
        }
        let (client, mut path) = self.demanding(query.demand, selection.clone());
        let client = query.format.for_lists(&client);
        let started = Instant::now();
        let mut whole = None;
        loop {
            let Some(response) = fetch(&client, &path).await?.filter(|r| r.status == 200) else {
                return Ok(None);
            };
            let read: &mut Read = whole.get_or_insert_with(|| query.read(&response, started));
            let Listing {
                version,
                items,
                token,
            } = query.format.list(&response.body)?;
            let first = *read.version.get_or_insert(version);
            ensure!(first == version, "a page of version {first}: {response}");
            read.items.extend(items);
            match token {
                Some(token) => path = query::with(&selection, "continue", &token),
                None => {
                    self.record(query.kind, Observation::Read(whole.context("no page")?));
                    return Ok(Some(version));
                }
            }
        }
    }

    /// Watches from `after`, or with an initial state. Returns the version to resume from, if any.
    async fn watch(&mut self, query: &Query, after: Option<u64>) -> Result<Option<u64>> {
        let seconds = self.rng.u64(1..12);
        let selection = self.cluster.selection(query.kind, &query.scope);
        let mut path = query::with(&selection, "watch", "true");
        path += &format!("&allowWatchBookmarks=true&timeoutSeconds={seconds}");
        let (client, path) = match after {
            Some(version) => (
                self.client.clone(),
                format!("{path}&resourceVersion={version}"),
            ),
            None if self.rng.bool() => self.demanding(query.demand, path),
            None => {
                path += "&sendInitialEvents=true&resourceVersionMatch=NotOlderThan";
                self.demanding(query.demand, path)
            }
        };

        let started = Instant::now();
        let Ok(Ok(mut stream)) =
            timeout(CLIENT_TIMEOUT, Stream::open(&client, query.format, &path)).await
        else {
            return Ok(after);
        };
        if !is_answer(&stream.head)? || stream.head.status != 200 {
            return Ok(after.filter(|_| stream.head.status != 410));
        }
        let after = match after {
            Some(version) => version,
            None => match self.initial_state(query, &mut stream, started).await? {
                Some(version) => version,
                None => return Ok(None),
            },
        };

        let (mut messages, mut position) = (Vec::new(), Some(after));
        let follow = async {
            while let Some(message) = stream.next().await? {
                position = match &message {
                    Message::Change(_, item) => Some(item.version),
                    Message::Bookmark(version) => Some(*version),
                    Message::EndOfInitialState(_) | Message::Error(_) => None,
                };
                messages.push(message);
            }
            anyhow::Ok(())
        };
        timeout(Duration::from_secs(seconds) + CLIENT_TIMEOUT, follow)
            .await
            .unwrap_or(Ok(()))?;
        let watch = Watch {
            request: describe(&stream.head, query.format),
            format: query.format,
            scope: query.scope.clone(),
            hit: stream.head.is_hit(),
            after,
            messages,
            started,
            ended: Instant::now(),
        };
        self.record(query.kind, Observation::Watch(watch));
        Ok(position)
    }

    async fn initial_state(
        &self,
        query: &Query,
        stream: &mut Stream,
        started: Instant,
    ) -> Result<Option<u64>> {
        let Some(state) = timeout(CLIENT_TIMEOUT, stream.initial_state())
            .await
            .unwrap_or(Ok(None))?
        else {
            return Ok(None);
        };
        let mut read = query.read(&stream.head, started);
        (read.version, read.items) = (Some(state.version), state.items);
        self.record(query.kind, Observation::Read(read));
        Ok(Some(state.version))
    }

    fn query(&mut self, kind: Kind, scope: Scope) -> Query {
        let formats = Format::all_for(&self.cluster.collection(kind, None));
        let demand = match self.rng.u8(..10) {
            0 => Demand::Strict,
            1..=4 => Demand::Zero,
            _ => Demand::Unset,
        };
        Query {
            kind,
            scope,
            format: pick(&mut self.rng, formats),
            demand,
        }
    }

    fn demanding(&self, demand: Demand, path: String) -> (Client, String) {
        let client = self.client.clone();
        let at = |version: u64| query::with(&path, "resourceVersion", &version.to_string());
        match demand {
            Demand::Unset => (client, path),
            Demand::Strict => (client.with_header("cache-control", "no-cache"), path),
            Demand::Zero => (client, at(0)),
            Demand::NotOlderThan(version) => {
                (client, at(version) + "&resourceVersionMatch=NotOlderThan")
            }
            Demand::Exact(version) => (client, at(version) + "&resourceVersionMatch=Exact"),
        }
    }

    fn record(&self, kind: Kind, observation: Observation) {
        self.cluster
            .journal
            .add(Record::Observed(kind, observation));
    }
}

impl Query {
    /// The record of an answer that has just ended, still without its contents.
    fn read(&self, response: &Response, started: Instant) -> Read {
        Read {
            request: describe(response, self.format),
            format: self.format,
            scope: self.scope.clone(),
            demand: self.demand,
            hit: response.is_hit(),
            warned: response.header("warning").is_some(),
            started,
            ended: Instant::now(),
            version: None,
            items: Vec::new(),
        }
    }
}

fn describe(response: &Response, format: Format) -> String {
    let source = response.header("cache-status").unwrap_or_default();
    format!("{} ({format:?}) [{source}]", response.request)
}

/// The response, unless a fault got in the way.
async fn fetch(client: &Client, path: &str) -> Result<Option<Response>> {
    match timeout(CLIENT_TIMEOUT, client.get(path)).await {
        Ok(Ok(response)) if is_answer(&response)? => Ok(Some(response)),
        _ => Ok(None),
    }
}

/// Whether an answer tells of the cluster's state. A status that no fault explains is an error.
fn is_answer(response: &Response) -> Result<bool> {
    let status = response.status.as_u16();
    let passed_on = !response.is_hit() && matches!(status, 403 | 500..);
    ensure!(
        passed_on || matches!(status, 200 | 404 | 410 | 429),
        "unexpected: {response}"
    );
    Ok(matches!(status, 200 | 404))
}
