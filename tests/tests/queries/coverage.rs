//! Which caches an answer comes from, and what it says about them.

use crate::support::{ask, covered, lines, names, skipped};
use anyhow::Result;
use informerd_tests::{
    Client, eventually, faults::FaultFixture, fixture::Fixture, samples, unique, wait_for,
};
use serde_json::json;

/// Reads until a cache answers.
async fn warm(client: &Client, path: &str) -> Result<()> {
    let read = || async { client.get(path).await?.hit() };
    eventually("a hit", read).await.map(drop)
}

#[tokio::test]
async fn caches_of_single_namespaces_are_named_until_a_wide_one_takes_over() -> Result<()> {
    let (one, two) = (Fixture::new().await?, Fixture::new().await?);
    let name = unique("needle");
    let informerd = one.informerd().arg("--on-demand").start().await?;
    let (client, search) = (informerd.client(), format!("search?q={name}"));

    let cold = ask(&client, &search).await?;
    assert!(
        covered(&cold).is_empty() && cold["complete"] == false,
        "{cold}"
    );

    for fixture in [&one, &two] {
        warm(&client, &fixture.config_maps(&[&name]).await?).await?;
    }
    let namespaces = [one.namespace.as_str(), &two.namespace];
    let narrow = ask(&client, &search).await?;
    assert_eq!(
        covered(&narrow),
        namespaces.map(|it| format!("configmaps {it}"))
    );
    assert_eq!(lines(&narrow["items"], &["namespace"]), namespaces);

    let elsewhere = client
        .get(&format!("/informerd/{search}&namespace=default"))
        .await?;
    assert!(
        elsewhere.text().contains("only in other namespaces"),
        "{elsewhere}"
    );

    let wide = ask(&client, &format!("{search}&types=cm")).await?;
    assert_eq!(covered(&wide), ["configmaps"]);
    assert_eq!(
        (&wide["items"], &wide["complete"]),
        (&narrow["items"], &json!(true))
    );
    Ok(())
}

#[tokio::test]
async fn versions_encodings_and_both_groups_of_events_give_no_duplicates() -> Result<()> {
    let fixture = Fixture::new().await?;
    let namespace = &fixture.namespace;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "x"});
    let scaler =
        json!({"metadata": {"name": "x1"}, "spec": {"maxReplicas": 2, "scaleTargetRef": target}});
    let scalers = |version| {
        fixture.path(
            &format!("/apis/autoscaling/{version}"),
            "horizontalpodautoscalers",
        )
    };
    fixture.fill(&scalers("v1"), [scaler]).await?;
    let event = json!({"metadata": {"name": "x0"}, "involvedObject": {"namespace": namespace}});
    fixture.fill(&fixture.core("events"), [event]).await?;
    let types = "hpa,hpa.v1.autoscaling,events,events.events.k8s.io";
    let served = fixture.serve(types, &["--protobuf"]).await?;
    let protobuf = served
        .proxy
        .with_header("accept", "application/vnd.kubernetes.protobuf");
    warm(&protobuf, &scalers("v2")).await?;

    let search = format!("search?q=x&namespace={namespace}");
    let answer = ask(&served.proxy, &search).await?;
    assert_eq!(
        lines(&answer["items"], &["apiVersion", "name"]),
        ["v1 x0", "autoscaling/v2 x1"]
    );
    assert_eq!(
        covered(&answer),
        ["events", "horizontalpodautoscalers.autoscaling"]
    );
    let pinned = ask(
        &served.proxy,
        &format!("{search}&types=hpa.v1.autoscaling,hpa"),
    )
    .await?;
    assert_eq!(lines(&pinned["items"], &["apiVersion"]), ["autoscaling/v1"]);
    Ok(())
}

