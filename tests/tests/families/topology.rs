//! `--service-topology`, and the adapters.

use anyhow::{Context, Result, ensure};
use http::Method;
use informerd_cache::informer::{Factory, Options};
use informerd_tests::{
    Client, ControlPlane, Informerd, InformerdBuilder, Response, Watch, accept,
    edge::{BY_NODE, BY_POOL, EVERYWHERE, Edge, places},
    eventually, samples, version,
};
use informerd_topology::adapter::{self, Key, Mode};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Writes go through it, so each read must show them at once.
async fn serve(builder: InformerdBuilder, edge: &mut Edge) -> Result<Informerd> {
    let informerd = builder
        .args(edge.flags())
        .arg("--allow-writes")
        .start()
        .await?;
    edge.client = informerd.client();
    Ok(informerd)
}

/// One type's objects, through each way of reading them.
struct Reader {
    client: Client,
    admin: Client,
    collection: String,
    watch: Watch,
}

impl Reader {
    async fn new(edge: &Edge, admin: &Client, collection: String) -> Result<Self> {
        let list = edge.client.read(&collection).await?;
        let watch = format!("{collection}?watch=true&resourceVersion={}", version(&list));
        Ok(Self {
            watch: edge.client.watch(&watch).await?.hit()?,
            client: edge.client.clone(),
            admin: admin.clone(),
            collection,
        })
    }

    async fn sees(&self, name: &str, expected: &[&str]) -> Result<Value> {
        let Self {
            client, collection, ..
        } = self;
        let (path, one) = (
            format!("{collection}/{name}"),
            format!("{collection}?fieldSelector=metadata.name%3D{name}"),
        );
        let got = client.get(&path).await?.hit()?.json()?;
        let listed = client.get(&one).await?.hit()?.json()?["items"][0].take();
        let mut watch = client.watch(&format!("{one}&watch=true")).await?.hit()?;
        let whole = self.admin.read(&path).await?;
        for object in [&got, &listed, &watch.event().await?.object] {
            ensure!(
                places(object) == expected,
                "{path}: {:?}, not {expected:?}",
                places(object)
            );
            ensure!(object["metadata"] == whole["metadata"], "{object}");
        }
        ensure!(expected != EVERYWHERE || got == whole, "{got}");
        Ok(got)
    }

    /// Requires that the open watch gets exactly these objects next, as reads show them.
    async fn is_told_of(&mut self, names: &[&str], expected: &[&str]) -> Result<()> {
        for name in names {
            let shown = self.sees(name, expected).await?;
            let event = self.watch.event().await?;
            ensure!(
                event.kind == "MODIFIED" && event.object == shown,
                "{name}: {event:?}"
            );
        }
        Ok(())
    }
}

#[tokio::test]
async fn each_row_of_the_filter_table_holds() -> Result<()> {
    check_filter(ControlPlane::shared().await?, &["v1"]).await
}

#[tokio::test]
async fn the_filter_and_the_adapters_hold_for_v1beta1() -> Result<()> {
    let (control_plane, _guard) = crate::old_control_plane().await?;
    check_filter(control_plane, &["v1", "v1beta1"]).await?;
    check_adapter(control_plane, adapter::endpoint_slices_v1beta1).await
}

