//! An aggregated API that can't be watched.

use crate::{
    mock::metrics::{Metrics, NODES},
    target::Target,
    transcript::EXACT,
};
use anyhow::Result;
use informerd_tests::{ControlPlane, Informerd};

#[tokio::test]
async fn metrics_are_forwarded_every_time() -> Result<()> {
    let control_plane = ControlPlane::builder().start().await?;
    let metrics = Metrics::start(&control_plane).await?;
    let direct = Target::direct(&control_plane)?;
    // With no flags, informerd caches whatever it can.
    let cached = Target::shared(Informerd::builder(&control_plane)).await?;

    for millicores in [250, 500] {
        metrics.report(millicores);
        for target in [&direct, &cached] {
            target
                .prints("kubectl top nodes", &format!("{millicores}m"))
                .await?;
            target
                .prints("kubectl get nodes.metrics.k8s.io -o name", "mock")
                .await?;
        }
        cached
            .client
            .get(NODES)
            .await?
            .success()?
            .forwarded("not-cached")?;
    }
    direct.transcript.matches(&cached.transcript, EXACT)?;

    let mut own = control_plane.audit().by_agent("informerd/")?;
    own.retain(|request| request.uri.starts_with(NODES));
    assert!(own.is_empty(), "informerd tried to cache them: {own:?}");
    Ok(())
}
