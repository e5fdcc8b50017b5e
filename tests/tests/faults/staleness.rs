//! `--max-staleness`: the cache answers only while it hears from upstream.

use crate::support::{Bed, expect};
use anyhow::Result;
use informerd_tests::{Cable, Informerd, eventually};
use std::time::Duration;
use tokio::time::sleep;

#[tokio::test]
async fn a_frozen_connection_is_replaced_without_a_relist() -> Result<()> {
    let bed = Bed::shared().await?;
    let (_informerd, client) = bed.start(&["--max-staleness=2s"]).await?;
    let before = bed.settle(&client).await?;
    bed.relay.forget();

    bed.relay.cable.freeze();
    bed.add("missed").await?;
    bed.settle(&client).await?;
    let mut watch = client.watch(&bed.since(before)).await?.hit()?;
    expect::events(&mut watch, &["ADDED missed"]).await?;
    assert_eq!(bed.relists(), 0);
    Ok(())
}

#[tokio::test]
async fn past_the_bound_reads_are_forwarded_and_watches_end() -> Result<()> {
    let bed = Bed::shared().await?;
    let relay = Cable::start(bed.control_plane.port()).await?;
    let informerd = Informerd::builder(bed.control_plane)
        .via(relay.url())
        .args([
            "--resource=configmaps",
            "--max-staleness=2s",
            "--namespace",
            &bed.namespace,
        ])
        .start()
        .await?;
    let client = informerd.client();
    let watch = bed.watch(&client).await?;

    relay.hold_feed();
    bed.add("missed").await?;
    expect::end(watch).await?;
    bed.is_current(&client.get(&bed.path).await?.forwarded("stale")?)
        .await?;
    client
        .get(&bed.object("missed"))
        .await?
        .forwarded("stale")?
        .success()?;

    relay.release_feed();
    bed.settle(&client).await.map(drop)
}

#[tokio::test]
async fn without_upstream_a_read_fails_rather_than_being_stale() -> Result<()> {
    let bed = Bed::shared().await?;
    let (_informerd, client) = bed.start(&["--max-staleness=2s"]).await?;
    let watch = bed.watch(&client).await?;

    bed.relay.cable.unplug();
    expect::end(watch).await?;
    let failure = eventually("reads to fail", || async {
        client.get(&bed.path).await?.code(502)
    });
    assert_eq!(failure.await?.json()?["kind"], "Status");
    client.get("/informerd/livez").await?.success()?;

    bed.add("missed").await?;
    bed.relay.cable.mend();
    bed.settle(&client).await.map(drop)
}

#[tokio::test]
async fn an_idle_cache_stays_live_on_pings_alone() -> Result<()> {
    let bed = Bed::shared().await?;
    let (_informerd, client) = bed.start(&["--max-staleness=4s"]).await?;
    let mut watch = bed.watch(&client).await?;
    // Other tests add CRDs, which would give informerd cause to look at discovery again.
    bed.relay.hold("customresourcedefinitions");
    bed.relay.hold("apiservices");
    eventually("the start-up to end", || async {
        bed.relay.forget();
        sleep(Duration::from_secs(3)).await;
        anyhow::ensure!(
            bed.relay.seen(|_| true).is_empty(),
            "{:?}",
            bed.relay.seen(|_| true)
        );
        Ok(())
    })
    .await?;

    // What is under test is that nothing happens, for several times the bound.
    sleep(Duration::from_secs(9)).await;
    client.get(&bed.path).await?.success()?.hit()?;
    bed.add("later").await?;
    expect::events(&mut watch, &["ADDED later"]).await?;
    let requests = bed.relay.seen(|_| true);
    assert!(requests.is_empty(), "{requests:?}");
    Ok(())
}
