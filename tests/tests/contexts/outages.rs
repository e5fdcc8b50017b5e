//! One cluster's trouble is no other's.

use crate::support::{ARN, Clusters, DEV, PROD};
use anyhow::{Result, ensure};
use informerd_tests::{
    Credentials, Kubeconfig, OrWait, User, eventually, free_port, kubectl, wait_for,
};
use serde_json::json;

/// Gives the current context a login that runs `script`.
fn log_in_with(clusters: &mut Clusters, script: String) {
    clusters.contexts[0].kubeconfig.credentials = Credentials::Exec {
        command: "sh".into(),
        args: vec!["-c".into(), script],
    };
}

#[tokio::test]
async fn an_expired_login_fails_only_its_own_context_until_it_is_renewed() -> Result<()> {
    let mut clusters = Clusters::new().await?;
    let login = clusters.dir.join("login");
    let script = format!(
        "cat {} 2>/dev/null || {{ echo 'Run: corp sso login' >&2; exit 1; }}",
        login.display()
    );
    log_in_with(&mut clusters, script);
    let informerd = clusters
        .informerd()?
        .arg("--resource=configmaps")
        .spawn()
        .await?;
    let client = informerd.client();

    for prefix in ["", DEV] {
        let failure = client.get(&format!("{prefix}/api")).await?.code(502)?;
        ensure!(failure.text().contains("Run: corp sso login"), "{failure}");
    }
    assert_eq!(clusters.cached_origin(&client, PROD).await?, "prod");
    let status = client.read("/informerd/status").await?;
    ensure!(
        status["notes"].to_string().contains("corp sso login"),
        "{status}"
    );
    assert_eq!(status["contexts"][1]["started"], true);
    let page = client.get("/informerd/").await?.success()?;
    ensure!(
        page.text().contains(PROD) && page.header("content-security-policy").is_some(),
        "{page}"
    );
    client.get("/informerd/livez").await?.success()?;
    client.get("/informerd/readyz").await?.code(503)?;
    client
        .get(&format!("{PROD}/informerd/readyz"))
        .await?
        .success()?;

    let token = clusters.contexts[0].control_plane.token(User::Admin);
    let credential = json!({"kind": "ExecCredential", "status": {"token": token}});
    clusters.dir.write("login", credential.to_string())?;
    // The current context keeps trying by itself, since it has a type to keep warm.
    informerd.ready().await?;
    assert_eq!(clusters.cached_origin(&client, DEV).await?, "dev");
    Ok(())
}

/// kubectl begins with discovery, and shows no `Status` that discovery gets.
#[tokio::test]
async fn kubectl_says_why_a_context_does_not_answer() -> Result<()> {
    let mut clusters = Clusters::new().await?;
    log_in_with(
        &mut clusters,
        r#"echo 'Run "corp login"' >&2; exit 1"#.into(),
    );
    let link = clusters.link(1).await?;
    let written = clusters.dir.join("written");
    let builder = clusters.informerd()?.arg("--write-kubeconfig");
    let informerd = builder.arg(&written).start().await?;
    clusters.cached_origin(&informerd.client(), PROD).await?;
    link.unplug();

    for (context, cause) in [("dev", r#"Run "corp login""#), (ARN, "apiserver")] {
        let said = kubectl(&written, &["get", "pods", "--context", context]).await;
        let said = said.expect_err("the context can't answer").to_string();
        let tells = |line: &str| line.contains("Warning: informerd: ") && line.contains(cause);
        ensure!(said.lines().any(tells), "{said}");
    }
    Ok(())
}

#[tokio::test]
async fn a_login_that_waits_for_a_person_holds_up_no_other_context() -> Result<()> {
    let mut clusters = Clusters::new().await?;
    let asked = clusters.dir.join("asked");
    // The plugin ends with informerd, when its stdout is closed.
    let script = format!("touch {}; while echo; do sleep 1; done", asked.display());
    log_in_with(&mut clusters, script);
    let informerd = clusters.informerd()?.start().await?;
    let client = informerd.client();
    let waiting = tokio::spawn({
        let client = client.clone();
        async move { client.get(&format!("{DEV}/api")).await }
    });
    eventually("the login", || async { asked.metadata().or_wait() }).await?;

    assert_eq!(clusters.cached_origin(&client, PROD).await?, "prod");
    assert_eq!(client.read("/informerd/status").await?["ready"], false);
    assert!(!waiting.is_finished());
    waiting.abort();
    Ok(())
}

#[tokio::test]
async fn a_frozen_cluster_fails_only_its_own_requests() -> Result<()> {
    let mut clusters = Clusters::new().await?;
    let link = clusters.link(0).await?;
    let informerd = clusters
        .informerd()?
        .arg("--max-staleness=2s")
        .start()
        .await?;
    let client = informerd.client();
    clusters.cached_origin(&client, DEV).await?;

    // With only the open connections frozen, the cache would be down just until it has a new one.
    link.pause();
    eventually("dev's cache to stop answering", || async {
        let status = client.read(&format!("{DEV}/informerd/status")).await?;
        wait_for!(status["caches"][0]["state"] == "down", "{status}");
        Ok(())
    })
    .await?;
    assert_eq!(clusters.cached_origin(&client, PROD).await?, "prod");
    link.unplug();
    client
        .get(&format!("{DEV}{}", clusters.config_maps()))
        .await?
        .code(502)?;

    link.mend();
    assert_eq!(clusters.cached_origin(&client, DEV).await?, "dev");
    Ok(())
}

#[tokio::test]
async fn check_goes_through_every_context() -> Result<()> {
    let mut clusters = Clusters::new().await?;
    log_in_with(&mut clusters, "echo expired >&2; exit 1".into());
    let ran = clusters.informerd()?.run(&["check"]).await?;
    let prod = format!(
        "ok    the connection to {}",
        clusters.contexts[1].kubeconfig.server
    );
    ran.said(1, "expired")?
        .said(1, &prod)?
        .said(1, "1 of these must be fixed")?;
    Ok(())
}

#[tokio::test]
async fn a_context_that_leads_back_to_informerd_fails_alone() -> Result<()> {
    let mut clusters = Clusters::new().await?;
    let address = format!("127.0.0.1:{}", free_port()?);
    clusters.contexts[0].kubeconfig = Kubeconfig::plain(format!("http://{address}{DEV}"));
    let informerd = clusters.informerd()?.listen(address).start().await?;
    let client = informerd.client();
    let answer = client.get(&format!("{DEV}/readyz")).await?.code(508)?;
    assert_eq!(answer.json()?["kind"], "Status");
    informerd.logged(&["loop"]).await?;
    assert_eq!(clusters.cached_origin(&client, PROD).await?, "prod");
    Ok(())
}
