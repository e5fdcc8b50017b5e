//! `informerd topology-trigger`, with a node's view behind it. It acts on a whole cluster, so each
//! test has its own.

use crate::support::{Action, FaultFixture};
use anyhow::{Context, Result, ensure};
use informerd_tests::{
    Audit, ControlPlane, Credentials, Informerd, OrWait, Process, Scratch, Watch,
    edge::{BY_NODE, BY_POOL, EVERYWHERE, Edge, places},
    eventually,
    faults::Seen,
    samples::CRDS,
    version, wait_for,
};
use serde_json::{Value, json};

/// Like a client-go handler, it is told of an object only when its version is another.
struct Handler {
    watch: Watch,
    object: Value,
    /// In any event since a view first hid it.
    ever_saw_far: bool,
}

impl Handler {
    async fn both(informerd: &Informerd, edge: &Edge) -> Result<Vec<Self>> {
        let mut handlers = Vec::new();
        for collection in [edge.endpoints(), edge.slices("v1")] {
            let path = format!("{collection}?watch=true&fieldSelector=metadata.name%3Dweb");
            let mut watch = informerd.client().watch(&path).await?.hit()?;
            let object = watch.event().await?.object;
            handlers.push(Self {
                watch,
                object,
                ever_saw_far: false,
            });
        }
        Ok(handlers)
    }

    async fn next(&mut self) -> Result<Vec<&str>> {
        loop {
            let object = self.watch.event().await?.object;
            self.ever_saw_far |=
                places(&object).contains(&"far") && !places(&self.object).contains(&"far");
            if version(&object) != version(&self.object) {
                self.object = object;
                return Ok(places(&self.object));
            }
        }
    }
}

async fn come_to_see(handlers: &mut [Handler], expected: &[&str]) -> Result<()> {
    for handler in handlers {
        while handler
            .next()
            .await
            .with_context(|| format!("waiting for {expected:?}"))?
            != expected
        {}
    }
    Ok(())
}

async fn start_trigger(fixture: &FaultFixture<'_>) -> Result<(Process, Scratch)> {
    let builder = Informerd::builder(fixture.control_plane)
        .kubeconfig(fixture.relay.kubeconfig(Credentials::None));
    let trigger = builder.launch(&["topology-trigger"])?;
    let watching = || async { trigger.0.log().contains("watching").then_some(()).or_wait() };
    trigger.0.until("the trigger to start", watching).await?;
    Ok(trigger)
}

async fn trigger_of(edge: &Edge, name: &str) -> Result<Value> {
    let mut slice = edge
        .client
        .read(&format!("{}/{name}", edge.slices("v1")))
        .await?;
    Ok(slice["metadata"]["annotations"]["openyurt.io/update-trigger"].take())
}

#[tokio::test]
async fn a_handler_ends_with_the_right_view_whatever_changes() -> Result<()> {
    let control_plane = ControlPlane::builder().start().await?;
    let fixture = FaultFixture::on(&control_plane).await?;
    let edge = Edge::new(&fixture.admin).await?;
    edge.join_pool(&["own"]).await?;
    edge.add_service("web", None).await?;
    edge.add_service("bystander", None).await?;
    let informerd = Informerd::builder(&control_plane)
        .args(edge.flags())
        .start()
        .await?;
    let handlers = &mut Handler::both(&informerd, &edge).await?;
    let trigger = start_trigger(&fixture).await?;

    // Each follows the last trigger at once, so within its second.
    edge.set_keys("web", Some(BY_POOL)).await?;
    come_to_see(handlers, &["own"]).await?;
    edge.set_members(&["own", "peer"]).await?;
    come_to_see(handlers, &["own", "peer"]).await?;
    edge.label_node(None).await?;
    come_to_see(handlers, &["own"]).await?;
    edge.label_node(Some(&edge.pool)).await?;
    come_to_see(handlers, &["own", "peer"]).await?;

    fixture
        .admin
        .delete(&format!("/api/v1/nodes/{}", edge.node))
        .await?;
    come_to_see(handlers, &EVERYWHERE).await?;
    edge.add_node().await?;
    edge.label_node(Some(&edge.pool)).await?;
    come_to_see(handlers, &["own", "peer"]).await?;

    let mut refusals = 0..4;
    fixture.relay.set_rule(
        move |seen| match seen.method == "PATCH" && refusals.next().is_some() {
            true => Action::Refuse(500),
            false => Action::Pass,
        },
    );
    edge.delete_pool().await?;
    come_to_see(handlers, &EVERYWHERE).await?;
    assert!(trigger.0.log().contains("will try again"));

    drop(trigger);
    edge.set_keys("web", Some(BY_NODE)).await?;
    let trigger = start_trigger(&fixture).await?;
    come_to_see(handlers, &["own"]).await?;
    drop(trigger);
    edge.set_keys("web", None).await?;
    let trigger = start_trigger(&fixture).await?;
    come_to_see(handlers, &EVERYWHERE).await?;

    assert_eq!(trigger_of(&edge, "bystander").await?, Value::Null);
    trigger.0.signal("TERM")?;
    assert!(trigger.0.exited().await?.success());
    Ok(())
}

