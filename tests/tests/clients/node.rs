//! The official client for Node.js.

use anyhow::{Result, ensure};
use informerd_tests::{ControlPlane, Informerd, tool, with_timeout};
use tokio::process::Command;

const SCRIPT: &str = "
    const { KubeConfig, CoreV1Api } = await import('@kubernetes/client-node');
    const config = new KubeConfig();
    config.loadFromFile(process.argv[1]);
    const list = await config.makeApiClient(CoreV1Api).listNamespaceWithHttpInfo();
    console.log(list.headers['cache-status'], list.data.items[0].metadata.name);";

#[tokio::test]
async fn it_takes_the_written_kubeconfig() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let file = control_plane.scratch().join("written");
    let builder =
        Informerd::builder(control_plane).args(["--resource=namespaces", "--write-kubeconfig"]);
    let _informerd = builder.arg(&file).start().await?;
    let mut node = Command::new(tool("node-kubernetes")?);
    let node = node
        .args(["--input-type=module", "--eval", SCRIPT])
        .arg(file);
    let output = with_timeout("Node.js", node.output()).await??;
    ensure!(output.stdout == b"informerd; hit default\n", "{output:?}");
    Ok(())
}
