//! A CRD changes under its cache.

use crate::support::{FaultFixture, Server, expect, json_response};
use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::Request;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use informerd_tests::{
    Credentials, Differential, Informerd, OrWait, eventually,
    samples::{CRDS, Widgets},
    wait_for,
};
use serde_json::{Value, json};
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

/// A CRD with one object, `it`.
async fn install() -> Result<(FaultFixture<'static>, Widgets)> {
    let mut fixture = FaultFixture::shared().await?;
    let widgets = Widgets::install(&fixture.admin, "Namespaced").await?;
    fixture.path = widgets.within(&fixture.namespace);
    fixture
        .admin
        .create(&fixture.path, &widgets.object("it", json!({}), json!({})))
        .await?;
    Ok((fixture, widgets))
}

async fn caching(fixture: &FaultFixture<'_>, resource: &str) -> Result<Informerd> {
    Informerd::builder(fixture.control_plane)
        .args(["--resource", resource])
        .start()
        .await
}

async fn edit(
    fixture: &FaultFixture<'_>,
    widgets: &Widgets,
    change: impl Fn(&mut Value),
) -> Result<()> {
    let mut definition = widgets.definition("Namespaced");
    change(&mut definition["spec"]);
    let path = format!("{CRDS}/{}", widgets.resource());
    fixture.admin.patch(&path, &definition).await.map(drop)
}

