//! What an upgrade keeps: the certificate, and the pods unless they need a restart.

use super::release::{Release, passes_the_check};
use anyhow::{Result, ensure};
use informerd_tests::{
    eventually,
    source::{Json, ROOT},
    wait_for,
};
use serde_json::{Value, json};

const SECRET: &str = "secrets/informerd-self-signed";

#[tokio::test]
async fn the_certificate_is_kept_and_new_names_keep_its_authority() -> Result<()> {
    let release = Release::new().await?;
    let pod = release.install(json!({})).await?;
    passes_the_check(&pod).await?;
    let uid = &pod.read().await?["metadata"]["uid"];
    let volume = format!("/var/lib/kubelet/pods/{}/volumes/*secret/tls", uid.text());
    let files = release.node.run(&format!("ls {volume}")).await?;
    assert!(
        files.split_whitespace().eq(["tls.crt", "tls.key"]),
        "{files}"
    );

    let first = release.read("/api/v1", SECRET).await?;
    let record = release.run("helm get all informerd").await?;
    assert!(!record.contains(first["data"]["ca.key"].text()));
    let left = "kubectl get jobs,roles,rolebindings,serviceaccounts --output name";
    let left = release.run(left).await?;
    assert!(!left.contains("provision"), "{left}");

    keeps_the_authority(&release, &first).await?;
    release.remove().await
}

/// That chart rendered the Secret and the ConfigMap, so Helm would now delete them.
#[tokio::test]
async fn the_first_releases_certificate_is_kept_there_and_back() -> Result<()> {
    let release = Release::new().await?;
    let (chart, tag) = (
        format!("{ROOT}/tests/tests/node/chart/informerd-0.1.0.tgz"),
        env!("CARGO_PKG_VERSION"),
    );
    let install = format!("helm install informerd '{chart}' --set replicas=1,image.tag={tag}");
    release.run(&install).await?;
    let first = release.read("/api/v1", SECRET).await?;

    let upgrade = "helm upgrade informerd deploy/chart --reuse-values --wait";
    release.run(upgrade).await?;
    keeps_the_authority(&release, &first).await?;

    let back = install.replace("helm install", "helm upgrade --wait --force-conflicts");
    release.run(&back).await?;
    let last = release.read("/api/v1", SECRET).await?;
    assert_eq!(last["data"]["ca.crt"], first["data"]["ca.crt"]);
    let client = release.admin_client(&release.ready_pod().await?).await?;
    client.get("/api/v1/pods").await?.success()?.hit()?;
    release.remove().await
}

/// Upgrades twice: with the same names as the `first` Secret has, and with one more.
async fn keeps_the_authority(release: &Release, first: &Value) -> Result<()> {
    release.helm("upgrade --wait", json!({})).await?;
    assert_eq!(
        release.read("/api/v1", SECRET).await?["data"],
        first["data"]
    );
    let pod = release.ready_pod().await?;
    let client = release.admin_client(&pod).await?;
    client.get("/api/v1/pods").await?.success()?.hit()?;

    let named = json!({"tls": {"dnsNames": ["informerd.example.com"]}});
    release.helm("upgrade", named).await?;
    let (second, files) = (release.read("/api/v1", SECRET).await?, &release.shell.dir);
    files.write("ca", first["data"]["ca.crt"].text())?;
    files.write("tls", second["data"]["tls.crt"].text())?;
    let verify = "base64 --decode ca >ca.crt; base64 --decode tls >tls.crt
                  openssl verify -x509_strict -purpose sslserver -CAfile ca.crt \
                  -verify_hostname informerd.example.com tls.crt";
    release.shell.run(verify).await?;

    // Go matches an issuer's name byte by byte, which OpenSSL doesn't.
    pod.logs("informerd", "reloaded the TLS files").await?;
    let address = &pod.read().await?["status"]["podIP"];
    let ask = format!(
        "KUBECONFIG=/dev/null kubectl get --raw /informerd/livez --server https://{}:8443 \
         --token any --certificate-authority ca.crt --tls-server-name informerd.example.com",
        address.text()
    );
    release.shell.run(&ask).await.map(drop)
}

#[tokio::test]
async fn a_bad_configuration_fails_the_upgrade_and_changes_nothing() -> Result<()> {
    let release = Release::new().await?;
    let never = release.attempt_helm("install", json!({"config": {"history": "soon"}}));
    never.await?.said(1, "informerd-validate")?;
    let objects = "kubectl get deployments,secrets --output name";
    assert!(!release.run(objects).await?.contains("/informerd"));

    release.helm("upgrade --install", json!({})).await?;
    let state = async || -> Result<[Value; 2]> {
        let deployment = release.read("/apis/apps/v1", "deployments/informerd");
        let config = release.read("/api/v1", "configmaps/informerd");
        Ok([deployment.await?["spec"].take(), config.await?])
    };
    let before = state().await?;
    let selector = json!([{"name": "pods", "labelSelector": "a in b"}]);
    let variable = json!([{"name": "INFORMERD_MEMORY_LIMIT", "value": "512"}]);
    for (values, cause) in [
        (json!({"config": {"resources": selector}}), "a in b"),
        (json!({"extraEnv": variable}), "give it a unit"),
    ] {
        let refusal = release.attempt_helm("upgrade", values).await?;
        refusal.said(1, cause)?;
        let log = release.attempt("kubectl logs job/informerd-validate");
        log.await?.said(0, cause)?;
        assert_eq!(state().await?, before);
    }
    release.remove().await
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
    let pod = release.install(json!({})).await?;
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
    let indexed = format!(
        "/apis/apps/v1/namespaces/{}/deployments?fieldSelector=index.replicas=1",
        release.namespace
    );
    eventually("the running pod to use the new index", || async {
        client.get(&indexed).await?.success()?.hit()
    })
    .await?;
    config["bypass"] = true.into();
    release.helm("upgrade", json!({"config": config})).await?;
    assert_eq!(template().await?, first);
    eventually("the running pod to forward", || async {
        wait_for!(pod.metric("informerd_bypass").await? > 0.0);
        Ok(())
    })
    .await?;
    let log = pod.log("informerd").await?;
    ensure!(!log.contains("restart"), "{log}");

    // The old pod has to stay until it has seen the new file.
    release
        .run("kubectl rollout pause deployment/informerd")
        .await?;
    config["compact"] = true.into();
    release.helm("upgrade", json!({"config": config})).await?;
    assert_ne!(template().await?, first);
    // informerd agrees that this one needs it.
    pod.logs("informerd", "restart").await?;
    release.remove().await
}
