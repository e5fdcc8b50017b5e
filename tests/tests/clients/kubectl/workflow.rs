//! An application's life under kubectl, in which most reads come straight after a write.

use super::AGENT;
use crate::{hit_rate::HitRate, rollout, route::Route, transcript::OWN_OBJECTS};
use anyhow::Result;
use informerd_tests::ControlPlane;
use serde_json::json;

/// What kubectl logs at `-v=6` once a watch is open.
pub(super) const WATCHING: &str = "watch=true";

#[tokio::test]
async fn apply_to_delete_prints_the_same() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let direct = Route::direct(control_plane)?.isolated().await?;
    let cached = Route::cached(control_plane).await?.isolated().await?;
    for route in [&direct, &cached] {
        install(route).await?;
        upgrade(route).await?;
        follow_events(route).await?;
        delete(route).await?;
    }
    direct.transcript.matches(&cached.transcript, OWN_OBJECTS)?;
    HitRate::count(control_plane, AGENT, &direct, &cached)?
        .require("kubectl apply, diff, wait, rollout status and delete")
}

async fn install(route: &Route) -> Result<()> {
    route
        .prints("kubectl apply -f web-1.yaml", "web created")
        .await?;
    route
        .prints("kubectl apply -f web-1.yaml", "web unchanged")
        .await?;
    let wait =
        route.start("kubectl wait -v=6 --timeout=5m --for=condition=Available deploy/web")?;
    wait.printed(WATCHING).await?;
    rollout::complete(route).await?;
    wait.exits(0).await?;
    route
        .prints("kubectl get -f web-1.yaml -o wide", "2/2")
        .await
}

async fn upgrade(route: &Route) -> Result<()> {
    route.run("kubectl diff -f web-1.yaml").await?;
    route
        .fails(
            "kubectl diff -f web-2.yaml",
            "+      - image: example.test/web:2",
        )
        .await?;
    route
        .prints("kubectl apply -f web-2.yaml", "web configured")
        .await?;
    let status = route.start("kubectl rollout status deploy/web")?;
    status.printed("Waiting for deployment").await?;
    rollout::complete(route).await?;
    status.exits(0).await?;

    route
        .prints("kubectl apply -f web-1.yaml", "web configured")
        .await?;
    route
        .prints("kubectl get -f web-1.yaml -o json", "example.test/web:1")
        .await?;
    route.run("kubectl scale deploy/web --replicas=5").await?;
    route
        .prints("kubectl describe deploy/web", "5 desired")
        .await
}

async fn follow_events(route: &Route) -> Result<()> {
    let emit = async |reason: &str| {
        let event = json!({
            "metadata": {"name": reason.to_lowercase()},
            "involvedObject": {"kind": "Deployment", "namespace": route.namespace, "name": "web"},
            "type": "Normal",
            "reason": reason,
            "lastTimestamp": "2015-01-01T00:00:00Z",
        });
        route.client.create(&route.core("events"), &event).await
    };
    emit("Earlier").await?;
    let events = route.start("kubectl events --watch")?;
    events.printed("Earlier").await?;
    emit("Later").await?;
    events.lines(3).await?;
    events.stop().await
}

async fn delete(route: &Route) -> Result<()> {
    route
        .run("kubectl delete --wait=false -f web-1.yaml")
        .await?;
    route
        .prints("kubectl apply -f web-1.yaml", "web created")
        .await?;
    route.run("kubectl delete -f web-1.yaml").await?;
    route.fails("kubectl get -f web-1.yaml", "NotFound").await?;

    route.run("kubectl create -f finalized.yaml").await?;
    let delete = route.start("kubectl delete -v=6 -f finalized.yaml")?;
    delete.printed(WATCHING).await?;
    let release = json!({"metadata": {"finalizers": null}});
    route
        .client
        .patch(&route.core("configmaps/finalized"), &release)
        .await?;
    delete.exits(0).await?;
    route
        .prints("kubectl get configmaps", "No resources found")
        .await
}
