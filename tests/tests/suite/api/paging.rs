//! `limit` and `continue`.

use crate::support::{Fixture, etcd, token};
use anyhow::{Context, Result};
use informerd_tests::{Response, query, samples};
use serde_json::json;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

fn contents(pages: &[Response]) -> Result<Vec<String>> {
    pages
        .iter()
        .map(|page| Ok(page.names()?.concat()))
        .collect()
}

fn after(first: &str, page: &Response) -> Result<String> {
    let token = page.token()?.context("the page has no token")?;
    Ok(query::with(first, "continue", &token))
}

#[tokio::test]
async fn pages_have_the_apiservers_tokens_and_counts() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&NAMES).await?;
    let served = fixture.serve_both(&[]).await?;

    for path in collections {
        let pages = served.pages(&path, 2).await?;
        assert_eq!(contents(&pages)?, ["ab", "cd", "e"]);
        assert_eq!(pages[0].json()?["metadata"]["remainingItemCount"], 3);
        assert_eq!(contents(&served.pages(&path, 4).await?)?, ["abcd", "e"]);
        assert_eq!(contents(&served.pages(&path, 5).await?)?, ["abcde"]);

        let rest = served.hit(&after(&path, &pages[0])?).await?;
        assert_eq!(rest.names()?, ["c", "d", "e"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_full_page_has_a_token_if_any_key_follows() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&NAMES).await?;
    let served = fixture.serve_both(&[]).await?;

    for path in collections {
        let cases: [(_, &[&str]); 4] = [
            (query::labels(&path, "name in (a,c)"), &["a", "c", ""]),
            (query::labels(&path, "name=e"), &["e"]),
            (
                query::fields(&path, "metadata.name!=b"),
                &["a", "c", "d", "e"],
            ),
            (query::fields(&path, "metadata.name=b"), &["b"]),
        ];
        for (path, expected) in cases {
            assert_eq!(
                contents(&served.pages(&path, 1).await?)?,
                expected,
                "{path}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_tokens_key_is_relative_to_the_scope() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&NAMES).await?;
    let nodes = NAMES.map(|name| {
        let name = format!("{}-{name}", fixture.namespace);
        json!({"metadata": {"name": name, "labels": {"test": fixture.namespace}}})
    });
    fixture.fill("/api/v1/nodes", nodes).await?;
    for name in NAMES {
        fixture
            .label(&format!("{path}/{name}"), "test", &*fixture.namespace)
            .await?;
    }
    let served = fixture.serve("configmaps,nodes", &[]).await?;

    for path in ["/api/v1/configmaps", "/api/v1/nodes"] {
        let own = query::labels(path, &format!("test={}", fixture.namespace));
        assert_eq!(served.pages(&own, 2).await?.len(), 3, "{path}");
    }

    // The apiserver narrows only the first page to the namespace, and so misreads its own token.
    let namespace = format!("metadata.namespace={}", fixture.namespace);
    let first = query::fields("/api/v1/configmaps?limit=2", &namespace);
    let mut page = served.same(&first).await?;
    for names in ["ab", "ab", "cd"] {
        assert_eq!(page.names()?.concat(), names);
        page = served.same(&after(&first, &page)?).await?;
    }
    assert_eq!(page.names()?, ["e"]);
    Ok(())
}

#[tokio::test]
async fn all_pages_come_from_one_snapshot() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&NAMES).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let first = format!("{path}?limit=2");
    let page = served.hit(&first).await?;

    fixture.admin.delete(&format!("{path}/c")).await?;
    fixture
        .label(&format!("{path}/d"), "changed", "yes")
        .await?;
    fixture
        .fill(&path, [samples::config_map("bb", json!({}))])
        .await?;
    served.settle(&path).await?;

    let page = served.hit(&after(&first, &page)?).await?;
    assert_eq!(page.names()?, ["c", "d"]);
    assert!(!page.text().contains("changed"));
    assert_eq!(served.hit(&after(&first, &page)?).await?.names()?, ["e"]);
    Ok(())
}

#[tokio::test]
async fn a_client_may_change_servers_between_pages() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&NAMES).await?;
    let (one, other) = tokio::try_join!(fixture.serve_both(&[]), fixture.serve_both(&[]))?;

    for path in collections {
        let first = format!("{path}?limit=1");
        let a = one.hit(&first).await?;
        let b = one.direct.get(&after(&first, &a)?).await?;
        let c = one.hit(&after(&first, &b)?).await?;
        let d = other.same(&after(&first, &c)?).await?;
        let e = one.hit(&after(&first, &d)?).await?;
        assert_eq!(contents(&[a, b, c, d, e])?, NAMES);

        // A list that began at the apiserver, in a state that informerd has left behind.
        let a = one.direct.get(&first).await?;
        fixture.admin.delete(&format!("{path}/b")).await?;
        one.settle(&path).await?;
        assert_eq!(one.same(&after(&first, &a)?).await?.names()?, ["b"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_token_may_name_any_key() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&NAMES).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let first = format!("{path}?limit=2");
    let held = informerd_tests::version(&served.hit(&first).await?.json()?);
    let from = |start| query::with(&first, "continue", &token(held as i64, start));

    for (start, names) in [
        ("/b", "cd"),
        ("b", "cd"),
        ("/bb", "cd"),
        ("/0", "ab"),
        ("/z", ""),
    ] {
        assert_eq!(
            served.hit(&from(start)).await?.names()?.concat(),
            names,
            "{start}"
        );
    }
    for start in ["/../default/a", "//b", "/b/./c"] {
        served.same(&from(start)).await?.code(400)?;
    }
    Ok(())
}

#[tokio::test]
async fn an_expired_token_gets_410_and_a_way_on() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("events");
    let event = |name| json!({"metadata": {"name": name}, "involvedObject": {"namespace": fixture.namespace}});
    fixture.fill(&path, NAMES.map(event)).await?;
    etcd::compact(&fixture).await?;
    let served = fixture.serve("events", &[]).await?;

    let expired = query::with(&path, "continue", &token(etcd::COMPACTED, "/b"));
    let gone = served
        .forwarded(&expired, "past-version")
        .await?
        .code(410)?;
    assert_eq!(
        served.same(&after(&path, &gone)?).await?.names()?,
        ["c", "d", "e"]
    );
    Ok(())
}
