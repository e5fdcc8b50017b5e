//! The proof of freshness: the bound that it puts on a hit, and what it costs upstream.

use crate::support::{FaultFixture, Pace, Seen, expect};
use anyhow::{Context, Result, ensure};
use informerd_tests::{Client, Response, eventually};
use std::time::{Duration, Instant};
use tokio::time::sleep;

const LOW_BOUND: &str = "--max-staleness=2s";
/// The age of the oldest change that a hit may lack under [`LOW_BOUND`].
const MAX_LAG: Duration = Duration::from_secs(6);
const NEVER_IN_TIME: Pace = Pace::Late(Duration::from_secs(3600));

/// Makes a change that the cache won't get, and reads until an answer is not a plain hit.
async fn after_the_last_hit(fixture: &FaultFixture<'_>, client: &Client) -> Result<Response> {
    fixture.add("missed").await?;
    let committed = Instant::now();
    eventually("the hits to end", || async {
        let age = committed.elapsed();
        let response = client.get(&fixture.path).await?;
        let is_plain_hit = response.is_hit() && response.header("warning").is_none();
        assert!(!is_plain_hit || age <= MAX_LAG, "a hit was {age:?} behind");
        ensure!(!is_plain_hit, "{response}");
        Ok(response)
    })
    .await
}

/// Other tests add CRDs, which would give informerd cause to look at discovery again.
fn hide_new_types(fixture: &FaultFixture<'_>) {
    fixture.relay.hold("customresourcedefinitions");
    fixture.relay.hold("apiservices");
}

/// Waits until informerd has sent nothing for a while, and forgets all that it sent before.
async fn end_of_start_up(fixture: &FaultFixture<'_>) -> Result<()> {
    hide_new_types(fixture);
    eventually("the start-up to end", || async {
        fixture.relay.forget();
        sleep(Duration::from_secs(3)).await;
        let requests = fixture.relay.seen(|_| true);
        ensure!(requests.is_empty(), "{requests:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_late_watch_ends_the_hits_within_the_bound() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (informerd, client) = fixture.start(&[LOW_BOUND]).await?;
    let watch = fixture.watch(&client).await?;
    fixture.relay.forget();

    fixture.relay.set_pace(NEVER_IN_TIME);
    let response = after_the_last_hit(&fixture, &client).await?;
    fixture.is_current(&response.forwarded("stale")?).await?;
    expect::end(watch).await?;
    informerd.logged(&["can't be proved current"]).await?;

    fixture.relay.set_pace(Pace::Prompt);
    fixture.settle(&client).await?;
    assert_eq!(fixture.relists(), 0);
    Ok(())
}

#[tokio::test]
async fn serve_stale_marks_the_hits_of_a_late_watch() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&[LOW_BOUND, "--serve-stale=1h"]).await?;

    fixture.relay.set_pace(NEVER_IN_TIME);
    let marked = after_the_last_hit(&fixture, &client).await?;
    assert!(marked.is_hit() && marked.names()?.is_empty(), "{marked}");
    Ok(())
}

#[tokio::test]
async fn a_frozen_gateway_that_answers_pings_ends_the_hits_within_the_bound() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&[LOW_BOUND]).await?;
    let watch = fixture.watch(&client).await?;

    fixture.relay.set_pace(Pace::Frozen);
    // The first read that is forwarded hangs in the gateway too.
    let thaw = async {
        eventually("a forwarded read", || async {
            let forwarded = fixture.relay.seen(|it| !it.own).pop();
            forwarded.context("there is none yet")
        })
        .await?;
        expect::end(watch).await?;
        fixture.relay.set_pace(Pace::Prompt);
        Ok(())
    };
    let (response, ()) = tokio::try_join!(after_the_last_hit(&fixture, &client), thaw)?;
    fixture.is_current(&response.forwarded("stale")?).await?;
    fixture.settle(&client).await.map(drop)
}

#[tokio::test]
async fn a_quiet_type_in_a_busy_cluster_stays_a_hit_for_six_requests_a_minute() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let started = Instant::now();
    let (_informerd, client) = fixture.start(&[]).await?;
    let mut watch = fixture.watch(&client).await?;
    end_of_start_up(&fixture).await?;

    // Three proofs take a minute, which is twice the bound.
    eventually("three proofs", || async {
        fixture.touch_another_type().await?;
        let response = client.get(&fixture.path).await?;
        assert!(response.is_hit(), "{response}");
        ensure!(fixture.relay.seen(Seen::is_probe).len() >= 3, "too few");
        Ok(())
    })
    .await?;
    fixture.add("later").await?;
    expect::events(&mut watch, &["ADDED later"]).await?;

    let (requests, elapsed) = (fixture.relay.seen(|_| true), started.elapsed());
    assert!(
        requests.len() as f64 <= 6.0 * elapsed.as_secs_f64() / 60.0,
        "in {elapsed:?}: {requests:?}"
    );
    let is_small = |it: &Seen| it.is_probe() || it.is_short_watch();
    assert!(requests.iter().all(is_small), "{requests:?}");
    Ok(())
}

#[tokio::test]
async fn an_idle_cache_lives_on_pings_alone_and_its_next_read_is_a_hit() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let informerd = fixture.caching("configmaps").arg(LOW_BOUND).start().await?;
    end_of_start_up(&fixture).await?;
    fixture.add("unread").await?;
    fixture.touch_another_type().await?;

    // The test is that nothing happens, for longer than the bound.
    sleep(MAX_LAG * 3 / 2).await;
    let requests = fixture.relay.seen(|_| true);
    assert!(requests.is_empty(), "{requests:?}");
    let response = informerd.client().get(&fixture.path).await?;
    fixture.is_current(&response.hit()?).await?;
    assert!(!fixture.relay.seen(Seen::is_probe).is_empty());
    Ok(())
}

#[tokio::test]
async fn an_idle_cache_that_has_fallen_behind_gives_no_old_answer() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let informerd = fixture.caching("configmaps").arg(LOW_BOUND).start().await?;
    fixture.relay.set_pace(NEVER_IN_TIME);
    fixture.add("missed").await?;

    // Only time makes the change older than the bound.
    sleep(MAX_LAG).await;
    let response = informerd.client().get(&fixture.path).await?;
    fixture.is_current(&response.forwarded("stale")?).await
}
