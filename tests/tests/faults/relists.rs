//! The effect of a relist on the clients, and the load that they then put on upstream.

use crate::support::{Break, FaultFixture, STREAM, expect};
use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use informerd_tests::{Client, eventually, version, wait_for};
use std::time::{Duration, Instant};

#[tokio::test]
async fn a_thousand_watchers_come_back_in_turn_and_cost_upstream_nothing() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (informerd, client) = fixture.start(&[]).await?;
    let since = fixture.since(fixture.settle(&client).await?);
    let (mut clients, mut watches) = (Vec::new(), Vec::new());
    for _ in 0..10 {
        let client = Client::builder(informerd.url()).http2().build()?;
        for _ in 0..100 {
            watches.push(client.watch(&since).await?.hit()?);
            clients.push(client.clone());
        }
    }

    fixture.relay.hold("configmaps");
    fixture.add("missed").await?;
    fixture.relay.forget();
    let began = Instant::now();
    fixture.force_relist().await?;
    let come_back = async |(index, (watch, client)): (usize, (_, &Client))| {
        expect::expiry(watch).await?;
        let expired = Instant::now();
        if index % 2 == 0 {
            let list = client.get(&fixture.path).await?.hit()?;
            ensure!(list.names()? == ["missed"], "{list}");
            client
                .watch(&fixture.since(version(&list.json()?)))
                .await?
                .hit()?;
        } else {
            let mut watch = client
                .watch(&format!("{}?{STREAM}", fixture.path))
                .await?
                .hit()?;
            expect::events(&mut watch, &["ADDED missed", "BOOKMARK"]).await?;
        }
        Ok(expired)
    };
    let watchers = watches.into_iter().zip(&clients).enumerate();
    let mut times = try_join_all(watchers.map(come_back)).await?;

    assert_eq!(fixture.relists(), 1);
    let requests = fixture.relay.seen(|seen| seen.reads("configmaps"));
    // The reflector's probes go by the clock, and not by the number of watchers.
    let probes = fixture.relay.seen(|seen| seen.is_probe()).len();
    let most = 5 + probes.min(began.elapsed().as_secs() as usize);
    ensure!(
        requests.len() <= most && requests.iter().all(|seen| seen.own),
        "{requests:?}"
    );
    // A slow machine can only widen this.
    times.sort();
    let spread = times[900] - times[100];
    println!("four fifths of the 410s were spread over {spread:.1?}");
    ensure!(
        spread >= Duration::from_millis(500),
        "they came all at once"
    );
    Ok(())
}

#[tokio::test]
async fn a_version_that_upstream_has_expired_gets_its_410_locally() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let older = fixture.add("first").await?;
    fixture.add("second").await?;
    let (_informerd, client) = fixture.start(&[]).await?;
    let last = fixture.settle(&client).await?;

    fixture.relay.hold("configmaps");
    fixture.add("missed").await?;
    fixture.force_relist().await?;
    fixture.settle(&client).await?;
    fixture.relay.forget();
    for version in [older, last] {
        expect::expiry(client.watch(&fixture.since(version)).await?).await?;
    }
    let forwarded = fixture.relay.seen(|seen| !seen.own);
    assert!(forwarded.is_empty(), "{forwarded:?}");
    Ok(())
}

#[tokio::test]
async fn a_relist_that_is_cut_short_leaves_nothing_behind() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    // Each is too large to share a chunk with the next.
    for name in ["a-deleted", "b-kept", "c-held"] {
        fixture.add_large(name, 100_000).await?;
    }
    let (_informerd, client) = fixture.start(&[]).await?;
    fixture.relay.hold("configmaps");
    fixture
        .relay
        .expire_before(fixture.touch_another_type().await?);
    fixture.relay.forget();
    fixture.relay.break_reflectors(Break::End);
    fixture.relay.hold_from("configmaps", &["c-held"]);
    eventually("the relist", || async {
        wait_for!(fixture.relists() > 0, "none yet");
        Ok(())
    })
    .await?;
    fixture
        .is_current(&client.get(&fixture.path).await?)
        .await?;

    fixture.admin.delete(&fixture.object("a-deleted")).await?;
    fixture.relay.network.cut();
    fixture.relay.release();
    fixture.settle(&client).await.map(drop)
}
