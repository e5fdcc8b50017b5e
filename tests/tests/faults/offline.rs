//! What an instance serves from `--cache-dir` while upstream is out of reach, and only then.

mod logins;

use crate::support::{FaultFixture, TcpFaultProxy, expect};
use anyhow::{Context, Result, ensure};
use informerd_tests::{
    ControlPlane, Credentials, Informerd, InformerdBuilder, Kubeconfig, OrWait, Response, Scratch,
    User,
    edge::{BY_POOL, Edge, places},
    eventually, kubectl, tool, wait_for,
};
use serde_json::json;
use std::time::{Duration, Instant};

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
        dir.join("caches/discovery").metadata().or_wait()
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
        wait_for!(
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

/// An instance that caches on demand, and serves its files in an outage.
fn on_demand(fixture: &FaultFixture<'_>, dir: &Scratch) -> InformerdBuilder {
    let kubeconfig = fixture.relay.kubeconfig(Credentials::None);
    saving(fixture.informerd().kubeconfig(kubeconfig), dir).arg("--serve-stale=1h")
}

#[tokio::test]
async fn each_run_gives_the_present_value_and_leaves_it_for_an_outage() -> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    fixture.add("value").await?;
    // Over this link, a command ends before its cache has caught up.
    let link = TcpFaultProxy::slow(fixture.relay.network.port()).await?;
    let run = async |verb: &str| {
        let script = format!(
            "$kubectl get cm -n {} --show-labels {verb}",
            fixture.namespace
        );
        let builder = on_demand(&fixture, &dir)
            .via(link.url())
            .env("kubectl", tool("kubectl")?);
        builder
            .args(["--", "sh", "-c", &script])
            .run(&["run"])
            .await
    };
    for (round, name) in ["", "value", "value"].into_iter().enumerate() {
        let value = round.to_string();
        fixture
            .label(&fixture.object("value"), "round", value)
            .await?;
        let ran = run(name).await?.said(0, &format!("round={round}"))?;
        ensure!(!ran.output.contains("Warning"), "{}", ran.output);
    }
    fixture.relay.network.unplug();
    run("value").await?.said(0, "round=2")?.said(0, "Warning")?;
    Ok(())
}

#[tokio::test]
async fn the_files_of_idle_caches_answer_for_all_that_they_hold() -> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    let (accounts, all_accounts) = (fixture.core("serviceaccounts"), "/api/v1/serviceaccounts");
    let named = json!({"metadata": {"name": "kept"}});
    fixture.admin.create(&accounts, &named).await?;
    let flags = ["--allow-writes", "--idle-timeout=2s"];
    let informerd = on_demand(&fixture, &dir).args(flags).start().await?;
    let client = informerd.client();
    let warm =
        async |path: &str| eventually("a hit", || async { client.get(path).await?.hit() }).await;
    warm(&fixture.path).await?;
    client.create(&fixture.path, &named).await?;
    warm(&fixture.path).await?;
    fixture.touch_another_type().await?;
    // This cache of the same type goes idle at a later version.
    warm("/api/v1/namespaces/default/configmaps").await?;
    warm(all_accounts).await?;
    warm("/api/v1/limitranges").await?;
    for cache in [
        &*fixture.namespace,
        "in default",
        "serviceaccounts",
        "limitranges",
    ] {
        informerd.logged(&["dropped", cache]).await?;
    }
    // This namespace has been shown at a later version than the file of all namespaces has.
    fixture.touch_another_type().await?;
    let later = "/api/v1/namespaces/default/limitranges";
    warm(later).await?;
    informerd.logged(&["dropped", "limitranges in"]).await?;

    fixture.relay.network.unplug();
    client.get("/api/v1/configmaps").await?.code(502)?;
    age(&client.get(&format!("{accounts}/kept")).await?.success()?)?;
    for path in [&fixture.path, &accounts] {
        let response = client.get(path).await?;
        age(&response)?;
        assert_eq!(response.names()?, ["kept"]);
    }
    for path in [all_accounts, &fixture.core("limitranges"), later] {
        age(&client.get(path).await?)?;
    }
    Ok(())
}

#[tokio::test]
async fn types_without_a_file_do_not_hold_readiness_back() -> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    let builder = |types| saving(fixture.caching(types), &dir).arg("--serve-stale=1h");
    stop(builder("configmaps,secrets").start().await?, &dir).await?;
    fixture.relay.network.pause();
    let offline = builder("configmaps,secrets,limitranges").start().await?;
    age(&offline.client().get(&fixture.path).await?).map(drop)
}

#[tokio::test]
async fn a_context_has_its_discovery_at_once_and_waits_for_a_silent_link_only_once() -> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    let builder = || on_demand(&fixture, &dir).arg("--contexts=*");
    // This ends only once its files are current.
    let script = format!("{} get namespace default", tool("kubectl")?.display());
    let run = builder().args(["--", "sh", "-c", &script]).run(&["run"]);
    run.await?.said(0, "default")?;

    fixture.relay.network.pause();
    let offline = builder().spawn().await?;
    age(&offline.client().get("/clusters/test/api").await?)?;
    let began = Instant::now();
    for path in ["apis", "version", "api/v1", "apis/apps/v1", "apis/batch/v1"] {
        age(&offline
            .client()
            .get(&format!("/clusters/test/{path}"))
            .await?)?;
    }
    ensure!(began.elapsed() < Duration::from_secs(4));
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
        wait_for!(response.header("warning").is_none());
        response.json()
    });
    assert_eq!(places(&current.await?), ["own", "peer"]);
    Ok(())
}
