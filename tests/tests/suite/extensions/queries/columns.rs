//! Paths that name a column of the type's Table.

use super::{ask, row_names, url};
use crate::support::{Fixture, accept, array, merged};
use anyhow::Result;
use informerd_tests::{eventually, samples, wait_for};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

fn ago(minutes: i64) -> String {
    format!(
        "{:.0}",
        Timestamp::now() - SignedDuration::from_mins(minutes)
    )
}

fn restarted(count: usize) -> Value {
    let last = (count > 0).then(|| json!({"terminated": {"exitCode": 1, "finishedAt": ago(20)}}));
    json!({"status": {"containerStatuses": [{
        "name": "main", "image": "example.test/main:1", "imageID": "", "ready": false,
        "restartCount": count, "lastState": last, "state": {"running": {}},
    }]}})
}

#[tokio::test]
async fn restarts_are_their_count_and_a_missing_cell_comes_last() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("pods");
    let pods = [
        ("a", 9, Some("n2")),
        ("b", 10, Some("n1")),
        ("c", 0, None),
        ("d", 9, Some("n2")),
    ];
    let pods = pods.map(|(name, restarts, node)| {
        let pod = merged(samples::pod(name, json!({})), restarted(restarts));
        merged(pod, json!({"spec": {"nodeName": node}}))
    });
    fixture.fill(&path, pods).await?;
    let served = fixture.serve("pods", &[]).await?;
    let tables = served.with_header("accept", accept::TABLE);
    let direct = tables.direct.read(&path).await?;
    assert_eq!(direct["rows"][1]["cells"][3], "10 (20m ago)");

    for (parameter, expected) in [
        ("sortBy=-column:Restarts", &["b", "a", "d", "c"][..]),
        ("sortBy=column:RESTARTS", &["c", "a", "d", "b"]),
        ("sortBy=column:Node", &["b", "a", "d", "c"]),
        ("sortBy=-column:Node", &["a", "d", "b", "c"]),
        ("where=column:Restarts>9", &["b"]),
        ("where=column:Restarts=9", &["a", "d"]),
        ("where=column:Node=<none>", &["c"]),
        ("where=column:Nominated Node!=<none>", &[]),
    ] {
        let list = ask(&served.proxy, &path, &[parameter]).await?;
        assert_eq!(list.names()?, expected, "{parameter}");
        let table = ask(&tables.proxy, &path, &[parameter]).await?.json()?;
        assert_eq!(table["columnDefinitions"], direct["columnDefinitions"]);
        assert!(
            expected.is_empty() || row_names(&table)? == expected,
            "{table}"
        );
    }

    let table = ask(&tables.proxy, &path, &["countBy=column:restarts"])
        .await?
        .json()?;
    assert_eq!(table["columnDefinitions"][0]["name"], "Restarts");
    let cells = Vec::from_iter(array(&table["rows"])?.iter().map(|row| &row["cells"]));
    assert_eq!(json!(cells), json!([["9", 2], ["0", 1], ["10", 1]]));

    let watch = url(&path, &["where=column:Restarts>=10", "watch=true"]);
    let mut watch = tables.proxy.watch(&watch).await?.hit()?;
    assert_eq!(watch.event().await?.summary(), "ADDED b");
    fixture
        .admin
        .patch(&format!("{path}/d/status"), &restarted(11))
        .await?;
    assert_eq!(watch.event().await?.summary(), "ADDED d");
    Ok(())
}

#[tokio::test]
async fn ages_are_spans_of_time() -> Result<()> {
    let fixture = Fixture::new().await?;
    let columns = json!([
        {"name": "Started", "type": "date", "jsonPath": ".spec.started"},
        {"name": "CPU", "type": "string", "jsonPath": ".spec.cpu"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]);
    let edit = |spec: &mut Value| spec["versions"][0]["additionalPrinterColumns"] = columns;
    let widgets = fixture.custom_widgets(edit).await?;
    let path = widgets.within(&fixture.namespace);
    let day = 24 * 60;
    let specs = [
        ("a", Some(10 * day + 60), "2"),
        ("b", Some(30), "30m"),
        ("c", None, "1500m"),
        ("d", Some(10 * day + 120), "1"),
        ("e", Some(4 * 60 + 10), "5m"),
    ];
    let objects = specs.map(|(name, minutes, cpu)| {
        widgets.object(
            name,
            json!({}),
            json!({"started": minutes.map(ago), "cpu": cpu}),
        )
    });
    fixture.fill(&path, objects).await?;
    let served = fixture.serve(&widgets.resource(), &[]).await?;

    for (parameter, expected) in [
        ("sortBy=column:Started", &["b", "e", "a", "d", "c"][..]),
        // Both of the oldest say 10d.
        ("sortBy=-column:Started", &["d", "a", "e", "b", "c"]),
        ("where=column:Started=10d", &["a", "d"]),
        ("where=column:Started>10d1h30m", &["d"]),
        ("where=column:Started<90m", &["b"]),
        ("where=column:CPU<90m", &["b", "e"]),
        ("sortBy=column:CPU", &["e", "b", "d", "c", "a"]),
        ("where=column:Age>1h", &[]),
    ] {
        let list = ask(&served.proxy, &path, &[parameter]).await?;
        assert_eq!(list.names()?, expected, "{parameter}");
    }
    for (parameters, cause) in [
        (&["where=column:Age>1 week"][..], "is no age"),
        (&["where=column:Age>1h", "watch=true"], "as time passes"),
    ] {
        let refusal = served.proxy.get(&url(&path, parameters)).await?.code(400)?;
        assert!(refusal.text().contains(cause), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn a_table_that_has_its_own_order_keeps_it_unless_it_is_sorted() -> Result<()> {
    const PATH: &str = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas";
    let fixture = Fixture::alone().await?;
    let served = fixture.serve("flowschemas", &[]).await?;
    let tables = served.with_header("accept", accept::TABLE);
    let direct = tables.direct.read(PATH).await?;
    let mut expected = row_names(&direct)?;
    assert!(!expected.is_sorted());

    let filtered = ask(&tables.proxy, PATH, &["where=kind=FlowSchema"]).await?;
    assert_eq!(row_names(&filtered.json()?)?, expected);
    expected.sort_unstable();
    let sorted = ask(&tables.proxy, PATH, &["sortBy=column:Name"]).await?;
    assert_eq!(row_names(&sorted.json()?)?, expected);
    Ok(())
}

#[tokio::test]
async fn a_repeated_query_tells_a_later_age_of_an_unchanged_object() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = super::sized(&fixture, &[("a", "1")]).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let age = || async {
        let counts = ask(&served.proxy, &path, &["countBy=column:Age"])
            .await?
            .json()?;
        anyhow::Ok(counts["counts"][0]["value"].clone())
    };
    let first = age().await?;
    eventually("a later age", || async {
        wait_for!(age().await? != first, "it is still {first}");
        Ok(())
    })
    .await
}
