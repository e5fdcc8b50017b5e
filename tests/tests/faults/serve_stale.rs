//! `--serve-stale`: through an outage the cache answers, and says that it is stale.

use crate::support::{Action, Break, FaultFixture, TcpFaultProxy, expect};
use anyhow::{Result, ensure};
use informerd_tests::{Client, OrWait, Response, eventually, samples, wait_for};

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
        let age: u64 = response.header("age").or_wait()?.parse()?;
        wait_for!(
            is_marked(&response) && age >= seconds,
            "{:?}",
            response.headers
        );
        Ok(response)
    })
    .await
}

async fn rides_out(outage: fn(&TcpFaultProxy)) -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("old").await?;
    let (_informerd, client) = fixture.start(&FLAGS).await?;
    let before = fixture.settle(&client).await?;
    let mut early = client.watch(&fixture.since(before)).await?.hit()?;

    outage(&fixture.relay.network);
    fixture.add("missed").await?;
    assert_eq!(stale(&client, &fixture.path, 4).await?.names()?, ["old"]);
    stale(&client, &fixture.object("old"), 4).await?.success()?;
    stale(&client, &fixture.object("missed"), 4)
        .await?
        .code(404)?;
    let mut late = client.watch(&fixture.since(before)).await?.hit()?;
    assert!(is_marked(&late.head));

    fixture.relay.network.mend();
    expect::events(&mut early, &["ADDED missed"]).await?;
    expect::events(&mut late, &["ADDED missed"]).await?;
    eventually("the warning to go", || async {
        let response = client.get(&fixture.path).await?.hit()?;
        wait_for!(
            !is_marked(&response) && response.header("age").is_none(),
            "{:?}",
            response.headers
        );
        fixture.is_current(&response).await.or_wait()
    })
    .await
}

#[tokio::test]
async fn reads_and_watches_ride_out_refused_connections() -> Result<()> {
    rides_out(TcpFaultProxy::unplug).await
}

#[tokio::test]
async fn reads_and_watches_ride_out_a_silent_network() -> Result<()> {
    rides_out(TcpFaultProxy::pause).await
}

#[tokio::test]
async fn discovery_is_answered_too() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&FLAGS).await?;
    // Other tests add CRDs, which would make informerd drop what it holds.
    fixture.relay.hold("customresourcedefinitions");
    fixture.relay.hold("apiservices");
    let paths = ["/version", "/api", "/api/v1", "/apis", "/apis/apps/v1"];
    let mut bodies = Vec::new();
    for path in paths {
        let held = eventually("discovery to be held", || async {
            client.get(path).await?.hit()
        });
        bodies.push(held.await?.body);
    }

    fixture.relay.network.unplug();
    for (path, body) in paths.into_iter().zip(bodies) {
        assert_eq!(stale(&client, path, 0).await?.body, body);
    }
    Ok(())
}

#[tokio::test]
async fn a_watch_that_cannot_carry_on_gets_410() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&FLAGS).await?;
    let watch = fixture.watch(&client).await?;

    fixture.relay.network.unplug();
    fixture.add("missed").await?;
    fixture
        .relay
        .expire_before(fixture.touch_another_type().await?);
    stale(&client, &fixture.path, 3).await?;
    fixture.relay.network.mend();
    expect::expiry(watch).await?;
    fixture.settle(&client).await.map(drop)
}

#[tokio::test]
async fn it_ends_when_its_time_is_up() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture
        .start(&["--max-staleness=2s", "--serve-stale=6s"])
        .await?;
    let watch = fixture.watch(&client).await?;

    fixture.relay.network.unplug();
    stale(&client, &fixture.path, 0).await?;
    expect::end(watch).await?;
    client.get(&fixture.path).await?.code(502).map(drop)
}

#[tokio::test]
async fn neither_a_strict_read_nor_a_pending_write_is_answered_stale() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("written").await?;
    fixture.add("bystander").await?;
    let (_informerd, client) = fixture
        .start(&[FLAGS[0], FLAGS[1], "--allow-writes"])
        .await?;
    fixture.relay.hold("configmaps");
    client
        .patch(&fixture.object("written"), &samples::change())
        .await?;

    fixture.relay.network.unplug();
    stale(&client, &fixture.object("bystander"), 0).await?;
    let strict = client.with_header("cache-control", "no-cache");
    strict.get(&fixture.object("bystander")).await?.code(502)?;
    client
        .get(&fixture.object("written"))
        .await?
        .code(502)
        .map(drop)
}

#[tokio::test]
async fn a_401_or_403_is_no_outage() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&FLAGS).await?;
    for code in [401, 403] {
        let watch = fixture.watch(&client).await?;
        fixture.relay.set_rule(move |_| Action::Refuse(code));
        fixture.relay.break_reflectors(Break::End);
        expect::end(watch).await?;
        client.get(&fixture.path).await?.code(code)?;
        fixture.relay.clear_rule();
    }
    Ok(())
}

#[tokio::test]
async fn staleness_does_not_hide_behind_a_chained_instance() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (inner, inner_client) = fixture.start(&FLAGS).await?;
    let outer = fixture
        .chained_to(&inner)
        .arg("--max-staleness=2s")
        .start()
        .await?;
    let client = outer.client();
    let watch = fixture.watch(&client).await?;

    fixture.relay.network.unplug();
    fixture.add("missed").await?;
    expect::end(watch).await?;
    // The outer instance has every chance to reconnect and take the stale cache for current.
    for seconds in [3, 5, 7] {
        stale(&inner_client, &fixture.path, seconds).await?;
        let response = client.get(&fixture.path).await?.forwarded("stale")?;
        let says_so = ["warning", "age"].map(|name| response.header(name).is_some());
        ensure!(says_so == [true; 2], "{response}");
    }

    fixture.relay.network.mend();
    fixture.settle(&client).await.map(drop)
}
