//! An application's life under kubectl, in which most reads come straight after a write.

use super::AGENT;
use crate::{hit_rate::HitRate, rollout, target::Target, transcript::OWN_OBJECTS};
use anyhow::Result;
use informerd_tests::ControlPlane;
use serde_json::json;

/// The text that kubectl logs at `-v=6` once a watch is open.
pub(super) const WATCHING: &str = "watch=true";

#[tokio::test]
async fn apply_to_delete_prints_the_same() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let direct = Target::direct(control_plane)?.isolated().await?;
    let cached = Target::cached(control_plane).await?.isolated().await?;
    for target in [&direct, &cached] {
        install(target).await?;
        upgrade(target).await?;
        follow_events(target).await?;
        delete(target).await?;
    }
    direct.transcript.matches(&cached.transcript, OWN_OBJECTS)?;
    HitRate::count(control_plane, AGENT, &direct, &cached)
        .await?
        .require("kubectl apply, diff, wait, rollout status and delete")
}

async fn install(target: &Target) -> Result<()> {
    target
        .prints("kubectl apply -f web-1.yaml", "web created")
        .await?;
    target
        .prints("kubectl apply -f web-1.yaml", "web unchanged")
        .await?;
    let wait =
        target.start("kubectl wait -v=6 --timeout=5m --for=condition=Available deploy/web")?;
    wait.printed(WATCHING).await?;
    rollout::complete(target).await?;
    wait.exits(0).await?;
    target
        .prints("kubectl get -f web-1.yaml -o wide", "2/2")
        .await
}

async fn upgrade(target: &Target) -> Result<()> {
    target.run("kubectl diff -f web-1.yaml").await?;
    target
        .fails(
            "kubectl diff -f web-2.yaml",
            "+      - image: example.test/web:2",
        )
        .await?;
    target
        .prints("kubectl apply -f web-2.yaml", "web configured")
        .await?;
    let status = target.start("kubectl rollout status deploy/web")?;
    status.printed("Waiting for deployment").await?;
    rollout::complete(target).await?;
    status.exits(0).await?;

    target
        .prints("kubectl apply -f web-1.yaml", "web configured")
        .await?;
    target
        .prints("kubectl get -f web-1.yaml -o json", "example.test/web:1")
        .await?;
    target.run("kubectl scale deploy/web --replicas=5").await?;
    target
        .prints("kubectl describe deploy/web", "5 desired")
        .await
}

async fn follow_events(target: &Target) -> Result<()> {
    let emit = async |reason: &str| {
        let event = json!({
            "metadata": {"name": reason.to_lowercase()},
            "involvedObject": {"kind": "Deployment", "namespace": target.namespace, "name": "web"},
            "type": "Normal",
            "reason": reason,
            "lastTimestamp": "2015-01-01T00:00:00Z",
        });
        target.client.create(&target.core("events"), &event).await
    };
    emit("Earlier").await?;
    let events = target.start("kubectl events --watch")?;
    events.printed("Earlier").await?;
    emit("Later").await?;
    events.lines(3).await?;
    events.stop().await
}

async fn delete(target: &Target) -> Result<()> {
    target
        .run("kubectl delete --wait=false -f web-1.yaml")
        .await?;
    target
        .prints("kubectl apply -f web-1.yaml", "web created")
        .await?;
    target.run("kubectl delete -f web-1.yaml").await?;
    target
        .fails("kubectl get -f web-1.yaml", "NotFound")
        .await?;

    target.run("kubectl create -f finalized.yaml").await?;
    let delete = target.start("kubectl delete -v=6 -f finalized.yaml")?;
    delete.printed(WATCHING).await?;
    let release = json!({"metadata": {"finalizers": null}});
    target
        .client
        .patch(&target.core("configmaps/finalized"), &release)
        .await?;
    delete.exits(0).await?;
    target
        .prints("kubectl get configmaps", "No resources found")
        .await
}
