//! Every kind of caller makes every kind of read, directly and through informerd.

use super::{Credential, READ};
use crate::support::{Fixture, Served, accept, merged, warm};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use http::Method;
use informerd_tests::{
    Authority, Differential, User, query,
    rbac::{Grant, rule},
    samples, unique,
};
use serde_json::json;

/// A caller, and how many of the [`reads`] the apiserver lets it make.
struct Row {
    name: &'static str,
    both: Differential,
    allowed: usize,
}

const ALL: usize = 21;
const DESCRIPTIONS: usize = 2;
/// In the namespace's ConfigMaps.
const GETS: usize = 3;
const LISTS: usize = 4;
const WATCHES: usize = 4;

fn reads(fixture: &Fixture, served: &Served, node: &str) -> [String; ALL] {
    let path = fixture.core("configmaps");
    let named = |name| query::fields(&path, &format!("metadata.name={name}"));
    let on_node = query::fields("/api/v1/pods", &format!("spec.nodeName={node}"));
    [
        "/api/v1".into(),
        "/version".into(),
        format!("{path}/a"),
        format!("{path}/b"),
        format!("{path}/absent"),
        path.clone(),
        named("a"),
        named("b"),
        format!("{path}?limit=1&labelSelector=name"),
        format!("{path}?watch=true"),
        format!("{}&{}", named("a"), served.state_query()),
        format!("{}/a", fixture.path("/api/v1/watch", "configmaps")),
        query::fields(
            &fixture.path("/api/v1/watch", "configmaps"),
            "metadata.name=a",
        ),
        // A namespace in a selector is no namespace to the authorizer.
        query::fields(
            "/api/v1/configmaps",
            &format!("metadata.namespace={}", fixture.namespace),
        ),
        "/api/v1/namespaces/default/configmaps/absent".into(),
        format!("/api/v1/namespaces/{}", fixture.namespace),
        query::fields(
            "/api/v1/namespaces",
            &format!("metadata.name={}", fixture.namespace),
        ),
        format!("{on_node}&watch=true"),
        on_node,
        query::fields("/api/v1/pods", "spec.nodeName=another"),
        format!("/api/v1/nodes/{node}"),
    ]
}

async fn rows(fixture: &Fixture, served: &Served, node: &str) -> Result<Vec<Row>> {
    let row = |name, credential: Credential, allowed| {
        let both = fixture.calling(served, &credential)?;
        anyhow::Ok(Row {
            name,
            both,
            allowed,
        })
    };
    let with_rule = async |rule| {
        let account = fixture.account().await?;
        Grant::new(
            &fixture.admin,
            &account.user,
            Some(&fixture.namespace),
            rule,
        )
        .await?;
        anyhow::Ok(Credential::Token(account.token))
    };
    let on_maps = |verbs| rule(verbs, &["configmaps"]);
    let only_a = merged(on_maps(READ), json!({"resourceNames": ["a"]}));
    let reader = unique("reader");
    fixture.allow(&reader, READ).await?;
    let (deputy, certified_deputy) = (fixture.account().await?, unique("deputy"));
    for user in [&deputy.user, &certified_deputy] {
        let rule = merged(
            rule(&["impersonate"], &["users"]),
            json!({"resourceNames": [reader]}),
        );
        Grant::new(&fixture.admin, user, None, rule).await?;
    }
    let impersonating = |mut row: Row, user: &str| {
        row.both = row.both.with_header("impersonate-user", user);
        row
    };
    let (deputy, certified_deputy) = (
        Credential::Token(deputy.token),
        fixture.certificate(&certified_deputy, "people")?,
    );
    let token = |user| Credential::Token(fixture.control_plane.token(user));
    let expired = fixture
        .control_plane
        .account_token(&fixture.account().await?.token, -3600)?;
    let in_namespace = DESCRIPTIONS + GETS + LISTS + WATCHES;
    let foreign = Authority::new()?.client("admin", "system:masters")?;
    Ok(vec![
        row("admin", token(User::Admin), ALL)?,
        row("no rights", token(User::Carol), DESCRIPTIONS)?,
        row(
            "one namespace",
            with_rule(on_maps(READ)).await?,
            in_namespace,
        )?,
        row("one name", with_rule(only_a).await?, DESCRIPTIONS + 4)?,
        row(
            "get",
            with_rule(on_maps(&["get"])).await?,
            DESCRIPTIONS + GETS,
        )?,
        row(
            "list",
            with_rule(on_maps(&["list"])).await?,
            DESCRIPTIONS + LISTS,
        )?,
        row(
            "watch",
            with_rule(on_maps(&["watch"])).await?,
            DESCRIPTIONS + WATCHES,
        )?,
        row(
            "its own Namespace",
            with_rule(rule(READ, &["namespaces"])).await?,
            DESCRIPTIONS + 1,
        )?,
        row(
            "node",
            fixture.certificate(&format!("system:node:{node}"), "system:nodes")?,
            // Before 1.32 a node may list the pods of other nodes too.
            DESCRIPTIONS + 3 + usize::from(fixture.control_plane.minor() < 32),
        )?,
        row(
            "certificate",
            fixture.certificate(&reader, "people")?,
            in_namespace,
        )?,
        impersonating(row("impersonator", deputy.clone(), in_namespace)?, &reader),
        impersonating(
            row(
                "certified impersonator",
                certified_deputy.clone(),
                in_namespace,
            )?,
            &reader,
        ),
        impersonating(row("pretender", deputy, 0)?, "admin"),
        impersonating(row("certified pretender", certified_deputy, 0)?, "admin"),
        impersonating(row("anonymous pretender", Credential::None, 0)?, &reader),
        row("anonymous", Credential::None, 1)?,
        row("empty token", Credential::Token(String::new()), 1)?,
        row("wrong token", Credential::Token("wrong".into()), 0)?,
        row("expired token", Credential::Token(expired), 0)?,
        row("foreign certificate", Credential::Certificate(foreign), 0)?,
    ])
}

