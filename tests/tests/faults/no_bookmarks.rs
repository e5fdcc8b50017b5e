//! Watches without bookmarks: those of Events, and all behind a gateway that drops them.

use crate::support::{Break, FaultFixture, Seen, expect};
use anyhow::Result;
use informerd_tests::{Client, Informerd, OrWait, Watch, eventually};
use std::time::Duration;

async fn last_watch(fixture: &FaultFixture<'_>, wanted: impl Fn(&Seen, u64) -> bool) -> Result<()> {
    eventually("a watch of the cache's", || async {
        let last = fixture
            .relay
            .seen(|it| it.own && it.is_watch() && it.reads(&fixture.path))
            .pop();
        let seconds = |it: &Seen| it.parameter("timeoutSeconds")?.parse().ok();
        let last = last.filter(|it| seconds(it).is_some_and(|seconds| wanted(it, seconds)));
        last.map(drop).or_wait()
    })
    .await
}

/// Lets the cache's version expire while its watch is quiet, and returns a client's watch.
async fn expire_while_quiet(fixture: &FaultFixture<'_>) -> Result<(Informerd, Client, Watch)> {
    fixture.relay.drop_events(&[r#""type":"BOOKMARK""#]);
    fixture.add("a").await?;
    fixture
        .caching("configmaps")
        .run(&["check"])
        .await?
        .said(0, "Nothing is in the way")?;
    let (informerd, client) = fixture.start(&[]).await?;
    let watch = fixture.watch(&client).await?;
    let version = fixture.touch_another_type().await?;
    // A cut after some silence makes the next watches short, which saves waiting two minutes.
    last_watch(fixture, |it, seconds| {
        seconds >= 120 && it.at.elapsed() > Duration::from_secs(6)
    })
    .await?;
    fixture.relay.break_reflectors(Break::End);
    last_watch(fixture, |_, seconds| seconds < 120).await?;
    fixture.relay.forget();
    fixture.relay.expire_before(version);
    Ok((informerd, client, watch))
}

#[tokio::test]
async fn a_quiet_watch_outlasts_the_expiry_of_its_version() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client, mut watch) = expire_while_quiet(&fixture).await?;
    eventually("a list of metadata", || async {
        let exact = |it: &Seen| {
            it.parameter("resourceVersionMatch")
                .is_some_and(|it| it == "Exact")
        };
        fixture.relay.seen(exact).pop().or_wait()
    })
    .await?;
    fixture.add("b").await?;
    expect::events(&mut watch, &["ADDED b"]).await?;
    fixture.settle(&client).await?;
    assert_eq!(fixture.relay.seen(Seen::is_empty_stream).len(), 0);
    Ok(())
}
