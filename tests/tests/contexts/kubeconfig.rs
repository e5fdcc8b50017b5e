//! The kubeconfig that informerd writes under `--contexts`.

use crate::support::{ARN, Clusters, PROD};
use anyhow::{Result, ensure};
use informerd_tests::{Client, Informerd, OrWait, Process, free_port, kubectl, tool};
use std::{fs, path::Path};
use tokio::process::Command;

async fn serve(clusters: &Clusters, contexts: &str) -> Result<Informerd> {
    let builder = clusters.informerd_with(&clusters.to_json())?;
    let flags = [
        "--allow-writes",
        "--contexts",
        contexts,
        "--write-kubeconfig",
    ];
    builder
        .args(flags)
        .arg(clusters.dir.join("written"))
        .start()
        .await
}

async fn origin(file: &Path, flags: &[&str]) -> Result<String> {
    let get = [
        "get",
        "configmap",
        "origin",
        "-ojsonpath={.metadata.labels.cluster}",
    ];
    kubectl(file, &[&get, flags].concat()).await
}

#[tokio::test]
async fn kubectl_and_helm_switch_as_they_do_directly() -> Result<()> {
    let clusters = Clusters::new().await?;
    let _informerd = serve(&clusters, "*").await?;
    let (real, written) = (clusters.dir.join("config"), clusters.dir.join("written"));
    let view = "-ojsonpath={.current-context} {.contexts[*].name} {.contexts[*].context.namespace}";
    let view = ["config", "view", view];
    assert_eq!(
        kubectl(&written, &view).await?,
        kubectl(&real, &view).await?
    );
    assert_eq!(origin(&written, &[]).await?, "dev");
    assert_eq!(origin(&written, &["--context", ARN]).await?, "prod");
    let explained = kubectl(&written, &["explain", "leases.spec", "--context", ARN]).await?;
    ensure!(explained.contains("holderIdentity"), "{explained}");

    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/fixtures/chart");
    let helm = Command::new(tool("helm")?)
        .env_clear()
        .env("HOME", clusters.dir.join("home"))
        .env("KUBECONFIG", &written)
        .args(["install", "web", chart, "--kube-context", ARN])
        .output()
        .await?;
    ensure!(helm.status.success(), "{helm:?}");
    for (context, services) in [("dev", ""), (ARN, "service/web\n")] {
        let get = ["get", "services", "-oname", "--context", context];
        assert_eq!(kubectl(&real, &get).await?, services);
    }
    Ok(())
}

#[tokio::test]
async fn the_users_choices_outlast_a_restart() -> Result<()> {
    let clusters = Clusters::new().await?;
    let file = clusters.dir.join("written");
    let config = async |args: &[&str]| kubectl(&file, &[&["config"], args].concat()).await;
    serve(&clusters, "*").await?;
    config(&["rename-context", ARN, "prod"]).await?;
    config(&["use-context", "prod"]).await?;
    config(&["set-context", "dev", "--namespace=123"]).await?;

    let informerd = serve(&clusters, "*").await?;
    let view = [
        "view",
        "-ojsonpath={.contexts[*].name} {.contexts[0].context.namespace}",
    ];
    assert_eq!(config(&view).await?, "dev prod 123");
    assert_eq!(origin(&file, &[]).await?, "prod");
    drop(informerd);

    // Falling back to the context that is left would send the next command to the wrong cluster.
    let informerd = serve(&clusters, "dev").await?;
    informerd.logged(&["prod", "no longer served"]).await?;
    assert_eq!(config(&view).await?, "dev 123");
    assert_eq!(
        config(&["view", "-ojsonpath={.current-context}"]).await?,
        ""
    );
    Ok(())
}

#[tokio::test]
async fn a_file_with_a_cluster_of_the_users_own_is_left_alone() -> Result<()> {
    let clusters = Clusters::new().await?;
    let file = clusters.dir.join("written");
    serve(&clusters, "*").await?;
    kubectl(
        &file,
        &[
            "config",
            "set-cluster",
            "mine",
            "--server=https://mine.test",
        ],
    )
    .await?;
    let before = fs::read(&file)?;
    let builder = clusters.informerd()?.arg("--write-kubeconfig").arg(&file);
    let failure = builder.failure().await?;
    ensure!(failure.contains("informerd didn't write"), "{failure}");
    assert_eq!(fs::read(&file)?, before);
    Ok(())
}

#[tokio::test]
async fn informerd_does_not_take_it_for_the_real_one() -> Result<()> {
    let clusters = Clusters::new().await?;
    let (file, address) = (
        clusters.dir.join("written"),
        format!("127.0.0.1:{}", free_port()?),
    );
    let builder = || anyhow::Ok(clusters.informerd()?.listen(&address));
    builder()?
        .arg("--write-kubeconfig")
        .arg(&file)
        .start()
        .await?;
    let failure = builder()?.env("KUBECONFIG", &file).failure().await?;
    ensure!(
        failure.contains("leads back to informerd itself"),
        "{failure}"
    );
    Ok(())
}

#[tokio::test]
async fn a_client_that_drops_the_prefix_does_not_reach_the_roots_cluster() -> Result<()> {
    let clusters = Clusters::new().await?;
    let _informerd = serve(&clusters, "*").await?;
    let file = clusters.dir.join("written");
    kubectl(&file, &["config", "use-context", ARN]).await?;
    let object = format!("{}/origin", clusters.config_maps());
    let command = |program: &str, args: &[&str]| {
        let mut command = Command::new(tool(program)?);
        command.env("KUBECONFIG", &file).args(args);
        anyhow::Ok(command)
    };

    let raw = command("kubectl@1.31.4", &["delete", "--raw", &object])?
        .output()
        .await?;
    ensure!(
        String::from_utf8_lossy(&raw.stderr).contains("wrong cluster"),
        "{raw:?}"
    );
    let prefixed = format!("{PROD}{object}");
    let raw = command("kubectl@1.31.4", &["get", "--raw", &prefixed])?
        .output()
        .await?;
    ensure!(
        String::from_utf8_lossy(&raw.stdout).contains(r#""cluster":"prod""#),
        "{raw:?}"
    );

    for (appends, code) in [(false, 400), (true, 200)] {
        let port = free_port()?;
        let flags = [
            format!("--port={port}"),
            format!("--append-server-path={appends}"),
        ];
        let mut proxy = command("kubectl", &["proxy", &flags[0], &flags[1]])?;
        let proxy = Process::spawn(proxy.as_std_mut(), clusters.dir.join("proxy.log"))?;
        let client = Client::builder(&format!("http://127.0.0.1:{port}")).build()?;
        let answer = proxy
            .until("the proxy", || async {
                client.get(&object).await.or_wait()
            })
            .await?
            .code(code)?;
        ensure!(!answer.text().contains(r#""cluster":"dev""#), "{answer}");
    }
    assert_eq!(origin(&file, &["--context=dev"]).await?, "dev");
    Ok(())
}
