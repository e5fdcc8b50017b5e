//! An informer's requests, as client-go makes them from 0.35: a streaming list that asks for
//! protobuf, and a new watch whenever one ends.

use anyhow::{Context, Result, ensure};
use informerd_tests::{Client, Event, WAIT_TIMEOUT, Watch, accept, query::STREAM, version};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(300);

pub(super) struct Informer {
    client: Client,
    collection: &'static str,
    watch: Watch,
    version: u64,
}

impl Informer {
    /// Fails unless `collection` has this many objects.
    pub(super) async fn sync(
        client: &Client,
        collection: &'static str,
        objects: usize,
    ) -> Result<Self> {
        let client = client.with_header("accept", accept::PROTOBUF_OR_JSON);
        let path = format!("{collection}?{STREAM}");
        let (watch, (count, bookmark)) = retry(async || {
            let mut watch = client.watch(&path).await?;
            let initial = watch.count_initial_events().await;
            let initial = initial.inspect_err(|error| eprintln!("  Listing again: {error:#}"))?;
            Ok((watch, initial))
        })
        .await?;
        ensure!(count == objects, "{collection} had {count} objects");
        Ok(Self {
            client,
            collection,
            watch,
            version: version(&bookmark.object),
        })
    }

    pub(super) fn is_hit(&self) -> bool {
        self.watch.head.is_hit()
    }

    pub(super) async fn next_change(&mut self) -> Result<Event> {
        loop {
            // To the harness, a long silence would be a failure.
            let Ok(next) = timeout(WAIT_TIMEOUT / 2, self.watch.next()).await else {
                continue;
            };
            let Some(event) = next? else {
                self.resume().await?;
                continue;
            };
            ensure!(
                event.kind != "ERROR",
                "{}: {:?}",
                self.collection,
                event.line
            );
            self.version = version(&event.object);
            if !event.is_bookmark() {
                return Ok(event);
            }
        }
    }

    async fn resume(&mut self) -> Result<()> {
        let Self {
            collection,
            version,
            ..
        } = self;
        let path =
            format!("{collection}?watch=true&allowWatchBookmarks=true&resourceVersion={version}");
        self.watch = retry(async || self.client.watch(&path).await).await?;
        Ok(())
    }
}

/// A busy server turns some away with 429, and hangs up on a client that is too slow.
async fn retry<T>(attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_secs(1)).await,
            outcome => return outcome.context("an informer gave up"),
        }
    }
}
