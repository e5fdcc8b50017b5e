//! Instances behind another: they get its proofs, and cost the apiserver nothing more.

use crate::support::{FaultFixture, Pace, Seen};
use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use informerd_tests::{Client, Informerd, Kubeconfig, TcpFaultProxy, eventually, wait_for};
use std::time::{Duration, Instant};
use tokio::time::interval;

/// With this, a proof is due every 2 s, and a hit may lag by 6 s.
const LOW_BOUND: &str = "--max-staleness=2s";
/// With this, a proof is due every 8 s, and a hit may lag by 12 s.
const HIGHER_BOUND: &str = "--max-staleness=4s";

/// Reads `path` ten times a second for `duration`, while another type is written. All must be hits.
async fn poll(
    fixture: &FaultFixture<'_>,
    client: &Client,
    path: &str,
    duration: Duration,
) -> Result<()> {
    let (started, mut ticks) = (Instant::now(), interval(Duration::from_millis(100)));
    while started.elapsed() < duration {
        ticks.tick().await;
        fixture.touch_another_type().await?;
        client.get(path).await?.hit()?;
    }
    Ok(())
}

/// How many lists `instance` has been asked for.
async fn lists(instance: &Informerd) -> Result<u64> {
    let page = instance.client().get("/informerd/metrics").await?;
    let metrics = page.text();
    let is_list = |line: &&str| {
        line.starts_with("informerd_requests_total{") && line.contains(r#"verb="list""#)
    };
    let counts = metrics.lines().filter(is_list);
    counts
        .map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<u64>()?))
        .sum()
}

/// Polls both instances for longer than [`HIGHER_BOUND`] allows a lag. `outer` must ask for no proof.
async fn stays_proved_unasked(
    fixture: &FaultFixture<'_>,
    inner: &Informerd,
    outer: &Informerd,
) -> Result<()> {
    let (before, it) = (lists(inner).await?, fixture.object("it"));
    let (clients, beyond_the_bound) = ([inner.client(), outer.client()], Duration::from_secs(13));
    let polls = clients
        .iter()
        .map(|client| poll(fixture, client, &it, beyond_the_bound));
    try_join_all(polls).await?;
    assert_eq!(lists(inner).await?, before);
    Ok(())
}

#[tokio::test]
async fn instances_that_start_at_once_are_filled_from_the_inner_cache() -> Result<()> {
    const INSTANCES: usize = 8;
    let fixture = FaultFixture::shared().await?;
    // Three of these make the type too large to be proved by a list.
    for name in ["a", "b", "c"] {
        fixture.add_large(name, 900_000).await?;
    }
    let (inner, _) = fixture.start(&[]).await?;
    fixture.touch_another_type().await?;
    fixture.relay.forget();

    let outers = try_join_all((0..INSTANCES).map(|_| fixture.chained_to(&inner).start())).await?;
    for outer in &outers {
        fixture.settle(&outer.client()).await?;
    }
    let reads = fixture.relay.seen(|it| it.reads("configmaps"));
    let is_proof = |it: &Seen| it.is_probe() || it.is_short_watch();
    ensure!(reads.iter().all(is_proof), "{reads:#?}");
    Ok(())
}

#[tokio::test]
async fn proofs_come_with_the_watch_and_take_no_request() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    let (inner, _) = fixture.start(&[LOW_BOUND]).await?;
    let outer = fixture.chained_to(&inner).arg(HIGHER_BOUND).start().await?;
    fixture.settle(&outer.client()).await?;

    stays_proved_unasked(&fixture, &inner, &outer).await?;
    Ok(())
}

#[tokio::test]
async fn over_a_slow_link_events_and_proofs_come_in_gzip() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    let (inner, _) = fixture.start(&[LOW_BOUND, "--gzip=always"]).await?;
    let port = inner.url().rsplit(':').next().context("no port")?;
    let link = TcpFaultProxy::slow(port.parse()?).await?;
    let distant = Kubeconfig::plain(format!("http://127.0.0.1:{}", link.port()));
    let outer = fixture.caching("configmaps").kubeconfig(distant);
    let outer = outer.arg(HIGHER_BOUND).start().await?;
    fixture.settle(&outer.client()).await?;

    stays_proved_unasked(&fixture, &inner, &outer).await?;

    let before = link.received();
    fixture.add_large("large", 500_000).await?;
    let large = fixture.object("large");
    eventually("the event", || async {
        outer.client().get(&large).await?.hit()?.success()
    })
    .await?;
    let received = link.received() - before;
    ensure!(received < 100_000, "{received} bytes");
    Ok(())
}

#[tokio::test]
async fn a_lower_bound_than_the_inner_one_keeps_its_hits_and_is_kept() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (inner, _) = fixture.start(&[]).await?;
    let outer = fixture.chained_to(&inner).arg(LOW_BOUND).start().await?;
    let client = outer.client();
    fixture.settle(&client).await?;
    poll(&fixture, &client, &fixture.path, Duration::from_secs(7)).await?;

    fixture
        .relay
        .set_pace(Pace::Late(Duration::from_secs(3600)));
    fixture.add("missed").await?;
    let committed = Instant::now();
    eventually("the outer instance's hits to end", || async {
        let age = committed.elapsed();
        let response = client.get(&fixture.path).await?;
        let is_own_hit = response.header("cache-status") == Some("informerd; hit");
        assert!(!is_own_hit || age.as_secs() < 6, "a hit was {age:?} behind");
        wait_for!(!is_own_hit, "{response}");
        Ok(())
    })
    .await
}