#[tokio::test]
async fn a_narrowed_cache_never_passes_for_a_whole_one() -> Result<()> {
    let fixture = Fixture::new().await?;
    let namespace = &fixture.namespace;
    let path = fixture.config_maps(&["x1", "x2"]).await?;
    let config = json!({"resources": [
        {"name": "configmaps", "labelSelector": "name=x1"},
        {"name": "pods", "namespaces": ["kube-system"]},
    ]});
    let file = fixture
        .control_plane
        .scratch()
        .write(&unique("config"), config.to_string())?;
    let builder = fixture.informerd().args(["--allow-writes", "--config"]);
    let informerd = builder.arg(file).start().await?;
    let client = informerd.client();

    let search = format!("search?q=x&namespace={namespace}");
    let answer = ask(&client, &format!("{search}&types=cm")).await?;
    assert_eq!(names(&answer), ["x1"]);
    assert_eq!(
        answer["covered"],
        json!([{"type": "configmaps", "labelSelector": "name=x1"}])
    );
    assert_eq!(answer["complete"], false);
    let answer = ask(&client, &format!("{search}&types=cm,pods,svc")).await?;
    assert_eq!(
        skipped(&answer),
        ["pods outside-scope", "services not-cached"]
    );
    let answer = ask(&client, "search?q=x&types=pods").await?;
    assert_eq!(covered(&answer), ["pods kube-system"]);
    assert_eq!(answer["complete"], false);
    client
        .get(&format!("/informerd/{search}&types=pods,svc"))
        .await?
        .code(400)?;

    // The cache can't know that this object exists, or who created it.
    let tree = format!("/informerd/tree?type=cm&namespace={namespace}&name=x2");
    client.get(&tree).await?.code(400)?;
    let entering = json!({"metadata": {"labels": {"name": "x1"}}});
    client.patch(&format!("{path}/x2"), &entering).await?;
    let answer = ask(&client, &format!("changes?namespace={namespace}")).await?;
    assert_eq!(
        lines(&answer["items"], &["type", "name", "manager"]),
        ["ADDED x2"]
    );
    Ok(())
}

#[tokio::test]
async fn a_type_that_lacks_a_write_is_skipped_and_the_others_answer() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture
        .fill(&fixture.core("pods"), [samples::pod("x1", json!({}))])
        .await?;
    let (_informerd, client) = fixture
        .start(&["--resource=pods", "--allow-writes"])
        .await?;
    let search = format!("search?q=x&types=cm,pods&namespace={}", fixture.namespace);

    fixture.relay.hold("configmaps");
    client
        .create(&fixture.path, &samples::config_map("x0", json!({})))
        .await?;
    let answer = ask(&client, &search).await?;
    assert_eq!(names(&answer), ["x1"]);
    assert_eq!(skipped(&answer), ["configmaps pending-write"]);

    fixture.relay.release();
    eventually("both types", || async {
        let answer = ask(&client, &search).await?;
        wait_for!(
            names(&answer) == ["x0", "x1"] && answer["complete"] == true,
            "{answer}"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_type_that_was_installed_a_moment_ago_can_be_named() -> Result<()> {
    let fixture = Fixture::new().await?;
    let informerd = fixture.informerd().arg("--on-demand").start().await?;
    let widgets = fixture.custom_widgets(|_| {}).await?;
    let object = widgets.object("x", json!({}), json!({}));
    fixture
        .fill(&widgets.within(&fixture.namespace), [object])
        .await?;

    let search = format!("search?q=x&types={}", widgets.resource());
    assert_eq!(names(&ask(&informerd.client(), &search).await?), ["x"]);
    Ok(())
}

#[tokio::test]
async fn the_caches_that_service_topology_keeps_for_itself_are_not_read() -> Result<()> {
    let fixture = Fixture::new().await?;
    let service = json!({"metadata": {"name": "x"}, "spec": {"ports": [{"port": 80}]}});
    fixture.fill(&fixture.core("services"), [service]).await?;
    let endpoints = json!({"metadata": {"name": "x"}});
    fixture
        .fill(&fixture.core("endpoints"), [endpoints])
        .await?;
    let flags = ["--service-topology", "--node-name=edge"];
    let served = fixture.serve("configmaps", &flags).await?;

    let search = format!("search?q=x&namespace={}", fixture.namespace);
    let answer = ask(&served.proxy, &search).await?;
    assert_eq!(lines(&answer["items"], &["kind"]), ["Endpoints"]);
    let named = format!("/informerd/{search}&types=services");
    served.proxy.get(&named).await?.code(400).map(drop)
}