#[tokio::test]
async fn a_trigger_that_outruns_the_pool_waits_for_it() -> Result<()> {
    let control_plane = ControlPlane::builder().start().await?;
    let (fixture, to_node) = (
        FaultFixture::on(&control_plane).await?,
        FaultFixture::on(&control_plane).await?.relay,
    );
    let edge = Edge::new(&fixture.admin).await?;
    edge.join_pool(&["own"]).await?;
    edge.add_service("web", Some(BY_POOL)).await?;
    let _trigger = start_trigger(&fixture).await?;
    let triggered_after = async |before: &Value| {
        eventually("a trigger", || async {
            let now = trigger_of(&edge, "web").await?;
            wait_for!(now != *before);
            Ok(now)
        })
        .await
    };
    let first = triggered_after(&Value::Null).await?;
    let builder =
        Informerd::builder(&control_plane).kubeconfig(to_node.kubeconfig(Credentials::None));
    let informerd = builder
        .args(edge.flags())
        .arg("--max-staleness=5m")
        .start()
        .await?;
    let handlers = &mut Handler::both(&informerd, &edge).await?;

    to_node.hold("nodepools");
    to_node.forget();
    edge.set_members(&["own", "peer"]).await?;
    triggered_after(&first).await?;
    let asks_for_the_pool = || async {
        to_node
            .seen(|it| it.uri.contains(&edge.pool))
            .pop()
            .or_wait()
    };
    eventually("the barrier", asks_for_the_pool).await?;
    to_node.release();
    come_to_see(handlers, &["own", "peer"]).await
}

/// The LISTs of Services, Nodes and NodePools by name, which are what a trigger can cost a node.
fn lists_by_name(audit: &Audit, informerd: &Informerd) -> Result<Vec<String>> {
    let requests = audit.by_user(informerd.user())?.into_iter();
    // A probe's selector has a second term.
    let lists = requests.filter(|it| {
        it.verb == "list" && it.uri.contains("fieldSelector=") && !it.uri.contains("%2C")
    });
    Ok(lists.map(|it| it.uri).collect())
}

#[tokio::test]
async fn triggers_cost_a_node_no_list() -> Result<()> {
    const SERVICES: usize = 10;
    let control_plane = ControlPlane::builder().start().await?;
    let fixture = FaultFixture::on(&control_plane).await?;
    let edge = Edge::new(&fixture.admin).await?;
    let far = Edge {
        node: edge.node_at("far"),
        pool: "far-pool".into(),
        ..edge.clone()
    };
    edge.join_pool(&["own"]).await?;
    far.join_pool(&["far"]).await?;
    for n in 0..SERVICES {
        edge.add_service(&format!("s{n}"), Some(BY_POOL)).await?;
    }
    let informerd = Informerd::builder(&control_plane)
        .args(edge.flags())
        .start()
        .await?;
    let mut watches = Vec::new();
    for collection in [edge.endpoints(), edge.slices("v1")] {
        let mut watch = informerd
            .client()
            .watch(&format!("{collection}?watch=true"))
            .await?
            .hit()?;
        for _ in 0..SERVICES {
            watch.event().await?;
        }
        watches.push(watch);
    }
    let mut audit = control_plane.audit().since_now();
    // Waits until the node has passed on this many triggers of each type.
    let mut cost_of_triggers = async |count: usize, expected: &[&str]| {
        for watch in &mut watches {
            for _ in 0..count {
                let object = watch.event().await?.object;
                ensure!(places(&object) == expected, "{object}");
            }
        }
        let lists = lists_by_name(&audit, &informerd);
        audit = audit.since_now();
        lists
    };

    // The controller can't know what was deleted before it started. So each of the node's two
    // reflectors may ask once about the Node, and once about the pool.
    let _trigger = start_trigger(&fixture).await?;
    let lists = cost_of_triggers(SERVICES, &["own"]).await?;
    let is_of_a_service = |uri: &String| uri.contains("/services");
    assert!(
        lists.len() <= 4 && !lists.iter().any(is_of_a_service),
        "{lists:?}"
    );

    let none: [&str; 0] = [];
    far.label_node(None).await?;
    assert_eq!(cost_of_triggers(SERVICES, &["own"]).await?, none);
    far.set_members(&[]).await?;
    assert_eq!(cost_of_triggers(SERVICES, &["own"]).await?, none);
    // These change the node's own view, so each object also has an event before its trigger.
    edge.set_members(&["own", "peer"]).await?;
    assert_eq!(
        cost_of_triggers(2 * SERVICES, &["own", "peer"]).await?,
        none
    );
    edge.set_keys("s0", Some(BY_NODE)).await?;
    assert_eq!(cost_of_triggers(2, &["own"]).await?, none);

    // Another controller's trigger states no versions, and the audit log shows what that costs.
    let foreign = json!({"metadata": {"annotations": {"openyurt.io/update-trigger": "1"}}});
    for collection in [edge.endpoints(), edge.slices("v1")] {
        edge.client
            .patch(&format!("{collection}/s0"), &foreign)
            .await?;
    }
    assert_ne!(cost_of_triggers(1, &["own"]).await?, none);
    Ok(())
}

