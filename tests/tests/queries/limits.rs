//! Queries are counted and bounded as lists are.

use crate::support::ask;
use anyhow::{Result, bail};
use futures_util::future::join_all;
use informerd_tests::{
    faults::{MIB, Memory},
    fixture::Fixture,
};
use serde_json::json;

#[tokio::test]
async fn a_query_counts_as_a_hit_or_as_refused() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture.serve("configmaps", &[]).await?;
    for (query, code) in [
        ("search?q=x", 200),
        ("changes", 200),
        ("tree?type=cm&namespace=a&name=absent", 404),
        ("search", 400),
        ("status", 200),
    ] {
        let path = format!("/informerd/{query}");
        served.proxy.get(&path).await?.code(code)?;
    }
    let metrics = served.proxy.get("/informerd/metrics").await?;
    for (outcome, count) in [("hit", 3), ("refused", 1)] {
        let labels = format!(r#"outcome="{outcome}",resource="none",verb="get""#);
        let line = format!("informerd_requests_total{{{labels}}} {count}\n");
        assert!(metrics.text().contains(&line), "{metrics}");
    }
    Ok(())
}

#[tokio::test]
async fn an_array_of_many_numbers_takes_no_memory_for_each() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = fixture.custom_widgets(|_| {}).await?;
    let path = widgets.within(&fixture.namespace);
    let spec = |number: u8| json!({"image": "huge", "v": vec![number; 700_000]});
    let object = widgets.object("w", json!({}), spec(1));
    fixture.admin.create(&path, &object).await?;
    let flags = ["--memory-limit=128MiB", "--allow-writes"];
    let served = fixture.serve(&widgets.resource(), &flags).await?;
    let (object, patch) = (format!("{path}/w"), json!({"spec": spec(2)}));
    served.proxy.patch(&object, &patch).await?;
    let changes = ask(&served.proxy, "changes?name=absent").await?;
    assert_eq!(changes["items"], json!([]));
    served.proxy.get(&object).await?.success()?;

    let before = Memory::of(served.informerd.pid())?.peak;
    for query in ["where=spec.v[*]=2&keepFields=spec.v[*]", "sortBy=spec.v[*]"] {
        let response = served.proxy.get(&format!("{path}?{query}")).await?;
        assert_eq!(response.hit()?.names()?, ["w"], "{query}");
    }
    let counts = served.proxy.read(&format!("{path}?countBy=spec.v")).await?;
    assert_eq!(counts["counts"], json!([{"value": "2", "count": 1}]));
    let found = ask(&served.proxy, "search?q=huge").await?;
    assert_eq!(found["items"][0]["name"], "w");
    let changes = ask(&served.proxy, "changes").await?;
    assert_eq!(changes["items"][0]["diff"][0]["path"], "spec.v");

    let peak = Memory::of(served.informerd.pid())?.peak;
    assert!(peak < before + 32 * MIB, "from {before} to {peak}");
    Ok(())
}

#[tokio::test]
async fn one_callers_queries_hold_up_neither_the_lists_nor_the_watch_of_another() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = fixture.custom_widgets(|_| {}).await?;
    let path = widgets.within(&fixture.namespace);
    let huge = widgets.object("huge", json!({}), json!({"v": vec![1; 300_000]}));
    // Its events are too large to be tested on the serving thread.
    let mine = widgets.object("mine", json!({}), json!({"text": "x".repeat(40_000)}));
    fixture.fill(&path, [huge, mine]).await?;
    let served = fixture.serve(&widgets.resource(), &[]).await?;
    let own = format!("{path}?fieldSelector=metadata.name=mine&where=spec.text~x");
    let watch = served.proxy.watch(&format!("{own}&watch=true")).await?;
    let mut watch = watch.hit()?;
    watch.event().await?;

    let greedy = served.proxy.with_header("user-agent", "greedy");
    let heavy = format!("{path}?{}", ["where=spec.v!=2"; 16].join("&"));
    let load = join_all((0..16).map(|_| greedy.get(&heavy)));
    let object = format!("{path}/mine");
    let modest = async {
        for round in ["a", "b", "c"] {
            fixture.label(&object, "round", round).await?;
            assert_eq!(watch.event().await?.summary(), "MODIFIED mine");
            assert_eq!(served.proxy.get(&own).await?.hit()?.names()?, ["mine"]);
        }
        Ok(())
    };
    tokio::select! {
        biased;
        _ = load => bail!("the other caller had to wait for all of the load"),
        done = modest => done,
    }
}
