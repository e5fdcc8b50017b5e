//! Caches that outlive a container or a pod.

use super::release::{INSTANCES, Release};
use anyhow::Result;
use informerd_tests::{
    eventually,
    node::{NAME, Pod},
    unique, wait_for,
};
use serde_json::json;

const LOADED: &str = "loaded from --cache-dir";

#[tokio::test]
async fn a_restarted_container_finds_its_caches_in_the_volume() -> Result<()> {
    let release = Release::new().await?;
    let values = json!({"config": {"cacheDir": "/caches"}});
    let pod = release.install(values).await?;
    let id = pod.container_id("informerd").await?;
    release.node.run(&format!("ctr tasks kill {id}")).await?;

    let ended = eventually("a restart", || async {
        let status = pod.status("informerd").await?;
        wait_for!(status["restartCount"] == 1, "{status}");
        Ok(status["lastState"]["terminated"].clone())
    });
    assert_eq!(ended.await?["exitCode"], 0);
    pod.logs("informerd", LOADED).await?;
    release.remove().await
}

#[tokio::test]
async fn each_replica_of_a_stateful_set_resumes_from_its_own_claim() -> Result<()> {
    let release = Release::new().await?;
    let claim = json!({"storageClassName": volumes(&release, 2).await?});
    let mut values = json!({"kind": "StatefulSet", "replicas": 2, "cacheClaim": claim});
    release.helm("install --wait", values.clone()).await?;

    // Nothing in the claims' template may change with the chart's labels or version.
    values["commonLabels"] = json!({"round": "two"});
    release.helm("upgrade --wait", values).await?;
    let replaced = format!("{INSTANCES},round=two");
    for pod in release.node.pods(&release.namespace, &replaced, 2).await? {
        has_resumed(&release, &pod).await?;
        let claim = format!("persistentvolumeclaims/cache-{}", pod.name);
        let claim = release.read("/api/v1", &claim).await?;
        assert_eq!(claim["status"]["phase"], "Bound");
    }
    let budget = release.read("/apis/policy/v1", "poddisruptionbudgets/informerd");
    assert_eq!(budget.await?["spec"]["maxUnavailable"], 1);
    release.remove().await
}

#[tokio::test]
async fn a_successor_waits_for_the_claim_and_does_not_crash() -> Result<()> {
    let release = Release::new().await?;
    let spec = json!({
        "storageClassName": volumes(&release, 1).await?,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    });
    let claims = format!(
        "/api/v1/namespaces/{}/persistentvolumeclaims",
        release.namespace
    );
    let claim = json!({"metadata": {"name": "caches"}, "spec": spec});
    release.node.admin().create(&claims, &claim).await?;

    // The old pod stays until the test stops it, so the new one is sure to meet its lock.
    let volume = json!({"persistentVolumeClaim": {"claimName": "caches"}});
    let mut values = json!({"cacheVolume": volume, "preStopSeconds": 600});
    let old = release.install(values.clone()).await?;
    let id = old.container_id("informerd").await?;
    values["podLabels"] = json!({"round": "two"});
    values["preStopSeconds"] = 1.into();
    release.helm("upgrade", values).await?;

    let new = release
        .node
        .only_pod(&release.namespace, "round=two")
        .await?;
    new.logs("informerd", "waiting for another informerd")
        .await?;
    release.node.run(&format!("ctr tasks kill {id}")).await?;
    has_resumed(&release, &new).await?;
    release.remove().await
}

async fn has_resumed(release: &Release, pod: &Pod<'_>) -> Result<()> {
    pod.ready().await?;
    pod.logs("informerd", LOADED).await?;
    assert_eq!(pod.status("informerd").await?["restartCount"], 0);
    let client = release.admin_client(pod).await?;
    client.get("/api/v1/services").await?.success()?.hit()?;
    Ok(())
}

/// Makes volumes that belong to root, as a new disk does, and returns their storage class.
async fn volumes(release: &Release, count: usize) -> Result<String> {
    let (node, class) = (release.node, unique("class"));
    for _ in 0..count {
        let name = unique("volume");
        let path = format!("/var/lib/{name}");
        node.run(&format!("mkdir {path}")).await?;
        let here = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [NAME]});
        let spec = json!({
            "storageClassName": class,
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "local": {"path": path},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
        });
        let volume = json!({"metadata": {"name": name}, "spec": spec});
        node.admin()
            .create("/api/v1/persistentvolumes", &volume)
            .await?;
    }
    Ok(class)
}
