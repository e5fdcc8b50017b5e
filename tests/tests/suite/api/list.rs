//! Whole collections.

use crate::support::{Fixture, array, kinds, queries, text};
use anyhow::Result;
use informerd_tests::{query, samples};
use serde_json::json;

#[tokio::test]
async fn the_order_is_bytewise_on_namespace_slash_name() -> Result<()> {
    let fixture = Fixture::new().await?;
    let a = &fixture.namespace;
    let keys = [
        format!("{a}-b/x"),
        format!("{a}/x"),
        format!("{a}/x-y"),
        format!("{a}/x.y"),
        format!("{a}0/x"),
    ];
    for suffix in ["-b", "0"] {
        samples::named_namespace(&fixture.admin, &format!("{a}{suffix}")).await?;
    }
    for (namespace, name) in keys.iter().rev().filter_map(|key| key.split_once('/')) {
        let path = format!("/api/v1/namespaces/{namespace}/configmaps");
        fixture
            .fill(&path, [samples::config_map(name, json!({"test": a}))])
            .await?;
    }
    let served = fixture.serve("configmaps,namespaces", &[]).await?;

    let everywhere = query::labels("/api/v1/configmaps", &format!("test={a}"));
    let mut found = Vec::new();
    for item in array(&served.hit(&everywhere).await?.json()?["items"])? {
        let metadata = &item["metadata"];
        found.push(format!(
            "{}/{}",
            text(&metadata["namespace"])?,
            text(&metadata["name"])?
        ));
    }
    assert_eq!(found, keys);
    // A namespace's range holds none of its neighbours'.
    let own = served.hit(&fixture.core("configmaps")).await?;
    assert_eq!(own.names()?, ["x", "x-y", "x.y"]);

    let three = format!("kubernetes.io/metadata.name in ({a}0,{a}-b,{a})");
    let namespaces = served
        .hit(&query::labels("/api/v1/namespaces", &three))
        .await?;
    assert_eq!(
        namespaces.names()?,
        [a.clone(), format!("{a}-b"), format!("{a}0")]
    );
    Ok(())
}

#[tokio::test]
async fn an_empty_list_has_its_kind() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&[]).await?;
    let served = fixture.serve_both(&[]).await?;

    for path in collections {
        let missing = path.replace(&fixture.namespace, "absent");
        for answer in served.hits([path.clone(), missing]).await? {
            assert_eq!(answer.json()?["items"], json!([]));
        }
        served
            .same(&path.replace(&fixture.namespace, "Not_A_Name"))
            .await?
            .success()?;
    }
    Ok(())
}

#[tokio::test]
async fn a_list_across_namespaces_holds_everything() -> Result<()> {
    let fixture = Fixture::alone().await?;
    fixture.both(&["a", "b"]).await?;
    let served = fixture.serve_both(&[]).await?;

    for path in [
        "/api/v1/configmaps".to_owned(),
        fixture.widgets().await?.all(),
    ] {
        let count = served.hit(&path).await?.names()?.len();
        assert!(count >= 2, "{path} holds {count}");
        assert!(served.pages(&path, count.div_ceil(3)).await?.len() >= 2);
    }
    served
        .same("/api/v1/namespaces//configmaps")
        .await?
        .success()?;
    Ok(())
}

#[tokio::test]
async fn a_cluster_scoped_custom_resource_is_served() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = fixture
        .custom_widgets(|spec| spec["scope"] = "Cluster".into())
        .await?;
    let all = widgets.all();
    let objects = ["a", "a-b", "b"].map(|name| widgets.object(name, json!({}), json!({})));
    fixture.fill(&all, objects).await?;
    let served = fixture.serve(&widgets.resource(), &[]).await?;

    assert_eq!(served.hit(&all).await?.names()?, ["a", "a-b", "b"]);
    assert_eq!(served.pages(&all, 1).await?.len(), 3);
    served.hit(&format!("{all}/a")).await?.success()?;
    served
        .same(&query::fields(&all, "metadata.namespace="))
        .await?;
    served
        .same(&widgets.within(&fixture.namespace))
        .await?
        .code(404)?;
    Ok(())
}

#[tokio::test]
async fn objects_larger_than_a_chunk_arrive_whole() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("configmaps");
    let sizes = [1, 65_000, 65_536, 300_000, 2];
    let object =
        |size| json!({"metadata": {"name": format!("s{size}")}, "data": {"x": "x".repeat(size)}});
    fixture.fill(&path, sizes.map(object)).await?;
    let served = fixture.serve("configmaps", &[]).await?;

    assert_eq!(served.hit(&path).await?.names()?.len(), sizes.len());
    served.hit(&format!("{path}/s300000")).await?.success()?;
    let mut watch = served.watch(&format!("{path}?watch=true")).await?;
    watch
        .expect(&[
            "ADDED s1",
            "ADDED s2",
            "ADDED s300000",
            "ADDED s65000",
            "ADDED s65536",
        ])
        .await?;
    // Every later test's informerd would have to load them.
    fixture.admin.delete(&path).await?;
    Ok(())
}

#[tokio::test]
async fn options_are_read_as_the_apiserver_reads_them() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;

    let harmless = [
        "watch=false",
        "watch=0",
        "watch=FALSE",
        "&limit=500",
        "limit=0",
        "limit=-1",
        "timeout=32s",
        "timeoutSeconds=30",
        "allowWatchBookmarks=true",
        "labelSelector=&fieldSelector=&continue=&resourceVersion=",
    ];
    for answer in served.hits(queries(&path, &harmless)).await? {
        assert_eq!(answer.names()?, ["a", "b"], "{}", answer.request);
    }
    let first_wins = format!("{path}?labelSelector=name%3Da&labelSelector=name%3Db");
    assert_eq!(served.hit(&first_wins).await?.names()?, ["a"]);
    for dropped in queries(&path, &["labelSelector=name%3Da;x", "labelSelector=%zz"]) {
        assert_eq!(served.same(&dropped).await?.names()?, ["a", "b"]);
    }
    Ok(())
}

#[tokio::test]
async fn every_watchable_type_is_served() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (served, kinds) = kinds::serve_all(&fixture, &[]).await?;

    kinds::check_each(&kinds, async |kind| {
        served.hit(&kind.object()).await?.success()?;
        served
            .hit(&format!("{}-absent", kind.object()))
            .await?
            .code(404)?;
        assert_eq!(served.hit(&kind.list()).await?.names()?, [&*kind.name]);
        let stream = format!("{}&{}", kind.list(), served.state_query());
        let added = format!("ADDED {}", kind.name);
        served.watch(&stream).await?.expect_state(&[&added]).await?;
        // Some cluster-scoped kinds refuse this field, and others take it.
        served
            .same(&format!("{},metadata.namespace%21%3Dx", kind.list()))
            .await?;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn every_watchable_type_when_empty() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (served, kinds) = kinds::serve_all(&fixture, &[]).await?;
    kinds::check_each(&kinds, async |kind| {
        served
            .hit(&format!("{}&labelSelector=absent", kind.list()))
            .await
            .map(drop)
    })
    .await
}
