//! The proof of freshness: what only real connections and a real watch cache can show of it.
//! Its timing and its cost are tested on the paused clock, beside the reflector.

use crate::support::{FaultFixture, Pace, Seen, expect};
use anyhow::Result;
use informerd_tests::{Client, OrWait, Response, eventually, wait_for};
use std::time::{Duration, Instant};
use tokio::time::{interval_at, sleep};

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
        wait_for!(!is_plain_hit, "{response}");
        Ok(response)
    })
    .await
}

/// Other tests add CRDs, which would give informerd cause to look at discovery again.
fn hide_new_types(fixture: &FaultFixture<'_>) {
    fixture.relay.hold("customresourcedefinitions");
    fixture.relay.hold("apiservices");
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
async fn a_frozen_gateway_that_answers_pings_ends_the_hits_within_the_bound() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&[LOW_BOUND]).await?;
    let watch = fixture.watch(&client).await?;

    fixture.relay.set_pace(Pace::Frozen);
    // The first read that is forwarded hangs in the gateway too.
    let thaw = async {
        eventually("a forwarded read", || async {
            let forwarded = fixture.relay.seen(|it| !it.own).pop();
            forwarded.or_wait()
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
async fn a_quiet_type_in_a_busy_cluster_is_proved_by_a_short_watch() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&[LOW_BOUND]).await?;
    let version = fixture.touch_another_type().await?;
    fixture.relay.forget();

    // Each proof's watch begins at the revision that the one before has proved.
    eventually("a proof that builds on another", || async {
        fixture.touch_another_type().await?;
        client.get(&fixture.path).await?.hit()?;
        let from = |it: &Seen| it.parameter("resourceVersion")?.parse().ok();
        let is_later = |it: &Seen| it.is_short_watch() && from(it) >= Some(version);
        fixture.relay.seen(is_later).pop().or_wait()
    })
    .await?;
    fixture.settle(&client).await?;
    assert_eq!(fixture.relists(), 0);
    Ok(())
}

#[tokio::test]
async fn an_idle_cache_lives_on_pings_alone_and_its_next_read_is_a_hit() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let informerd = fixture.caching("configmaps").arg(LOW_BOUND).start().await?;
    hide_new_types(&fixture);
    fixture.add("unread").await?;

    // Pings are real frames, so this takes real time: longer than upstream may be silent.
    eventually("a time without any request", || async {
        fixture.relay.forget();
        sleep(Duration::from_secs(3)).await;
        let requests = fixture.relay.seen(|_| true);
        wait_for!(requests.is_empty(), "{requests:?}");
        Ok(())
    })
    .await?;
    let response = informerd.client().get(&fixture.path).await?;
    fixture.is_current(&response.hit()?).await
}

#[tokio::test]
async fn a_poller_that_is_slower_than_the_bound_costs_one_request_for_each_hit() -> Result<()> {
    const READS: usize = 2;
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    let informerd = fixture.caching("configmaps").arg(LOW_BOUND).start().await?;
    let client = informerd.client();
    fixture.relay.forget();

    let period = MAX_LAG + Duration::from_millis(500);
    let mut polls = interval_at(tokio::time::Instant::now() + period, period);
    for _ in 0..READS {
        polls.tick().await;
        fixture.touch_another_type().await?;
        fixture
            .is_current(&client.get(&fixture.path).await?.hit()?)
            .await?;
    }
    let requests = fixture.relay.seen(|it| it.reads("configmaps"));
    assert_eq!(requests.len(), READS, "{requests:#?}");
    Ok(())
}
