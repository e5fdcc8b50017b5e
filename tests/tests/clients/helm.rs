//! helm, which keeps its releases in Secrets and waits by streaming lists.

use crate::{hit_rate::HitRate, lag::Lag, rollout, route::Route, transcript::OWN_OBJECTS};
use anyhow::Result;
use informerd_tests::ControlPlane;

/// What helm logs under `--debug` once it has seen that the Deployment is not ready.
const WAITING: &str = "kind=Deployment expectedStatus=Current actualStatus=InProgress";

#[tokio::test]
async fn install_to_uninstall_prints_the_same() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let direct = Route::direct(control_plane)?.isolated().await?;
    let cached = Route::cached(control_plane).await?.isolated().await?;
    for route in [&direct, &cached] {
        route
            .prints("helm install web ./chart", "STATUS: deployed")
            .await?;
        route.prints("helm status web", "0/2").await?;

        let upgrade = route.start("helm upgrade web ./chart --set=tag=2 --wait --debug")?;
        upgrade.printed(WAITING).await?;
        rollout::complete(route).await?;
        upgrade.exits(0).await?;
        route.prints("helm status web", "2/2").await?;
        route.prints("helm history web", "superseded").await?;

        route.run("helm uninstall web --wait").await?;
        route.fails("helm status web", "release: not found").await?;
    }
    direct.transcript.matches(&cached.transcript, OWN_OBJECTS)?;
    HitRate::count(control_plane, "Helm/", &direct, &cached)?.require("helm")
}

#[tokio::test]
async fn a_lagging_feed_hides_no_release_and_passes_no_broken_one() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let direct = Route::direct(control_plane)?.isolated().await?;
    let (cached, lag) = Lag::route(control_plane).await?;
    for (route, lag) in [(&direct, &Lag::NONE), (&cached, &lag)] {
        let held = lag.hold(route).await?;
        route.run("helm install web ./chart").await?;
        route.prints("helm status web", "0/2").await?;
        route
            .prints("helm upgrade --install web ./chart", "REVISION: 2")
            .await?;
        held.release(&route.core("secrets")).await?;
        rollout::complete(route).await?;

        // The cache holds a Deployment that is ready, which helm must not take for the new one.
        let held = lag.hold(route).await?;
        let upgrade = route.start("helm upgrade web ./chart --set=tag=broken --wait --debug")?;
        upgrade.printed(WAITING).await?;
        route
            .prints("helm status web", "STATUS: pending-upgrade")
            .await?;
        held.release(&route.apps("deployments")).await?;
    }
    direct.transcript.matches(&cached.transcript, OWN_OBJECTS)
}
