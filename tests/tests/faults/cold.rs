//! While a cache is cold or broken, forwarding does not become a stampede.

use crate::support::{Action, Break, FaultFixture, Format, STREAM, Seen, Stream, expect};
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, future::try_join_all, stream::FuturesUnordered};
use informerd_tests::{Client, eventually, version};
use std::time::Duration;

const LIMIT: usize = 3;

fn park_reflector(seen: &Seen) -> Action {
    if seen.own && seen.reads("configmaps") {
        Action::Park
    } else {
        Action::Pass
    }
}

async fn forwarded_as(reason: &str, fixture: &FaultFixture<'_>, client: &Client) -> Result<()> {
    let path = fixture.object("it");
    eventually("reads to be forwarded", || async {
        client.get(&path).await?.forwarded(reason)
    })
    .await
    .map(drop)
}

/// Sends more requests for the whole collection than may be forwarded, while upstream sits on them.
async fn the_excess_is_refused(fixture: &FaultFixture<'_>, client: &Client) -> Result<()> {
    let queries = [
        "",
        "resourceVersion=0",
        STREAM,
        "watch=true",
        "watch=true&resourceVersion=0",
    ];
    for query in queries {
        fixture.relay.forget();
        fixture.relay.set_rule(|seen| {
            if seen.reads("configmaps") {
                Action::Park
            } else {
                Action::Pass
            }
        });
        let path = format!("{}?{query}", fixture.path);
        let request = |_| Stream::open(client, Format::Json, &path);
        let mut requests: FuturesUnordered<_> = (0..4 * LIMIT).map(request).collect();
        while requests.len() > LIMIT {
            let refusal = requests
                .next()
                .await
                .context("none left")??
                .head
                .code(429)?;
            ensure!(refusal.header("retry-after").is_some(), "{refusal}");
        }
        client.get(&fixture.object("it")).await?.success()?;

        fixture.relay.set_rule(park_reflector);
        let mut admitted = 0;
        while let Some(stream) = requests.next().await {
            admitted += usize::from(stream?.head.status == 200);
        }
        ensure!(admitted > 0, "{path} is never forwarded");
        assert_eq!(
            fixture
                .relay
                .seen(|seen| !seen.own && seen.reads("configmaps"))
                .len(),
            admitted
        );
    }
    eventually("the places to be free again", || {
        try_join_all([(); LIMIT].map(|()| client.read(&fixture.path)))
    })
    .await?;

    fixture.relay.clear_rule();
    fixture.settle(client).await.map(drop)
}

#[tokio::test]
async fn a_cold_cache_forwards_only_so_many_lists() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    fixture.relay.set_rule(park_reflector);
    let builder = fixture
        .caching("configmaps")
        .arg(format!("--max-forwarded-lists={LIMIT}"));
    let informerd = builder.spawn().await?;
    forwarded_as("syncing", &fixture, &informerd.client()).await?;
    the_excess_is_refused(&fixture, &informerd.client()).await
}

#[tokio::test]
async fn so_does_a_broken_one() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    let limit = format!("--max-forwarded-lists={LIMIT}");
    let (_informerd, client) = fixture.start(&[&limit, "--max-staleness=2s"]).await?;
    fixture.relay.set_rule(park_reflector);
    fixture.relay.break_reflectors(Break::End);
    forwarded_as("stale", &fixture, &client).await?;
    the_excess_is_refused(&fixture, &client).await
}

#[tokio::test]
async fn readers_wait_briefly_for_a_sync() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    // On a busy machine a sync may outlast the wait, so it is enough that it works once.
    eventually("early readers to get hits", || async {
        fixture.relay.forget();
        fixture.relay.set_rule(park_reflector);
        let informerd = fixture.caching("configmaps").spawn().await?;
        let client = informerd.client();
        let reads = try_join_all((0..20).map(|_| async { client.get(&fixture.path).await?.hit() }));
        let sync = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            fixture.relay.clear_rule();
            Ok(())
        };
        tokio::try_join!(reads, sync)
    })
    .await?;
    assert!(fixture.relay.seen(|seen| !seen.own).is_empty());
    Ok(())
}

#[tokio::test]
async fn a_watch_forwarded_for_a_passing_reason_ends_and_comes_back_to_the_cache() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let start = fixture.add("it").await?;
    fixture.relay.set_rule(park_reflector);
    let informerd = fixture.caching("configmaps").spawn().await?;
    let client = informerd.client();
    forwarded_as("syncing", &fixture, &client).await?;

    let brief = format!("{}&timeoutSeconds=1", fixture.since(start));
    let brief = client.watch(&format!("{brief}&labelSelector=none")).await?;
    assert_eq!(brief.head.forward_reason(), Some("syncing"));
    let mut passing = client
        .watch(&format!("{}&timeoutSeconds=3000", fixture.since(start)))
        .await?;
    assert_eq!(passing.head.forward_reason(), Some("syncing"));
    let limit_ranges = fixture.path.replace("configmaps", "limitranges");
    let mut lasting = client.watch(&format!("{limit_ranges}?watch=true")).await?;
    fixture.relay.clear_rule();
    fixture.settle(&client).await?;
    fixture.add("first").await?;
    let position = version(&passing.event().await?.object);

    // It is the apiserver that ends the watch, so the timeout that it was given says when.
    let timeout = |resource| {
        let is_forwarded = |it: &Seen| !it.own && it.is_watch() && it.reads(resource);
        let watch = fixture.relay.seen(is_forwarded).pop().context(resource)?;
        anyhow::Ok(watch.parameter("timeoutSeconds"))
    };
    let seconds: u64 = timeout("configmaps")?.context("no timeout")?.parse()?;
    assert!((30..=60).contains(&seconds), "{seconds}");
    assert_eq!(timeout("limitranges")?, None);
    expect::end(brief).await?;
    fixture.add("second").await?;
    expect::events(
        &mut client.watch(&fixture.since(position)).await?.hit()?,
        &["ADDED second"],
    )
    .await?;
    fixture
        .admin
        .create(
            &limit_ranges,
            &serde_json::json!({"metadata": {"name": "later"}}),
        )
        .await?;
    expect::events(&mut lasting, &["ADDED later"]).await
}

#[tokio::test]
async fn a_busy_forwarded_watch_gives_its_place_up_after_its_state() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    let (_informerd, client) = fixture
        .start(&["--max-forwarded-lists=1", "--max-staleness=2s"])
        .await?;
    fixture.relay.set_rule(park_reflector);
    fixture.relay.break_reflectors(Break::End);
    forwarded_as("stale", &fixture, &client).await?;

    for query in [STREAM, "watch=true"] {
        let path = format!("{}?{query}", fixture.path);
        let mut watch = eventually("a place", || client.watch(&path)).await?;
        while client.get(&fixture.path).await?.status == 429 {
            fixture.touch("it").await?;
            // This fails if the watch keeps its place until it ends.
            watch.event().await?;
        }
    }
    Ok(())
}
