//! Read your writes. Events are held back, so a cache that forgot a write would show its old state.

use crate::support::{Fixture, STREAM, Served};
use anyhow::Result;
use http::Method;
use informerd_tests::{TcpFaultProxy, samples};
use serde_json::{Value, json};

struct Lagging {
    served: Served,
    relay: TcpFaultProxy,
}

impl Lagging {
    async fn start(fixture: &Fixture, resources: &str) -> Result<Self> {
        let relay = TcpFaultProxy::start(fixture.control_plane.port()).await?;
        let flags = [
            "--resource",
            resources,
            "--allow-writes",
            "--consistency=live",
            "--max-staleness",
            "10m",
        ];
        let served = fixture
            .start(fixture.informerd().via(relay.url()).args(flags))
            .await?;
        Ok(Self { served, relay })
    }

    /// Makes a write whose event is late, and reads the object that it changes in each way.
    async fn shows(
        &self,
        object: &str,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<()> {
        let Self { served, relay } = self;
        let (list, _) = object.rsplit_once('/').unwrap_or_default();
        relay.hold_reflector();
        served
            .proxy
            .send(method, path, body.as_ref())
            .await?
            .success()?
            .forwarded("write")?;

        for path in [list, object] {
            served.forwarded(path, "pending-write").await?;
            served
                .forwarded(&format!("{path}?resourceVersion=0"), "pending-write")
                .await?;
        }
        let stream = format!("{list}?{STREAM}&resourceVersion=0");
        if !served.streams() {
            served.same(&stream).await?.code(422)?;
            relay.release_reflector();
            return served.settle(list).await;
        }
        let (mut expected, mut actual) =
            tokio::try_join!(served.direct.watch(&stream), served.proxy.watch(&stream))?;
        loop {
            let (expected, actual) = tokio::try_join!(expected.event(), actual.event())?;
            informerd_tests::same_event(&expected, &actual)?;
            if actual.ends_initial_events() {
                break;
            }
        }

        relay.release_reflector();
        served.settle(list).await
    }
}

#[tokio::test]
async fn creating_changing_and_deleting() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["b", "c"]).await?;
    let resources = format!("configmaps,{}", fixture.widgets().await?.resource());
    let lagging = Lagging::start(&fixture, &resources).await?;

    for path in collections {
        let a = format!("{path}/a");
        lagging
            .shows(
                &a,
                Method::POST,
                &path,
                Some(fixture.either(&path, "a").await?),
            )
            .await?;
        let mut object = fixture.admin.read(&a).await?;
        object["metadata"]["finalizers"] = json!(["example.test/hold"]);
        lagging.shows(&a, Method::PUT, &a, Some(object)).await?;
        lagging.shows(&a, Method::DELETE, &a, None).await?;
        // The answers to the last three hold no version that says when they took effect.
        let released = json!({"metadata": {"finalizers": null}});
        lagging.shows(&a, Method::PATCH, &a, Some(released)).await?;
        let (b, c) = (format!("{path}/b"), format!("{path}/c"));
        lagging.shows(&b, Method::DELETE, &b, None).await?;
        lagging.shows(&c, Method::DELETE, &path, None).await?;
    }
    Ok(())
}

#[tokio::test]
async fn writing_through_a_subresource() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (pods, deployments) = (
        fixture.core("pods"),
        fixture.path("/apis/apps/v1", "deployments"),
    );
    fixture.fill(&pods, [samples::pod("a", json!({}))]).await?;
    fixture
        .fill(&deployments, [samples::deployment("a")])
        .await?;
    let lagging = Lagging::start(&fixture, "pods,deployments").await?;

    let (pod, deployment) = (format!("{pods}/a"), format!("{deployments}/a"));
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}});
    let writes = [
        (
            &deployment,
            Method::PATCH,
            "scale",
            json!({"spec": {"replicas": 3}}),
        ),
        (
            &pod,
            Method::POST,
            "binding",
            json!({"metadata": {"name": "a"}, "target": {"name": "node"}}),
        ),
        (
            &pod,
            Method::PATCH,
            "status",
            json!({"status": {"phase": "Running"}}),
        ),
        (&pod, Method::POST, "eviction", eviction),
    ];
    for (object, method, subresource, body) in writes {
        lagging
            .shows(
                object,
                method,
                &format!("{object}/{subresource}"),
                Some(body),
            )
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_write_holds_back_only_the_reads_that_it_may_change() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b"]).await?;
    let Lagging { served, relay } = Lagging::start(&fixture, "configmaps,pods").await?;
    let patch = json!({"data": {"changed": "yes"}});
    relay.hold_reflector();

    served
        .proxy
        .patch(&format!("{path}/a?dryRun=All"), &patch)
        .await?;
    served
        .proxy
        .send(Method::PATCH, &format!("{path}/absent"), Some(&patch))
        .await?
        .code(404)?;
    let invalid = samples::config_map("Not_A_Name", json!({}));
    served
        .proxy
        .send(Method::POST, &path, Some(&invalid))
        .await?
        .code(422)?;
    served.hit(&path).await?;

    served.proxy.patch(&format!("{path}/a"), &patch).await?;
    served.forwarded(&path, "pending-write").await?;
    let elsewhere = path.replace(&fixture.namespace, "absent");
    served
        .hits([format!("{path}/b"), elsewhere, fixture.core("pods")])
        .await?;
    Ok(())
}

#[tokio::test]
async fn with_a_live_reflector_each_read_sees_the_write_before_it() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = format!("{}/a", fixture.config_maps(&["a"]).await?);
    let served = fixture.serve("configmaps", &["--allow-writes"]).await?;

    let mut hits = 0;
    for round in 0..100 {
        let patch = json!({"data": {"round": round.to_string()}});
        let written = served.proxy.patch(&path, &patch).await?;
        let read = served
            .proxy
            .get(&format!("{path}?resourceVersion=0"))
            .await?;
        assert_eq!(read.json()?, written);
        hits += usize::from(read.is_hit());
    }
    assert!(hits > 0, "every read was forwarded");
    Ok(())
}
