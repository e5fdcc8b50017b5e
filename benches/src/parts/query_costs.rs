//! The CPU of repeated queries, of search, tree and changes, and of watchers with `where`.

use super::watches::{self, Watchers};
use crate::{
    fixture::{ALL_PODS, Fixture},
    load::{self, Meter},
    pod::PER_NAMESPACE,
    report::{Figure, Report, number},
    server::Server,
    writer,
};
use anyhow::{Result, ensure};
use informerd_tests::{array, query, samples};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::sleep;

const RUNS: usize = 7;
const WRITES_BETWEEN_RUNS: usize = 10;
const WATCHERS: usize = 1000;
/// The name of the ConfigMap that owns the pods of the first namespace.
const OWNER: &str = "owner";

/// No two have the same path, so the first run of each finds nothing remembered.
const REPEATED: [&str; 8] = [
    "where=status.phase!=Running",
    "where=spec.containers[*].image~proxy:1.30",
    "where=status.startTime>now+20m",
    "where=column:Status!=Running",
    "sortBy=-status.containerStatuses[*].restartCount",
    "sortBy=-column:Restarts",
    "sortBy=-column:Age",
    "countBy=spec.nodeName",
];

pub(super) async fn measure(report: &mut Report) -> Result<()> {
    let fixture = Fixture::start().await?;
    let apiserver = fixture.apiserver();
    let direct = cpu(&apiserver, apiserver.drain(ALL_PODS)).await?.1;
    report.add(
        "The apiserver's CPU for the LIST that a query replaces",
        Figure::new(direct, " ms"),
        "10,000 pods",
    );
    let compact = fixture.informerd(&["--resource=pods", "--compact"]).await?;
    repeats(&fixture, &compact.server, ", with --compact", report).await?;
    drop(compact);
    let instance = fixture
        .informerd(&["--resource=pods", "--resource=configmaps"])
        .await?;
    repeats(&fixture, &instance.server, "", report).await?;
    across_types(&fixture, &instance.server, direct, report).await?;
    bystanders(&fixture, &instance.server, report).await
}

/// Also returns the milliseconds of CPU that `server` has used meanwhile.
async fn cpu<T>(server: &Server, work: impl Future<Output = Result<T>>) -> Result<(T, f64)> {
    let meter = Meter::start(server)?;
    Ok((work.await?, meter.used(0.0)? * 1e3))
}

/// The items or counts of an answer, and its CPU.
async fn ask(server: &Server, path: &str) -> Result<(Vec<Value>, f64)> {
    let (body, used) = cpu(server, server.fetch(path)).await?;
    let answer: Value = serde_json::from_slice(&body)?;
    let items = array(answer.get("counts").unwrap_or(&answer["items"]))?;
    // A write changes nothing that is asked about, but it does change a pod.
    let stable = |item: &Value| item.pointer("/metadata/uid").unwrap_or(item).clone();
    Ok((items.iter().map(stable).collect(), used))
}

async fn repeats(
    fixture: &Fixture,
    server: &Server,
    form: &str,
    report: &mut Report,
) -> Result<()> {
    // The connection and the caller's reviews are no part of a first query.
    server.warm(&format!("{ALL_PODS}?limit=1")).await?;
    let admin = fixture.control_plane().admin();
    let lists = REPEATED.map(|text| {
        let (name, value) = text.split_once('=').expect("each has a value");
        (
            text,
            query::with(&format!("{ALL_PODS}?limit=10"), name, value),
        )
    });
    let search = (
        "search",
        "/informerd/search?types=pods&q=checkout-0003".to_owned(),
    );
    for (name, path) in lists.into_iter().chain([search]) {
        let ((expected, first), mut later) = (ask(server, &path).await?, Vec::new());
        for _ in 0..RUNS {
            for pod in fastrand::choose_multiple(&fixture.pods, WRITES_BETWEEN_RUNS) {
                writer::touch(&admin, pod).await?;
            }
            let (answer, used) = ask(server, &path).await?;
            ensure!(
                answer == expected,
                "{name} has another answer than at first"
            );
            later.push(used);
        }
        let later = load::quantile(later, 0.5);
        report.add(
            format!("`{name}` again after writes{form}: less CPU than at first"),
            Figure::ratio(first, later).at_least(5.0),
            format!("{} ms, and at first {} ms", number(later), number(first)),
        );
    }
    Ok(())
}

async fn across_types(
    fixture: &Fixture,
    server: &Server,
    direct: f64,
    report: &mut Report,
) -> Result<()> {
    let (admin, pods) = (
        fixture.control_plane().admin(),
        &fixture.pods[..PER_NAMESPACE],
    );
    let namespace = &pods[0].namespace;
    let collection = format!("/api/v1/namespaces/{namespace}/configmaps");
    let owner = admin
        .create(&collection, &samples::config_map(OWNER, json!({})))
        .await?;
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": OWNER, "uid": owner["metadata"]["uid"]});
    for pod in pods {
        let patch = json!({"metadata": {"ownerReferences": [reference]}});
        admin.patch(&pod.path(), &patch).await?;
    }
    let current = server.with_header("cache-control", "no-cache");
    current.warm(&format!("{ALL_PODS}?limit=1")).await?;

    let tree = format!("tree?type=configmaps&namespace={namespace}&name={OWNER}");
    for (name, route, expected) in [
        ("A search that finds nothing", "search?q=absent", 0),
        (
            "A search that finds 200 images",
            "search?q=proxy:1&limit=200",
            200,
        ),
        ("A tree of 200 pods", &tree, PER_NAMESPACE),
        ("The last 200 changes", "changes?limit=200", 200),
    ] {
        let mut costs = Vec::new();
        for _ in 0..RUNS {
            let (items, used) = ask(server, &format!("/informerd/{route}")).await?;
            let children = items.first().and_then(|it| it["children"].as_array());
            let found = children.unwrap_or(&items).len();
            ensure!(found == expected, "{route} has found {found}");
            costs.push(used);
        }
        let cost = load::quantile(costs, 0.5);
        report.add(
            format!("{name}: less CPU than the apiserver's LIST"),
            Figure::ratio(direct, cost),
            format!("{} ms", number(cost)),
        );
    }
    Ok(())
}

/// The whole cost of an event that has one watcher, among many that it doesn't concern.
async fn bystanders(fixture: &Fixture, server: &Server, report: &mut Report) -> Result<()> {
    let cost = async |prefix: &str| {
        let mut queries = Vec::from_iter((0..WATCHERS).map(|it| format!("{prefix}{it}")));
        queries.push(String::new());
        let mut watchers = Watchers::open(server, watches::now(fixture).await?, &queries).await?;
        // Each new connection has a timer for its first ten seconds, which is no cost of an event.
        sleep(Duration::from_secs(11)).await;
        let ((), used) = cpu(server, watches::write_for_a_while(fixture, &fixture.pods)).await?;
        anyhow::Ok(used * 1e3 / watchers.take()?.len() as f64)
    };
    let selector = cost("fieldSelector=spec.nodeName%3Didle-").await?;
    for (condition, prefix, bound) in [
        (
            "spec.nodeName=...",
            "where=spec.nodeName%3Didle-",
            Some(1.5),
        ),
        ("column:Restarts>...", "where=column:Restarts%3E100", None),
    ] {
        let cost = cost(prefix).await?;
        report.add(
            format!(
                "An event among 1,000 watchers with `where={condition}`, against `fieldSelector`"
            ),
            Figure::ratio(cost, selector).at_most(bound),
            format!("{} µs, against {} µs", number(cost), number(selector)),
        );
    }
    Ok(())
}
