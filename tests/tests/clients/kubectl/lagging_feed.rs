//! The sequences in which a cache that lags makes kubectl report what is not so. Here informerd's
//! feed stands still from before the write until after the read.

use super::workflow::WATCHING;
use crate::{lag::Lag, rollout, route::Route, transcript::OWN_OBJECTS};
use anyhow::Result;
use informerd_tests::ControlPlane;
use serde_json::json;

#[tokio::test]
async fn a_read_after_a_write_sees_the_write() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let direct = Route::direct(control_plane)?.isolated().await?;
    let (cached, lag) = Lag::route(control_plane).await?;
    for (route, lag) in [(&direct, &Lag::NONE), (&cached, &lag)] {
        a_new_object_is_found(route, lag).await?;
        a_broken_image_is_not_rolled_out(route, lag).await?;
        applying_the_first_version_again_is_a_change(route, lag).await?;
        applying_a_deleted_object_creates_it(route, lag).await?;
        delete_waits_for_a_finalizer(route, lag).await?;
    }
    direct.transcript.matches(&cached.transcript, OWN_OBJECTS)
}

async fn a_new_object_is_found(route: &Route, lag: &Lag) -> Result<()> {
    let held = lag.hold(route).await?;
    route
        .prints("kubectl apply -f web-1.yaml", "web created")
        .await?;
    route
        .prints("kubectl apply -f web-1.yaml", "web unchanged")
        .await?;
    let wait =
        route.start("kubectl wait -v=6 --timeout=5m --for=condition=Available deploy/web")?;
    let status = route.start("kubectl rollout status deploy/web")?;
    wait.printed(WATCHING).await?;
    status.printed("Waiting for deployment").await?;
    held.release(&route.apps("deployments")).await?;

    rollout::complete(route).await?;
    wait.exits(0).await?;
    status.exits(0).await.map(drop)
}

async fn a_broken_image_is_not_rolled_out(route: &Route, lag: &Lag) -> Result<()> {
    let held = lag.hold(route).await?;
    route.run("kubectl set image deploy/web web=broken").await?;
    let status = route.start("kubectl rollout status deploy/web")?;
    status.printed("Waiting for deployment").await?;
    held.release(&route.apps("deployments")).await?;

    let stuck = json!({"status": {
        "observedGeneration": 2,
        "conditions": [
            {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"},
        ],
    }});
    route
        .client
        .patch(&route.apps("deployments/web/status"), &stuck)
        .await?;
    status.exits(1).await?;
    route.run("kubectl apply -f web-1.yaml").await.map(drop)
}

async fn applying_the_first_version_again_is_a_change(route: &Route, lag: &Lag) -> Result<()> {
    let held = lag.hold(route).await?;
    route
        .prints("kubectl apply -f web-2.yaml", "web configured")
        .await?;
    route
        .prints("kubectl apply -f web-1.yaml", "web configured")
        .await?;
    held.release(&route.apps("deployments")).await
}

async fn applying_a_deleted_object_creates_it(route: &Route, lag: &Lag) -> Result<()> {
    let held = lag.hold(route).await?;
    route
        .run("kubectl delete --wait=false -f web-1.yaml")
        .await?;
    route
        .prints("kubectl apply -f web-1.yaml", "web created")
        .await?;
    held.release(&route.apps("deployments")).await
}

async fn delete_waits_for_a_finalizer(route: &Route, lag: &Lag) -> Result<()> {
    let held = lag.hold(route).await?;
    route.run("kubectl create -f finalized.yaml").await?;
    let delete = route.start("kubectl delete -v=6 -f finalized.yaml")?;
    delete.printed(WATCHING).await?;
    held.release(&route.core("configmaps")).await?;

    let release = json!({"metadata": {"finalizers": null}});
    route
        .client
        .patch(&route.core("configmaps/finalized"), &release)
        .await?;
    delete.exits(0).await.map(drop)
}
