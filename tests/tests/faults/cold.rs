//! While a cache is cold or broken, forwarding does not become a stampede.

use crate::support::{Action, Bed, Break, Format, STREAM, Seen, Stream, expect};
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, future::try_join_all, stream::FuturesUnordered};
use informerd_tests::{Client, eventually, version};
use std::time::{Duration, Instant};

const LIMIT: usize = 3;

fn park_feed(seen: &Seen) -> Action {
    if seen.own && seen.reads("configmaps") {
        Action::Park
    } else {
        Action::Pass
    }
}

async fn forwarded_as(reason: &str, bed: &Bed<'_>, client: &Client) -> Result<()> {
    let path = bed.object("it");
    eventually("reads to be forwarded", || async {
        client.get(&path).await?.forwarded(reason)
    })
    .await
    .map(drop)
}

/// Sends more requests for the whole collection than may be forwarded, while upstream sits on them.
async fn the_excess_is_refused(bed: &Bed<'_>, client: &Client) -> Result<()> {
    let queries = [
        "",
        "resourceVersion=0",
        STREAM,
        "watch=true",
        "watch=true&resourceVersion=0",
    ];
    for query in queries {
        bed.relay.forget();
        bed.relay.set_rule(|seen| {
            if seen.reads("configmaps") {
                Action::Park
            } else {
                Action::Pass
            }
        });
        let path = format!("{}?{query}", bed.path);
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
        client.get(&bed.object("it")).await?.success()?;

        bed.relay.set_rule(park_feed);
        let mut admitted = 0;
        while let Some(stream) = requests.next().await {
            admitted += usize::from(stream?.head.status == 200);
        }
        ensure!(admitted > 0, "{path} is never forwarded");
        assert_eq!(
            bed.relay
                .seen(|seen| !seen.own && seen.reads("configmaps"))
                .len(),
            admitted
        );
    }
    eventually("the places to be free again", || {
        try_join_all([(); LIMIT].map(|()| client.read(&bed.path)))
    })
    .await?;

    bed.relay.clear_rule();
    bed.settle(client).await.map(drop)
}

#[tokio::test]
async fn a_cold_cache_forwards_only_so_many_lists() -> Result<()> {
    let bed = Bed::shared().await?;
    bed.add("it").await?;
    bed.relay.set_rule(park_feed);
    let builder = bed
        .caching("configmaps")
        .arg(format!("--max-forwarded-lists={LIMIT}"));
    let informerd = builder.spawn().await?;
    forwarded_as("syncing", &bed, &informerd.client()).await?;
    the_excess_is_refused(&bed, &informerd.client()).await
}

#[tokio::test]
async fn so_does_a_broken_one() -> Result<()> {
    let bed = Bed::shared().await?;
    bed.add("it").await?;
    let limit = format!("--max-forwarded-lists={LIMIT}");
    let (_informerd, client) = bed.start(&[&limit, "--max-staleness=2s"]).await?;
    bed.relay.set_rule(park_feed);
    bed.relay.break_feeds(Break::End);
    forwarded_as("stale", &bed, &client).await?;
    the_excess_is_refused(&bed, &client).await
}

#[tokio::test]
async fn readers_wait_briefly_for_a_sync() -> Result<()> {
    let bed = Bed::shared().await?;
    bed.add("it").await?;
    // On a busy machine a sync may outlast the wait, so it is enough that it works once.
    eventually("early readers to get hits", || async {
        bed.relay.forget();
        bed.relay.set_rule(park_feed);
        let informerd = bed.caching("configmaps").spawn().await?;
        let client = informerd.client();
        let reads = try_join_all((0..20).map(|_| async { client.get(&bed.path).await?.hit() }));
        let sync = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            bed.relay.clear_rule();
            Ok(())
        };
        tokio::try_join!(reads, sync)
    })
    .await?;
    assert!(bed.relay.seen(|seen| !seen.own).is_empty());
    Ok(())
}

#[tokio::test]
async fn a_watch_forwarded_for_a_passing_reason_ends_and_comes_back_to_the_cache() -> Result<()> {
    let bed = Bed::shared().await?;
    let start = bed.add("it").await?;
    bed.relay.set_rule(park_feed);
    let informerd = bed.caching("configmaps").spawn().await?;
    let client = informerd.client();
    forwarded_as("syncing", &bed, &client).await?;

    let opened = Instant::now();
    let mut passing = client
        .watch(&format!("{}&timeoutSeconds=3000", bed.since(start)))
        .await?;
    assert_eq!(passing.head.forward_reason(), Some("syncing"));
    let limit_ranges = bed.path.replace("configmaps", "limitranges");
    let mut lasting = client.watch(&format!("{limit_ranges}?watch=true")).await?;
    bed.relay.clear_rule();
    bed.settle(&client).await?;
    bed.add("first").await?;
    let position = version(&passing.event().await?.object);

    expect::end(passing).await?;
    ensure!(
        opened.elapsed() >= Duration::from_secs(30),
        "it ended early"
    );
    bed.add("second").await?;
    expect::events(
        &mut client.watch(&bed.since(position)).await?.hit()?,
        &["ADDED second"],
    )
    .await?;
    bed.admin
        .create(
            &limit_ranges,
            &serde_json::json!({"metadata": {"name": "later"}}),
        )
        .await?;
    expect::events(&mut lasting, &["ADDED later"]).await
}

#[tokio::test]
async fn a_busy_forwarded_watch_gives_its_place_up_after_its_state() -> Result<()> {
    let bed = Bed::shared().await?;
    bed.add("it").await?;
    let (_informerd, client) = bed
        .start(&["--max-forwarded-lists=1", "--max-staleness=2s"])
        .await?;
    bed.relay.set_rule(park_feed);
    bed.relay.break_feeds(Break::End);
    forwarded_as("stale", &bed, &client).await?;

    for query in [STREAM, "watch=true"] {
        let path = format!("{}?{query}", bed.path);
        let mut watch = eventually("a place", || client.watch(&path)).await?;
        while client.get(&bed.path).await?.status == 429 {
            bed.touch("it").await?;
            // This fails if the watch keeps its place until it ends.
            watch.event().await?;
        }
    }
    Ok(())
}
