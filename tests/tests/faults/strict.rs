//! `--consistency strict` and `Cache-Control: no-cache`: proved current, or forwarded.

use crate::support::{Action, FaultFixture, Format, STREAM, Seen, Stream, expect};
use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use informerd_tests::{Client, eventually, version};

fn no_cache(client: &Client) -> Client {
    client.with_header("cache-control", "no-cache")
}

/// `strict` must see a direct write at once, and be served from the cache once that can be proved.
async fn is_linearizable(fixture: &FaultFixture<'_>, strict: &Client) -> Result<()> {
    fixture.relay.hold("configmaps");
    let written = fixture.add("it").await?;
    let object = strict
        .get(&fixture.object("it"))
        .await?
        .forwarded("unproven")?;
    assert_eq!(version(&object.json()?), written);
    fixture
        .is_current(&strict.get(&fixture.path).await?.forwarded("unproven")?)
        .await?;
    let mut stream =
        Stream::open(strict, Format::Json, &format!("{}?{STREAM}", fixture.path)).await?;
    let state = stream.initial_state().await?.context("no initial state")?;
    assert_eq!(state.items, fixture.truth().await?.items);

    fixture.relay.release();
    eventually("a proof to succeed", || async {
        let written = fixture.touch("it").await?;
        let response = strict.get(&fixture.object("it")).await?;
        assert_eq!(version(&response.json()?), written);
        response.hit().map(drop)
    })
    .await
}

#[tokio::test]
async fn a_no_cache_read_sees_writes_that_bypassed_informerd() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&[]).await?;
    is_linearizable(&fixture, &no_cache(&client)).await
}

#[tokio::test]
async fn every_read_of_a_strict_instance_does() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let informerd = fixture
        .caching("configmaps")
        .arg("--consistency=strict")
        .start()
        .await?;
    is_linearizable(&fixture, &informerd.client()).await
}

#[tokio::test]
async fn a_strict_read_sees_through_a_chained_instance() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (inner, _) = fixture.start(&[]).await?;
    let outer = fixture.chained_to(&inner).start().await?;
    fixture.settle(&outer.client()).await?;
    is_linearizable(&fixture, &no_cache(&outer.client())).await
}

#[tokio::test]
async fn waiting_readers_share_one_proof() -> Result<()> {
    const READERS: usize = 100;
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    let (informerd, _) = fixture.start(&[]).await?;
    let strict = no_cache(&Client::builder(informerd.url()).http2().build()?);
    strict.get("/informerd/livez").await?.success()?;

    fixture.relay.forget();
    let path = fixture.object("it");
    try_join_all((0..READERS).map(|_| strict.read(&path))).await?;
    let probes = fixture
        .relay
        .seen(|seen| seen.own && seen.uri.contains("configmaps"))
        .len();
    ensure!(
        (1..=READERS / 5).contains(&probes),
        "{probes} probes for {READERS} readers"
    );
    Ok(())
}

#[tokio::test]
async fn a_failed_probe_costs_only_the_read_that_needed_it() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&[]).await?;
    let mut watch = fixture.watch(&client).await?;
    fixture.relay.forget();

    for fault in [
        Action::Refuse(500),
        Action::Refuse(403),
        Action::Throttle(1),
        Action::LoseAnswer,
        Action::Park,
    ] {
        fixture
            .relay
            .set_rule(move |seen| if seen.is_probe() { fault } else { Action::Pass });
        no_cache(&client)
            .get(&fixture.path)
            .await?
            .success()?
            .forwarded("unproven")?;
        client.get(&fixture.path).await?.success()?.hit()?;
    }
    fixture.add("later").await?;
    expect::events(&mut watch, &["ADDED later"]).await?;
    assert!(!fixture.relay.seen(Seen::is_probe).is_empty());
    assert_eq!(fixture.relists(), 0);
    Ok(())
}

#[tokio::test]
async fn a_slow_probe_is_not_sent_again_by_each_who_waits() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&[]).await?;
    fixture.relay.forget();
    fixture.relay.set_rule(|seen| {
        if seen.is_probe() {
            Action::Park
        } else {
            Action::Pass
        }
    });
    for _ in 0..3 {
        no_cache(&client)
            .get(&fixture.path)
            .await?
            .forwarded("unproven")?;
    }
    assert_eq!(
        fixture
            .relay
            .seen(|seen| seen.is_probe() && seen.reads("configmaps"))
            .len(),
        1
    );
    Ok(())
}
