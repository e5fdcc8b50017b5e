//! The official Python client.

use crate::{hit_rate::HitRate, target::Target, transcript::OWN_OBJECTS};
use anyhow::Result;
use informerd_tests::{ControlPlane, eventually};

#[tokio::test]
async fn typed_dynamic_and_watch_calls_return_the_same() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let setup = Target::direct(control_plane)?;
    setup.run("kubectl create -f gadget-crd.yaml").await?;
    let gadgets = "/apis/example.test/v1/gadgets";
    eventually("the CRD to be served", || setup.client.read(gadgets)).await?;

    let direct = Target::direct(control_plane)?.isolated().await?;
    let cached = Target::live(control_plane).await?.isolated().await?;
    for target in [&direct, &cached] {
        target
            .prints("python-kubernetes tour.py $NS", "DELETED")
            .await?;
    }
    direct.transcript.matches(&cached.transcript, OWN_OBJECTS)?;
    HitRate::count(control_plane, "OpenAPI-Generator/", &direct, &cached)
        .await?
        .require("Python client")
}