/// Returns whether the read was allowed, in which case it has to be a hit.
async fn compare(row: &Row, path: &str) -> Result<bool> {
    let both = &row.both;
    let status = both
        .direct
        .open(Method::GET, path, Bytes::new())
        .await?
        .status();
    if matches!(status.as_u16(), 401 | 403) {
        let answer = both.same(path).await?;
        let expected = (row.name != "certified pretender").then_some("not-cached");
        ensure!(answer.forward_reason() == expected, "{answer}");
        return Ok(false);
    }
    if row.name == "empty token" {
        both.same(path).await?;
    } else if path.contains("watch") {
        both.watch(path).await?.next().await?.context("it ended")?;
    } else {
        both.hit(path).await?;
    }
    Ok(true)
}

#[tokio::test]
async fn each_gets_what_the_apiserver_gives_them() -> Result<()> {
    check_all(&[]).await
}

/// Under `--serve-stale`, every caller gets the wide grants that otherwise only a busy one does.
#[tokio::test]
async fn wide_grants_change_no_answer() -> Result<()> {
    check_all(&["--serve-stale=1h"]).await
}

async fn check_all(flags: &[&str]) -> Result<()> {
    // Descriptions are hits only while no other test changes the API.
    let fixture = Fixture::alone().await?;
    fixture.config_maps(&["a", "b"]).await?;
    let node = unique("node");
    fixture
        .fill("/api/v1/nodes", [json!({"metadata": {"name": node}})])
        .await?;
    let pod = merged(
        samples::pod("p", json!({})),
        json!({"spec": {"nodeName": node}}),
    );
    fixture.fill(&fixture.core("pods"), [pod]).await?;
    let served = fixture
        .for_callers(
            fixture.informerd().arg("--consistency=live").args(flags),
            "configmaps,pods,nodes,namespaces",
        )
        .await?;
    let (rows, reads) = (
        rows(&fixture, &served, &node).await?,
        reads(&fixture, &served, &node),
    );
    for path in &reads[..DESCRIPTIONS] {
        warm(&rows[0].both.proxy, path).await?;
    }

    let audit = fixture.control_plane.audit().since_now();
    for row in &rows {
        // A read of these takes two reviews, which earlier reads have to pay for.
        if matches!(row.name, "impersonator" | "anonymous") {
            for _ in 0..3 * ALL {
                row.both.proxy.get("/livez").await?;
            }
        }
        let allowed = try_join_all(reads.iter().map(|path| compare(row, path))).await;
        let allowed = allowed
            .context(row.name)?
            .into_iter()
            .filter(|it| *it)
            .count();
        assert_eq!(allowed, row.allowed, "{}", row.name);
    }
    let tables = rows[2].both.with_header("accept", accept::TABLE);
    tables.hit(&fixture.core("configmaps")).await?.success()?;

    // Whatever bears a client's User-Agent was made by someone else, or for someone else.
    let mut forwarded = audit.mentioning(r#""userAgent":"testbed"#)?;
    forwarded
        .retain(|it| it.stage == "ResponseComplete" && it.user.username == served.informerd.user());
    assert!(forwarded.len() > 10, "{forwarded:#?}");
    forwarded.retain(|it| it.impersonated_user.is_none());
    assert!(forwarded.is_empty(), "{forwarded:#?}");
    Ok(())
}
