//! Discovery, `/version` and OpenAPI. Any CRD changes them, so these tests run alone.

use crate::support::{CRDS, Fixture, accept, text};
use anyhow::{Context, Result};
use informerd_tests::{Differential, OrWait, Response, eventually, wait_for};
use serde_json::json;

const OPENAPI_V2: &str = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf";

/// The first request for each document is a miss, and the apiserver publishes changes late.
async fn held(asking: &Differential, path: &str) -> Result<Response> {
    eventually("the document to be held", || async {
        let answer = asking.hit(path).await.or_wait()?;
        let expected = asking.direct.get(path).await?;
        for name in ["etag", "cache-control"] {
            let (want, got) = (expected.header(name), answer.header(name));
            wait_for!(want == got, "{path}: {name} is {got:?}, not {want:?}");
        }
        Ok(answer)
    })
    .await
}

async fn until_lists(
    asking: &Differential,
    path: &str,
    name: &str,
    listed: bool,
) -> Result<Response> {
    eventually("the document to change", || async {
        let answer = held(asking, path).await?;
        wait_for!(answer.text().contains(name) == listed, "{name} in {answer}");
        Ok(answer)
    })
    .await
}

#[tokio::test]
async fn documents_are_hits_after_the_first_request() -> Result<()> {
    let fixture = Fixture::alone().await?;
    let served = fixture.serve("configmaps", &[]).await?;
    served.forwarded("/version", "miss").await?;

    let plain = [
        "/version",
        "/version/",
        "/api",
        "/api/",
        "/api/v1",
        "/api/v1?timeout=32s",
        "/apis",
        "/apis/apps",
        "/apis/apps/v1",
        "/openapi/v3",
        "/openapi/v3/apis/coordination.k8s.io/v1",
    ];
    for path in plain {
        held(&served, path).await?.success()?;
    }
    // Each variant is a document of its own.
    let variants = [
        ("accept", accept::DISCOVERY, "/api"),
        ("accept", accept::DISCOVERY, "/apis"),
        ("accept", accept::PROTOBUF, "/api/v1"),
        ("accept", OPENAPI_V2, "/openapi/v2"),
        ("user-agent", "curl/8.5.0", "/apis/apps/v1"),
    ];
    for (name, value, path) in variants {
        held(&served.with_header(name, value), path)
            .await?
            .success()?;
    }
    served.hit("/apis/apps/v1").await?;

    let index = served.hit("/openapi/v3").await?.json()?;
    let hashed = text(&index["paths"]["apis/coordination.k8s.io/v1"]["serverRelativeURL"])?;
    held(&served, hashed).await?.success()?;
    served
        .same("/openapi/v3/apis/coordination.k8s.io/v1?hash=0")
        .await?
        .code(301)?;
    served
        .same("/apis/absent.example.test/v1")
        .await?
        .code(404)?;
    Ok(())
}

#[tokio::test]
async fn a_matching_etag_gets_304() -> Result<()> {
    let fixture = Fixture::alone().await?;
    let served = fixture.serve("configmaps", &[]).await?;

    for (accept, path) in [
        (accept::DISCOVERY, "/api"),
        (accept::JSON, "/openapi/v3/apis/coordination.k8s.io/v1"),
    ] {
        let asking = served.with_header("accept", accept);
        let document = held(&asking, path).await?;
        let etag = document.header("etag").context("no ETag")?;

        let unchanged = held(&asking.with_header("if-none-match", etag), path)
            .await?
            .code(304)?;
        assert_eq!(unchanged.header("etag"), Some(etag));
        held(&asking.with_header("if-none-match", "\"other\""), path)
            .await?
            .code(200)?;
    }
    Ok(())
}

#[tokio::test]
async fn they_follow_crds_and_api_services() -> Result<()> {
    let fixture = Fixture::alone().await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let aggregated = served.with_header("accept", accept::DISCOVERY);
    let documents = [
        (&aggregated, "/apis"),
        (&served, "/apis"),
        (&served, "/openapi/v3"),
    ];
    for (asking, path) in documents {
        held(asking, path).await?;
    }

    let widgets = fixture.custom_widgets(|_| {}).await?;
    for (asking, path) in documents {
        until_lists(asking, path, &widgets.group, true).await?;
    }

    let (crd, api) = (
        format!("{CRDS}/{}", widgets.resource()),
        format!("/apis/{}/v1", widgets.group),
    );
    held(&served, &api).await?.success()?;
    fixture
        .admin
        .patch(&crd, &json!({"spec": {"names": {"shortNames": ["wdgt"]}}}))
        .await?;
    until_lists(&served, &api, "wdgt", true).await?;

    fixture.admin.delete(&crd).await?;
    until_lists(&aggregated, "/apis", &widgets.group, false).await?;
    until_lists(&served, "/apis", &widgets.group, false).await?;

    // Without a service, the apiserver itself stands behind it.
    let group = Fixture::new_widgets().group;
    let services = "/apis/apiregistration.k8s.io/v1/apiservices";
    let spec =
        json!({"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1});
    fixture
        .fill(
            services,
            [json!({"metadata": {"name": format!("v1.{group}")}, "spec": spec})],
        )
        .await?;
    let listed = until_lists(&served, "/apis", &group, true).await;
    fixture
        .admin
        .delete(&format!("{services}/v1.{group}"))
        .await?;
    listed?;
    until_lists(&served, "/apis", &group, false).await?;
    Ok(())
}

#[tokio::test]
async fn a_crd_made_through_informerd_is_listed_as_soon_as_upstream_lists_it() -> Result<()> {
    let fixture = Fixture::alone().await?;
    let served = fixture
        .start(fixture.informerd().arg("--allow-writes"))
        .await?;
    let aggregated = served.with_header("accept", accept::DISCOVERY);
    held(&aggregated, "/apis").await?;

    let widgets = Fixture::new_widgets();
    served
        .proxy
        .create(CRDS, &widgets.definition("Namespaced"))
        .await?;
    eventually("the apiserver to list it", || async {
        wait_for!(
            aggregated
                .direct
                .get("/apis")
                .await?
                .text()
                .contains(&widgets.group)
        );
        aggregated.direct.read(&widgets.all()).await
    })
    .await?;

    assert!(
        aggregated
            .proxy
            .get("/apis")
            .await?
            .text()
            .contains(&widgets.group)
    );
    assert_eq!(
        served.same(&widgets.all()).await?.json()?["kind"],
        "WidgetList"
    );
    Ok(())
}
