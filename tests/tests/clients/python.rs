//! The official Python client.

use crate::{hit_rate::HitRate, route::Route, transcript::OWN_OBJECTS};
use anyhow::Result;
use informerd_tests::{ControlPlane, eventually};

#[tokio::test]
async fn typed_dynamic_and_watch_calls_return_the_same() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let setup = Route::direct(control_plane)?;
    setup.run("kubectl create -f gadget-crd.yaml").await?;
    let gadgets = "/apis/example.test/v1/gadgets";
    eventually("the CRD to be served", || setup.client.read(gadgets)).await?;

    let direct = Route::direct(control_plane)?.isolated().await?;
    let cached = Route::cached(control_plane).await?.isolated().await?;
    for route in [&direct, &cached] {
        route
            .prints("python-kubernetes tour.py $NS", "DELETED")
            .await?;
    }
    direct.transcript.matches(&cached.transcript, OWN_OBJECTS)?;
    HitRate::count(control_plane, "OpenAPI-Generator/", &direct, &cached)?.require("Python client")
}
