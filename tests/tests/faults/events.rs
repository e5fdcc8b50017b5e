//! A controller's Events outlast an outage as they would without informerd.

use crate::support::{Action, FaultFixture, Seen};
use anyhow::{Result, ensure};
use http::Method;
use informerd_tests::{Kubeconfig, Process, Scratch, eventually, samples, tool, wait_for};
use serde_json::json;
use std::process::Command;

#[tokio::test]
async fn only_the_write_of_an_event_fails_as_a_connection_does() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&["--allow-writes"]).await?;
    fixture.relay.network.unplug();
    let object = samples::config_map("a", json!({}));
    let post = async |path: &str| client.send(Method::POST, path, Some(&object)).await;
    for api in ["/api/v1", "/apis/events.k8s.io/v1"] {
        let events = fixture.path(api, "events");
        ensure!(post(&events).await.is_err(), "{events} got a whole answer");
        client.get(&events).await?.code(502)?;
    }
    post(&fixture.path).await?.code(502).map(drop)
}

#[tokio::test]
async fn client_gos_recorder_sends_an_event_again() -> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    let (informerd, _) = fixture.start(&["--allow-writes"]).await?;
    let is_event = |seen: &Seen| seen.method == Method::POST && seen.path().ends_with("/events");
    fixture.relay.set_rule(move |seen| match is_event(seen) {
        true => Action::LoseAnswer,
        false => Action::Pass,
    });
    let file = dir.join("kubeconfig");
    Kubeconfig::plain(informerd.url()).write(&file)?;
    // It records one Event, which says that it has become the leader.
    let mut command = Command::new(tool("kube-controller-manager")?);
    command.arg("--kubeconfig").arg(file).args([
        "--secure-port=0",
        "--controllers=-ttl-controller",
        "--leader-elect-lease-duration=10m",
        "--leader-elect-renew-deadline=5m",
        &format!("--leader-elect-resource-namespace={}", fixture.namespace),
    ]);
    let manager = Process::spawn(&mut command, dir.join("log"))?;
    eventually("a second attempt", || async {
        let log = manager.log();
        ensure!(!log.contains("will not retry"), "{log}");
        wait_for!(fixture.relay.seen(is_event).len() > 1, "{log}");
        Ok(())
    })
    .await
}
