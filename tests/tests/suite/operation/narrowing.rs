//! The settings of one resource: its namespaces, its selectors and `dropManagedFields`.

use crate::support::{Fixture, Served, accept, warm};
use anyhow::{Context, Result};
use informerd_tests::{query, samples, unique};
use serde_json::{Value, json};

async fn serve(fixture: &Fixture, resources: Value) -> Result<Served> {
    let config = json!({"resources": resources, "allowWrites": true, "consistency": "live", "protobuf": true});
    let file = fixture
        .control_plane
        .scratch()
        .write(&unique("config"), config.to_string())?;
    fixture
        .start(fixture.informerd().arg("--config").arg(file))
        .await
}

#[tokio::test]
async fn a_narrowed_cache_answers_only_what_it_provably_covers() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b", "c", "d"]).await?;
    let narrowed = json!({"name": "cm", "labelSelector": "name in (a,b,c)", "fieldSelector": "metadata.name!=c"});
    let served = serve(&fixture, json!([narrowed])).await?;
    let select = |labels, fields| query::fields(&query::labels(&path, labels), fields);

    for (labels, fields, expected) in [
        ("name in (c,b,a)", "metadata.name!=c", &["a", "b"][..]),
        ("name=b,!other", "metadata.name!=c", &["b"]),
        ("name in (a,b)", "metadata.name=a", &["a"]),
    ] {
        assert_eq!(
            served.hit(&select(labels, fields)).await?.names()?,
            expected
        );
    }
    served.hit(&format!("{path}/a")).await?.success()?;
    for path in [
        path.clone(),
        select("name=a", ""),
        select("name in (a,d)", "metadata.name!=c"),
        select("name", "metadata.name!=c"),
        format!("{path}/d"),
        format!("{path}/absent"),
    ] {
        served.forwarded(&path, "outside-scope").await?;
    }

    let covered = select("name in (a,b,c)", "metadata.name!=c");
    let mut watch = served.watch(&format!("{covered}&watch=true")).await?;
    watch.expect(&["ADDED a", "ADDED b"]).await?;
    for (name, label) in [("d", "a"), ("a", "z"), ("a", "y")] {
        let patch = json!({"metadata": {"labels": {"name": label}}});
        served
            .proxy
            .patch(&format!("{path}/{name}"), &patch)
            .await?;
        served.same(&covered).await?;
        served.same(&format!("{path}/{name}")).await?;
    }
    watch.expect(&["ADDED d", "DELETED a"]).await?;
    served.settle(&covered).await
}

#[tokio::test]
async fn a_resource_has_namespaces_of_its_own() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (path, other) = (
        fixture.config_maps(&["a"]).await?,
        samples::namespace(&fixture.admin).await?,
    );
    let served = serve(
        &fixture,
        json!([{"name": "configmaps", "namespaces": [fixture.namespace, other]}, "limitranges"]),
    )
    .await?;
    served
        .hits([
            path,
            format!("/api/v1/namespaces/{other}/configmaps"),
            "/api/v1/namespaces/default/limitranges".into(),
        ])
        .await?;
    served
        .forwarded("/api/v1/namespaces/default/configmaps", "outside-scope")
        .await?;
    Ok(())
}

#[tokio::test]
async fn managed_fields_are_dropped_in_every_form() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = serve(
        &fixture,
        json!([{"name": "configmaps", "dropManagedFields": true}]),
    )
    .await?;
    let object = format!("{path}/a");
    let mut expected = fixture.admin.read(&object).await?;
    let metadata = expected["metadata"].as_object_mut();
    metadata
        .and_then(|it| it.remove("managedFields"))
        .context("it has none")?;
    assert_eq!(served.proxy.get(&object).await?.hit()?.json()?, expected);

    for accept in [
        accept::PROTOBUF,
        accept::TABLE,
        &accept::metadata_list(accept::PROTOBUF),
    ] {
        let both = served.with_header("accept", accept);
        assert!(both.direct.get(&path).await?.text().contains("FieldsV1"));
        let text = warm(&both.proxy, &path)
            .await?
            .success()?
            .text()
            .into_owned();
        assert!(
            text.contains(&fixture.namespace) && !text.contains("FieldsV1"),
            "{text}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_selector_that_the_apiserver_refuses_is_reported() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = serve(
        &fixture,
        json!([{"name": "configmaps", "fieldSelector": "data.name=a"}]),
    )
    .await?;
    let notes = served.proxy.get("/informerd/readyz").await?;
    assert!(notes.text().contains("refuses its selectors"), "{notes}");
    served
        .forwarded(&fixture.core("configmaps"), "not-cached")
        .await?;
    Ok(())
}
