//! A type that comes and goes while informerd holds the cluster's discovery.

use crate::{target::Target, transcript::OWN_OBJECTS, types};
use anyhow::{Result, ensure};
use informerd_tests::{Client, ControlPlane, eventually, wait_for};

const UNKNOWN: &str = "doesn't have a resource type";

#[tokio::test]
async fn a_new_crd_is_usable_by_the_next_command() -> Result<()> {
    let control_plane = ControlPlane::builder().start().await?;
    let admin = control_plane.admin();
    let cached = Target::cached(&control_plane).await?.isolated().await?;
    let direct = Target::direct(&control_plane)?.isolated().await?;

    let aggregated = cached.client.with_header("accept", types::DISCOVERY);
    for (client, path) in [(&aggregated, "/apis"), (&cached.client, "/openapi/v3")] {
        eventually("a hit", || async { client.get(path).await?.hit() }).await?;
    }
    create_and_use(&cached, &admin).await?;
    let gadgets = "/apis/example.test/v1/gadgets";
    eventually("a hit", || async {
        cached.client.get(gadgets).await?.hit()
    })
    .await?;
    delete(&cached, &admin).await?;

    create_and_use(&direct, &admin).await?;
    delete(&direct, &admin).await?;
    direct.transcript.matches(&cached.transcript, OWN_OBJECTS)
}

async fn create_and_use(target: &Target, admin: &Client) -> Result<()> {
    target.fails("kubectl get gadgets", UNKNOWN).await?;
    target.run("kubectl apply -f gadget-crd.yaml").await?;
    published(admin, true).await?;
    target
        .prints("kubectl apply -f gadgets.yaml", "red created")
        .await?;
    target
        .prints("kubectl get gadgets -o wide", "glossy")
        .await?;
    target
        .prints("kubectl explain gadgets.spec", "What it looks like")
        .await?;
    target
        .prints("kubectl api-resources --api-group=example.test", "Gadget")
        .await
}

async fn delete(target: &Target, admin: &Client) -> Result<()> {
    target.run("kubectl delete -f gadget-crd.yaml").await?;
    published(admin, false).await?;
    let listed = target.run("kubectl api-resources -o name").await?;
    ensure!(!listed.contains("gadgets"), "still listed:\n{listed}");
    target.fails("kubectl get gadgets", UNKNOWN).await
}

/// The apiserver itself takes a moment to publish a change. This asks it directly, so that
/// informerd gets no time beyond that, and no request to prompt it.
async fn published(admin: &Client, wanted: bool) -> Result<()> {
    eventually("the apiserver to publish the change", || async {
        let types = types::watchable(admin).await?;
        let listed = types.iter().any(|found| found.name.starts_with("gadgets."));
        wait_for!(listed == wanted, "discovery is behind");
        if wanted {
            let openapi = admin.read("/openapi/v3").await?;
            let described = openapi["paths"].get("apis/example.test/v1").is_some();
            wait_for!(described, "OpenAPI is behind");
        }
        Ok(())
    })
    .await
}
