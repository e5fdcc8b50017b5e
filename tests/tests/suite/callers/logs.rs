//! Callers in the logs, and the secrets that never appear there.

use crate::support::Fixture;
use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use informerd_tests::{Credentials, User};
use serde_json::{Value, json};

#[tokio::test]
async fn the_access_log_says_who_did_what() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let flags = ["--access-log", "--log-format=json"];
    let served = fixture
        .for_callers(fixture.informerd().args(flags), "configmaps")
        .await?;
    let as_user = |user| served.proxy.with_token(&fixture.control_plane.token(user));
    let (admin, carol) = (as_user(User::Admin), as_user(User::Carol));
    let certified = fixture
        .calling(&served, &fixture.certificate("dave", "system:masters")?)?
        .proxy;

    for (client, method, name, expected) in [
        (
            &admin,
            Method::GET,
            "a",
            json!(["admin", "get", "allowed", 200, "hit"]),
        ),
        (
            &carol,
            Method::GET,
            "b",
            json!(["carol", "get", "denied", 403, "unauthorized"]),
        ),
        (
            &certified,
            Method::DELETE,
            "c",
            json!(["dave", "delete", "allowed", 404, "write"]),
        ),
        (
            &served.proxy,
            Method::GET,
            "d",
            json!(["system:anonymous", "get", "denied", 403, "deferred"]),
        ),
        (
            &admin.with_token("wrong"),
            Method::GET,
            "e",
            json!([null, "get", "unauthenticated", 401, "unauthorized"]),
        ),
    ] {
        client.send(method, &format!("{path}/{name}"), None).await?;
        let line = served
            .informerd
            .logged(&["access", &format!(r#""name":"{name}""#)])
            .await?;
        let line: Value = serde_json::from_str(&line)?;
        assert_eq!(
            json!(["user", "verb", "decision", "code", "cache"].map(|it| &line[it])),
            expected
        );
        assert_eq!(
            [&line["resource"], &line["namespace"]],
            ["configmaps", &*fixture.namespace]
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_access_log_says_what_a_request_took() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let flags = ["--access-log", "--log-format=json"];
    let served = fixture.serve("configmaps", &flags).await?;
    let agent = "one \"agent\"\t\u{9b}";
    let client = served.proxy.with_header("user-agent", agent);
    let line = async |message: &str, verb: &str| {
        let texts = [("message", message), ("verb", verb)].map(|(k, v)| format!("{k:?}:{v:?}"));
        let line = served.informerd.logged(&[&texts[0], &texts[1]]).await?;
        anyhow::Ok(serde_json::from_str::<Value>(&line)?)
    };

    let list = client.get(&path).await?.hit()?;
    let listed = line("access", "list").await?;
    assert_eq!(listed["user_agent"], agent);
    assert_eq!(listed["bytes"], list.body.len());
    assert!(listed["duration_ms"].as_f64() > Some(0.0), "{listed}");

    let watch = client.watch(&format!("{path}?watch=true")).await?.hit()?;
    let started = line("access", "watch").await?;
    assert!(started["bytes"].is_null() && !served.informerd.log().contains(r#""ended""#));
    drop(watch);
    line("ended", "watch").await?;

    let brief = format!("{path}?watch=true&timeoutSeconds=1");
    let events = client
        .with_header("user-agent", "brief")
        .get(&brief)
        .await?
        .hit()?;
    let ended = served.informerd.logged(&[r#""ended""#, "brief"]).await?;
    let ended: Value = serde_json::from_str(&ended)?;
    assert_eq!(ended["bytes"], events.body.len());
    assert!(ended["duration_ms"].as_f64() >= Some(1000.0), "{ended}");
    Ok(())
}

#[tokio::test]
async fn no_token_or_secret_is_logged_at_any_level() -> Result<()> {
    const VALUE: &str = "the-value-of-a-secret";
    let fixture = Fixture::new().await?;
    let tokens =
        [User::Informerd, User::Admin, User::Carol].map(|it| fixture.control_plane.token(it));
    let kubeconfig = fixture
        .control_plane
        .kubeconfig(Credentials::Token(tokens[0].clone()));
    let builder = fixture
        .informerd()
        .kubeconfig(kubeconfig)
        .env("RUST_LOG", "trace");
    let served = fixture
        .for_callers(
            builder.args(["--log-level=trace", "--access-log"]),
            "secrets",
        )
        .await?;

    let (path, wrong) = (fixture.core("secrets"), "a-token-that-is-wrong".to_owned());
    let secret = json!({"metadata": {"name": "s"}, "stringData": {"key": VALUE}});
    for token in [&tokens[1], &tokens[2], &wrong] {
        let client = served.proxy.with_token(token);
        client.send(Method::POST, &path, Some(&secret)).await?;
        client.get(&path).await?;
        client.get(&format!("{path}?access_token={token}")).await?;
    }
    let admin = served.proxy.with_token(&tokens[1]);
    let encoded = BASE64_STANDARD.encode(VALUE);
    assert!(
        admin
            .get(&format!("{path}/s"))
            .await?
            .hit()?
            .text()
            .contains(&encoded)
    );
    served.informerd.terminate().await?;

    let log = served.informerd.log();
    assert!(
        log.contains("request method=POST") && log.contains(r#"user="carol""#),
        "{log}"
    );
    for library_line in ["Using ciphersuite", "frame=Headers"] {
        assert!(log.contains(library_line), "no {library_line:?} in {log}");
    }
    for secret in tokens.iter().chain([&wrong, &encoded, &VALUE.to_owned()]) {
        assert!(!log.contains(secret), "{secret} is in the log");
    }
    Ok(())
}
