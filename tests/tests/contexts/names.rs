//! Any name that kubectl takes leads to its own cluster, and no context stands in for another.

use crate::support::{ARN, Clusters};
use anyhow::{Result, ensure};
use informerd_tests::{Informerd, InformerdBuilder, kubectl, tool};
use serde_json::{Value, json};

/// As `oc login` makes it.
const OPENSHIFT: &str = "/api-a:6443/ann";

const NAMES: [&str; 12] = [
    OPENSHIFT,
    "dev/",
    "dev//x",
    "dev/api",
    "dev/x",
    "..",
    "../dev",
    "100% %2F?#",
    "开发",
    "a,b",
    "no",
    "12e4567",
];

const ORIGIN: &str = "get configmap origin -ojsonpath={.metadata.labels.cluster}";

/// Each of [`NAMES`] leads to the cluster `prod`, beside `dev`.
fn kubeconfig(clusters: &Clusters, current: &str) -> Value {
    let mut kubeconfig = clusters.to_json();
    let [dev, prod] = [0, 1].map(|index| kubeconfig["contexts"][index].take());
    let named = NAMES.map(|name| json!({"name": name, "context": prod["context"]}));
    kubeconfig["contexts"] = [dev].into_iter().chain(named).collect();
    kubeconfig["current-context"] = current.into();
    kubeconfig
}

fn script(builder: InformerdBuilder, script: &str) -> Result<InformerdBuilder> {
    let builder = builder.env("informerd", Informerd::binary()?);
    let builder = builder.env("kubectl", tool("kubectl")?);
    let builder = builder.env("helm", tool("helm")?);
    Ok(builder.args(["--", "sh", "-ec", script]))
}

#[tokio::test]
async fn kubectl_and_the_commands_reach_each_context() -> Result<()> {
    let clusters = Clusters::new().await?;
    let (real, written) = (kubeconfig(&clusters, "dev"), clusters.dir.join("written"));
    let serve = || {
        let builder = clusters.informerd_with(&real)?.arg("--contexts=*");
        anyhow::Ok(builder.arg("--write-kubeconfig").arg(&written).start())
    };
    serve()?.await?;
    // informerd must recognize its file after kubectl has written it.
    kubectl(&written, &["config", "use-context", OPENSHIFT]).await?;
    let informerd = serve()?.await?;
    let origin = Vec::from_iter(ORIGIN.split(' '));
    assert_eq!(kubectl(&written, &origin).await?, "prod");
    for name in NAMES.into_iter().chain(["dev"]) {
        let cluster = kubectl(&written, &[&origin[..], &["--context", name]].concat()).await?;
        assert_eq!(cluster == "dev", name == "dev", "{name}");
    }

    let by_kubeconfig = format!("--kubeconfig={}", written.display());
    for way in [by_kubeconfig, format!("--server={}", informerd.url())] {
        let builder = clusters.informerd_with(&real)?.arg(way);
        let builder = builder.args(["--contexts", &NAMES.join(",")]);
        let get = ["get", "configmaps", "-l", "cluster=prod"];
        let ran = builder.run(&get).await?.said(0, OPENSHIFT)?;
        assert_eq!(ran.output.matches("origin").count(), NAMES.len(), "{ran:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_command_writes_to_the_current_context() -> Result<()> {
    let clusters = Clusters::new().await?;
    let builder = clusters.informerd_with(&kubeconfig(&clusters, OPENSHIFT))?;
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/fixtures/chart");
    let commands = format!("$helm install web {chart}; $informerd get services -o name");
    let builder = builder.args(["--contexts=*", "--allow-writes"]);
    let ran = script(builder, &commands)?.run(&["run"]).await?;
    ran.said(0, "service/web")?;
    let service = format!("/api/v1/namespaces/{}/services/web", clusters.namespace);
    for (context, code) in clusters.contexts.iter().zip([404, 200]) {
        context
            .control_plane
            .admin()
            .get(&service)
            .await?
            .code(code)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_current_context_that_is_not_served_is_not_replaced() -> Result<()> {
    let clusters = Clusters::new().await?;
    let written = clusters.dir.join("written");
    for current in ["dev", "deleted"] {
        let mut real = clusters.to_json();
        real["current-context"] = current.into();
        let builder = || anyhow::Ok(clusters.informerd_with(&real)?.args(["--contexts", ARN]));
        let ran = script(builder()?, &format!("$kubectl {ORIGIN}"))?;
        let ran = ran.run(&["run"]).await?.said(1, "context was not found")?;
        ensure!(ran.output.contains(current), "{ran:?}");

        let informerd = builder()?.arg("--write-kubeconfig").arg(&written);
        informerd
            .start()
            .await?
            .logged(&["leaves out", current])
            .await?;
        let view = ["config", "view", "-ojsonpath={.current-context}"];
        assert_eq!(kubectl(&written, &view).await?, "");
        std::fs::remove_file(&written)?;
    }
    Ok(())
}
