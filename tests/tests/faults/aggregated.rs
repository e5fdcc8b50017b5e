//! An aggregated API server, which may show each user other objects.

use crate::support::{Server, json_response};
use anyhow::{Result, ensure};
use futures_util::stream;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use informerd_tests::{
    Client, ControlPlane, Scratch, eventually,
    fixture::Fixture,
    rbac::Grant,
    samples::Widgets,
    server::{Body, body},
    wait_for,
};
use serde_json::json;
use std::future::ready;

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";

/// Serves one widget in any group: as Go writes a struct under `k8s.io`, and else as it writes a map.
fn answer(request: &Request<Incoming>) -> Result<Response<Body>> {
    let segments = Vec::from_iter(request.uri().path().split('/'));
    let ["", "apis", group, "v1", rest @ ..] = &segments[..] else {
        return json_response(404, &json!({}));
    };
    let version = format!("{group}/v1");
    if rest.is_empty() {
        let verbs = ["get", "list", "watch"];
        let widgets =
            json!({"name": "widgets", "kind": "Widget", "namespaced": true, "verbs": verbs});
        let list =
            json!({"kind": "APIResourceList", "groupVersion": version, "resources": [widgets]});
        return json_response(200, &list);
    }
    let query = request.uri().query().unwrap_or_default();
    if query.contains("sendInitialEvents") {
        return json_response(422, &json!({}));
    }
    let response = Response::builder().header("content-type", "application/json");
    if query.contains("watch=") {
        return Ok(response.body(StreamBody::new(stream::pending()).boxed_unsync())?);
    }
    let metadata = json!({"name": "aggregated", "namespace": "default", "resourceVersion": "9"});
    let mut members = [
        format!(r#""apiVersion":"{version}""#),
        format!(r#""items":[{}]"#, json!({"metadata": metadata})),
        r#""kind":"WidgetList""#.into(),
        r#""metadata":{"resourceVersion":"999999"}"#.into(),
    ];
    if group.ends_with(".k8s.io") {
        members.swap(0, 2);
    }
    Ok(response.body(body(format!("{{{}}}", members.join(","))))?)
}

fn collection(group: &str) -> String {
    format!("/apis/{group}/v1/namespaces/default/widgets")
}

/// Routes `group` to `server`, also if a CRD has it now.
async fn aggregate(admin: &Client, group: &str, server: &Server) -> Result<()> {
    let name = format!("v1.{group}");
    let api_service = json!({
        "metadata": {"name": name, "labels": null},
        "spec": {
            "group": group,
            "version": "v1",
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "service": {"namespace": "default", "name": "aggregated", "port": server.port},
            "insecureSkipTLSVerify": true,
        },
    });
    let path = format!("{API_SERVICES}/{name}");
    match admin.get(&path).await?.status.is_success() {
        true => admin.patch(&path, &api_service).await?,
        false => admin.create(API_SERVICES, &api_service).await?,
    };
    eventually("the aggregated API", || async {
        wait_for!(admin.get(&collection(group)).await?.success()?.names()? == ["aggregated"]);
        Ok(())
    })
    .await
}

async fn is_forwarded(client: &Client, group: &str) -> Result<()> {
    let response = client.get(&collection(group)).await?;
    wait_for!(response.forwarded("not-cached")?.names()? == ["aggregated"]);
    Ok(())
}

#[tokio::test]
async fn only_types_that_kube_apiserver_serves_itself_are_cached() -> Result<()> {
    let control_plane = ControlPlane::builder().start().await?;
    let fixture = Fixture::on(&control_plane).await?;
    let admin = &fixture.admin;
    let server = Server::start(|request| ready(answer(&request))).await?;
    let spec = json!({"type": "ExternalName", "externalName": "localhost"});
    let service = json!({"metadata": {"name": "aggregated"}, "spec": spec});
    let services = "/api/v1/namespaces/default/services";
    admin.create(services, &service).await?;
    let groups = ["maps.example.test", "structs.k8s.io"];
    for group in groups {
        aggregate(admin, group, &server).await?;
    }
    let custom = Widgets::install(admin, "Namespaced").await?;
    let resources = ["widgets", "deployments"];
    let rule = json!({"apiGroups": ["*"], "resources": resources, "verbs": ["list", "watch"]});
    Grant::new(admin, "narrow", Some("default"), rule).await?;

    let directory = Scratch::new()?;
    let start = async |user: &str| {
        let builder = match user {
            "admin" => fixture.informerd(),
            _ => fixture.informerd_as(user)?,
        };
        let types = groups.map(|group| format!("widgets.{group}")).join(",");
        builder
            .args(["--namespace=default", "--resource", &types])
            .args(["--resource=deployments", "--resource", &custom.resource()])
            .arg("--cache-dir")
            .arg(directory.join(user))
            .start()
            .await
    };
    let (wide, narrow) = (start("admin").await?, start("narrow").await?);
    for informerd in [&wide, &narrow] {
        let client = informerd.client();
        for group in groups {
            informerd
                .logged(&[group, "an aggregated API server"])
                .await?;
            is_forwarded(&client, group).await?;
            // Such a server could take a dry run for a write.
            let dry_run = format!("{}?dryRun=All", collection(group));
            let answer = client
                .send(Method::DELETE, &dry_run, None)
                .await?
                .code(403)?;
            ensure!(answer.text().contains("doesn't store"), "{answer}");
        }
        client.get(&collection(&custom.group)).await?.hit()?;
        let deployments = "/apis/apps/v1/namespaces/default/deployments";
        client.get(deployments).await?.hit()?;
    }

    // One has the custom type in a running cache, and the other in a file.
    narrow.terminate().await?;
    aggregate(admin, &custom.group, &server).await?;
    let client = wide.client();
    eventually("forwarding", || is_forwarded(&client, &custom.group)).await?;
    let narrow = start("narrow").await?;
    narrow.logged(&[&custom.group, "loaded from"]).await?;
    is_forwarded(&narrow.client(), &custom.group).await
}
