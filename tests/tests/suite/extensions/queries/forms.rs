//! Queries in each form of answer, and beside informerd's other additions.

use super::{ask, row_names, sized, url};
use crate::support::{Fixture, accept, array, merged, warm};
use anyhow::{Context, Result};
use informerd_tests::{
    edge::{BY_NODE, Edge},
    eventually, samples, wait_for,
};
use serde_json::json;

const SIZES: &[(&str, &str)] = &[("a", "1Ki"), ("b", "7"), ("c", "1M"), ("d", "7")];
const LARGEST: &[&str] = &["where=data.size>7", "sortBy=-data.size"];

#[tokio::test]
async fn a_query_reads_whole_objects_whatever_the_answer_shows_of_them() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = sized(&fixture, SIZES).await?;
    let flags = ["--protobuf", "--index=configmaps:size=data.size"];
    let served = fixture.serve("configmaps", &flags).await?;
    let asking = |accept: &str| served.proxy.with_header("accept", accept);
    warm(&asking(accept::PROTOBUF), &path).await?;

    for accept in [
        accept::PROTOBUF_OR_JSON,
        &accept::metadata_list(accept::JSON),
    ] {
        let list = ask(&asking(accept), &path, LARGEST).await?;
        assert_eq!(list.names()?, ["c", "a"], "{accept}");
        assert_eq!(list.text().contains("1Ki"), !accept.contains("as="));
    }
    let table = ask(&asking(accept::TABLE), &path, LARGEST).await?;
    assert_eq!(row_names(&table.json()?)?, ["c", "a"]);

    let metadata = served.with_header("accept", &accept::metadata_list(accept::PROTOBUF));
    let one = ask(&metadata.proxy, &path, &["where=data.size=1024"]).await?;
    let direct = url(&path, &["labelSelector=name=a"]);
    assert_eq!(one.body, metadata.hit(&direct).await?.body);

    let projected = ask(
        &served.proxy,
        &url(&path, &["keepFields=data.name"]),
        LARGEST,
    )
    .await?;
    assert_eq!(projected.names()?, ["c", "a"]);
    assert_eq!(projected.json()?["items"][0]["data"], json!({"name": "c"}));

    let indexed = ["fieldSelector=index.size=7", "sortBy=-metadata.name"];
    assert_eq!(
        ask(&served.proxy, &path, &indexed).await?.names()?,
        ["d", "b"]
    );

    let refusal = asking(accept::PROTOBUF)
        .get(&url(&path, LARGEST))
        .await?
        .code(400)?;
    assert!(refusal.text().contains("ask for application/json"));
    Ok(())
}

#[tokio::test]
async fn counts_are_json_or_a_table() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = sized(&fixture, SIZES).await?;
    fixture.config_maps(&["e"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;

    let expected = [(Some("7"), 2), (Some("1Ki"), 1), (Some("1M"), 1), (None, 1)];
    let counts = expected.map(|(value, count)| json!({"value": value, "count": count}));
    let client = served.proxy.with_header("accept", accept::PROTOBUF_OR_JSON);
    for other in ["pretty=false", "pretty=true", "keepFields=data"] {
        let answer = ask(&client, &path, &["countBy=data.size", other]).await?;
        assert_eq!(answer.json()?, json!({"counts": counts}), "{other}");
    }
    let none = ask(&client, &path, &["countBy=data.size", "where=kind=Pod"]).await?;
    assert_eq!(none.json()?, json!({"counts": []}));

    let tables = served.proxy.with_header("accept", accept::TABLE);
    let table = ask(&tables, &path, &["countBy=data.size"]).await?.json()?;
    assert_eq!(
        (&table["kind"], &table["rows"][0]["cells"][1]),
        (&json!("Table"), &json!(2))
    );
    assert_eq!(row_names(&table)?, ["7", "1Ki", "1M", "<none>"]);
    Ok(())
}

#[tokio::test]
async fn long_counts_are_whole() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("configmaps");
    let values = Vec::from_iter((0..8).map(|index| format!("{index}{}", "\"x".repeat(15_000))));
    let object = |value: &String| {
        let data = json!({"data": {"long": value}});
        merged(samples::config_map(&value[..1], json!({})), data)
    };
    fixture.fill(&path, values.iter().map(object)).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let answer = ask(&served.proxy, &path, &["countBy=data.long"])
        .await?
        .json()?;
    let found = Vec::from_iter(array(&answer["counts"])?.iter().map(|it| &it["value"]));
    assert_eq!(json!(found), json!(values));
    Ok(())
}

#[tokio::test]
async fn a_type_without_a_table_has_fields_and_counts_but_no_columns() -> Result<()> {
    let fixture = Fixture::new().await?;
    // informerd doesn't know how the apiserver reads this path, so it can't tell that age.
    let column = json!({"name": "At", "type": "date", "jsonPath": ".spec.times[0:2]"});
    let widgets = fixture
        .custom_widgets(|spec| spec["versions"][0]["additionalPrinterColumns"] = json!([column]))
        .await?;
    let path = widgets.within(&fixture.namespace);
    let object = |name| widgets.object(name, json!({}), json!({"color": "red"}));
    fixture.fill(&path, ["a", "b"].map(object)).await?;
    let served = fixture.serve(&widgets.resource(), &[]).await?;
    let tables = served.proxy.with_header("accept", accept::TABLE);
    tables.get(&path).await?.forwarded("media-type")?;

    assert_eq!(
        ask(&tables, &path, &["sortBy=-metadata.name"])
            .await?
            .names()?,
        ["b", "a"]
    );
    assert_eq!(
        row_names(&ask(&tables, &path, &["countBy=spec.color"]).await?.json()?)?,
        ["red"]
    );
    let refusal = tables
        .get(&url(&path, &["sortBy=column:At"]))
        .await?
        .code(400)?;
    assert!(refusal.text().contains("holds no Table"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn a_query_sees_only_the_nodes_view_of_endpoints() -> Result<()> {
    let fixture = Fixture::new().await?;
    let edge = Edge::new(&fixture.admin).await?;
    edge.add_service("local", Some(BY_NODE)).await?;
    edge.add_service("plain", None).await?;
    edge.add_node().await?;
    let served = fixture
        .start(fixture.informerd().args(edge.flags()))
        .await?;
    let path = edge.slices("v1");

    for far in [
        "where=endpoints[*].hostname=far",
        "where=column:Endpoints~192.0.2.1",
    ] {
        assert_eq!(ask(&served.proxy, &path, &[far]).await?.names()?, ["plain"]);
    }
    let counts = ask(&served.proxy, &path, &["countBy=endpoints[*].hostname"])
        .await?
        .json()?;
    assert_eq!(counts["counts"][0], json!({"value": "own", "count": 2}));
    assert_eq!(counts["counts"][1], json!({"value": "far", "count": 1}));

    // The view changes without a new version of the slices, which must not repeat an object.
    let sorted = "sortBy=endpoints[*].hostname";
    let first = ask(&served.proxy, &path, &[sorted, "limit=1"]).await?;
    assert_eq!(first.names()?, ["plain"]);
    edge.set_keys("local", None).await?;
    eventually("the new view", || async {
        let far = ask(&served.proxy, &path, &["where=endpoints[*].hostname=far"]).await?;
        wait_for!(far.names()? == ["local", "plain"]);
        Ok(())
    })
    .await?;
    let token = format!("continue={}", first.token()?.context("no token")?);
    let rest = served.proxy.get(&url(&path, &[sorted, &token])).await?;
    assert!(rest.status == 410 || rest.names()? == ["local"], "{rest}");
    Ok(())
}