async fn check_filter(control_plane: &ControlPlane, versions: &[&str]) -> Result<()> {
    let admin = control_plane.admin();
    let mut edge = Edge::new(&admin).await?;
    for (name, keys) in [
        ("host", Some(BY_NODE)),
        ("list", Some("kubernetes.io/hostname,openyurt.io/nodepool")),
        ("plain", None),
        ("pool", Some(BY_POOL)),
        ("zone", Some("kubernetes.io/zone")),
    ] {
        edge.add_service(name, keys).await?;
    }
    edge.add_endpoints("unknown", Some("unknown")).await?;
    edge.add_endpoints("unlabelled", None).await?;
    let _informerd = serve(Informerd::builder(control_plane), &mut edge).await?;

    let mut readers = vec![Reader::new(&edge, &admin, edge.endpoints()).await?];
    for version in versions {
        readers.push(Reader::new(&edge, &admin, edge.slices(version)).await?);
    }
    for reader in &readers {
        reader.sees("host", &["own"]).await?;
        // The Node doesn't exist yet.
        for name in ["list", "plain", "pool", "unknown", "unlabelled", "zone"] {
            reader.sees(name, &EVERYWHERE).await?;
        }
    }
    let subsets = readers[0].sees("host", &["own"]).await?["subsets"].take();
    let own = json!({"ip": "192.0.2.3", "hostname": "own", "nodeName": edge.node});
    assert_eq!(
        subsets,
        json!([{"addresses": [own], "ports": [{"port": 80, "protocol": "TCP"}]}])
    );

    let mut told = async |names: &[&str], expected: &[&str]| {
        for reader in &mut readers {
            reader.is_told_of(names, expected).await?;
        }
        anyhow::Ok(())
    };
    let pooled = ["pool", "zone"];
    edge.add_node().await?;
    told(&pooled, &["own"]).await.context("a node in no pool")?;
    edge.label_node(Some(&edge.pool)).await?;
    told(&pooled, &EVERYWHERE).await.context("a missing pool")?;
    edge.add_pool().await?;
    told(&pooled, &[]).await.context("an empty pool")?;
    edge.set_members(&["own", "peer"]).await?;
    told(&pooled, &["own", "peer"]).await.context("a pool")?;
    // This one changes no view, so the next events are those of the step after it.
    edge.set_members(&["own", "peer", "idle"]).await?;
    edge.set_keys("plain", Some(BY_NODE)).await?;
    told(&["plain"], &["own"]).await.context("an annotation")?;
    edge.set_keys("host", None).await?;
    told(&["host"], &EVERYWHERE).await.context("none")?;
    edge.label_node(Some("")).await?;
    told(&pooled, &["own"]).await.context("an empty label")
}

#[tokio::test]
async fn no_read_gets_past_the_view() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let mut edge = Edge::new(&control_plane.admin()).await?;
    edge.add_service("web", Some(BY_NODE)).await?;
    let builder =
        Informerd::builder(control_plane).args(["--protobuf", "--namespace", &edge.namespace]);
    let _informerd = serve(builder, &mut edge).await?;
    let (client, slices) = (&edge.client, edge.slices("v1"));

    let table = client.with_header("accept", accept::TABLE);
    let rows = table.get(&format!("{slices}?includeObject=Object")).await?;
    assert_eq!(places(&rows.hit()?.json()?["rows"][0]["object"]), ["own"]);
    let projected = table.get(&format!("{slices}?keepFields=endpoints")).await?;
    assert_eq!(places(&projected.hit()?.json()?["items"][0]), ["own"]);
    for accept in [accept::PROTOBUF_OR_JSON, "application/yaml,*/*"] {
        let list = client
            .with_header("accept", accept)
            .get(&slices)
            .await?
            .hit()?;
        assert_eq!(places(&list.json()?["items"][0]), ["own"], "{accept}");
    }
    let strict = client.with_header("cache-control", "no-cache");
    let object = eventually("a proof", || async {
        strict.get(&format!("{slices}/web")).await?.hit()
    });
    assert_eq!(places(&object.await?.json()?), ["own"]);

    for accept in [accept::PROTOBUF, "application/yaml"] {
        client
            .with_header("accept", accept)
            .get(&slices)
            .await?
            .code(406)?;
    }
    for (path, code) in [
        (
            format!("{slices}?resourceVersion=1&resourceVersionMatch=Exact"),
            410,
        ),
        (format!("{slices}?watch=true&resourceVersion=1"), 410),
        (format!("{slices}?unheardOf=1"), 400),
        (format!("{slices}/web/status"), 400),
        (format!("{slices}/x/.."), 400),
        ("/api/v1/endpoints".into(), 400),
    ] {
        client.get(&path).await?.code(code)?;
    }
    let reached = control_plane.audit().by_agent(client.user_agent())?;
    assert!(reached.is_empty(), "{reached:?}");
    Ok(())
}

