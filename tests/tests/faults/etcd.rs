//! etcd forgets its past, or is put back to it. Each test has a control plane to itself.

use crate::support::{FaultFixture, compact, expect};
use anyhow::{Context, Result, ensure};
use informerd_tests::{Client, ControlPlane, Scratch, query, samples, version};
use std::process::Command;

#[tokio::test]
async fn a_compaction_during_an_outage_is_followed_by_a_relist() -> Result<()> {
    // Without the apiserver's own cache, a watch can resume only from what etcd still has.
    let builder = ControlPlane::builder().flag("--watch-cache-sizes=configmaps#0");
    let control_plane = builder.start().await?;
    let fixture = FaultFixture::on(&control_plane).await?;
    for name in ["a", "b", "c"] {
        fixture.add(name).await?;
    }
    let (_informerd, client) = fixture.start(&["--max-staleness=1m"]).await?;
    let watch = fixture.watch(&client).await?;
    let first_page = client
        .get(&format!("{}?limit=1", fixture.path))
        .await?
        .hit()?;
    let before = version(&first_page.json()?);

    fixture.relay.network.unplug();
    fixture.admin.delete(&fixture.object("b")).await?;
    fixture.add("d").await?;
    let etcd = Client::builder(control_plane.etcd_url()).build()?;
    compact(&etcd, fixture.touch("a").await?).await?;
    expect::expiry(fixture.admin.watch(&fixture.since(before)).await?).await?;

    fixture.relay.network.mend();
    expect::end(watch).await?;
    fixture.settle(&client).await?;
    expect::expiry(client.watch(&fixture.since(before)).await?).await?;
    let token = first_page.token()?.context("no token")?;
    let rest = client
        .get(&query::with(&fixture.path, "continue", &token))
        .await?;
    ensure!(rest.status == 410 || rest.names()? == ["b", "c"], "{rest}");
    Ok(())
}

#[tokio::test]
async fn a_restore_is_noticed_although_nothing_reports_it() -> Result<()> {
    let dir = Scratch::new()?;
    let (data, backup) = (dir.join("data"), dir.join("backup"));
    let original = ControlPlane::builder().etcd_data(&data).start().await?;
    let mut fixture = FaultFixture::on(&original).await?;
    fixture.add("changed").await?;
    fixture.add("deleted").await?;
    original.etcd().signal("STOP")?;
    ensure!(
        Command::new("cp")
            .arg("-R")
            .args([&data, &backup])
            .status()?
            .success()
    );
    original.etcd().signal("CONT")?;

    let (informerd, client) = fixture
        .start(&["--allow-writes", "--max-staleness=1m"])
        .await?;
    client.delete(&fixture.object("deleted")).await?;
    fixture.add("lost").await?;
    for _ in 0..200 {
        fixture.touch("changed").await?;
    }
    let before = fixture.settle(&client).await?;
    let watch = client.watch(&fixture.since(before)).await?.hit()?;
    // This write's barrier waits for a version that the restored etcd does not have.
    fixture.relay.hold("configmaps");
    client
        .patch(&fixture.object("changed"), &samples::change())
        .await?;

    fixture.relay.network.unplug();
    fixture.relay.release();
    original.stop_apiserver();
    original.etcd().kill();
    let restored = ControlPlane::builder().etcd_data(&backup).start().await?;
    fixture.admin = restored.admin();
    fixture.relay.move_to(restored.admin());
    fixture.relay.hold("configmaps");
    fixture.relay.network.mend();

    // Clients come back while the new list is still on its way.
    informerd.logged(&["versions went backwards"]).await?;
    informerd_tests::eventually("a 410", || async {
        expect::expiry(client.watch(&fixture.since(before)).await?.hit()?).await
    })
    .await?;
    fixture.relay.release();
    let after = fixture.settle(&client).await?;
    ensure!(after < before, "version {after} is not before {before}");
    assert_eq!(
        client.get(&fixture.path).await?.names()?,
        ["changed", "deleted"]
    );
    expect::end(watch).await?;
    expect::expiry(client.watch(&fixture.since(before)).await?.hit()?).await?;
    let mut watch = client.watch(&fixture.since(after)).await?.hit()?;
    fixture.add("new").await?;
    expect::events(&mut watch, &["ADDED new"]).await
}