#[tokio::test]
async fn an_edit_that_changes_objects_but_not_their_versions_reaches_the_cache() -> Result<()> {
    let (fixture, widgets) = install().await?;
    let informerd = caching(&fixture, &widgets.resource()).await?;
    let both = Differential::new(fixture.control_plane, &informerd);
    let before = both.hit(&fixture.object("it")).await?.json()?;
    let watch = fixture.watch(&both.proxy).await?;

    edit(&fixture, &widgets, |spec| {
        let v1 = &mut spec["versions"][0];
        v1["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["color"]["default"] =
            "red".into();
        v1["additionalPrinterColumns"] =
            json!([{"name": "Color", "type": "string", "jsonPath": ".spec.color"}]);
        v1["selectableFields"] = json!([{"jsonPath": ".spec.color"}]);
    })
    .await?;
    let after = eventually("the default to show", || async {
        let object = both.proxy.get(&fixture.object("it")).await?.hit()?.json()?;
        wait_for!(object["spec"]["color"] == "red", "{object}");
        Ok(object)
    })
    .await?;
    assert_eq!(after["metadata"], before["metadata"]);
    expect::end(watch).await?;

    both.settle(&format!("{}?fieldSelector=spec.color%3Dred", fixture.path))
        .await?;
    both.same(&format!("{}?fieldSelector=spec.size%3D1", fixture.path))
        .await?
        .code(400)?;
    let table = both.with_header("accept", "application/json;as=Table;g=meta.k8s.io;v=v1");
    table.settle(&fixture.object("it")).await
}

#[tokio::test]
async fn a_deleted_crd_is_gone_and_may_return_with_another_scope() -> Result<()> {
    let (mut fixture, widgets) = install().await?;
    let informerd = caching(&fixture, &widgets.resource()).await?;
    let both = Differential::new(fixture.control_plane, &informerd);
    let mut watch = fixture.watch(&both.proxy).await?;

    let crd = format!("{CRDS}/{}", widgets.resource());
    fixture.admin.delete(&crd).await?;
    expect::events(&mut watch, &["DELETED it"]).await?;
    expect::end(watch).await?;
    eventually("the type to be gone", || async {
        fixture.admin.get(&crd).await?.code(404)?;
        both.converge(&fixture.path).await?.code(404)
    })
    .await?;
    informerd.ready().await?;

    fixture
        .admin
        .create(CRDS, &widgets.definition("Cluster"))
        .await?;
    let namespaced = std::mem::replace(&mut fixture.path, widgets.all());
    let global = widgets.object("global", json!({}), json!({}));
    eventually("the CRD to be served", || {
        fixture.admin.create(&fixture.path, &global)
    })
    .await?;
    fixture.settle(&both.proxy).await?;
    both.hit(&fixture.object("global")).await?;
    both.same(&namespaced).await?.code(404).map(drop)
}

#[tokio::test]
async fn a_change_of_scope_during_an_outage_is_noticed() -> Result<()> {
    let (mut fixture, widgets) = install().await?;
    let informerd = Informerd::builder(fixture.control_plane)
        .kubeconfig(fixture.relay.kubeconfig(Credentials::None))
        .args(["--resource", &widgets.resource()])
        .start()
        .await?;
    let both = Differential::new(fixture.control_plane, &informerd);
    fixture.settle(&both.proxy).await?;

    fixture.relay.network.unplug();
    fixture
        .admin
        .delete(&format!("{CRDS}/{}", widgets.resource()))
        .await?;
    let definition = widgets.definition("Cluster");
    eventually("the old CRD to go", || {
        fixture.admin.create(CRDS, &definition)
    })
    .await?;
    let namespaced = std::mem::replace(&mut fixture.path, widgets.all());
    let global = widgets.object("global", json!({}), json!({}));
    eventually("the CRD to be served", || {
        fixture.admin.create(&fixture.path, &global)
    })
    .await?;

    fixture.relay.network.mend();
    fixture.settle(&both.proxy).await?;
    both.same(&namespaced).await?.code(404)?;
    both.hit(&fixture.object("global")).await.map(drop)
}

#[tokio::test]
async fn a_failing_conversion_webhook_takes_only_its_version_out_of_the_cache() -> Result<()> {
    let (mut fixture, widgets) = install().await?;
    let working = Arc::new(AtomicBool::new(true));
    let webhook = conversion_webhook(working.clone()).await?;
    edit(&fixture, &widgets, |spec| {
        let (v1, mut v2) = (spec["versions"][0].clone(), spec["versions"][0].clone());
        (v2["name"], v2["storage"]) = ("v2".into(), false.into());
        spec["versions"] = json!([v1, v2]);
        let config = json!({
            "url": format!("https://127.0.0.1:{}", webhook.port),
            "caBundle": BASE64_STANDARD.encode(&webhook.ca),
        });
        spec["conversion"] = json!({
            "strategy": "Webhook",
            "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": config},
        });
    })
    .await?;
    let (stored, converted) = (fixture.path.clone(), fixture.path.replace("/v1/", "/v2/"));
    eventually("v2 to be served", || async {
        fixture.admin.read(&converted).await.or_wait()
    })
    .await?;
    let resources = format!("widgets.v1.{0},widgets.v2.{0}", widgets.group);
    let informerd = caching(&fixture, &resources).await?;
    let client = informerd.client();
    fixture.path = converted.clone();
    let watch = fixture.watch(&client).await?;

    working.store(false, Ordering::Relaxed);
    fixture
        .admin
        .create(&stored, &widgets.object("new", json!({}), json!({})))
        .await?;
    expect::end(watch).await?;
    let failure = client.get(&converted).await?;
    ensure!(
        !failure.status.is_success() && !failure.is_hit(),
        "{failure}"
    );
    fixture.path = stored;
    fixture.settle(&client).await?;

    working.store(true, Ordering::Relaxed);
    fixture.path = converted;
    fixture.settle(&client).await?;
    // The apiserver would go on calling a webhook that is gone.
    fixture
        .admin
        .delete(&format!("{CRDS}/{}", widgets.resource()))
        .await
        .map(drop)
}

async fn conversion_webhook(working: Arc<AtomicBool>) -> Result<Server> {
    Server::start(move |request: Request<Incoming>| {
        let working = working.load(Ordering::Relaxed);
        async move {
            let mut review: Value = serde_json::from_slice(&request.collect().await?.to_bytes())?;
            let request = review["request"].take();
            let mut objects = request["objects"].clone();
            for object in objects.as_array_mut().into_iter().flatten() {
                object["apiVersion"] = request["desiredAPIVersion"].clone();
            }
            review["response"] = json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects});
            json_response(if working { 200 } else { 500 }, &review)
        }
    })
    .await
}