#[tokio::test]
async fn a_filtered_object_cannot_be_written_back() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let admin = control_plane.admin();
    let mut edge = Edge::new(&admin).await?;
    edge.add_service("web", Some(BY_NODE)).await?;
    edge.add_service("whole", None).await?;
    let _informerd = serve(Informerd::builder(control_plane), &mut edge).await?;
    let patching = edge
        .client
        .with_header("content-type", "application/merge-patch+json");
    let mut views = Vec::new();
    for (collection, field) in [
        (edge.slices("v1"), "endpoints"),
        (edge.endpoints(), "subsets"),
    ] {
        let (web, whole) = (format!("{collection}/web"), format!("{collection}/whole"));
        edge.client.patch(&web, &samples::change()).await?;
        let view = edge.client.read(&web).await?;
        assert_eq!(places(&view), ["own"]);
        let put = edge.client.send(Method::PUT, &web, Some(&view)).await?;
        assert!(put.code(403)?.text().contains("would erase"));
        let patch = json!({field: view[field]});
        patching
            .send(Method::PATCH, &web, Some(&patch))
            .await?
            .code(403)?;

        edge.client
            .replace(&whole, &edge.client.read(&whole).await?)
            .await?;
        views.push((web, view));
    }

    // A client may still hold the view from before the Service was opened to all nodes.
    edge.set_keys("web", None).await?;
    for (web, view) in views {
        assert_eq!(places(&edge.client.read(&web).await?), EVERYWHERE);
        edge.client
            .send(Method::PUT, &web, Some(&view))
            .await?
            .code(403)?;
        assert_eq!(places(&admin.read(&web).await?), EVERYWHERE);
    }
    Ok(())
}

#[tokio::test]
async fn a_table_has_the_cells_that_the_apiserver_prints_for_the_filtered_object() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let admin = control_plane.admin();
    let (mut edge, copies) = (Edge::new(&admin).await?, Edge::new(&admin).await?);
    let (own, far) = (edge.node.clone(), edge.node_at("far"));
    let on = |node: &str, prefix: &str, count: usize| {
        Vec::from_iter((1..=count).map(|n| {
            let ip = format!("{prefix}{n}");
            json!({"ip": ip, "addresses": [ip], "nodeName": node})
        }))
    };
    let mixed = |count| [on(&far, "192.0.2.", 4), on(&own, "198.51.100.", count)].concat();
    let ipv6 = [on(&far, "2001:db8::", 1), on(&own, "2001:db8:1::", 2)].concat();
    let (port, ports) = (
        json!([{"port": 80}]),
        json!([{"name": "a", "port": 80}, {"name": "b", "port": 81}]),
    );
    let cases = [
        ("empty", "addresses", mixed(0), &port),
        ("three", "addresses", mixed(3), &port),
        ("many", "addresses", mixed(5), &port),
        ("ports", "addresses", mixed(2), &ports),
        ("headless", "addresses", mixed(4), &Value::Null),
        ("unready", "notReadyAddresses", mixed(1), &port),
        ("ipv6", "addresses", ipv6, &port),
    ];
    let collections = |edge: &Edge| [edge.endpoints(), edge.slices("v1")];
    for (name, field, addresses, ports) in &cases {
        edge.add_service(name, Some(BY_NODE)).await?;
        let [endpoints, slices] = collections(&edge);
        let subsets = json!({"subsets": [{*field: addresses, "ports": ports}]});
        admin
            .patch(&format!("{endpoints}/{name}"), &subsets)
            .await?;
        admin.delete(&format!("{slices}/{name}")).await?;
        let slice = json!({
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
            "addressType": if *name == "ipv6" { "IPv6" } else { "IPv4" },
            "endpoints": addresses,
            "ports": ports,
        });
        admin.create(&slices, &slice).await?;
    }
    let _informerd = serve(Informerd::builder(control_plane), &mut edge).await?;

    // The Table's own bytes from its columns up to its row's age.
    let printed = |table: Response| {
        let text = table.success()?.text().into_owned();
        let (_, columns) = text.split_once("columnDefinitions").context("no columns")?;
        let (cells, _) = columns.split_once(r#"],"object""#).context("no row")?;
        anyhow::Ok(cells.rsplit_once(',').context("no age")?.0.to_owned())
    };
    let [tables, oracle] = [&edge.client, &admin].map(|it| it.with_header("accept", accept::TABLE));
    for (viewed, copied) in collections(&edge).into_iter().zip(collections(&copies)) {
        for (name, ..) in &cases {
            let path = format!("{viewed}/{name}");
            let mut filtered = edge.client.get(&path).await?.hit()?.json()?;
            filtered["metadata"] = json!({"name": name});
            admin.create(&copied, &filtered).await?;
            let expected = printed(oracle.get(&format!("{copied}/{name}")).await?)?;
            assert_eq!(
                printed(tables.get(&path).await?.hit()?)?,
                expected,
                "{path}"
            );
        }
    }

    let selected = format!("{}?fieldSelector=metadata.name%3Dthree", edge.slices("v1"));
    let mut watch = tables
        .watch(&format!("{selected}&watch=true"))
        .await?
        .hit()?;
    let cell = |table: Value| table["rows"][0]["cells"][3].clone();
    let filtered = cell(watch.event().await?.object);
    assert_eq!(filtered, "198.51.100.1,198.51.100.2,198.51.100.3");
    edge.set_keys("three", None).await?;
    let whole = cell(oracle.read(&selected).await?);
    assert_eq!(cell(watch.event().await?.object), whole);
    assert_eq!(cell(tables.get(&selected).await?.hit()?.json()?), whole);
    Ok(())
}

