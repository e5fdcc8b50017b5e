//! Malformed queries, and the guards of shared mode.

use crate::support::{ask, names, skipped};
use anyhow::Result;
use http::Method;
use informerd_tests::{eventually, fixture::Fixture, samples::CRDS, text};
use serde_json::{Value, json};

#[tokio::test]
async fn a_malformed_query_is_told_its_mistake_and_goes_no_further() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let long = format!("search?q={}", "x".repeat(513));
    let many = format!("changes?types={}", ["cm"; 65].join(","));
    for (query, expected) in [
        ("search", "q is missing"),
        ("search?q=", "q is missing"),
        ("search?q=x&namespce=a", r#"did you mean "namespace"?"#),
        ("search?q=x&q=y", "q can't be used: it is given twice"),
        ("search?q=x&namespace=100%", "namespace=100%"),
        ("search?q=x&namespace=a/b", r#""a/b" is no namespace"#),
        ("search?q=x&limit=0", "from 1 to 10000"),
        ("search?q=x&limit=99999999999999999999", "from 1 to 10000"),
        ("search?q=x&types=cm,pdos", r#"did you mean "pods"?"#),
        ("search?q=x&types=cm,", "is no resource type"),
        ("search?q=x&types=componentstatuses", "can't be watched"),
        ("search?q=x&types=pods", "pods: there is no cache"),
        (&long, "more than 512 bytes"),
        (&many, "more than 64"),
        ("tree?name=x", "type is missing"),
        ("tree?type=cm&namespace=a", "name is missing"),
        ("tree?type=cm&name=x", "namespace is missing"),
        ("tree?type=*.apps&name=x", "not one type"),
        ("tree?type=cm&name=x&limit=1", r#"no parameter "limit""#),
        ("changes?since=yesterday", "neither a duration"),
        ("changes?since=-5m", "neither a duration"),
        ("changes?since=2025-06-01T08:00:00+02:00", "%2B"),
    ] {
        let response = served.proxy.get(&format!("/informerd/{query}")).await?;
        let status = response.code(400)?.json()?;
        assert!(
            text(&status["message"])?.contains(expected),
            "{query}: {status}"
        );
    }
    for since in [
        "500000000000y",
        "9999-01-01T00:00:00Z",
        "0001-01-01T00:00:00%2B02:00",
    ] {
        ask(&served.proxy, &format!("changes?since={since}")).await?;
    }
    let post = served.proxy.send(Method::POST, "/informerd/changes", None);
    post.await?.code(405)?;
    let audit = fixture.control_plane.audit();
    assert!(audit.by_agent(served.proxy.user_agent())?.is_empty());
    Ok(())
}

#[tokio::test]
async fn secrets_are_seen_only_if_the_operator_has_named_them() -> Result<()> {
    let fixture = Fixture::new().await?;
    let secret = json!({"metadata": {"name": "x-secret"}});
    fixture.fill(&fixture.core("secrets"), [secret]).await?;
    let namespace = &fixture.namespace;
    let search = format!("search?q=x-&namespace={namespace}&types=cm,secrets");

    let guarded = fixture.informerd().arg("--on-demand").start().await?;
    let answer = ask(&guarded.client(), &search).await?;
    assert!(names(&answer).is_empty(), "{answer}");
    assert_eq!(skipped(&answer), ["secrets not-cached"]);
    for query in ["changes?types=secrets", "tree?type=secret&name=x-secret"] {
        let path = format!("/informerd/{query}&namespace={namespace}");
        let response = guarded.client().get(&path).await?.code(400)?;
        assert!(response.text().contains("--resource"), "{response}");
    }
    let requests = fixture.control_plane.audit().by_user(guarded.user())?;
    assert!(
        !requests.iter().any(|it| it.uri.contains("secrets")),
        "{requests:?}"
    );

    let named = fixture.serve("configmaps,secrets", &[]).await?;
    assert_eq!(names(&ask(&named.proxy, &search).await?), ["x-secret"]);
    Ok(())
}

#[tokio::test]
async fn changes_show_which_keys_of_a_secret_changed_and_no_value() -> Result<()> {
    let fixture = Fixture::new().await?;
    let secret = |data: Value| {
        let copy = json!({"kubectl.kubernetes.io/last-applied-configuration": data.to_string(), "copy": data.to_string()});
        json!({"metadata": {"name": "s", "annotations": copy}, "stringData": data})
    };
    let path = fixture.core("secrets");
    fixture
        .fill(&path, [secret(json!({"a": "hunter1", "b": "hunter1"}))])
        .await?;
    let served = fixture.serve("secrets", &["--allow-writes"]).await?;
    let new = secret(json!({"a": "hunter2", "c": "hunter2"}));
    served.proxy.replace(&format!("{path}/s"), &new).await?;

    let changes = format!("changes?types=secrets&namespace={}", fixture.namespace);
    let expected = json!([
        {"path": "data.a", "old": "<hidden>", "new": "<hidden>"},
        {"path": "data.b", "old": "<hidden>"},
        {"path": "data.c", "new": "<hidden>"},
        {"path": "metadata.annotations.copy", "old": "<hidden>", "new": "<hidden>"},
    ]);
    assert_eq!(
        ask(&served.proxy, &changes).await?["items"][0]["diff"],
        expected
    );
    Ok(())
}

#[tokio::test]
async fn a_search_takes_no_key_of_an_embedded_secret_for_an_image() -> Result<()> {
    let (fixture, widgets) = (Fixture::new().await?, Fixture::new_widgets());
    let renamed = |text: String| text.replace("widgets", "federatedsecrets");
    let definition = renamed(widgets.definition("Namespaced").to_string());
    fixture
        .admin
        .create(CRDS, &serde_json::from_str(&definition)?)
        .await?;
    let spec = json!({"template": {"stringData": {"image": "hunter2"}}});
    let (object, path) = (
        widgets.object("hunt", json!({}), spec),
        renamed(widgets.within(&fixture.namespace)),
    );
    eventually("the new type", || fixture.admin.create(&path, &object)).await?;
    let served = fixture.serve(&renamed(widgets.resource()), &[]).await?;

    let found = ask(&served.proxy, "search?q=hunt").await?;
    assert_eq!(
        found["items"][0]["matches"],
        json!([{"field": "name", "value": "hunt"}])
    );
    Ok(())
}

#[tokio::test]
async fn other_sites_and_impersonation_are_refused() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture.serve("configmaps", &[]).await?;
    for (name, value) in [
        ("origin", "https://example.test"),
        ("host", "example.test"),
        ("impersonate-user", "ann"),
    ] {
        for query in ["search?q=x", "tree?type=cm&namespace=a&name=x", "changes"] {
            let client = served.proxy.with_header(name, value);
            client
                .get(&format!("/informerd/{query}"))
                .await?
                .code(403)?;
        }
    }
    Ok(())
}
