//! `--read-only-contexts`.

use crate::support::{ARN, Clusters, DEV, PROD};
use anyhow::{Result, ensure};
use http::Method;
use informerd_tests::{Client, Response, User, eventually, samples, tool, unique};
use serde_json::json;
use std::{fs, process::Command, thread};

const REFUSAL: &str = "--read-only-contexts";

async fn create(clusters: &Clusters, client: &Client, prefix: &str) -> Result<Response> {
    let object = samples::config_map(&unique("new"), json!({}));
    let path = format!("{prefix}{}", clusters.config_maps());
    client.send(Method::POST, &path, Some(&object)).await
}

fn refused(response: Response) -> Result<()> {
    ensure!(response.text().contains(REFUSAL), "{response}");
    response.code(403).map(drop)
}

#[tokio::test]
async fn such_a_context_takes_only_reads_whatever_is_allowed() -> Result<()> {
    let clusters = Clusters::new().await?;
    let [dev, prod] = [0, 1].map(|index| clusters.contexts[index].control_plane);
    let namespace = format!("{PROD}/api/v1/namespaces/{}", clusters.namespace);
    let (cert, key) = {
        let identity = dev.authority().server()?;
        let write = |name, pem| clusters.dir.write(name, pem);
        (write("cert", identity.cert)?, write("key", identity.key)?)
    };
    for permission in [
        "--allow-writes",
        "--allow-writes-to=configmaps",
        "--auth=caller",
    ] {
        let builder = clusters.informerd()?.args([permission, REFUSAL, ARN]);
        let builder = builder
            .arg("--tls-cert")
            .arg(&cert)
            .arg("--tls-key")
            .arg(&key);
        let informerd = builder.start().await?;
        let [in_dev, in_prod] =
            [dev, prod].map(|it| informerd.client().with_token(&it.token(User::Admin)));
        let written = || async { create(&clusters, &in_dev, DEV).await?.code(201) };
        eventually("a write to the other context", written).await?;

        eventually("a read", || async {
            in_prod.read(&format!("{namespace}/configmaps")).await
        })
        .await?;
        refused(create(&clusters, &in_prod, PROD).await?)?;
        for (method, path) in [
            (Method::DELETE, "configmaps/origin"),
            (Method::PATCH, "configmaps/origin"),
            (Method::PATCH, "configmaps/origin?dryRun=All"),
            (Method::GET, "pods/web/exec?command=ls"),
            (Method::GET, "services/web/proxy/reset"),
            (Method::GET, "pods/web/log/../exec"),
        ] {
            refused(
                in_prod
                    .send(method, &format!("{namespace}/{path}"), None)
                    .await?,
            )?;
        }
        let review = format!("{PROD}/apis/authentication.k8s.io/v1/selfsubjectreviews");
        in_prod.create(&review, &json!({})).await?;

        let status = in_dev.read("/informerd/status").await?;
        let marks = [0, 1].map(|index| status["contexts"][index]["readOnly"] == true);
        assert_eq!(marks, [false, true]);
    }
    Ok(())
}

#[tokio::test]
async fn it_holds_for_the_one_context_of_run() -> Result<()> {
    let clusters = Clusters::new().await?;
    for (names, code, text) in [("dev", 1, REFUSAL), ("*", 1, REFUSAL), (ARN, 0, "created")] {
        let builder = clusters.informerd_with(&clusters.to_json())?;
        let builder = builder.env("INFORMERD_READ_ONLY_CONTEXTS", names);
        let builder = builder.args(["--allow-writes", "--"]).arg(tool("kubectl")?);
        let create = builder.args(["create", "configmap", "new"]);
        create.run(&["run"]).await?.said(code, text)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_reload_applies_it_and_a_typo_ends_no_protection() -> Result<()> {
    let clusters = Clusters::new().await?;
    let file = clusters.dir.write("informerd.yaml", "allowWrites: true")?;
    let informerd = clusters
        .informerd()?
        .arg("--config")
        .arg(file)
        .start()
        .await?;
    let client = informerd.client();
    create(&clusters, &client, "").await?.code(201)?;
    for (name, logged) in [("dev", "readOnlyContexts"), ("dve", "old settings stay")] {
        let text = format!("{{allowWrites: true, readOnlyContexts: [{name}]}}");
        clusters.dir.write("informerd.yaml", text)?;
        informerd.process().signal("HUP")?;
        informerd.logged(&[logged]).await?;
        for prefix in ["", DEV] {
            refused(create(&clusters, &client, prefix).await?)?;
        }
    }
    let page = client.get("/informerd/").await?;
    ensure!(page.text().contains(", read-only. It is"), "{page}");
    Ok(())
}

/// As `sops exec-file` gives it.
#[tokio::test]
async fn without_the_flag_a_kubeconfig_is_read_once_so_it_can_be_a_named_pipe() -> Result<()> {
    let clusters = Clusters::new().await?;
    let (pipe, kubeconfig) = (clusters.dir.join("pipe"), clusters.to_json());
    ensure!(Command::new("mkfifo").arg(&pipe).status()?.success());
    let builder = clusters.informerd_with(&kubeconfig)?;
    let builder = builder.env("KUBECONFIG", &pipe).args(["--", "echo", "ran"]);
    thread::spawn(move || fs::write(pipe, kubeconfig.to_string()));
    builder.run(&["run"]).await?.said(0, "ran").map(drop)
}
