//! Watchers that move to a new replica, whose history begins after their versions.

use crate::support::{Action, FaultFixture, Seen, expect};
use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use informerd_tests::{eventually, wait_for};

#[tokio::test]
async fn forty_watchers_of_a_quiet_type_are_served_from_the_cache() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let mut versions = vec![fixture.add("old").await?];
    for _ in 1..40 {
        versions.push(fixture.touch_another_type().await?);
    }
    fixture.touch_another_type().await?;
    let (_replica, client) = fixture.start(&[]).await?;
    fixture.add("since-the-list").await?;
    fixture.relay.forget();

    let resume = async |version: &u64| client.watch(&fixture.since(*version)).await?.hit();
    let mut watches = try_join_all(versions.iter().rev().map(resume)).await?;
    fixture.add("later").await?;
    for watch in &mut watches {
        expect::events(watch, &["ADDED since-the-list", "ADDED later"]).await?;
    }
    let upstream = fixture
        .relay
        .seen(|seen| seen.is_watch() && seen.reads("configmaps"));
    ensure!(upstream.len() <= 4, "{upstream:?}");
    Ok(())
}

#[tokio::test]
async fn only_a_watcher_that_has_missed_a_change_is_forwarded() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("gone").await?;
    let before = fixture.add("kept").await?;
    fixture.admin.delete(&fixture.object("gone")).await?;
    fixture.touch_another_type().await?;
    let (_replica, client) = fixture.start(&[]).await?;

    let mut of_all = client.watch(&fixture.since(before)).await?;
    assert_eq!(of_all.head.forward_reason(), Some("past-version"));
    expect::events(&mut of_all, &["DELETED gone"]).await?;

    let by_name = fixture.since(before) + "&fieldSelector=metadata.name%3Dkept";
    let mut of_one = client.watch(&by_name).await?.hit()?;
    fixture.touch("kept").await?;
    expect::events(&mut of_one, &["MODIFIED kept"]).await
}

#[tokio::test]
async fn serve_stale_keeps_the_old_objects_through_a_relist() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("old").await?;
    let (informerd, client) = fixture.start(&["--serve-stale=10m"]).await?;
    fixture
        .relay
        .set_rule(|seen: &Seen| match seen.own && seen.lists("configmaps") {
            true => Action::Park,
            false => Action::Pass,
        });
    fixture.relay.hold("");
    fixture.add("missed").await?;
    fixture.force_relist().await?;
    informerd.logged(&["listing again"]).await?;

    let stale = eventually("a stale answer", || async {
        let response = client.get(&fixture.path).await?.hit()?;
        wait_for!(response.header("warning").is_some());
        response.names()
    });
    assert_eq!(stale.await?, ["old"]);
    fixture.relay.clear_rule();
    fixture.settle(&client).await.map(drop)
}