#[tokio::test]
async fn any_controllers_trigger_waits_for_a_lagging_service_or_node() -> Result<()> {
    let control_plane = ControlPlane::builder().start().await?;
    let (fixture, to_node) = (
        FaultFixture::on(&control_plane).await?,
        FaultFixture::on(&control_plane).await?.relay,
    );
    let edge = Edge::new(&fixture.admin).await?;
    edge.join_pool(&["own", "peer"]).await?;
    edge.add_service("web", None).await?;
    let informerd = Informerd::builder(&control_plane)
        .kubeconfig(to_node.kubeconfig(Credentials::None))
        .args(edge.flags())
        .arg("--max-staleness=5m")
        .start()
        .await?;
    let handlers = &mut Handler::both(&informerd, &edge).await?;
    let mut before = EVERYWHERE.to_vec();
    let mut releases_to = async |resource: &str, name: &str, expected: &[&'static str]| {
        let by_name = format!("metadata.name={name}");
        eventually("the node to ask", || async {
            let asks = |it: &Seen| {
                it.reads(resource)
                    && !it.is_watch()
                    && it.parameter("fieldSelector").as_ref() == Some(&by_name)
            };
            to_node.seen(asks).pop().or_wait()
        })
        .await?;
        to_node.release();
        for handler in handlers.iter_mut() {
            // The controller may announce a change twice, and the repeat shows the view before. If
            // this change's trigger did so too, no other would follow it.
            while handler.next().await? == before {}
            assert_eq!(places(&handler.object), expected, "{resource}");
        }
        before = expected.to_vec();
        to_node.forget();
        anyhow::Ok(())
    };

    let trigger = start_trigger(&fixture).await?;
    to_node.hold("services");
    edge.set_keys("web", Some(BY_POOL)).await?;
    releases_to("services", "web", &["own", "peer"]).await?;
    to_node.hold("nodes");
    edge.label_node(None).await?;
    releases_to("nodes", &edge.node, &["own"]).await?;
    drop(trigger);

    // OpenYurt's controller sets only the trigger, and leaves the versions of the last one behind.
    to_node.hold("services");
    edge.set_keys("web", None).await?;
    let patch = json!({"metadata": {"annotations": {"openyurt.io/update-trigger": "1"}}});
    for collection in [edge.endpoints(), edge.slices("v1")] {
        fixture
            .admin
            .patch(&format!("{collection}/web"), &patch)
            .await?;
    }
    releases_to("services", "web", &EVERYWHERE).await
}

#[tokio::test]
async fn no_trigger_is_lost_to_a_lagging_watch_or_a_retired_version() -> Result<()> {
    let control_plane = ControlPlane::builder().start().await?;
    let fixture = FaultFixture::on(&control_plane).await?;
    let edge = Edge::new(&fixture.admin).await?;
    let serve_v1beta1 = async |served: bool| {
        let path = format!("{CRDS}/nodepools.apps.openyurt.io");
        let old = fixture.admin.read(&path).await?["spec"]["versions"][0].take();
        let mut new = old.clone();
        (new["name"], new["served"], new["storage"]) =
            ("v1beta1".into(), served.into(), false.into());
        fixture
            .admin
            .patch(&path, &json!({"spec": {"versions": [old, new]}}))
            .await?;
        let code = if served { 200 } else { 404 };
        eventually("the change", || async {
            fixture
                .admin
                .get("/apis/apps.openyurt.io/v1beta1/nodepools")
                .await?
                .code(code)
        })
        .await
    };
    edge.join_pool(&["own"]).await?;
    serve_v1beta1(true).await?;
    let informerd = Informerd::builder(&control_plane)
        .args(edge.flags())
        .start()
        .await?;
    let _trigger = start_trigger(&fixture).await?;

    fixture.relay.hold("endpointslices");
    edge.add_service("web", None).await?;
    let handlers = &mut Handler::both(&informerd, &edge).await?;
    edge.set_keys("web", Some(BY_POOL)).await?;
    come_to_see(&mut handlers[..1], &["own"]).await?;
    fixture.relay.release();
    come_to_see(&mut handlers[1..], &["own"]).await?;

    serve_v1beta1(false).await?;
    informerd.logged(&["synced", "nodepools.v1alpha1"]).await?;
    edge.set_members(&["own", "peer"]).await?;
    for handler in handlers {
        while handler.next().await? != ["own", "peer"] {}
        assert!(!handler.ever_saw_far);
    }
    Ok(())
}
