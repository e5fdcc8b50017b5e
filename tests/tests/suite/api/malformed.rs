//! Requests that the apiserver refuses get its own error.

use crate::support::{Fixture, queries, token};
use anyhow::Result;
use http::Method;

#[tokio::test]
async fn bad_options() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a"]).await?;
    let served = fixture.serve_both(&[]).await?;
    let matched_page = format!(
        "continue={}&resourceVersionMatch=Exact&resourceVersion=5",
        token(5, "/a")
    );
    let watched_page = format!("continue={}&watch=true", token(5, "/a"));
    let versionless_page = format!("continue={}", token(0, "/a"));

    let bad_version = if fixture.control_plane.minor() >= 34 {
        400
    } else {
        500
    };
    let cases = [
        ("limit=x", 400),
        ("limit=", 400),
        ("limit=1.5", 400),
        ("limit=9223372036854775808", 400),
        ("timeoutSeconds=x", 400),
        ("resourceVersion=x", bad_version),
        ("resourceVersion=-1", bad_version),
        ("resourceVersion=%2B1", bad_version),
        ("resourceVersion=18446744073709551616", bad_version),
        ("continue=x", 400),
        ("continue=e30", 400),
        (&versionless_page, 400),
        ("resourceVersionMatch=NotOlderThan", 422),
        ("resourceVersionMatch=Exact", 422),
        ("resourceVersionMatch=Exact&resourceVersion=0", 422),
        ("resourceVersionMatch=exact&resourceVersion=5", 422),
        (&matched_page, 422),
        ("sendInitialEvents=true", 422),
        ("sendInitialEvents=false", 422),
        ("watch=true&labelSelector=%3D", 400),
        ("watch=true&timeoutSeconds=", 400),
        ("watch=true&resourceVersion=x", 500),
        ("watch=true&sendInitialEvents=true", 422),
        (
            "watch=true&resourceVersionMatch=NotOlderThan&resourceVersion=5",
            422,
        ),
        (
            "watch=true&sendInitialEvents=true&resourceVersionMatch=Exact&resourceVersion=5",
            422,
        ),
        (&watched_page, 422),
    ];
    for path in collections {
        // Without streaming lists, the apiserver ignores the token of a watch.
        for (query, code) in cases
            .into_iter()
            .filter(|it| served.streams() || it.0 != watched_page)
        {
            served
                .forwarded(&format!("{path}?{query}"), "malformed")
                .await?
                .code(code)?;
        }
        served
            .forwarded(&format!("{path}/a?resourceVersion=x"), "malformed")
            .await?
            .code(500)?;
        for path in queries(
            &format!("{path}/a"),
            &["export=1", "timeout=5", "timeout=x"],
        ) {
            served.same(&path).await?.code(400)?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn bad_paths() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;

    let cases = [
        (format!("{path}/a%25b"), 400),
        (format!("{path}/.."), 400),
        (format!("{path}/%2E"), 400),
        (format!("{path}/a/status"), 404),
        (fixture.core("nothings"), 404),
        ("/apis/nothing.example.test/v1/nothings".to_owned(), 404),
        ("/apis/apps/v9/deployments".to_owned(), 404),
        ("/nothing".to_owned(), 404),
    ];
    for (path, code) in cases {
        served.same(&path).await?.code(code)?;
    }
    for namespace in ["..", "a%25b"] {
        served
            .same(&path.replace(&fixture.namespace, namespace))
            .await?;
        served
            .same(&format!(
                "{}/a",
                path.replace(&fixture.namespace, namespace)
            ))
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn head_is_refused_for_built_ins_only() -> Result<()> {
    let fixture = Fixture::new().await?;
    let [config_maps, widgets] = fixture.both(&["a"]).await?;
    let served = fixture.serve_both(&[]).await?;

    for (path, code) in [(config_maps, 405), (widgets, 200)] {
        for client in [&served.direct, &served.proxy] {
            client
                .send(Method::HEAD, &format!("{path}/a"), None)
                .await?
                .code(code)?;
        }
    }
    Ok(())
}
