//! Dry runs through an instance that takes no writes.

use crate::support::Fixture;
use anyhow::{Result, ensure};
use http::Method;
use informerd_tests::{Client, samples, unique};
use serde_json::{Value, json};

const DRY: &str = "?dryRun=All";

#[tokio::test]
async fn they_reach_the_apiserver_and_change_nothing() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a"]).await?;
    let served = fixture.serve_both(&[]).await?;
    let (client, audit) = (&served.proxy, fixture.control_plane.audit().since_now());

    for path in collections {
        let a = format!("{path}/a");
        let before = fixture.admin.read(&a).await?;
        let new = fixture.either(&path, "b").await?;
        let created = client.create(&format!("{path}{DRY}"), &new).await?;
        assert_eq!(created["metadata"]["name"], "b");
        let patch = json!({"metadata": {"labels": {"dry": "yes"}}});
        let patched = client.patch(&format!("{a}{DRY}"), &patch).await?;
        assert_eq!(patched["metadata"]["labels"]["dry"], "yes");
        client.replace(&format!("{a}{DRY}"), &patched).await?;
        let options = json!({"propagationPolicy": "Background", "dryRun": ["All"]});
        for target in [&a, &path] {
            client.delete(&format!("{target}{DRY}")).await?;
            let deleted = client.send(Method::DELETE, target, Some(&options));
            deleted.await?.success()?;
        }
        assert_eq!(fixture.admin.read(&a).await?, before);
        assert_eq!(fixture.admin.get(&path).await?.names()?, ["a"]);
        assert_eq!(client.read(&a).await?, before);
    }
    // Each would still be a dry run behind a gateway that drops the body of a DELETE.
    let mut deletions = audit.by_agent(client.user_agent())?;
    deletions.retain(|it| it.verb.starts_with("delete"));
    assert_eq!(deletions.len(), 8);
    ensure!(
        deletions.iter().all(|it| it.uri.ends_with(DRY)),
        "{deletions:?}"
    );
    Ok(())
}

async fn refused(client: &Client, method: Method, path: &str, body: &str) -> Result<()> {
    let answer = client
        .open(method.clone(), path, body.to_owned().into())
        .await?;
    let source = answer.headers().get("cache-status");
    ensure!(
        answer.status() == 403 && source.is_some_and(|it| it == "informerd; detail=refused"),
        "{method} {path:.200} {body:.200}: {answer:?}"
    );
    Ok(())
}

#[tokio::test]
async fn nothing_else_passes_for_one() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let client = served.proxy.with_header("user-agent", &unique("refused"));
    let client = client.with_header("content-type", "application/json");
    let (a, audit) = (
        format!("{path}/a"),
        fixture.control_plane.audit().since_now(),
    );

    for query in [
        "",
        "dryRun",
        "dryRun=",
        "dryRun=all",
        "dryrun=All",
        "dryRun=All&dryRun=",
        "dryRun=&dryRun=All",
        "dryRun=All;pretty=1",
        "dryRun=All&pretty=%zz",
        "pretty=dryRun%3DAll",
        "dryRun=All&ignoreStoreReadErrorWithClusterBreakingPotential=true",
        &format!("dryRun=All{}", "&".repeat(10_000)),
    ] {
        for method in [Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
            refused(&client, method, &format!("{a}?{query}"), "").await?;
        }
    }
    for body in [
        " ",
        "{}",
        "null",
        r#"{"dryRun":[]}"#,
        r#"{"dryRun":null}"#,
        r#"{"DryRun":["All"]}"#,
        r#"{"dryRun":["All"],"dryRun":[]}"#,
        r#"{"dryRun":["All"],"dry\u0052un":null}"#,
        r#"{"dryRun":["All"]}{}"#,
        r#"{"preconditions":{"dryRun":["All"]}}"#,
        r#"{"dryRun":["All"],"kind":"GetOptions"}"#,
        r#"{"dryRun":["All"],"ignoreStoreReadErrorWithClusterBreakingPotential":true}"#,
        r#"[["All"],null,null,null,null,null]"#,
        &format!(r#"{{"dryRun":["All"]{}}}"#, " ".repeat(2000)),
    ] {
        refused(&client, Method::DELETE, &format!("{a}{DRY}"), body).await?;
    }
    let options = r#"{"dryRun":["All"]}"#;
    let yaml = client.with_header("content-type", "application/yaml");
    refused(&yaml, Method::DELETE, &a, options).await?;
    refused(&client, Method::PATCH, &a, options).await?;

    for path in [
        fixture.core("pods/absent/exec"),
        fixture.core("pods/absent/eviction"),
        fixture.core("pods/absent/status"),
        fixture.core("pods/absent%2Fexec"),
        fixture.core("pods/absent%3F"),
        fixture.core("pods/absent/../../secrets"),
        fixture.core("serviceaccounts/absent/token"),
        fixture.core("bindings"),
        fixture.core("secrets"),
        fixture.core("secrets/a"),
        fixture.core("secrets;x/a"),
        fixture.core("%73ecrets/a"),
        format!("/api/v1/namespaces/{}/finalize", fixture.namespace),
        "/apis/authentication.k8s.io/v1/tokenreviews".into(),
        "/apis/absent.example.test/v1/things".into(),
        "/debug/flags/v".into(),
    ] {
        for method in [Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
            refused(&client, method, &format!("{path}{DRY}"), "").await?;
        }
    }
    let seen = audit.by_agent(client.user_agent())?;
    ensure!(seen.is_empty(), "{seen:?}");
    Ok(())
}

#[tokio::test]
async fn one_of_a_secret_takes_the_right_to_read_it() -> Result<()> {
    let fixture = Fixture::new().await?;
    let secrets = fixture.core("secrets");
    let secret = json!({"metadata": {"name": "a"}, "stringData": {"password": "x"}});
    fixture.fill(&secrets, [secret]).await?;
    let patch = async |flag| {
        let served = fixture.serve("configmaps", &[flag]).await?;
        let (path, change) = (format!("{secrets}/a{DRY}"), samples::change());
        served.proxy.send(Method::PATCH, &path, Some(&change)).await
    };
    let refusal = patch("--allow-writes-to=secrets").await?.code(403)?;
    ensure!(refusal.text().contains("--allow-secrets"), "{refusal}");
    let shown: Value = patch("--allow-secrets").await?.success()?.json()?;
    assert_eq!(shown["data"]["password"], "eA==");
    Ok(())
}
