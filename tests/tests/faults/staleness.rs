//! `--max-staleness`: the cache answers only while it hears from upstream.

use crate::support::{FaultFixture, expect};
use anyhow::Result;
use informerd_tests::{Informerd, TcpFaultProxy, eventually};

#[tokio::test]
async fn a_frozen_connection_is_replaced_without_a_relist() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&["--max-staleness=2s"]).await?;
    let before = fixture.settle(&client).await?;
    fixture.relay.forget();

    fixture.relay.network.freeze();
    fixture.add("missed").await?;
    fixture.settle(&client).await?;
    let mut watch = client.watch(&fixture.since(before)).await?.hit()?;
    expect::events(&mut watch, &["ADDED missed"]).await?;
    assert_eq!(fixture.relists(), 0);
    Ok(())
}

#[tokio::test]
async fn past_the_bound_reads_are_forwarded_and_watches_end() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let relay = TcpFaultProxy::start(fixture.control_plane.port()).await?;
    let informerd = Informerd::builder(fixture.control_plane)
        .via(relay.url())
        .args([
            "--resource=configmaps",
            "--max-staleness=2s",
            "--namespace",
            &fixture.namespace,
        ])
        .start()
        .await?;
    let client = informerd.client();
    let watch = fixture.watch(&client).await?;

    relay.hold_reflector();
    fixture.add("missed").await?;
    expect::end(watch).await?;
    fixture
        .is_current(&client.get(&fixture.path).await?.forwarded("stale")?)
        .await?;
    client
        .get(&fixture.object("missed"))
        .await?
        .forwarded("stale")?
        .success()?;

    relay.release_reflector();
    fixture.settle(&client).await.map(drop)
}

#[tokio::test]
async fn without_upstream_a_read_fails_rather_than_being_stale() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&["--max-staleness=2s"]).await?;
    let watch = fixture.watch(&client).await?;

    fixture.relay.network.unplug();
    expect::end(watch).await?;
    let failure = eventually("reads to fail", || async {
        client.get(&fixture.path).await?.code(502)
    });
    assert_eq!(failure.await?.json()?["kind"], "Status");
    client.get("/informerd/livez").await?.success()?;

    fixture.add("missed").await?;
    fixture.relay.network.mend();
    fixture.settle(&client).await.map(drop)
}
