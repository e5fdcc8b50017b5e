//! The node itself.

use anyhow::Result;
use informerd_tests::{
    node::{BUSYBOX, Node, TOOLBOX},
    samples,
};
use serde_json::{Value, json};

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

/// Without this, a test that nothing is killed could not fail.
#[tokio::test]
async fn a_container_is_killed_at_its_memory_limit() -> Result<()> {
    let node = Node::shared().await?;
    let namespace = node.namespace("baseline").await?;
    let spec = json!({"restartPolicy": "Never", "containers": [{
        "name": "app",
        "image": BUSYBOX,
        "command": ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"],
        "resources": {"limits": {"memory": "32Mi"}},
    }]});
    let pod = node.create_pod(&namespace, "greedy", spec).await?;
    let ended = pod.until("the end", |it| it["status"]["phase"] == "Failed");
    ended.await?;
    let state = &pod.status("app").await?["state"];
    assert_eq!(state["terminated"]["exitCode"], 137, "{state}");
    node.remove(&namespace).await
}

#[tokio::test]
async fn an_image_that_was_not_loaded_fails_to_pull() -> Result<()> {
    let node = Node::shared().await?;
    let namespace = node.namespace("baseline").await?;
    let pod = node.create_pod(&namespace, "lost", samples::pod_spec());
    let has_failed = |pod: &Value| {
        let reason = &pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"];
        reason == "ErrImagePull" || reason == "ImagePullBackOff"
    };
    pod.await?.until("the pull to fail", has_failed).await?;
    node.remove(&namespace).await
}

#[tokio::test]
async fn the_nodes_root_is_not_the_hosts() -> Result<()> {
    let script = "cat /proc/self/uid_map; test ! -w /proc/sys/vm/overcommit_memory";
    let users = Node::shared().await?.run(script).await?;
    assert!(users.split_whitespace().eq(["0", "1000000", "65536"]));
    Ok(())
}
