//! The requests that reach the apiserver, and why.

use crate::support::Fixture;
use anyhow::Result;
use informerd_tests::{samples, wait_for};

#[tokio::test]
async fn hits_cost_the_apiserver_nothing() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    // By user, so that a read passed on under another User-Agent would show too.
    let upstream = || -> Result<Vec<_>> {
        let mut requests = fixture
            .control_plane
            .audit()
            .by_user(served.informerd.user())?;
        requests.retain(|request| request.uri.contains("configmaps"));
        Ok(requests)
    };
    // After a list in pages, a short watch for the first bookmark comes before the long one.
    let is_paged = fixture.control_plane.minor() < 34;
    let before = informerd_tests::eventually("the long watch", || async {
        let requests = upstream()?;
        let is_long = |it: &informerd_tests::AuditEvent| {
            it.verb == "watch"
                && !it.uri.contains("informerd-probe")
                && !it.uri.ends_with("timeoutSeconds=3")
        };
        wait_for!(requests.iter().any(is_long), "{requests:?}");
        Ok(requests)
    })
    .await?;
    let watches = before.iter().filter(|request| request.verb == "watch");
    // The one that is not the cache's tries a streaming list out, and ends at once.
    let is_trial = watches.map(|request| request.uri.contains("informerd-probe"));
    let expected: &[_] = if is_paged {
        &[true, false, false]
    } else {
        &[true, false]
    };
    assert_eq!(Vec::from_iter(is_trial), expected, "{before:#?}");
    for request in &before {
        assert!(request.user_agent.starts_with("informerd/"), "{request:?}");
    }

    let mut watches = Vec::new();
    for _ in 0..20 {
        for suffix in ["", "/a", "/absent", "?limit=1", "?labelSelector=name"] {
            served.proxy.get(&format!("{path}{suffix}")).await?.hit()?;
        }
        watches.push(
            served
                .proxy
                .watch(&format!("{path}?{}", served.state_query()))
                .await?
                .hit()?,
        );
    }
    fixture.admin.delete(&format!("{path}/a")).await?;
    for watch in &mut watches {
        let events = ["ADDED a", "ADDED b", "BOOKMARK", "DELETED a"].into_iter();
        for expected in events.filter(|it| *it != "BOOKMARK" || served.streams()) {
            assert_eq!(watch.event().await?.summary(), expected);
        }
    }
    let after = upstream()?;
    assert_eq!(after.len(), before.len(), "{after:#?}");
    Ok(())
}

#[tokio::test]
async fn each_bypass_names_its_reason() -> Result<()> {
    let fixture = Fixture::new().await?;
    let config_maps = fixture.config_maps(&["a"]).await?;
    let deployments = fixture.path("/apis/apps/v1", "deployments");
    fixture
        .fill(&deployments, [samples::deployment("a")])
        .await?;
    let served = fixture.serve("deployments", &[]).await?;

    let cases = [
        (config_maps, "not-cached"),
        (format!("{deployments}/a/status"), "subresource"),
        (format!("{deployments}/a/scale"), "subresource"),
        (
            format!("{deployments}?shardSelector=x"),
            "unknown-parameter",
        ),
        ("/readyz".to_owned(), "non-resource"),
        ("/livez/ping".to_owned(), "non-resource"),
    ];
    for (path, reason) in cases {
        let answer = served.forwarded(&path, reason).await?.success()?;
        assert!(answer.header("audit-id").is_some(), "{answer}");
    }
    let yaml = served.with_header("accept", "application/yaml");
    yaml.forwarded(&format!("{deployments}/a"), "media-type")
        .await?
        .success()?;

    let metrics = served
        .proxy
        .get("/metrics")
        .await?
        .forwarded("non-resource")?;
    assert!(metrics.text().contains("apiserver_request_total"));
    Ok(())
}

#[tokio::test]
async fn a_forwarded_watch_is_streamed() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&[]).await?;
    let served = fixture.serve("nodes", &[]).await?;

    let mut watch = served.proxy.watch(&format!("{path}?watch=true")).await?;
    assert_eq!(watch.head.forward_reason(), Some("not-cached"));
    for name in ["a", "b"] {
        fixture.config_maps(&[name]).await?;
        assert_eq!(watch.event().await?.summary(), format!("ADDED {name}"));
    }
    Ok(())
}

#[tokio::test]
async fn many_headers_pass_in_both_directions() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture.serve("configmaps", &["--allow-writes"]).await?;
    let client = (0..300).fold(served.proxy.clone(), |client, n| {
        client.with_header(&format!("x-{n}"), "1")
    });
    let mut object = serde_json::json!({"metadata": {"name": "a"}});
    (0..99).for_each(|n| object[format!("unknown{n}")] = 1.into());
    let created = client
        .send(
            http::Method::POST,
            &fixture.core("configmaps"),
            Some(&object),
        )
        .await?;
    assert_eq!(
        created.code(201)?.headers.get_all("warning").iter().count(),
        99
    );
    Ok(())
}

#[tokio::test]
async fn an_unknown_accept_parameter_is_left_to_the_apiserver() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let asking = |parameter| served.with_header("accept", &format!("application/json;{parameter}"));
    asking("drop=spec").forwarded(&path, "media-type").await?;
    asking("charset=utf-8").hit(&path).await.map(drop)
}
