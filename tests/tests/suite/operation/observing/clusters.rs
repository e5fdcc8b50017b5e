//! Which cluster the status and the metrics are about.

use super::{metric, page, printed_status, status_when};
use crate::support::{Fixture, array, warm};
use anyhow::{Context, Result};
use informerd_tests::{
    Credentials, InformerdBuilder, TcpFaultProxy, User, fixture::Credential, unique,
};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::timeout;

#[tokio::test]
async fn the_status_names_the_cluster_and_never_waits_for_it() -> Result<()> {
    let fixture = Fixture::new().await?;
    let relay = TcpFaultProxy::start(fixture.control_plane.port()).await?;
    let token = fixture.control_plane.token(User::Alice);
    let kubeconfig = fixture
        .control_plane
        .kubeconfig(Credentials::Token(token.clone()));
    relay.pause();
    let informerd = fixture.informerd().kubeconfig(kubeconfig).via(relay.url());
    let informerd = informerd.spawn().await?;
    let (client, server) = (informerd.client(), relay.url());

    // A request to the silent upstream lasts 70 s.
    let status = timeout(Duration::from_secs(30), client.read("/informerd/status")).await??;
    assert_eq!(
        status["upstream"],
        json!({"server": server, "context": "test", "user": null, "kubeconfigUser": "test"})
    );
    let serves = format!("serves the context test at {server} as");
    printed_status(&fixture, &informerd)
        .await?
        .said(0, &format!("{serves} the kubeconfig's user test."))?;

    relay.mend();
    let status = status_when(&client, |it| it["upstream"]["user"] == "alice").await?;
    assert!(!status.to_string().contains(&token));
    assert_eq!(status["contexts"], json!([]));
    let sentence = format!("{serves} alice.");
    printed_status(&fixture, &informerd)
        .await?
        .said(0, &sentence)?;
    assert!(client.get("/informerd/").await?.text().contains(&sentence));
    Ok(())
}

const ODD_NAME: &str = r#"arn:aws:eks:cluster/"><b>&prod"#;

/// The contexts `test` and [`ODD_NAME`] work, and `expired` has a plugin that fails.
fn three_contexts(fixture: &Fixture) -> Value {
    let control_plane = fixture.control_plane;
    let with = |credentials| control_plane.kubeconfig(credentials).to_json();
    let token = |user| Credentials::Token(control_plane.token(user));
    let plugin = Credentials::Exec {
        command: "false".into(),
        args: Vec::new(),
    };
    let mut file = with(token(User::Admin));
    let (mut contexts, mut users) = (Vec::new(), Vec::new());
    for (name, user, credentials) in [
        ("test", "first", token(User::Admin)),
        (ODD_NAME, "second", token(User::Informerd)),
        ("expired", "third", plugin),
    ] {
        contexts.push(json!({"name": name, "context": {"cluster": "test", "user": user}}));
        users.push(json!({"name": user, "user": with(credentials)["users"][0]["user"]}));
    }
    (file["contexts"], file["users"]) = (contexts.into(), users.into());
    file
}

fn context<'a>(status: &'a Value, name: &str) -> &'a Value {
    let mut contexts = status["contexts"].as_array().into_iter().flatten();
    contexts
        .find(|it| it["context"] == name)
        .unwrap_or(&Value::Null)
}

fn serving(fixture: &Fixture, kubeconfig: &Value) -> Result<InformerdBuilder> {
    let scratch = fixture.control_plane.scratch();
    let file = scratch.write(&unique("kubeconfig"), kubeconfig.to_string())?;
    let builder = fixture.informerd().without_kubeconfig();
    Ok(builder.arg("--kubeconfig").arg(file).arg("--contexts=*"))
}

