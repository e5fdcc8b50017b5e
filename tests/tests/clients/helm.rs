//! helm, which keeps its releases in Secrets and waits by streaming lists.

use crate::{hit_rate::HitRate, lag::Lag, rollout, target::Target, transcript::OWN_OBJECTS};
use anyhow::Result;
use informerd_tests::ControlPlane;

/// The text that helm logs under `--debug` once it has seen that the Deployment is not ready.
const WAITING: &str = "kind=Deployment expectedStatus=Current actualStatus=InProgress";

#[tokio::test]
async fn install_to_uninstall_prints_the_same() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let direct = Target::direct(control_plane)?.isolated().await?;
    let cached = Target::live(control_plane).await?.isolated().await?;
    for target in [&direct, &cached] {
        target
            .prints("helm install web ./chart", "STATUS: deployed")
            .await?;
        target.prints("helm status web", "0/2").await?;

        let upgrade = target.start("helm upgrade web ./chart --set=tag=2 --wait --debug")?;
        upgrade.printed(WAITING).await?;
        rollout::complete(target).await?;
        upgrade.exits(0).await?;
        target.prints("helm status web", "2/2").await?;
        target.prints("helm history web", "superseded").await?;

        target.run("helm uninstall web --wait").await?;
        target
            .fails("helm status web", "release: not found")
            .await?;
    }
    direct.transcript.matches(&cached.transcript, OWN_OBJECTS)?;
    HitRate::count(control_plane, "Helm/", &direct, &cached)
        .await?
        .require("helm")
}

#[tokio::test]
async fn a_lagging_reflector_hides_no_release_and_passes_no_broken_one() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let direct = Target::direct(control_plane)?.isolated().await?;
    let (cached, lag) = Lag::target(control_plane).await?;
    for (target, lag) in [(&direct, &Lag::NONE), (&cached, &lag)] {
        let held = lag.hold(target).await?;
        target.run("helm install web ./chart").await?;
        target.prints("helm status web", "0/2").await?;
        target
            .prints("helm upgrade --install web ./chart", "REVISION: 2")
            .await?;
        held.release(&target.core("secrets")).await?;
        rollout::complete(target).await?;

        // The cache holds a Deployment that is ready, which helm must not take for the new one.
        let held = lag.hold(target).await?;
        let upgrade = target.start("helm upgrade web ./chart --set=tag=broken --wait --debug")?;
        upgrade.printed(WAITING).await?;
        target
            .prints("helm status web", "STATUS: pending-upgrade")
            .await?;
        held.release(&target.apps("deployments")).await?;
    }
    direct.transcript.matches(&cached.transcript, OWN_OBJECTS)
}
