//! Starting, probes, logs and stopping.

use crate::support::{Fixture, text};
use anyhow::{Context, Result};
use informerd_tests::{Kubeconfig, OrWait, TcpFaultProxy, free_port};
use serde_json::Value;

#[tokio::test]
async fn it_forwards_until_it_is_ready() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let relay = TcpFaultProxy::start(fixture.control_plane.port()).await?;
    relay.hold_reflector();
    let builder = fixture
        .informerd()
        .via(relay.url())
        .args(["--resource", "configmaps"]);
    let served = fixture.compare(builder.spawn().await?);

    served.proxy.get("/informerd/livez").await?.code(200)?;
    served.proxy.get("/informerd/readyz").await?.code(503)?;
    let early = served.same(&path).await?;
    assert_eq!(early.names()?, ["a"]);
    assert!(early.forward_reason().is_some(), "{early}");

    relay.release_reflector();
    served.informerd.ready().await?;
    served.hit(&path).await?;
    served.informerd.logged(&["configmaps", "sync"]).await?;
    served.proxy.get("/informerd/absent").await?.code(404)?;
    let upstream = fixture
        .control_plane
        .audit()
        .by_user(served.informerd.user())?;
    assert!(
        upstream
            .iter()
            .all(|request| !request.uri.starts_with("/informerd")),
        "{upstream:?}"
    );
    Ok(())
}

#[tokio::test]
async fn json_logs_are_one_flat_object_a_line() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture
        .serve("configmaps,absent", &["--log-format", "json"])
        .await?;
    served.informerd.terminate().await?;

    let log = served.informerd.log();
    let lines: Vec<Value> = log
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    for line in &lines {
        for key in ["timestamp", "level", "message"] {
            text(&line[key]).with_context(|| format!("{key} in {line}"))?;
        }
    }
    let listening = lines.iter().find(|line| line["message"] == "listening");
    assert_eq!(
        listening.context("no such line")?["url"],
        served.informerd.url()
    );
    assert!(
        lines
            .iter()
            .any(|line| line["level"] != "INFO" && line.to_string().contains("absent"))
    );
    Ok(())
}

#[tokio::test]
async fn a_signal_ends_watches_cleanly() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;

    for signal in ["TERM", "INT"] {
        let served = fixture.serve("configmaps", &[]).await?;
        let mut cached = served
            .proxy
            .watch(&format!("{path}?watch=true"))
            .await?
            .hit()?;
        let forwarded = served.proxy.watch(&fixture.core("pods?watch=true")).await?;
        assert_eq!(cached.event().await?.summary(), "ADDED a");

        served.informerd.process().signal(signal)?;
        for watch in [cached, forwarded] {
            assert!(watch.finish().await?.is_empty());
        }
        assert!(served.informerd.process().exited().await?.success());
    }
    Ok(())
}

#[tokio::test]
async fn a_request_in_flight_is_answered_before_the_exit() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture.serve("configmaps", &[]).await?;

    // The apiserver waits three seconds for this version.
    let slow = fixture.core("pods?resourceVersion=999999999");
    let stop = async {
        let audit = fixture.control_plane.audit();
        let arrived = || async {
            let seen = audit.by_agent(served.proxy.user_agent())?;
            seen.into_iter().next().or_wait()
        };
        informerd_tests::eventually("the request", arrived).await?;
        served.informerd.terminate().await
    };
    let (answer, status) = tokio::try_join!(served.proxy.get(&slow), stop)?;
    assert!(
        answer
            .code(504)?
            .text()
            .contains("Too large resource version")
    );
    assert!(status.success());
    Ok(())
}

#[tokio::test]
async fn an_instance_that_is_its_own_upstream_exits() -> Result<()> {
    let fixture = Fixture::new().await?;
    let address = format!("127.0.0.1:{}", free_port()?);
    let itself = Kubeconfig::plain(format!("http://{address}"));
    let builder = fixture.informerd().kubeconfig(itself).listen(address);

    let log = builder.failure().await?;
    assert!(log.contains("error: the kubeconfig leads back"), "{log}");
    Ok(())
}

#[tokio::test]
async fn another_instance_upstream_is_no_loop() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let first = fixture.serve("configmaps", &[]).await?;
    let second = fixture
        .informerd()
        .kubeconfig(Kubeconfig::plain(first.informerd.url()));
    let second = fixture
        .start(second.args(["--resource", "configmaps"]))
        .await?;

    assert_eq!(second.hit(&path).await?.names()?, ["a"]);
    second
        .forwarded("/readyz", "non-resource")
        .await?
        .success()?;
    Ok(())
}