#[tokio::test]
async fn the_root_reports_on_every_context() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let informerd = serving(&fixture, &three_contexts(&fixture))?.arg("--access-log");
    let informerd = informerd.start().await?;
    let client = informerd.client();
    let status = client.read("/informerd/status").await?;
    assert_eq!(array(&status["contexts"])?.len(), 3);
    assert_eq!(
        context(&status, ODD_NAME),
        &json!({
            "context": ODD_NAME, "server": fixture.control_plane.url(), "user": null,
            "kubeconfigUser": "second", "current": false, "started": false, "ready": false, "notes": [],
        })
    );

    let dom = page(&format!("{}/informerd/", informerd.url())).await?;
    assert!(!dom.contains("<b>&"), "{dom}");
    let mut links = dom
        .split(r#"<a href=""#)
        .filter_map(|it| it.split('"').next());
    let link = links
        .find_map(|it| {
            it.strip_prefix("..")
                .filter(|it| it.starts_with("/clusters/arn"))
        })
        .context("no link")?;
    let link = link.replace("&amp;", "&");
    let dom = page(&format!("{}{link}", informerd.url())).await?;
    let title = r#"<title>informerd: arn:aws:eks:cluster/"&gt;&lt;b&gt;&amp;prod</title>"#;
    assert!(dom.contains(title) && !dom.contains("Contexts"), "{dom}");

    let prefix = link.trim_end_matches("/informerd/");
    warm(&client, &format!("{prefix}{path}")).await?;
    client.get("/clusters/expired/api").await?.code(502)?;
    let status = status_when(&client, |it| context(it, ODD_NAME)["user"] == "informerd").await?;
    assert_eq!(context(&status, ODD_NAME)["ready"], true);
    assert_eq!(context(&status, "expired")["started"], false);
    printed_status(&fixture, &informerd).await?.said(
        0,
        "the kubeconfig's user third   not started; can't use the cluster's credentials",
    )?;
    for (prefix, is_used) in [("", false), (prefix, true)] {
        let status = client.read(&format!("{prefix}/informerd/status")).await?;
        let savings = &status["traffic"]["savings"];
        assert_eq!(savings["requests"]["clients"] != 0, is_used, "{savings}");
    }
    let label = format!("cluster={ODD_NAME:?}");
    informerd.logged(&["access", &label, "configmaps"]).await?;

    let objects = r#"informerd_cache_objects{encoding="json",resource="configmaps""#;
    let all = client.get("/informerd/metrics").await?.success()?;
    let all = all.text();
    for series in [
        format!("{objects},{label}}}"),
        format!("informerd_ready{{{label}}}"),
        r#"informerd_ready{cluster="test"}"#.to_owned(),
    ] {
        assert_eq!(metric(&all, &series)?, 1.0);
    }
    let hits = r#"informerd_client_requests_total{client="other",outcome="hit""#;
    assert_eq!(metric(&all, &format!(r#"{hits},cluster="test"}}"#))?, 0.0);
    for once in ["# TYPE informerd_ready ", "\ninformerd_memory_bytes"] {
        assert_eq!(all.matches(once).count(), 1, "{all}");
    }
    assert!(metric(&all, "informerd_memory_bytes")? > 0.0 && !all.contains("expired"));
    let own = client.get(&format!("{prefix}/informerd/metrics")).await?;
    assert_eq!(metric(&own.text(), &format!("{objects}}}"))?, 1.0);
    Ok(())
}

#[tokio::test]
async fn a_failed_login_at_the_root_leaves_the_other_metrics() -> Result<()> {
    let fixture = Fixture::new().await?;
    let mut kubeconfig = three_contexts(&fixture);
    kubeconfig["current-context"] = "expired".into();
    let informerd = serving(&fixture, &kubeconfig)?.spawn().await?;
    let client = informerd.client();
    let scrape = async || anyhow::Ok(client.get("/informerd/metrics").await?.success()?);
    assert!(metric(&scrape().await?.text(), "informerd_connections")? >= 1.0);

    client.get("/clusters/test/version").await?.success()?;
    let requests = r#"informerd_upstream_requests_total{cluster="test"}"#;
    assert!(metric(&scrape().await?.text(), requests)? > 0.0);
    Ok(())
}

#[tokio::test]
async fn a_caller_of_the_root_learns_no_identity_or_fault_of_another_context() -> Result<()> {
    let fixture = Fixture::new().await?;
    let pair = fixture.control_plane.authority().server()?;
    let scratch = fixture.control_plane.scratch();
    let informerd = serving(&fixture, &three_contexts(&fixture))?
        .args(["--auth=caller", "--tls-cert"])
        .arg(scratch.write(&unique("pem"), pair.cert)?)
        .arg("--tls-key")
        .arg(scratch.write(&unique("pem"), pair.key)?)
        .spawn()
        .await?;
    let token = Credential::Token(fixture.control_plane.token(User::Admin));
    let client = fixture.client(informerd.url(), &token)?;
    client.get("/clusters/expired/api").await?.code(502)?;

    let status = status_when(&client, |it| context(it, "test")["user"] == "admin").await?;
    let other = context(&status, "expired");
    assert_eq!(
        json!([other["kubeconfigUser"], other["notes"], other["started"]]),
        json!([null, [], false])
    );
    Ok(())
}
