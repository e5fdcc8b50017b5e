//! What a change of a node's view costs, and how long it holds up the reads of another type.

use super::stalls::time_gets;
use crate::{
    cluster::until_answered,
    load::{self, Meter},
    report::{Figure, Report, number},
    server::{Kind, Server},
};
use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use informerd_tests::{
    ControlPlane, Informerd, User,
    edge::{BY_POOL, Edge},
    eventually, samples, wait_for,
};
use serde_json::{Value, json};
use std::{ops::Range, time::Duration};
use tokio::time::interval;

const SERVICES: usize = 5000;
const ENDPOINTS_PER_SERVICE: usize = 20;
const NODES: usize = 500;
/// The node's pool has the nodes whose number is a multiple of this.
const POOLS: usize = 10;
const WRITES_PER_SECOND: u32 = 10;
const WRITERS: usize = 8;

pub(super) async fn measure(report: &mut Report) -> Result<()> {
    let control_plane = ControlPlane::builder().without_audit().start().await?;
    let edge = Edge::new(&control_plane.admin()).await?;
    let config_map = fill(&edge).await?;
    let mut informerd = Informerd::builder(&control_plane)
        .for_callers(&control_plane)?
        .args(edge.flags())
        .arg("--resource=configmaps")
        .spawn()
        .await?;
    informerd.prints_log = false;
    until_answered(&informerd.client(), "/informerd/readyz").await?;
    let server = &Server::new(
        Kind::Informerd,
        informerd.url().into(),
        control_plane.authority().pem(),
        &control_plane.token(User::Admin),
        vec![informerd.pid()],
    );
    server.warm(&config_map).await?;
    let in_pool = ENDPOINTS_PER_SERVICE / POOLS;
    comes_to_show(server, &edge, SERVICES - 1, in_pool).await?;

    let opt_out_and_in = async |services: Range<usize>| {
        let last = services.end - 1;
        for (keys, count) in [(None, ENDPOINTS_PER_SERVICE), (Some(BY_POOL), in_pool)] {
            paced(services.clone(), async |it| edge.set_keys(it, keys).await).await?;
            comes_to_show(server, &edge, last, count).await?;
        }
        anyhow::Ok(())
    };
    let times = time_gets(server, vec![config_map.clone()], opt_out_and_in(0..100)).await?;
    report.add(
        "A GET beside 10 opt-ins and opt-outs a second among 5,000 Services, p99",
        Figure::new(load::quantile(times.clone(), 0.99), " ms").at_most(20.0),
        spread(times),
    );

    let meter = Meter::start(server)?;
    opt_out_and_in(100..150).await?;
    let changing = meter.share()?;
    let meter = Meter::start(server)?;
    let touch = async |name: &str| {
        let path = format!("{}/{name}", edge.services());
        edge.client.patch(&path, &samples::change()).await.map(drop)
    };
    paced(150..250, touch).await?;
    report.add(
        "CPU for those changes, of that for as many updates that change no view",
        Figure::ratio(changing, meter.share()?),
        format!("{}% of a core", number(100.0 * changing)),
    );

    // Outside a pool the node sees only its own endpoints, and it has none.
    let leave_pool = async {
        edge.label_node(None).await?;
        comes_to_show(server, &edge, SERVICES - 1, 0).await
    };
    let times = time_gets(server, vec![config_map], leave_pool).await?;
    report.add(
        "A GET while the view of all 5,000 Services changes, p99",
        Figure::new(load::quantile(times.clone(), 0.99), " ms").at_most(20.0),
        spread(times),
    );
    Ok(())
}

fn spread(times: Vec<f64>) -> String {
    let [median, worst] = [0.5, 1.0].map(|share| number(load::quantile(times.clone(), share)));
    let count = times.len();
    format!("Of {count} GETs, the median is {median} ms and the worst {worst} ms")
}

fn service_name(index: usize) -> String {
    format!("service-{index:04}")
}

/// Writes each of these Services, [`WRITES_PER_SECOND`] a second.
async fn paced(services: Range<usize>, write: impl AsyncFn(&str) -> Result<()>) -> Result<()> {
    let mut ticks = interval(Duration::from_secs(1) / WRITES_PER_SECOND);
    for index in services {
        ticks.tick().await;
        write(&service_name(index)).await?;
    }
    Ok(())
}

/// Waits until the node sees `count` endpoints in a Service's slice.
async fn comes_to_show(server: &Server, edge: &Edge, service: usize, count: usize) -> Result<()> {
    let path = format!("{}/{}", edge.slices("v1"), service_name(service));
    eventually("the new view", || async {
        let slice: Value = serde_json::from_slice(&server.fetch(&path).await?)?;
        let shown = slice["endpoints"].as_array().map_or(0, Vec::len);
        wait_for!(shown == count, "it has {shown} endpoints, not {count}");
        Ok(())
    })
    .await
}

/// Creates the node, its pool, the Services and one ConfigMap. Returns the ConfigMap's path.
async fn fill(edge: &Edge) -> Result<String> {
    eprintln!("Creating {SERVICES} Services with their Endpoints and slices");
    let members = Vec::from_iter((0..NODES).step_by(POOLS).map(|node| format!("n{node}")));
    edge.join_pool(&Vec::from_iter(members.iter().map(String::as_str)))
        .await?;
    stream::iter(0..SERVICES)
        .map(|index| create_service(edge, index))
        .buffer_unordered(WRITERS)
        .try_collect::<()>()
        .await?;
    let config_maps = format!("/api/v1/namespaces/{}/configmaps", edge.namespace);
    let config_map = json!({"metadata": {"name": "other"}});
    edge.client.create(&config_maps, &config_map).await?;
    Ok(format!("{config_maps}/other"))
}

async fn create_service(edge: &Edge, index: usize) -> Result<()> {
    let name = service_name(index);
    let addresses = (0..ENDPOINTS_PER_SERVICE).map(|offset| {
        let node = (index * ENDPOINTS_PER_SERVICE + offset) % NODES;
        let ip = format!("10.{}.{}.{}", index / 256, index % 256, offset + 1);
        (ip, edge.node_at(&format!("n{node}")))
    });
    let (addresses, endpoints): (Vec<_>, Vec<_>) = addresses
        .map(|(ip, node)| {
            let endpoint = json!({"addresses": [ip], "nodeName": node});
            (json!({"ip": ip, "nodeName": node}), endpoint)
        })
        .unzip();
    let ports = json!([{"port": 80}]);
    let service = json!({
        "metadata": {"name": name, "annotations": {"openyurt.io/topologyKeys": BY_POOL}},
        "spec": {"clusterIP": "None", "ports": ports},
    });
    let subsets = json!({
        "metadata": {"name": name},
        "subsets": [{"addresses": addresses, "ports": ports}],
    });
    let slice = json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "endpoints": endpoints,
        "ports": ports,
    });
    edge.client.create(&edge.services(), &service).await?;
    edge.client.create(&edge.endpoints(), &subsets).await?;
    edge.client.create(&edge.slices("v1"), &slice).await?;
    Ok(())
}
