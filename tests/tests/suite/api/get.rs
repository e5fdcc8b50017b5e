//! Single objects.

use crate::support::{Fixture, merged, queries};
use anyhow::Result;
use informerd_tests::samples;
use serde_json::json;

#[tokio::test]
async fn an_object_is_upstreams_bytes() -> Result<()> {
    let fixture = Fixture::new().await?;
    let [config_maps, widgets] = fixture.both(&[]).await?;
    let awkward = "<a href=\"x\">&\u{2028}é😀\\ \n\u{0}\"resourceVersion\":\"1\"}";
    let annotated = json!({"metadata": {"annotations": {"metadata": awkward}}});
    let config_map = merged(fixture.either(&config_maps, "a").await?, annotated.clone());
    fixture.fill(&config_maps, [config_map]).await?;
    // These keys sort before and after a custom resource's own.
    let content = json!({
        "aaa": {"kind": "Decoy", "metadata": {"name": "decoy", "resourceVersion": "1"}},
        "zzz": [1.5, 1e21, 9007199254740993_u64, -0.000001, null, {}, []],
    });
    let widget = merged(
        merged(fixture.either(&widgets, "a").await?, annotated),
        content,
    );
    fixture.fill(&widgets, [widget]).await?;
    let served = fixture.serve_both(&[]).await?;

    for collection in [config_maps, widgets] {
        let object = served.hit(&format!("{collection}/a")).await?.json()?;
        assert_eq!(object["metadata"]["annotations"]["metadata"], awkward);
        assert_eq!(served.hit(&collection).await?.names()?, ["a"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_missing_object_is_the_apiservers_404() -> Result<()> {
    let fixture = Fixture::new().await?;
    let [config_maps, widgets] = fixture.both(&["present"]).await?;
    let served = fixture
        .serve_both(&["--resource", "deployments,nodes"])
        .await?;

    let missing = [
        format!("{config_maps}/absent"),
        format!("{config_maps}/presen"),
        format!("{config_maps}/PRESENT"),
        format!("{widgets}/absent"),
        fixture.path("/apis/apps/v1", "deployments/absent"),
        "/api/v1/nodes/absent".to_owned(),
        "/api/v1/namespaces/absent/configmaps/present".to_owned(),
    ];
    for answer in served.hits(missing).await? {
        answer.code(404)?;
    }
    // The message quotes the name, by Go's rules and then by JSON's.
    for name in [
        "a%22b", "a%5Cb", "%3Ca%3E", "%C3%A9", "a%0Ab", "a%20b", "a%7Fb", "%FF",
    ] {
        served
            .same(&format!("{config_maps}/{name}"))
            .await?
            .code(404)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_path_is_read_as_the_apiserver_reads_it() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a.b"]).await?;
    // Some of these name a subresource, which the guards would refuse.
    let served = fixture.serve("configmaps", &["--allow-writes"]).await?;

    let plain = [
        format!("{path}/a.b/"),
        format!("{path}/a%2Eb"),
        format!("{path}/a.b?"),
        format!("{path}/"),
    ];
    for answer in served.hits(plain).await? {
        answer.success()?;
    }
    let odd = [
        format!("{path}//"),
        format!("{path}//a.b"),
        format!("{path}%2Fa.b"),
        format!("/{path}/a.b"),
        format!("{path}/../configmaps/a.b"),
        format!("{path}/./a.b"),
        path.replace("configmaps", "ConfigMaps"),
        path.replace("configmaps", "cm"),
        path.replace("/api/", "/API/"),
        path.replace("/api/v1", "/apis//v1"),
        path.replace("/v1/", "/v2/"),
        "/api/v1/configmaps/a.b".to_owned(),
    ];
    for path in odd {
        served.same(&path).await?;
    }
    Ok(())
}

#[tokio::test]
async fn list_parameters_mean_nothing_on_an_object() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = format!("{}/a", fixture.config_maps(&["a"]).await?);
    let served = fixture.serve("configmaps", &[]).await?;

    let ignored = [
        "watch=true",
        "limit=x",
        "labelSelector=!name",
        "fieldSelector=x",
        "continue=x",
    ];
    for path in queries(&path, &ignored) {
        assert_eq!(served.same(&path).await?.json()?["kind"], "ConfigMap");
    }
    Ok(())
}

#[tokio::test]
async fn a_namespace_is_told_from_its_subresources_and_contents() -> Result<()> {
    let fixture = Fixture::new().await?;
    samples::named_namespace(&fixture.admin, "status").await?;
    let served = fixture
        .serve("namespaces,nodes", &["--allow-writes"])
        .await?;
    let own = format!("/api/v1/namespaces/{}", fixture.namespace);

    served.hit(&own).await?.success()?;
    served.hit("/api/v1/namespaces/status").await?.success()?;
    served
        .forwarded(&format!("{own}/status"), "subresource")
        .await?
        .success()?;
    served
        .forwarded(&format!("{own}/finalize"), "subresource")
        .await?
        .code(405)?;
    served.same(&format!("{own}/nodes")).await?.code(404)?;
    served.same(&format!("{own}/namespaces")).await?.code(404)?;
    Ok(())
}
