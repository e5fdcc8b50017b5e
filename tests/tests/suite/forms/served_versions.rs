//! One stored resource that is served in several versions, groups or encodings.

use crate::support::{Fixture, accept, warm};
use anyhow::Result;
use informerd_tests::{Differential, TcpFaultProxy, samples};
use serde_json::{Value, json};

/// Writes through each view of one object, with events held back, and reads through them all.
async fn a_write_counts_for_all(
    fixture: &Fixture,
    resource: &str,
    views: &[(&str, String)],
) -> Result<()> {
    let relay = TcpFaultProxy::start(fixture.control_plane.port()).await?;
    let flags = [
        "--resource",
        resource,
        "--protobuf",
        "--allow-writes",
        "--max-staleness",
        "10m",
    ];
    let served = fixture
        .start(fixture.informerd().via(relay.url()).args(flags))
        .await?;
    let views: Vec<(Differential, &String)> = views
        .iter()
        .map(|(accept, path)| (served.with_header("accept", accept), path))
        .collect();
    for (asking, path) in &views {
        warm(&asking.proxy, path).await?;
        asking.hit(path).await?.success()?;
    }

    for (round, (_, written)) in views.iter().enumerate() {
        relay.hold_reflector();
        let patch = json!({"metadata": {"labels": {"round": round.to_string()}}});
        served.proxy.patch(written, &patch).await?;
        for (asking, path) in &views {
            asking.forwarded(path, "pending-write").await?;
        }
        relay.release_reflector();
        for (asking, path) in &views {
            asking.settle(path).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_custom_resources_versions() -> Result<()> {
    let fixture = Fixture::new().await?;
    let add_v2 = |spec: &mut Value| {
        let v1 = spec["versions"][0].take();
        let mut v2 = v1.clone();
        v2["name"] = "v2".into();
        v2["storage"] = false.into();
        // Versions with one schema must have the same fields too.
        v2["schema"]["openAPIV3Schema"]["description"] = "The second.".into();
        v2["selectableFields"] = json!([{"jsonPath": ".spec.size"}]);
        spec["versions"] = json!([v1, v2]);
    };
    let widgets = fixture.custom_widgets(add_v2).await?;
    let v1 = widgets.within(&fixture.namespace);
    let v2 = v1.replace("/v1/", "/v2/");
    fixture
        .fill(
            &v1,
            [widgets.object("a", json!({}), json!({"color": "red"}))],
        )
        .await?;

    let served = fixture.serve(&widgets.resource(), &[]).await?;
    for path in [&v1, &v2] {
        warm(&served.proxy, path).await?;
    }
    assert_eq!(
        served
            .hit(&format!("{v1}?fieldSelector=spec.color%3Dred"))
            .await?
            .names()?,
        ["a"]
    );
    served
        .same(&format!("{v2}?fieldSelector=spec.color%3Dred"))
        .await?
        .code(400)?;

    let views = [v1, v2].map(|path| (accept::JSON, format!("{path}/a")));
    a_write_counts_for_all(&fixture, &widgets.resource(), &views).await
}

#[tokio::test]
async fn a_built_ins_versions() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = |version| {
        fixture.path(
            &format!("/apis/autoscaling/{version}"),
            "horizontalpodautoscalers",
        )
    };
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"});
    let autoscaler =
        json!({"metadata": {"name": "a"}, "spec": {"maxReplicas": 3, "scaleTargetRef": target}});
    fixture.fill(&path("v2"), [autoscaler]).await?;

    let views = ["v1", "v2"].map(|version| (accept::JSON, format!("{}/a", path(version))));
    a_write_counts_for_all(&fixture, "hpa", &views).await
}

#[tokio::test]
async fn events_in_two_groups() -> Result<()> {
    let fixture = Fixture::new().await?;
    let event =
        json!({"metadata": {"name": "a"}, "involvedObject": {"namespace": fixture.namespace}});
    fixture.fill(&fixture.core("events"), [event]).await?;

    let views = ["/api/v1", "/apis/events.k8s.io/v1"]
        .map(|api| (accept::JSON, fixture.path(api, "events/a")));
    a_write_counts_for_all(&fixture, "events,events.events.k8s.io", &views).await
}

#[tokio::test]
async fn both_encodings() -> Result<()> {
    let fixture = Fixture::new().await?;
    fixture
        .fill(&fixture.core("pods"), [samples::pod("a", json!({}))])
        .await?;

    let views = [accept::JSON, accept::PROTOBUF].map(|accept| (accept, fixture.core("pods/a")));
    a_write_counts_for_all(&fixture, "pods", &views).await
}
