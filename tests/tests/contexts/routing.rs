//! Which cluster a path leads to.

use crate::support::{ARN, Clusters, DEV, PROD, started};
use anyhow::{Result, ensure};
use informerd_tests::{samples, text};
use serde_json::json;

#[tokio::test]
async fn each_context_starts_on_first_use_and_has_its_own_path() -> Result<()> {
    let clusters = Clusters::new().await?;
    let informerd = clusters.informerd()?.start().await?;
    let client = informerd.client();
    assert_eq!(started(&client).await?, [false, false]);

    assert_eq!(clusters.cached_origin(&client, PROD).await?, "prod");
    assert_eq!(started(&client).await?, [false, true]);
    let dev = clusters.contexts[0].control_plane;
    assert!(dev.audit().by_user(&clusters.user)?.is_empty());

    let as_client_go_sends_it = format!("/clusters/{ARN}");
    for (prefix, cluster) in [(&*as_client_go_sends_it, "prod"), (DEV, "dev"), ("", "dev")] {
        assert_eq!(clusters.cached_origin(&client, prefix).await?, cluster);
    }
    for (prefix, context) in [DEV, PROD].iter().zip(&clusters.contexts) {
        let status = client
            .get(&format!("{prefix}/informerd/status"))
            .await?
            .success()?;
        for name in [&context.name, &context.kubeconfig.server] {
            ensure!(status.text().contains(name), "no word of {name}: {status}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_watch_sees_only_its_own_cluster() -> Result<()> {
    let clusters = Clusters::new().await?;
    let informerd = clusters.informerd()?.start().await?;
    let (client, path) = (informerd.client(), clusters.config_maps());
    for prefix in [DEV, PROD] {
        clusters.cached_origin(&client, prefix).await?;
    }
    let mut watch = client
        .watch(&format!("{PROD}{path}?watch=1"))
        .await?
        .hit()?;
    for (context, name) in clusters.contexts.iter().zip(["in-dev", "in-prod"]) {
        let object = samples::config_map(name, json!({}));
        context.control_plane.admin().create(&path, &object).await?;
    }
    for name in ["origin", "in-prod"] {
        assert_eq!(watch.event().await?.object["metadata"]["name"], name);
    }
    Ok(())
}

#[tokio::test]
async fn a_redirect_stays_in_its_cluster() -> Result<()> {
    let clusters = Clusters::new().await?;
    let informerd = clusters.informerd()?.start().await?;
    let outdated = format!("{PROD}/openapi/v3/apis/coordination.k8s.io/v1?hash=0");
    let moved = informerd.client().get(&outdated).await?.code(301)?;
    let location = moved.header("location").unwrap_or_default();
    ensure!(
        location.starts_with(&format!("{PROD}/openapi/v3/")),
        "{moved}"
    );
    informerd.client().get(location).await?.success()?;
    Ok(())
}

#[tokio::test]
async fn only_the_named_contexts_have_a_path_and_the_root_stays_the_current_one() -> Result<()> {
    let clusters = Clusters::new().await?;
    let builder = clusters.informerd_with(&clusters.to_json())?;
    let informerd = builder.args(["--contexts", ARN]).start().await?;
    let client = informerd.client();
    assert_eq!(clusters.cached_origin(&client, "").await?, "dev");
    let missing = client.get(&format!("{DEV}/api")).await?.code(404)?.json()?;
    ensure!(
        text(&missing["message"])?.contains(r#"no context "dev""#),
        "{missing}"
    );
    Ok(())
}

#[tokio::test]
async fn without_a_current_context_the_root_leads_nowhere() -> Result<()> {
    let clusters = Clusters::new().await?;
    let mut kubeconfig = clusters.to_json();
    kubeconfig["current-context"] = "".into();
    let builder = clusters.informerd_with(&kubeconfig)?;
    let informerd = builder.args(["--contexts", "*"]).start().await?;
    let client = informerd.client();
    let refusal = client.get("/api").await?.code(404)?;
    ensure!(refusal.text().contains("no current context"), "{refusal}");
    assert_eq!(clusters.cached_origin(&client, DEV).await?, "dev");
    Ok(())
}

#[tokio::test]
async fn without_the_flag_such_a_path_is_upstreams() -> Result<()> {
    let clusters = Clusters::new().await?;
    let informerd = clusters
        .informerd_with(&clusters.to_json())?
        .start()
        .await?;
    let answer = informerd.client().get(&format!("{DEV}/api")).await?;
    answer.code(404)?.forwarded("non-resource")?;
    Ok(())
}

#[tokio::test]
async fn mistakes_are_named() -> Result<()> {
    let clusters = Clusters::new().await?;
    let kubeconfig = clusters.to_json();
    for (flags, message) in [
        (&["--contexts=dve"][..], r#"did you mean "dev""#),
        (
            &["--contexts=dev", "--context=dve"],
            r#"did you mean "dev""#,
        ),
        (&["--read-only-contexts=dve"], r#"did you mean "dev""#),
        (
            &["--contexts=*", "--auth=caller", "--client-ca=ca.pem"],
            "good in all",
        ),
        (
            &["--contexts=*", "--service-topology", "--node-name=a"],
            "in one cluster",
        ),
    ] {
        let failure = clusters
            .informerd_with(&kubeconfig)?
            .args(flags)
            .failure()
            .await?;
        ensure!(failure.contains(message), "{flags:?}: {failure}");
    }
    Ok(())
}

#[tokio::test]
async fn log_lines_name_their_context() -> Result<()> {
    let clusters = Clusters::new().await?;
    for format in ["--log-format=text", "--log-format=json"] {
        let informerd = clusters.informerd()?.arg(format).start().await?;
        clusters.cached_origin(&informerd.client(), PROD).await?;
        informerd.logged(&[ARN, "configmaps", "synced"]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_list_names_the_server_that_a_context_has_started_with() -> Result<()> {
    let mut clusters = Clusters::new().await?;
    let informerd = clusters.informerd()?.start().await?;
    let prod = clusters.contexts[1].kubeconfig.clone();
    clusters.contexts[0].kubeconfig = prod.clone();
    clusters.write(&clusters.to_json())?;
    let client = informerd.client();
    assert_eq!(clusters.cached_origin(&client, DEV).await?, "prod");
    let list = client.read("/informerd/contexts").await?;
    ensure!(
        text(&list["contexts"][0]["server"])?.starts_with(&prod.server),
        "{list}"
    );
    Ok(())
}
