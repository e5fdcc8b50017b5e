//! `--serve-stale`: through an outage the cache answers, and says that it is stale.

use crate::support::{Action, Bed, Break, Cable, expect};
use anyhow::{Context, Result, ensure};
use informerd_tests::{Client, Response, eventually, samples};

const FLAGS: [&str; 2] = ["--max-staleness=2s", "--serve-stale=10m"];

fn is_marked(response: &Response) -> bool {
    response
        .header("warning")
        .is_some_and(|text| text.starts_with("299 - \"informerd: "))
}

/// Waits until `path` is a hit with a warning and an age of at least `seconds`.
async fn stale(client: &Client, path: &str, seconds: u64) -> Result<Response> {
    eventually("a stale answer", || async {
        let response = client.get(path).await?.hit()?;
        let age: u64 = response.header("age").context("no Age")?.parse()?;
        ensure!(
            is_marked(&response) && age >= seconds,
            "{:?}",
            response.headers
        );
        Ok(response)
    })
    .await
}

async fn rides_out(outage: fn(&Cable)) -> Result<()> {
    let bed = Bed::shared().await?;
    bed.add("old").await?;
    let (_informerd, client) = bed.start(&FLAGS).await?;
    let before = bed.settle(&client).await?;
    let mut early = client.watch(&bed.since(before)).await?.hit()?;

    outage(&bed.relay.cable);
    bed.add("missed").await?;
    assert_eq!(stale(&client, &bed.path, 4).await?.names()?, ["old"]);
    stale(&client, &bed.object("old"), 4).await?.success()?;
    stale(&client, &bed.object("missed"), 4).await?.code(404)?;
    let mut late = client.watch(&bed.since(before)).await?.hit()?;
    assert!(is_marked(&late.head));

    bed.relay.cable.mend();
    expect::events(&mut early, &["ADDED missed"]).await?;
    expect::events(&mut late, &["ADDED missed"]).await?;
    eventually("the warning to go", || async {
        let response = client.get(&bed.path).await?.hit()?;
        ensure!(
            !is_marked(&response) && response.header("age").is_none(),
            "{:?}",
            response.headers
        );
        bed.is_current(&response).await
    })
    .await
}

#[tokio::test]
async fn reads_and_watches_ride_out_refused_connections() -> Result<()> {
    rides_out(Cable::unplug).await
}

#[tokio::test]
async fn reads_and_watches_ride_out_a_silent_network() -> Result<()> {
    rides_out(Cable::pause).await
}

#[tokio::test]
async fn discovery_is_answered_too() -> Result<()> {
    let bed = Bed::shared().await?;
    let (_informerd, client) = bed.start(&FLAGS).await?;
    // Other tests add CRDs, which would make informerd drop what it holds.
    bed.relay.hold("customresourcedefinitions");
    bed.relay.hold("apiservices");
    let paths = ["/version", "/api", "/api/v1", "/apis", "/apis/apps/v1"];
    let mut bodies = Vec::new();
    for path in paths {
        let held = eventually("discovery to be held", || async {
            client.get(path).await?.hit()
        });
        bodies.push(held.await?.body);
    }

    bed.relay.cable.unplug();
    for (path, body) in paths.into_iter().zip(bodies) {
        assert_eq!(stale(&client, path, 0).await?.body, body);
    }
    Ok(())
}

#[tokio::test]
async fn a_watch_that_cannot_carry_on_gets_410() -> Result<()> {
    let bed = Bed::shared().await?;
    let (_informerd, client) = bed.start(&FLAGS).await?;
    let watch = bed.watch(&client).await?;

    bed.relay.cable.unplug();
    bed.add("missed").await?;
    bed.relay.expire_before(bed.touch_another_type().await?);
    stale(&client, &bed.path, 3).await?;
    bed.relay.cable.mend();
    expect::expiry(watch).await?;
    bed.settle(&client).await.map(drop)
}

#[tokio::test]
async fn it_ends_when_its_time_is_up() -> Result<()> {
    let bed = Bed::shared().await?;
    let (_informerd, client) = bed
        .start(&["--max-staleness=2s", "--serve-stale=6s"])
        .await?;
    let watch = bed.watch(&client).await?;

    bed.relay.cable.unplug();
    stale(&client, &bed.path, 0).await?;
    expect::end(watch).await?;
    client.get(&bed.path).await?.code(502).map(drop)
}

#[tokio::test]
async fn neither_a_strict_read_nor_a_pending_write_is_answered_stale() -> Result<()> {
    let bed = Bed::shared().await?;
    bed.add("written").await?;
    bed.add("bystander").await?;
    let (_informerd, client) = bed.start(&[FLAGS[0], FLAGS[1], "--allow-writes"]).await?;
    bed.relay.hold("configmaps");
    client
        .patch(&bed.object("written"), &samples::change())
        .await?;

    bed.relay.cable.unplug();
    stale(&client, &bed.object("bystander"), 0).await?;
    let strict = client.with_header("cache-control", "no-cache");
    strict.get(&bed.object("bystander")).await?.code(502)?;
    client
        .get(&bed.object("written"))
        .await?
        .code(502)
        .map(drop)
}

#[tokio::test]
async fn a_401_or_403_is_no_outage() -> Result<()> {
    let bed = Bed::shared().await?;
    let (_informerd, client) = bed.start(&FLAGS).await?;
    for code in [401, 403] {
        let watch = bed.watch(&client).await?;
        bed.relay.set_rule(move |_| Action::Refuse(code));
        bed.relay.break_feeds(Break::End);
        expect::end(watch).await?;
        client.get(&bed.path).await?.code(code)?;
        bed.relay.clear_rule();
    }
    Ok(())
}

#[tokio::test]
async fn staleness_does_not_hide_behind_a_chained_instance() -> Result<()> {
    let bed = Bed::shared().await?;
    let (inner, inner_client) = bed.start(&FLAGS).await?;
    let outer = bed
        .chained_to(&inner)
        .arg("--max-staleness=2s")
        .start()
        .await?;
    let client = outer.client();
    let watch = bed.watch(&client).await?;

    bed.relay.cable.unplug();
    bed.add("missed").await?;
    expect::end(watch).await?;
    // The outer instance has every chance to reconnect and take the stale cache for current.
    for seconds in [3, 5, 7] {
        stale(&inner_client, &bed.path, seconds).await?;
        let response = client.get(&bed.path).await?.forwarded("stale")?;
        let says_so = ["warning", "age"].map(|name| response.header(name).is_some());
        ensure!(says_so == [true; 2], "{response}");
    }

    bed.relay.cable.mend();
    bed.settle(&client).await.map(drop)
}
