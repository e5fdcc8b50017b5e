//! Credentials that may read exactly what the cache holds, and nothing more.

use crate::support::{Fixture, array};
use anyhow::Result;
use informerd_tests::{
    Credentials, InformerdBuilder,
    edge::{self, Edge},
    rbac::Grant,
    samples, unique,
};
use serde_json::json;

fn as_node(fixture: &Fixture, node: &str) -> Result<InformerdBuilder> {
    let user = format!("system:node:{node}");
    let identity = fixture
        .control_plane
        .authority()
        .client(&user, "system:nodes")?;
    Ok(fixture.informerd().kubeconfig(
        fixture
            .control_plane
            .kubeconfig(Credentials::Certificate(identity)),
    ))
}

fn narrowed(
    fixture: &Fixture,
    builder: InformerdBuilder,
    resource: &str,
    selector: &str,
) -> Result<InformerdBuilder> {
    let config = json!({"resources": [{"name": resource, "fieldSelector": selector}]});
    let file = fixture
        .control_plane
        .scratch()
        .write(&unique("config"), config.to_string())?;
    Ok(builder.arg("--config").arg(file))
}

#[tokio::test]
async fn a_node_caches_its_own_pods() -> Result<()> {
    let (fixture, node) = (Fixture::new().await?, unique("node"));
    let mut pod = samples::pod("mine", json!({}));
    pod["spec"]["nodeName"] = node.clone().into();
    fixture
        .fill(
            &fixture.core("pods"),
            [pod, samples::pod("other", json!({}))],
        )
        .await?;
    let selector = format!("spec.nodeName={node}");
    let builder = || narrowed(&fixture, as_node(&fixture, &node)?, "pods", &selector);

    builder()?.run(&["check"]).await?.said(0, "ok    pods\n")?;
    let args = ["pods", "--field-selector", &selector];
    fixture
        .serves_kubectl(builder()?, &args, "mine")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_node_serves_its_own_topology() -> Result<()> {
    let fixture = Fixture::new().await?;
    let edge = Edge::new(&fixture.admin).await?;
    edge.add_node().await?;
    edge.add_service("web", Some(edge::BY_NODE)).await?;
    // A node may list Services and itself. OpenYurt gives it the rest.
    let rule = json!({
        "apiGroups": ["", "discovery.k8s.io", "apps.openyurt.io"],
        "resources": ["endpoints", "endpointslices", "nodepools"],
        "verbs": ["list", "watch"],
    });
    let builder = || anyhow::Ok(as_node(&fixture, &edge.node)?.args(edge.flags()));
    builder()?
        .run(&["check"])
        .await?
        .said(1, "it waits for nodepools")?;
    Grant::new(
        &fixture.admin,
        &format!("system:node:{}", edge.node),
        None,
        rule,
    )
    .await?;

    builder()?
        .run(&["check"])
        .await?
        .said(0, "ok    nodes (for the view)")?;
    let informerd = builder()?.start().await?;
    let slices = informerd
        .client()
        .get(&edge.slices("v1"))
        .await?
        .hit()?
        .json()?;
    assert_eq!(edge::places(&array(&slices["items"])?[0]), ["own"]);
    Ok(())
}

#[tokio::test]
async fn a_role_may_name_one_object() -> Result<()> {
    let (fixture, user) = (Fixture::new().await?, unique("limited"));
    let path = fixture.config_maps(&["chosen", "other"]).await?;
    let rule = json!({
        "apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["chosen"], "verbs": ["get", "list", "watch"],
    });
    Grant::new(&fixture.admin, &user, Some(&fixture.namespace), rule).await?;
    let builder = || {
        let builder = fixture
            .informerd_as(&user)?
            .args(["--namespace", &fixture.namespace]);
        narrowed(&fixture, builder, "configmaps", "metadata.name=chosen")
    };

    builder()?
        .run(&["check"])
        .await?
        .said(0, "Nothing is in the way")?;
    builder()?.run(&["rbac"]).await?.said(0, "- chosen\n")?;
    let args = ["configmaps", "--field-selector=metadata.name=chosen"];
    let served = fixture.serves_kubectl(builder()?, &args, "chosen").await?;
    // A strict read takes a probe, which must be allowed too.
    let strict = served.with_header("cache-control", "no-cache");
    strict.settle(&format!("{path}/chosen")).await
}
