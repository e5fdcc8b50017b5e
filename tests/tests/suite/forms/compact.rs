//! Objects that are held compressed: all under `--compact`, and else those in history.

use crate::support::{Fixture, accept, warm};
use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use informerd_tests::{eventually, query, version, wait_for};
use serde_json::{Value, json};

/// Together they are enough to train a dictionary on. One is too large to be compressed.
const COUNT: usize = 48;

fn object(index: usize, round: usize) -> Value {
    let lines = if index == 7 { 3000 } else { 1000 };
    let text = String::from_iter((0..lines).map(|line| {
        format!(
            "setting.{line}.enabled = <{}>\n",
            (line * index + round) % 7
        )
    }));
    json!({"metadata": {"name": format!("n{index:02}"), "labels": {"odd": (index % 2).to_string()}}, "data": {"text": text}})
}

#[tokio::test]
async fn every_form_is_the_same_from_a_compact_cache() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("configmaps");
    fixture
        .fill(&path, (0..COUNT).map(|index| object(index, 0)))
        .await?;
    let served = fixture
        .serve(
            "configmaps",
            &["--compact", "--protobuf", "--namespace", &fixture.namespace],
        )
        .await?;
    warm(&served.proxy.with_header("accept", accept::PROTOBUF), &path).await?;
    eventually("both caches to be compressed", || async {
        let status = served.proxy.read("/informerd/status").await?;
        let sizes = status["memoryBytes"]
            .as_u64()
            .zip(status["caches"][0]["bytes"].as_u64());
        wait_for!(
            sizes.is_some_and(|(held, plain)| held < plain / 2),
            "{status}"
        );
        Ok(())
    })
    .await?;

    let forms =
        [accept::JSON, accept::PROTOBUF, accept::TABLE].map(|it| (it.to_owned(), it.to_owned()));
    let metadata = [accept::JSON, accept::PROTOBUF]
        .map(|it| (accept::metadata(it), accept::metadata_list(it)));
    let mut watches = Vec::new();
    for (one, many) in forms.iter().chain(&metadata) {
        let (one, many) = (
            served.with_header("accept", one),
            served.with_header("accept", many),
        );
        one.hit(&format!("{path}/n07")).await?.success()?;
        assert_eq!(
            many.pages(&query::labels(&path, "odd=1"), 10).await?.len(),
            3
        );
        let mut watch = one
            .watch(&format!(
                "{path}?{}&labelSelector=odd%3D1",
                one.state_query()
            ))
            .await?;
        for _ in 0..COUNT / 2 {
            watch.next().await?.context("it ended")?;
        }
        watch.expect_state(&[]).await?;
        watches.push(watch);
    }
    fixture
        .admin
        .patch(&format!("{path}/n01"), &object(1, 1))
        .await?;
    fixture.admin.delete(&format!("{path}/n07")).await?;
    for watch in &mut watches {
        watch.expect(&["MODIFIED n01", "DELETED n07"]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn old_pages_and_events_are_the_same_once_they_are_compressed() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("configmaps");
    fixture
        .fill(&path, (0..COUNT).map(|index| object(index, 0)))
        .await?;
    let flags = ["--log-level=debug", "--namespace", &fixture.namespace];
    let served = fixture.serve("configmaps", &flags).await?;
    let first = served.hit(&format!("{path}?limit=2")).await?;

    for round in 1..3 {
        let (fixture, path) = (&fixture, &path);
        try_join_all((0..COUNT).map(async |index| {
            fixture
                .admin
                .patch(&format!("{path}/n{index:02}"), &object(index, round))
                .await
        }))
        .await?;
    }
    served.settle(&path).await?;
    served.informerd.logged(&["trained a dictionary"]).await?;
    served
        .hit(&query::with(
            &path,
            "continue",
            &first.token()?.context("no token")?,
        ))
        .await?;
    let mut watch = served
        .watch(&format!(
            "{path}?watch=true&resourceVersion={}",
            version(&first.json()?)
        ))
        .await?;
    for _ in 0..2 * COUNT {
        watch.next().await?.context("it ended")?;
    }
    Ok(())
}
