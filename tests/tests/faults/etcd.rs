//! etcd forgets its past, or is put back to it. Each test has a control plane to itself.

use crate::support::{Bed, compact, expect};
use anyhow::{Context, Result, ensure};
use informerd_tests::{Client, ControlPlane, Scratch, query, samples, version};
use std::process::Command;

#[tokio::test]
async fn a_compaction_during_an_outage_is_followed_by_a_relist() -> Result<()> {
    // Without the apiserver's own cache, a watch can resume only from what etcd still has.
    let builder = ControlPlane::builder().flag("--watch-cache-sizes=configmaps#0");
    let control_plane = builder.start().await?;
    let bed = Bed::on(&control_plane).await?;
    for name in ["a", "b", "c"] {
        bed.add(name).await?;
    }
    let (_informerd, client) = bed.start(&["--max-staleness=1m"]).await?;
    let watch = bed.watch(&client).await?;
    let first_page = client.get(&format!("{}?limit=1", bed.path)).await?.hit()?;
    let before = version(&first_page.json()?);

    bed.relay.cable.unplug();
    bed.admin.delete(&bed.object("b")).await?;
    bed.add("d").await?;
    let etcd = Client::builder(control_plane.etcd_url()).build()?;
    compact(&etcd, bed.touch("a").await?).await?;
    expect::expiry(bed.admin.watch(&bed.since(before)).await?).await?;

    bed.relay.cable.mend();
    expect::end(watch).await?;
    bed.settle(&client).await?;
    expect::expiry(client.watch(&bed.since(before)).await?).await?;
    let token = first_page.token()?.context("no token")?;
    let rest = client
        .get(&query::with(&bed.path, "continue", &token))
        .await?;
    ensure!(rest.status == 410 || rest.names()? == ["b", "c"], "{rest}");
    Ok(())
}

#[tokio::test]
async fn a_restore_is_noticed_although_nothing_reports_it() -> Result<()> {
    let dir = Scratch::new()?;
    let (data, backup) = (dir.join("data"), dir.join("backup"));
    let original = ControlPlane::builder().etcd_data(&data).start().await?;
    let mut bed = Bed::on(&original).await?;
    bed.add("changed").await?;
    bed.add("deleted").await?;
    original.etcd().signal("STOP")?;
    ensure!(
        Command::new("cp")
            .arg("-R")
            .args([&data, &backup])
            .status()?
            .success()
    );
    original.etcd().signal("CONT")?;

    let (informerd, client) = bed.start(&["--allow-writes", "--max-staleness=1m"]).await?;
    client.delete(&bed.object("deleted")).await?;
    bed.add("lost").await?;
    for _ in 0..200 {
        bed.touch("changed").await?;
    }
    let before = bed.settle(&client).await?;
    let watch = client.watch(&bed.since(before)).await?.hit()?;
    // Its floor lies in a future that will not come.
    bed.relay.hold("configmaps");
    client
        .patch(&bed.object("changed"), &samples::change())
        .await?;

    bed.relay.cable.unplug();
    bed.relay.release();
    original.stop_apiserver();
    original.etcd().kill();
    let restored = ControlPlane::builder().etcd_data(&backup).start().await?;
    bed.admin = restored.admin();
    bed.relay.move_to(restored.admin());
    bed.relay.hold("configmaps");
    bed.relay.cable.mend();

    // Clients come back while the new list is still on its way.
    informerd.logged(&["versions went backwards"]).await?;
    informerd_tests::eventually("a 410", || async {
        expect::expiry(client.watch(&bed.since(before)).await?.hit()?).await
    })
    .await?;
    bed.relay.release();
    let after = bed.settle(&client).await?;
    ensure!(after < before, "version {after} is not before {before}");
    assert_eq!(
        client.get(&bed.path).await?.names()?,
        ["changed", "deleted"]
    );
    expect::end(watch).await?;
    expect::expiry(client.watch(&bed.since(before)).await?.hit()?).await?;
    let mut watch = client.watch(&bed.since(after)).await?.hit()?;
    bed.add("new").await?;
    expect::events(&mut watch, &["ADDED new"]).await
}
