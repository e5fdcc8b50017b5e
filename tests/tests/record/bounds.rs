//! `--record-for`, `--record-size` and `--memory-limit`.

use crate::support::{Recording, at, files, gaps, items, time};
use anyhow::{Result, ensure};
use informerd_tests::{Client, eventually, faults::Memory, wait_for};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

async fn status(client: &Client) -> Result<Value> {
    Ok(client.read("/informerd/status").await?["record"].take())
}

fn bytes(fixture: &Recording) -> Result<u64> {
    let files = files(&fixture.dir())?.into_iter();
    Ok(files.flat_map(|it| it.metadata()).map(|it| it.len()).sum())
}

#[tokio::test]
async fn what_is_older_than_its_time_is_neither_read_nor_kept() -> Result<()> {
    let fixture = Recording::new().await?;
    let (_informerd, client) = fixture.start(&["--record-for=4s"]).await?;
    fixture.add("old").await?;
    let (moment, first) = (
        fixture.moment(&client).await?,
        fixture.segments()?.remove(0),
    );
    eventually("the first segment to go", || async {
        wait_for!(!first.exists() && !moment.is_answered(&client).await?);
        Ok(())
    })
    .await?;
    let horizon = Timestamp::now() - SignedDuration::from_secs(4);
    ensure!(time(&status(&client).await?["since"])? >= horizon);
    assert!(items(&fixture.changes(&client, "").await?).is_empty());
    fixture.moment(&client).await.map(drop)
}

#[tokio::test]
async fn the_oldest_part_gives_way_and_status_says_how_far_the_rest_reaches() -> Result<()> {
    let fixture = Recording::new().await?;
    fixture.add("it").await?;
    let (_informerd, client) = fixture.start(&["--record-size=3MB"]).await?;
    let mut moments = Vec::new();
    for _ in 0..80 {
        fixture.scramble("it", 60_000).await?;
        moments.push(fixture.moment(&client).await?);
        ensure!(bytes(&fixture)? <= 3_000_000, "{}", bytes(&fixture)?);
    }
    let mut answered = Vec::new();
    for moment in &moments {
        answered.push(moment.is_answered(&client).await?);
    }
    ensure!(
        answered.is_sorted() && !answered[0] && answered[70],
        "{answered:?}"
    );
    eventually("the moment at which status says that it begins", || async {
        let record = status(&client).await?;
        ensure!(record["problem"].is_null() && record["bytes"].as_u64() > Some(1_000_000));
        let since = time(&record["since"])?;
        client.get(&at(since, &fixture.path)).await?.success()?;
        let before = since - SignedDuration::from_nanos(1);
        client.get(&at(before, &fixture.path)).await?.code(410)
    })
    .await?;
    assert!(gaps(&fixture.changes(&client, "").await?)?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_burst_that_is_larger_than_the_record_only_shortens_it() -> Result<()> {
    let fixture = Recording::new().await?;
    fixture.add("it").await?;
    let flags = ["--record-size=2MB", "--max-staleness=2m"];
    let (informerd, client) = fixture.start(&flags).await?;
    fixture.relay.hold("configmaps");
    for _ in 0..60 {
        fixture.scramble("it", 60_000).await?;
    }
    fixture.relay.release();
    fixture.settle(&client).await?;
    let answer = fixture.changes(&client, "").await?;
    ensure!(!informerd.log().contains("will have a gap"));
    ensure!(!items(&answer).is_empty() && gaps(&answer)?.is_empty());
    fixture.moment(&client).await?;
    ensure!(bytes(&fixture)? <= 2_000_000, "{}", bytes(&fixture)?);
    Ok(())
}

#[tokio::test]
async fn objects_that_alone_exceed_the_size_are_named_as_the_cause() -> Result<()> {
    let fixture = Recording::new().await?;
    for name in ["a", "b", "c"] {
        fixture.add(name).await?;
        fixture.scramble(name, 600_000).await?;
    }
    let informerd = fixture
        .recording("cm")
        .arg("--record-size=1MB")
        .start()
        .await?;
    informerd.logged(&["don't fit in --record-size"]).await?;
    eventually("it to be within its size", || async {
        wait_for!(bytes(&fixture)? <= 1_000_000);
        wait_for!(status(&informerd.client()).await?["problem"].is_string());
        Ok(())
    })
    .await?;
    fixture.settle(&informerd.client()).await.map(drop)
}

#[tokio::test]
async fn a_moment_that_exceeds_the_memory_limit_is_refused_and_evicts_nothing() -> Result<()> {
    let fixture = Recording::new().await?;
    let (informerd, client) = fixture.start(&[]).await?;
    for index in 0..31 {
        fixture
            .add_large(&format!("large-{index}"), 1_000_000)
            .await?;
    }
    let large = fixture.moment(&client).await?.time;
    fixture.admin.delete(&fixture.path).await?;
    for name in ["a", "b"] {
        fixture.add_large(name, 1_000_000).await?;
    }
    let small = fixture.moment(&client).await?;
    informerd.terminate().await?;

    let (informerd, client) = fixture.start(&["--memory-limit=30MB"]).await?;
    fixture.relay.forget();
    let before = Memory::of(informerd.pid())?.peak;
    let answer = client.get(&at(large, &fixture.path)).await?.code(400)?;
    ensure!(answer.text().contains("--memory-limit"), "{answer}");
    let growth = Memory::of(informerd.pid())?.peak - before;
    ensure!(growth < 28_000_000, "it was read whole before its refusal");
    client.get(&fixture.path).await?.hit()?;
    small.check(&client).await?;
    ensure!(fixture.relists() == 0 && !informerd.log().contains("evict"));
    Ok(())
}
