//! An informer's requests, as client-go makes them from 0.35: a streaming list that asks for
//! protobuf, and a new watch whenever one ends.

use anyhow::{Context, Result, ensure};
use informerd_tests::{Client, Event, WAIT_TIMEOUT, Watch, accept, query::STREAM, version};
use std::time::Duration;
use tokio::time::{sleep, timeout};

const MAX_RETRIES: usize = 120;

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
        let mut watch = open(&client, &format!("{collection}?{STREAM}")).await?;
        let (count, bookmark) = watch.count_initial_events().await?;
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
        self.watch = open(&self.client, &path).await?;
        Ok(())
    }
}

/// A busy server turns some away with 429, and asks them to wait for a second.
async fn open(client: &Client, path: &str) -> Result<Watch> {
    for _ in 0..MAX_RETRIES {
        if let Ok(watch) = client.watch(path).await {
            return Ok(watch);
        }
        sleep(Duration::from_secs(1)).await;
    }
    client.watch(path).await.context("an informer gave up")
}