#[tokio::test]
async fn adapters_find_keys_and_set_the_trigger() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    check_adapter(control_plane, adapter::endpoints).await?;
    check_adapter(control_plane, adapter::endpoint_slices_v1).await
}

async fn check_adapter(
    control_plane: &ControlPlane,
    new: fn(&Factory, kube::Client) -> Box<dyn adapter::Adapter>,
) -> Result<()> {
    let edge = Edge::new(&control_plane.admin()).await?;
    for name in ["host", "pool"] {
        edge.add_endpoints(name, Some(name)).await?;
    }
    let config = crate::kube_config(control_plane).await?;
    let factory = Factory::new(config.clone(), Options::default()).await?;
    let adapter = new(&factory, config.try_into()?);
    factory.start();
    assert!(factory.wait_for_sync().await);

    let [host, pool] = ["host", "pool"].map(|name| Key::new(&edge.namespace, name));
    assert_eq!(adapter.keys_by_service(&host), std::slice::from_ref(&host));
    let services = BTreeMap::from([(host, Mode::Node), (pool.clone(), Mode::Pool)]);
    for (place, found) in [("own", true), ("peer", true), ("nowhere", false)] {
        let keys = adapter.keys_by_node_pool(&services, &[edge.node_at(place)].into());
        assert_eq!(keys, Vec::from_iter(found.then(|| pool.clone())), "{place}");
    }

    let before = jiff::Timestamp::now().as_second();
    adapter.update_trigger(&pool).await?;
    let mut triggers = Vec::new();
    for collection in [edge.endpoints(), edge.slices("v1")] {
        let object = edge.client.read(&format!("{collection}/pool")).await?;
        let trigger = object["metadata"]["annotations"]["openyurt.io/update-trigger"].as_str();
        triggers.extend(trigger.map(str::parse::<i64>).transpose()?);
    }
    let since = before..=jiff::Timestamp::now().as_second();
    assert!(
        matches!(triggers[..], [only] if since.contains(&only)),
        "{triggers:?}"
    );
    Ok(())
}
