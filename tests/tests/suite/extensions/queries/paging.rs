//! The pages of a query come from one snapshot, and its tokens serve nothing else.

use super::{ask, size, sized, url};
use crate::support::{Fixture, array};
use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use informerd_tests::{Response, samples, version};
use serde_json::{Value, json};

const SIZES: &[(&str, &str)] = &[
    ("a", "30"),
    ("b", "4"),
    ("c", "200"),
    ("d", "4"),
    ("e", "1"),
];

fn next(page: &Response) -> Result<String> {
    Ok(format!("continue={}", page.token()?.context("no token")?))
}

#[tokio::test]
async fn later_pages_ignore_later_writes() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = sized(&fixture, SIZES).await?;
    let served = fixture.serve("configmaps", &["--allow-writes"]).await?;
    let client = &served.proxy;
    let [sorted, filtered, counted] = [
        "sortBy=-data.size",
        "where=data.size>1",
        "countBy=data.size",
    ];
    let top = ask(client, &path, &[sorted, "limit=2", "resourceVersion=0"]).await?;
    let matches = ask(client, &path, &[filtered, "limit=2"]).await?;
    let counts = ask(client, &path, &[counted, "limit=2"]).await?;
    assert_eq!([top.names()?, matches.names()?], [["c", "a"], ["a", "b"]]);
    assert_eq!(top.json()?["metadata"]["remainingItemCount"], 3);

    client.patch(&format!("{path}/e"), &size("999")).await?;
    client.delete(&format!("{path}/c")).await?;
    assert_eq!(
        ask(client, &path, &[sorted]).await?.names()?,
        ["e", "a", "b", "d"]
    );

    let rest = ask(client, &path, &[sorted, &next(&top)?]).await?;
    assert_eq!(rest.names()?, ["b", "d", "e"]);
    assert_eq!(version(&rest.json()?), version(&top.json()?));
    let rest = ask(client, &path, &[filtered, "limit=2", &next(&matches)?]).await?;
    assert_eq!((rest.names()?.concat(), rest.token()?), ("cd".into(), None));
    let rest = ask(client, &path, &[counted, &next(&counts)?])
        .await?
        .json()?;
    let values = Vec::from_iter(array(&rest["counts"])?.iter().map(|it| &it["value"]));
    assert_eq!(values, ["30", "200"]);

    // Another instance has never held that snapshot.
    let other = fixture.serve("configmaps", &[]).await?;
    other
        .proxy
        .get(&url(&path, &[sorted, &next(&top)?]))
        .await?
        .code(410)?;
    Ok(())
}

#[tokio::test]
async fn a_token_serves_only_its_own_query() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = sized(&fixture, SIZES).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let own = "sortBy=data.size";
    let token = next(&ask(&served.proxy, &path, &[own, "limit=1"]).await?)?;
    let plain = next(&ask(&served.proxy, &path, &["limit=1"]).await?)?;
    for url in [
        url(&path, &["sortBy=-data.size", &token]),
        url(&path, &["countBy=data.size", &token]),
        url(&path, &[own, "where=data.size>1", &token]),
        url(&path, &[own, "labelSelector=name", &token]),
        url(&path, &[own, "resourceVersion=1", &token]),
        url("/api/v1/configmaps", &[own, &token]),
        url(&path, &[own, &plain]),
        url(&path, &[own, "continue=x"]),
        url(&path, &[&token]),
    ] {
        let refusal = served.proxy.get(&url).await?.code(400)?;
        assert!(refusal.text().contains("continue"), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn an_edited_token_stays_within_its_namespace() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = sized(&fixture, SIZES).await?;
    let later = samples::namespace(&fixture.admin).await?;
    let hidden = samples::config_map("hidden", json!({}));
    fixture
        .admin
        .create(&format!("/api/v1/namespaces/{later}/configmaps"), &hidden)
        .await?;
    let served = fixture.serve("configmaps", &[]).await?;
    for query in ["where=kind=ConfigMap", "sortBy=metadata.name"] {
        let token = ask(&served.proxy, &path, &[query, "limit=1"])
            .await?
            .token()?;
        let token = BASE64_URL_SAFE_NO_PAD.decode(token.context("no token")?)?;
        let mut token: Value = serde_json::from_slice(&token)?;
        for (from, skip, expected) in [("", 0, "abcde"), (&*format!("{later}/"), u64::MAX, "")] {
            token["position"] = json!({"from": from, "skip": skip, "second": i64::MIN, "sequence": token["position"]["sequence"]});
            let edited = format!(
                "continue={}",
                BASE64_URL_SAFE_NO_PAD.encode(token.to_string())
            );
            let page = ask(&served.proxy, &path, &[query, "limit=9", &edited]).await?;
            assert_eq!(page.names()?.concat(), expected);
        }
    }
    Ok(())
}
