//! Watches without bookmarks: those of Events, and all behind a gateway that drops them.

use crate::support::{Bed, Break, Seen, expect};
use anyhow::{Context, Result};
use informerd_tests::{Client, Informerd, Watch, eventually};
use std::time::Duration;

async fn last_watch(bed: &Bed<'_>, wanted: impl Fn(&Seen, u64) -> bool) -> Result<()> {
    eventually("a watch of the cache's", || async {
        let last = bed
            .relay
            .seen(|it| it.own && it.is_watch() && it.reads(&bed.path))
            .pop();
        let seconds = |it: &Seen| it.parameter("timeoutSeconds")?.parse().ok();
        let last = last.filter(|it| seconds(it).is_some_and(|seconds| wanted(it, seconds)));
        last.map(drop).context("there is none yet")
    })
    .await
}

/// Lets the cache's version expire while its watch is quiet, and returns a client's watch.
async fn expire_while_quiet(
    bed: &Bed<'_>,
    also_write: Option<&str>,
) -> Result<(Informerd, Client, Watch)> {
    bed.relay
        .drop_events(&[r#""type":"BOOKMARK""#, r#""name":"lost""#]);
    bed.add("a").await?;
    bed.caching("configmaps")
        .run(&["check"])
        .await?
        .said(0, "Nothing is in the way")?;
    let (informerd, client) = bed.start(&[]).await?;
    let watch = bed.watch(&client).await?;
    if let Some(name) = also_write {
        bed.add(name).await?;
    }
    let version = bed.touch_another_type().await?;
    // A cut after some silence makes the next watches short, which saves waiting two minutes.
    last_watch(bed, |it, seconds| {
        seconds >= 120 && it.at.elapsed() > Duration::from_secs(6)
    })
    .await?;
    bed.relay.break_feeds(Break::End);
    last_watch(bed, |_, seconds| seconds < 120).await?;
    bed.relay.forget();
    bed.relay.expire_before(version);
    Ok((informerd, client, watch))
}

#[tokio::test]
async fn a_quiet_watch_outlasts_the_expiry_of_its_version() -> Result<()> {
    let bed = Bed::shared().await?;
    let (_informerd, client, mut watch) = expire_while_quiet(&bed, None).await?;
    eventually("a list of metadata", || async {
        let exact = |it: &Seen| {
            it.parameter("resourceVersionMatch")
                .is_some_and(|it| it == "Exact")
        };
        bed.relay.seen(exact).pop().context("there is none yet")
    })
    .await?;
    bed.add("b").await?;
    expect::events(&mut watch, &["ADDED b"]).await?;
    bed.settle(&client).await?;
    assert_eq!(bed.relay.seen(Seen::is_empty_stream).len(), 0);
    Ok(())
}

#[tokio::test]
async fn an_event_that_was_lost_meanwhile_ends_it() -> Result<()> {
    let bed = Bed::shared().await?;
    let (_informerd, client, watch) = expire_while_quiet(&bed, Some("lost")).await?;
    expect::expiry(watch).await?;
    bed.settle(&client).await.map(drop)
}
