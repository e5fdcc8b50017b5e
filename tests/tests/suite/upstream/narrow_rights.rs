//! Credentials that may read exactly what the cache holds, and nothing more.

use crate::support::{Bed, array};
use anyhow::Result;
use informerd_tests::{
    Credentials, InformerdBuilder,
    edge::{self, Edge},
    rbac::Grant,
    samples, unique,
};
use serde_json::json;

fn as_node(bed: &Bed, node: &str) -> Result<InformerdBuilder> {
    let user = format!("system:node:{node}");
    let identity = bed
        .control_plane
        .authority()
        .client(&user, "system:nodes")?;
    Ok(bed.informerd().kubeconfig(
        bed.control_plane
            .kubeconfig(Credentials::Certificate(identity)),
    ))
}

fn narrowed(
    bed: &Bed,
    builder: InformerdBuilder,
    resource: &str,
    selector: &str,
) -> Result<InformerdBuilder> {
    let config = json!({"resources": [{"name": resource, "fieldSelector": selector}]});
    let file = bed
        .control_plane
        .scratch()
        .write(&unique("config"), config.to_string())?;
    Ok(builder.arg("--config").arg(file))
}

#[tokio::test]
async fn a_node_caches_its_own_pods() -> Result<()> {
    let (bed, node) = (Bed::new().await?, unique("node"));
    let mut pod = samples::pod("mine", json!({}));
    pod["spec"]["nodeName"] = node.clone().into();
    bed.fill(&bed.core("pods"), [pod, samples::pod("other", json!({}))])
        .await?;
    let selector = format!("spec.nodeName={node}");
    let builder = || narrowed(&bed, as_node(&bed, &node)?, "pods", &selector);

    builder()?.run(&["check"]).await?.said(0, "ok    pods\n")?;
    let args = ["pods", "--field-selector", &selector];
    bed.serves_kubectl(builder()?, &args, "mine")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_node_serves_its_own_topology() -> Result<()> {
    let bed = Bed::new().await?;
    let edge = Edge::new(&bed.admin).await?;
    edge.add_node().await?;
    edge.add_service("web", Some(edge::BY_NODE)).await?;
    // A node may list Services and itself. OpenYurt gives it the rest.
    let rule = json!({
        "apiGroups": ["", "discovery.k8s.io", "apps.openyurt.io"],
        "resources": ["endpoints", "endpointslices", "nodepools"],
        "verbs": ["list", "watch"],
    });
    let builder = || anyhow::Ok(as_node(&bed, &edge.node)?.args(edge.flags()));
    builder()?
        .run(&["check"])
        .await?
        .said(1, "it waits for nodepools")?;
    Grant::new(
        &bed.admin,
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
    let (bed, user) = (Bed::new().await?, unique("limited"));
    let path = bed.config_maps(&["chosen", "other"]).await?;
    let rule = json!({
        "apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["chosen"], "verbs": ["get", "list", "watch"],
    });
    Grant::new(&bed.admin, &user, Some(&bed.namespace), rule).await?;
    let builder = || {
        let builder = bed
            .informerd_as(&user)?
            .args(["--namespace", &bed.namespace]);
        narrowed(&bed, builder, "configmaps", "metadata.name=chosen")
    };

    builder()?
        .run(&["check"])
        .await?
        .said(0, "Nothing is in the way")?;
    builder()?.run(&["rbac"]).await?.said(0, "- chosen\n")?;
    let args = ["configmaps", "--field-selector=metadata.name=chosen"];
    let served = bed.serves_kubectl(builder()?, &args, "chosen").await?;
    // A strict read takes a probe, which must be allowed too.
    let strict = served.with_header("cache-control", "no-cache");
    strict.settle(&format!("{path}/chosen")).await
}
