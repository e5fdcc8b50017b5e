//! The node itself.

use anyhow::Result;
use informerd_tests::node::{Node, TOOLBOX};

#[tokio::test]
async fn a_pod_reaches_the_apiserver_by_name() -> Result<()> {
    let node = Node::shared().await?;
    let namespace = node.namespace("baseline").await?;
    let account = "/var/run/secrets/kubernetes.io/serviceaccount";
    let script = format!(
        "kubectl run app -n {namespace} --image {TOOLBOX} --restart Never -- sh -c \
         'kubectl auth whoami --server https://kubernetes.default.svc \
          --certificate-authority {account}/ca.crt --token $(cat {account}/token)'"
    );
    node.shell()?.run(&script).await?;
    let log = node.pod(&namespace, "app").succeeded("app").await?;
    assert!(log.contains(&format!("{namespace}:default")), "{log}");
    Ok(())
}
