//! The manifests that the chart renders from values, without installing it.

use crate::{shell::Shell, source};
use anyhow::{Context, Result};
use serde_json::{Value, json};

const TEMPLATE: &str = "helm template informerd deploy/chart";

#[tokio::test]
async fn values_that_could_not_work_are_refused() -> Result<()> {
    let shell = Shell::new()?;
    shell.run("helm lint --strict deploy/chart").await?;
    for (value, message) in [
        ("replica=3", "replica"),
        ("kind=StatefulSet", "/kind"),
        ("image.digest=latest", "/image/digest"),
        ("config.auth=shared", "sets config.auth itself"),
        ("config.context=prod", "leave out config.context"),
        ("config.maxStalenes=5s", "'maxStalenes' not allowed"),
        (
            "config.resources[0].name=po,config.resources[0].namespace=a",
            "'namespace' not allowed",
        ),
        ("config.presets={cor}", "/config/presets/0"),
        ("config.resources={widgets}", "PLURAL.GROUP"),
        ("config.resources={*.v1.}", "PLURAL.GROUP"),
        ("config.serviceTopology=true", "kind=DaemonSet"),
        ("kind=DaemonSet,autoscaling.enabled=true", "kind=Deployment"),
        (
            "cacheVolume.persistentVolumeClaim.claimName=a",
            "replicas=1",
        ),
        ("cacheVolume.hostPath.path=/a", "kind=DaemonSet"),
        ("tls.secretName=tls,clientNamespaces={a}", "tls.ca=FILE"),
        ("tls.secretName=tls,tls.ca=ca.crt", "in PEM"),
        (
            "tls.secretName=tls,tls.ca=BEGIN CERTIFICATE PRIVATE KEY",
            "without any key",
        ),
        ("tls.ca=BEGIN CERTIFICATE", "neither is set"),
        ("tls.clientCAConfigMap=ca", "need each other"),
        ("rbac.impersonate.users={dora}", "need each other"),
    ] {
        let rendered = shell
            .attempt(&format!("{TEMPLATE} --set '{value}'"))
            .await?;
        rendered.said(1, message)?;
    }
    Ok(())
}

/// `helm upgrade --reuse-values` takes the defaults of the old chart, and none of the new one.
#[tokio::test]
async fn the_values_that_the_first_release_lacked_may_be_missing() -> Result<()> {
    let later = "autoscaling fullnameOverride commonLabels image.digest imagePullSecrets cacheVolume \
                 tls.dnsNames tls.ca clientNamespaces serviceAccount.annotations containerPorts \
                 hostNetwork prometheusRule podSecurityContext securityContext extraEnv extraVolumes \
                 extraVolumeMounts topologySpreadConstraints";
    let missing = Vec::from_iter(later.split(' ').map(|it| format!("{it}=null"))).join(",");
    assert_eq!(workload(&missing).await?, workload("").await?);
    Ok(())
}

#[tokio::test]
async fn an_instance_that_has_a_disk_or_the_hosts_ports_stops_before_its_successor() -> Result<()> {
    let in_turn = json!({"maxSurge": 0, "maxUnavailable": 1});
    let claim = workload("replicas=1,cacheVolume.persistentVolumeClaim.claimName=a").await?;
    assert_eq!(claim["strategy"]["rollingUpdate"], in_turn);
    assert_eq!(
        claim["template"]["spec"]["securityContext"]["fsGroup"],
        65532
    );
    for value in ["cacheVolume.hostPath.path=/a", "hostNetwork=true"] {
        let per_node = workload(&format!("kind=DaemonSet,{value}")).await?;
        assert_eq!(per_node["updateStrategy"]["rollingUpdate"], in_turn);
    }
    let usual = workload("cacheVolume.emptyDir.sizeLimit=1Gi").await?;
    assert_eq!(usual["strategy"]["rollingUpdate"]["maxUnavailable"], 0);
    Ok(())
}

#[tokio::test]
async fn host_network_keeps_the_clusters_dns_and_takes_other_ports() -> Result<()> {
    let workload = workload("hostNetwork=true,containerPorts.https=9443").await?;
    let pod = &workload["template"]["spec"];
    assert_eq!(pod["hostNetwork"], true);
    assert_eq!(pod["dnsPolicy"], "ClusterFirstWithHostNet");
    let container = &pod["containers"][0];
    assert_eq!(container["ports"][0]["containerPort"], 9443);
    assert!(container["env"].to_string().contains("0.0.0.0:9443"));
    Ok(())
}

/// The spec of the Deployment or the DaemonSet.
async fn workload(values: &str) -> Result<Value> {
    let command = format!("{TEMPLATE} --show-only templates/workload.yaml --set '{values}'");
    let mut objects = source::documents(&Shell::new()?.run(&command).await?)?;
    Ok(objects.pop().context("no workload")?["spec"].take())
}
