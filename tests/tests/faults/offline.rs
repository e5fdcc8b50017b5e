//! An instance that starts with `--cache-dir` while upstream is out of reach.

use crate::support::{FaultFixture, TcpFaultProxy, expect};
use anyhow::{Context, Result, ensure};
use informerd_tests::{
    ControlPlane, Credentials, Informerd, InformerdBuilder, Kubeconfig, Response, Scratch, User,
    edge::{BY_POOL, Edge, places},
    eventually, kubectl,
};
use std::time::Instant;

fn saving(builder: InformerdBuilder, dir: &Scratch) -> InformerdBuilder {
    builder
        .args(["--max-staleness=1s", "--cache-dir"])
        .arg(dir.join("caches"))
}

fn age(response: &Response) -> Result<u64> {
    ensure!(
        response.is_hit() && response.header("warning").is_some(),
        "{response}"
    );
    Ok(response.header("age").context("no Age")?.parse()?)
}

/// Stops an instance once it has saved discovery.
async fn stop(informerd: Informerd, dir: &Scratch) -> Result<()> {
    eventually("discovery to be saved", || async {
        Ok(dir.join("caches/discovery").metadata()?)
    })
    .await?;
    ensure!(informerd.terminate().await?.success());
    Ok(())
}

async fn serves_a_fresh_kubectl(outage: fn(&TcpFaultProxy)) -> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    fixture.add("old").await?;
    // The cache is one that a read has started.
    let builder = || {
        let builder = fixture
            .informerd()
            .kubeconfig(fixture.relay.kubeconfig(Credentials::None));
        saving(builder, &dir).arg("--serve-stale=1h")
    };
    let began = Instant::now();
    let online = builder().start().await?;
    let version = fixture.settle(&online.client()).await?;
    stop(online, &dir).await?;
    let stopped = Instant::now();
    outage(&fixture.relay.network);
    fixture.add("missed").await?;

    // Neither another restart nor the time offline makes the answers any younger.
    for _ in 0..2 {
        let offline = builder().start().await?;
        let kubeconfig = dir.join(informerd_tests::unique("kubeconfig"));
        Kubeconfig::plain(offline.url()).write(&kubeconfig)?;
        let table = kubectl(&kubeconfig, &["get", "cm", "-n", &fixture.namespace]).await?;
        ensure!(table.contains("DATA") && table.contains("old"), "{table}");
        for path in [
            &fixture.path,
            &fixture.object("old"),
            "/version",
            "/apis/apps/v1",
        ] {
            let least = stopped.elapsed().as_secs();
            let age = age(&offline.client().get(path).await?.success()?)?;
            ensure!(
                (least..=began.elapsed().as_secs()).contains(&age),
                "{path}: {age}"
            );
        }
        ensure!(offline.terminate().await?.success());
    }

    let offline = builder().start().await?;
    let mut watch = offline
        .client()
        .watch(&fixture.since(version))
        .await?
        .hit()?;
    fixture.relay.network.mend();
    expect::events(&mut watch, &["ADDED missed"]).await?;
    eventually("the warning to go", || async {
        ensure!(
            offline
                .client()
                .get(&fixture.path)
                .await?
                .hit()?
                .header("warning")
                .is_none()
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_fresh_kubectl_works_while_connections_are_refused() -> Result<()> {
    serves_a_fresh_kubectl(TcpFaultProxy::unplug).await
}

#[tokio::test]
async fn a_fresh_kubectl_works_while_the_network_is_silent() -> Result<()> {
    serves_a_fresh_kubectl(TcpFaultProxy::pause).await
}

#[tokio::test]
async fn nothing_is_served_without_serve_stale_or_beyond_it_or_to_an_unreviewed_caller()
-> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    let builder = || saving(fixture.caching("configmaps"), &dir);
    stop(builder().start().await?, &dir).await?;
    fixture.relay.network.unplug();

    let token = fixture.control_plane.token(User::Admin);
    let for_callers = builder()
        .arg("--serve-stale=1h")
        .for_callers(fixture.control_plane)?;
    for (builder, line, token, code) in [
        (builder(), "can't read discovery", None, 502),
        (
            builder().arg("--serve-stale=100ms"),
            "loaded from",
            None,
            502,
        ),
        (for_callers, "loaded from", Some(token), 503),
    ] {
        let offline = builder.spawn().await?;
        offline.logged(&[line]).await?;
        let client = token.map_or(offline.client(), |token| {
            offline.client().with_token(&token)
        });
        eventually("a refusal", || async {
            client.get(&fixture.path).await?.code(code)
        })
        .await?;
        client.get("/informerd/readyz").await?.code(503)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_node_keeps_its_view_and_then_catches_up() -> Result<()> {
    let control_plane = ControlPlane::builder().start().await?;
    let (fixture, dir) = (FaultFixture::on(&control_plane).await?, Scratch::new()?);
    let edge = Edge::new(&fixture.admin).await?;
    edge.join_pool(&["own"]).await?;
    edge.add_service("web", Some(BY_POOL)).await?;
    let builder = || {
        let builder = fixture
            .informerd()
            .kubeconfig(fixture.relay.kubeconfig(Credentials::None));
        saving(builder, &dir)
            .args(edge.flags())
            .arg("--serve-stale=1h")
    };
    stop(builder().start().await?, &dir).await?;
    fixture.relay.network.unplug();
    edge.set_members(&["own", "peer"]).await?;

    let offline = builder().start().await?;
    let (client, slice) = (offline.client(), format!("{}/web", edge.slices("v1")));
    let stale = client.get(&slice).await?.success()?;
    age(&stale)?;
    assert_eq!(places(&stale.json()?), ["own"]);

    fixture.relay.network.mend();
    let current = eventually("the warning to go", || async {
        let response = client.get(&slice).await?.hit()?;
        ensure!(response.header("warning").is_none());
        response.json()
    });
    assert_eq!(places(&current.await?), ["own", "peer"]);
    Ok(())
}
