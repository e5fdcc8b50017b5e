//! What an upgrade keeps: the certificate, and the pods unless they need a restart.

use super::{Release, passes_the_check};
use crate::source::Json;
use anyhow::{Result, ensure};
use informerd_tests::{OrWait, Process, eventually};
use serde_json::{Value, json};
use std::fs;

#[tokio::test]
async fn the_certificate_is_kept_and_new_names_keep_its_authority() -> Result<()> {
    let release = Release::new().await?;
    let secret = || release.read("/api/v1", "secrets/informerd-self-signed");
    let pod = release.install(json!({}), "ReplicaSet").await?;
    passes_the_check(&pod).await?;
    assert!(!pod.dir.join("tls/ca.key").exists());
    let first = secret().await?;

    release.helm("upgrade", json!({"replicas": 1})).await?;
    assert_eq!(secret().await?["data"], first["data"]);
    let client = release.admin_client(&pod).await?;
    client.get("/api/v1/pods").await?.success()?.hit()?;

    let named = json!({"tls": {"dnsNames": ["informerd.example.com"]}});
    release.helm("upgrade", named).await?;
    pod.fill_volumes().await?;
    let files = &release.shell.dir;
    files.write("first-ca", first["data"]["ca.crt"].text())?;
    fs::copy(pod.dir.join("tls/tls.crt"), files.join("tls.crt"))?;
    let verify = "base64 --decode first-ca >ca.crt
                  openssl verify -x509_strict -purpose sslserver -CAfile ca.crt \
                  -verify_hostname informerd.example.com tls.crt";
    release.shell.run(verify).await?;
    Ok(())
}

#[tokio::test]
async fn only_a_setting_that_needs_a_restart_replaces_the_pods() -> Result<()> {
    let release = Release::new().await?;
    let template = async || -> Result<Value> {
        let mut deployment = release
            .read("/apis/apps/v1", "deployments/informerd")
            .await?;
        Ok(deployment["spec"]["template"].take())
    };
    let pod = release.install(json!({}), "ReplicaSet").await?;
    let (first, client) = (template().await?, release.admin_client(&pod).await?);

    let mut config = json!({
        "resources": ["cm"],
        "presets": ["core"],
        "indexes": ["deploy:replicas=spec.replicas"],
        "namespaces": [release.namespace],
        "onDemand": true,
        "idleTimeout": "1m",
        "memoryLimit": 300_000_000,
        "history": "1m",
        "historySize": "8MB",
        "maxConnections": 99,
        "maxForwardedLists": 99,
        "maxWatchesPerCaller": 99,
        "maxForwardedPerCaller": 99,
        "stallTimeout": "9s",
        "logLevel": "warn",
    });
    release.helm("upgrade", json!({"config": config})).await?;
    assert_eq!(template().await?, first);
    pod.fill_volumes().await?;
    let indexed = format!(
        "/apis/apps/v1/namespaces/{}/deployments?fieldSelector=index.replicas=2",
        release.namespace
    );
    eventually("the running pod to use the new index", || async {
        client.get(&indexed).await?.success()?.hit()
    })
    .await?;
    let process = pod.process("informerd")?;
    ensure!(!process.log().contains("restart"), "{}", process.log());

    config["compact"] = true.into();
    release.helm("upgrade", json!({"config": config})).await?;
    assert_ne!(template().await?, first);
    // informerd agrees that this one needs it.
    pod.fill_volumes().await?;
    logs(process, "restart").await
}

#[tokio::test]
async fn a_restarted_container_finds_its_caches_in_the_volume() -> Result<()> {
    let release = Release::new().await?;
    let values = json!({"config": {"cacheDir": "/caches"}});
    let pod = release.install(values, "ReplicaSet").await?;
    let process = pod.process("informerd")?;
    process.signal("TERM")?;
    assert!(process.exited().await?.success());

    let again = pod.container("informerd")?.spawn(&pod.dir)?;
    logs(&again, "loaded from --cache-dir").await
}

async fn logs(process: &Process, text: &str) -> Result<()> {
    let logged = || async { process.log().find(text).or_wait() };
    process.until(text, logged).await.map(drop)
}
