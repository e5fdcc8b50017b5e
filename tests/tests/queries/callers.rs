//! In caller mode, a query shows only what its caller may list.

use crate::support::{ask, covered, create_owned, lines, names, skipped};
use anyhow::Result;
use informerd_tests::{
    fixture::{Credential, Fixture},
    samples,
};
use serde_json::json;

#[tokio::test]
async fn a_caller_learns_nothing_of_the_types_and_namespaces_that_it_may_not_list() -> Result<()> {
    let (fixture, neighbour) = (Fixture::new().await?, Fixture::new().await?);
    let namespace = &fixture.namespace;
    let builder = fixture.informerd().arg("--auth-ttl=1s");
    let served = fixture
        .for_callers(builder, "configmaps,pods,secrets")
        .await?;
    let map = |name| samples::config_map(name, json!({}));
    let maps = fixture.core("configmaps");
    let root = create_owned(&fixture, &maps, map("x-root"), &[]).await?;
    create_owned(&fixture, &maps, map("x-child"), &[&root]).await?;
    let pod = samples::pod("x-pod", json!({}));
    let pod = create_owned(&fixture, &fixture.core("pods"), pod, &[&root]).await?;
    create_owned(&fixture, &maps, map("x-of-pod"), &[&pod]).await?;
    let secret = json!({"metadata": {"name": "x-secret"}});
    create_owned(&fixture, &fixture.core("secrets"), secret, &[&root]).await?;
    neighbour.config_maps(&["x-far"]).await?;

    let account = fixture.account().await?;
    let grant = fixture.allow(&account.user, &["list"]).await?;
    fixture
        .grant(&account.user, &["get", "watch"], "pods", None)
        .await?;
    let client = fixture.client(served.informerd.url(), &Credential::Token(account.token))?;
    let client = client.with_header("cache-control", "no-cache");

    let queries = [
        "search?q=x-",
        "changes?since=1h",
        "tree?type=cm&name=x-root",
    ];
    let mut answers = Vec::new();
    for query in queries {
        let answer = ask(&client, &format!("{query}&namespace={namespace}")).await?;
        assert_eq!(covered(&answer), ["configmaps"]);
        assert_eq!(skipped(&answer), ["* not-cached"]);
        answers.push(answer);
        let elsewhere = format!("/informerd/{query}&namespace={}", neighbour.namespace);
        client.get(&elsewhere).await?.code(403)?;
    }
    assert_eq!(names(&answers[0]), ["x-child", "x-of-pod", "x-root"]);
    assert_eq!(names(&answers[1]), ["x-of-pod", "x-child", "x-root"]);
    assert_eq!(
        lines(&answers[2]["items"][0]["children"], &["name"]),
        ["x-child"]
    );

    // Of these types the first is cached and the second is not, which must not show.
    let search = format!("search?q=x-&namespace={namespace}");
    let answer = ask(&client, &format!("{search}&types=pods,svc,cm")).await?;
    assert_eq!(skipped(&answer), ["pods forbidden", "services forbidden"]);
    for query in [
        "search?q=x-".to_owned(),
        "changes?types=cm".to_owned(),
        format!("{search}&types=secrets"),
        format!("tree?type=pods&namespace={namespace}&name=x-pod"),
        format!("tree?type=pods&namespace={namespace}&name=absent"),
    ] {
        client
            .get(&format!("/informerd/{query}"))
            .await?
            .code(403)?;
    }

    grant.revoke(&fixture.admin).await?;
    let refused = || async { client.get(&format!("/informerd/{search}")).await?.code(403) };
    informerd_tests::eventually("the right to end", refused)
        .await
        .map(drop)
}

#[tokio::test]
async fn strangers_are_refused_alike_whatever_they_ask_for() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture
        .for_callers(fixture.informerd(), "cm,pods,svc")
        .await?;
    let anonymous = fixture.client(served.informerd.url(), &Credential::None)?;

    let mut bodies = Vec::new();
    for query in [
        "search?q=x",
        "search?q=x&types=pods",
        "search?q=x&types=nodes",
        "search?q=x&types=pdos",
        "tree?type=pods&name=x",
        "changes",
    ] {
        let path = format!("/informerd/{query}");
        bodies.push(anonymous.get(&path).await?.code(403)?.body);
        anonymous
            .with_token("made-up")
            .get(&path)
            .await?
            .code(401)?;
    }
    bodies.dedup();
    assert_eq!(bodies.len(), 1, "{bodies:?}");
    Ok(())
}

#[tokio::test]
async fn a_query_takes_at_most_two_reviews_for_each_type_and_remembers_them() -> Result<()> {
    let fixture = Fixture::new().await?;
    let builder = fixture.informerd().arg("--auth-ttl=10m");
    let served = fixture.for_callers(builder, "cm,pods,svc").await?;
    let account = fixture.account().await?;
    fixture.allow(&account.user, &["list"]).await?;
    let client = fixture.client(served.informerd.url(), &Credential::Token(account.token))?;

    let audit = fixture.control_plane.audit().since_now();
    for query in ["search?q=x", "changes?types=cm,cm,configmaps,pods"] {
        ask(&client, &format!("{query}&namespace={}", fixture.namespace)).await?;
    }
    let requests = audit.by_user(&account.user)?;
    assert_eq!(requests.len(), 6, "{requests:?}");
    assert!(
        requests
            .iter()
            .all(|it| it.uri.ends_with("selfsubjectaccessreviews"))
    );
    Ok(())
}

#[tokio::test]
async fn an_impersonated_user_has_its_own_rights() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture.for_callers(fixture.informerd(), "cm,pods").await?;
    let (reader, other) = (fixture.account().await?, fixture.account().await?);
    fixture.allow(&reader.user, &["list"]).await?;
    let search = format!("search?q=x&namespace={}", fixture.namespace);
    let url = served.informerd.url();

    let admin = fixture.client(url, &fixture.certificate("root", "system:masters")?)?;
    assert_eq!(
        covered(&ask(&admin, &search).await?),
        ["configmaps", "pods"]
    );
    let as_reader = admin.with_header("impersonate-user", &reader.user);
    assert_eq!(covered(&ask(&as_reader, &search).await?), ["configmaps"]);

    let other = fixture.client(url, &Credential::Token(other.token))?;
    let as_reader = other.with_header("impersonate-user", &reader.user);
    as_reader
        .get(&format!("/informerd/{search}"))
        .await?
        .code(403)?;
    Ok(())
}
