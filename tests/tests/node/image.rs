//! What the image of scripts/image needs in order to run, with nothing else in its root.

use crate::chart::release::{Release, passes_the_check};
use anyhow::Result;
use informerd_tests::{Credentials, User, node::Node};
use serde_json::json;

const IMAGE: &str = concat!("informerd:", env!("CARGO_PKG_VERSION"));

#[tokio::test]
async fn it_serves_hits_and_runs_its_commands_as_the_charts_pod() -> Result<()> {
    let release = Release::new().await?;
    let pod = release
        .install(json!({"cacheVolume": {"emptyDir": {}}}))
        .await?;
    let client = release.admin_client(&pod).await?;
    client.get("/api/v1/services").await?.success()?.hit()?;
    passes_the_check(&pod).await?;
    let status = pod.exec("informerd", "informerd status").await?;
    status.said(0, "services")?;

    let id = pod.container_id("informerd").await?;
    let script = format!(
        "cd /proc/$(ctr tasks ls | awk '$1 == \"{id}\" {{ print $2 }}')
         test -e root/usr/local/bin/informerd; test ! -e root/lib; grep Uid status"
    );
    let user = release.node.run(&script).await?;
    assert_eq!(user.split_whitespace().nth(1), Some("65532"));
    release.remove().await
}

#[tokio::test]
async fn it_resolves_a_name_and_has_the_public_authorities() -> Result<()> {
    let node = Node::shared().await?;
    let (control_plane, namespace) = (&node.control_plane, node.namespace("baseline").await?);
    let mut kubeconfig =
        control_plane.kubeconfig(Credentials::Token(control_plane.token(User::Admin)));
    kubeconfig.server = "https://kubernetes.default.svc".to_owned();
    let trusting = kubeconfig.to_json().to_string();
    kubeconfig.ca = None;
    let data = json!({"trusting": trusting, "public": kubeconfig.to_json().to_string()});
    let secret = json!({"metadata": {"name": "kubeconfigs"}, "stringData": data});
    let secrets = format!("/api/v1/namespaces/{namespace}/secrets");
    node.admin().create(&secrets, &secret).await?;

    let containers = ["trusting", "public"].map(|name| {
        json!({
            "name": name,
            "image": IMAGE,
            "args": ["check", format!("--kubeconfig=/kubeconfigs/{name}")],
            "volumeMounts": [{"name": "kubeconfigs", "mountPath": "/kubeconfigs"}],
        })
    });
    let volume = json!({"name": "kubeconfigs", "secret": {"secretName": "kubeconfigs"}});
    let spec = json!({"restartPolicy": "Never", "containers": containers, "volumes": [volume]});
    let pod = node.create_pod(&namespace, "check", spec).await?;
    pod.until("the end", |it| it["status"]["phase"] == "Failed")
        .await?;

    // With no authorities at all, the second would fail before the handshake.
    for (name, code, text) in [
        ("trusting", 0, "kubernetes.default.svc"),
        ("public", 1, "UnknownIssuer"),
    ] {
        let (log, status) = (pod.log(name).await?, pod.status(name).await?);
        assert_eq!(status["state"]["terminated"]["exitCode"], code, "{log}");
        assert!(log.contains(text), "{log}");
    }
    node.remove(&namespace).await
}
