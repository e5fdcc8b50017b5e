//! The sequences in which a cache that lags makes kubectl report what is not so. Here informerd's
//! reflector stands still from before the write until after the read.

use super::workflow::WATCHING;
use crate::{lag::Lag, rollout, target::Target, transcript::OWN_OBJECTS};
use anyhow::Result;
use informerd_tests::ControlPlane;
use serde_json::json;

#[tokio::test]
async fn a_read_after_a_write_sees_the_write() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let direct = Target::direct(control_plane)?.isolated().await?;
    let (cached, lag) = Lag::target(control_plane).await?;
    for (target, lag) in [(&direct, &Lag::NONE), (&cached, &lag)] {
        a_new_object_is_found(target, lag).await?;
        a_broken_image_is_not_rolled_out(target, lag).await?;
        applying_the_first_version_again_is_a_change(target, lag).await?;
        applying_a_deleted_object_creates_it(target, lag).await?;
        delete_waits_for_a_finalizer(target, lag).await?;
    }
    direct.transcript.matches(&cached.transcript, OWN_OBJECTS)
}

async fn a_new_object_is_found(target: &Target, lag: &Lag) -> Result<()> {
    let held = lag.hold(target).await?;
    target
        .prints("kubectl apply -f web-1.yaml", "web created")
        .await?;
    target
        .prints("kubectl apply -f web-1.yaml", "web unchanged")
        .await?;
    let wait =
        target.start("kubectl wait -v=6 --timeout=5m --for=condition=Available deploy/web")?;
    let status = target.start("kubectl rollout status deploy/web")?;
    wait.printed(WATCHING).await?;
    status.printed("Waiting for deployment").await?;
    held.release(&target.apps("deployments")).await?;

    rollout::complete(target).await?;
    wait.exits(0).await?;
    status.exits(0).await.map(drop)
}

async fn a_broken_image_is_not_rolled_out(target: &Target, lag: &Lag) -> Result<()> {
    let held = lag.hold(target).await?;
    target
        .run("kubectl set image deploy/web web=broken")
        .await?;
    let status = target.start("kubectl rollout status deploy/web")?;
    status.printed("Waiting for deployment").await?;
    held.release(&target.apps("deployments")).await?;

    let stuck = json!({"status": {
        "observedGeneration": 2,
        "conditions": [
            {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"},
        ],
    }});
    target
        .client
        .patch(&target.apps("deployments/web/status"), &stuck)
        .await?;
    status.exits(1).await?;
    target.run("kubectl apply -f web-1.yaml").await.map(drop)
}

async fn applying_the_first_version_again_is_a_change(target: &Target, lag: &Lag) -> Result<()> {
    let held = lag.hold(target).await?;
    target
        .prints("kubectl apply -f web-2.yaml", "web configured")
        .await?;
    target
        .prints("kubectl apply -f web-1.yaml", "web configured")
        .await?;
    held.release(&target.apps("deployments")).await
}

async fn applying_a_deleted_object_creates_it(target: &Target, lag: &Lag) -> Result<()> {
    let held = lag.hold(target).await?;
    target
        .run("kubectl delete --wait=false -f web-1.yaml")
        .await?;
    target
        .prints("kubectl apply -f web-1.yaml", "web created")
        .await?;
    held.release(&target.apps("deployments")).await
}

async fn delete_waits_for_a_finalizer(target: &Target, lag: &Lag) -> Result<()> {
    let held = lag.hold(target).await?;
    target.run("kubectl create -f finalized.yaml").await?;
    let delete = target.start("kubectl delete -v=6 -f finalized.yaml")?;
    delete.printed(WATCHING).await?;
    held.release(&target.core("configmaps")).await?;

    let release = json!({"metadata": {"finalizers": null}});
    target
        .client
        .patch(&target.core("configmaps/finalized"), &release)
        .await?;
    delete.exits(0).await.map(drop)
}
