//! Clients that write, read and watch a counter in a ConfigMap, on a new connection each time.

use anyhow::{Context, Result, ensure};
use informerd_tests::{Client, ClientBuilder, eventually, source::Json, version, wait_for};
use serde_json::json;
use std::{
    cell::{Cell, RefCell},
    convert::Infallible,
    time::Duration,
};
use tokio::time::sleep;

/// Between two rounds of a client, to leave some CPU to the node.
const PACE: Duration = Duration::from_millis(50);

pub(super) struct Traffic {
    pub(super) connection: ClientBuilder,
    pub(super) token: String,
    /// Another than `token`, since the small reads of a caller that watches are forwarded.
    pub(super) watchers_token: String,
    /// The path of the ConfigMaps.
    pub(super) collection: String,
    pub(super) record: Record,
}

#[derive(Default)]
pub(super) struct Record {
    written: Cell<u64>,
    hits: Cell<u64>,
    /// The counter in each event, in order.
    watched: RefCell<Vec<u64>>,
    /// For each watch that was opened, whether the cache served it.
    pub(super) watches: RefCell<Vec<bool>>,
    /// The requests that failed, and the watches that were cut off.
    pub(super) failures: RefCell<Vec<String>>,
}

impl Traffic {
    /// Runs the clients from before `disruption` until after it. Fails unless they get hits at both
    /// ends, and the watcher gets every write once and in order.
    pub(super) async fn during(&self, disruption: impl Future<Output = Result<()>>) -> Result<()> {
        let counter = json!({"metadata": {"name": "counter"}, "data": {"count": "0"}});
        let created = self.connect()?.create(&self.collection, &counter).await?;
        let steps = async {
            self.flows().await?;
            disruption.await?;
            self.flows().await
        };
        tokio::select! {
            outcome = steps => outcome?,
            never = self.repeat(async || self.write_and_read().await) => match never {},
            never = self.watch(version(&created)) => match never {},
        }
        let watched = self.record.watched.borrow();
        let expected = 1..=watched.len() as u64;
        ensure!(watched.iter().copied().eq(expected), "{watched:?}");
        Ok(())
    }

    /// Waits for ten more writes and hits, and for the watcher to have seen those writes.
    async fn flows(&self) -> Result<()> {
        let record = &self.record;
        let (written, hits) = (record.written.get() + 10, record.hits.get() + 10);
        eventually("traffic", || async {
            let has_seen = record.watched.borrow().last() >= Some(&written);
            wait_for!(
                has_seen && record.hits.get() >= hits,
                "{:#?}",
                record.failures.borrow()
            );
            Ok(())
        })
        .await
    }

    /// A write that failed is made again, which changes nothing if it did arrive.
    async fn write_and_read(&self) -> Result<()> {
        let (path, count) = (
            format!("{}/counter", self.collection),
            self.record.written.get() + 1,
        );
        let patch = json!({"data": {"count": count.to_string()}});
        self.connect()?.patch(&path, &patch).await?;
        self.record.written.set(count);
        let answer = self.connect()?.get(&path).await?.success()?;
        self.record
            .hits
            .update(|it| it + u64::from(answer.is_hit()));
        Ok(())
    }

    /// Resumes from the last event whenever the watch ends, as an informer does.
    async fn watch(&self, start: u64) -> Infallible {
        let (last, only) = (Cell::new(start), "fieldSelector=metadata.name%3Dcounter");
        self.repeat(async || {
            let path = format!(
                "{}?watch=true&{only}&resourceVersion={}",
                self.collection,
                last.get()
            );
            let watcher = self.connect()?.with_token(&self.watchers_token);
            let mut watch = watcher.watch(&path).await?;
            self.record.watches.borrow_mut().push(watch.head.is_hit());
            while let Some(event) = watch.next().await? {
                let count = event.object["data"]["count"].text().parse();
                let count = count.with_context(|| format!("{event:?}"))?;
                self.record.watched.borrow_mut().push(count);
                last.set(version(&event.object));
            }
            Ok(())
        })
        .await
    }

    async fn repeat(&self, round: impl AsyncFn() -> Result<()>) -> Infallible {
        loop {
            if let Err(error) = round().await {
                self.record.failures.borrow_mut().push(format!("{error:#}"));
            }
            sleep(PACE).await;
        }
    }

    pub(super) fn connect(&self) -> Result<Client> {
        Ok(self.connection.clone().build()?.with_token(&self.token))
    }
}
