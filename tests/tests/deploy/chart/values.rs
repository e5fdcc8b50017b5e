//! The manifests that the chart renders from values, without installing it.

use anyhow::{Context, Result};
use informerd_tests::{
    shell::Shell,
    source::{self, Json},
};
use serde_json::{Value, json};

const TEMPLATE: &str = "helm template informerd deploy/chart";
const POLICIES: &str = "--api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy";

/// Makes the chart render every object that it has.
const ALL: &str = r#"--set kind=StatefulSet --set-json 'routing={"enabled":true}' \
    --set-json 'autoscaling={"enabled":true},networkPolicy={"enabled":true}' \
    --set-json 'serviceMonitor={"enabled":true},prometheusRule={"enabled":true}'"#;

#[tokio::test]
async fn values_that_could_not_work_are_refused() -> Result<()> {
    let shell = Shell::new()?;
    shell.run("helm lint --strict deploy/chart").await?;
    for (value, message) in [
        ("replica=3", "replica"),
        ("kind=Job", "/kind"),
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
        (
            "config.record=/var/cache/informerd/record",
            "needs a volume",
        ),
        ("tls.secretName=tls,clientNamespaces={a}", "tls.ca=FILE"),
        ("tls.secretName=tls,routing.enabled=true", "tls.ca=FILE"),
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
            .attempt(&format!("{TEMPLATE} {POLICIES} --set '{value}'"))
            .await?;
        rendered.said(1, message)?;
    }
    Ok(())
}

#[tokio::test]
async fn the_jobs_take_the_operators_account_and_nothing_that_is_for_the_instances() -> Result<()> {
    let values = "routing.enabled=true,rbac.create=false,jobs.createRoles=false,\
                  serviceAccount.create=false,serviceAccount.name=mine,podLabels.mesh=on,\
                  podAnnotations.mesh=on,extraEnv[0].name=A,extraEnv[0].value=$(mesh)";
    let rendered = Shell::new()?
        .run(&format!("{TEMPLATE} {POLICIES} --set '{values}'"))
        .await?;
    let mut jobs = 0;
    for object in source::documents(&rendered)? {
        let (kind, text) = (
            object["kind"].as_str().unwrap_or_default(),
            object.to_string(),
        );
        assert!(!kind.contains("Role") && kind != "ServiceAccount", "{text}");
        if kind.ends_with("Job") {
            assert!(text.contains(r#""serviceAccountName":"mine""#), "{text}");
            // Whoever may write ConfigMaps must not choose whom the routed pods trust.
            assert!(
                !text.contains("mesh") && !text.contains("configMap"),
                "{text}"
            );
            jobs += 1;
        }
    }
    assert_eq!(jobs, 3);
    Ok(())
}

#[tokio::test]
async fn it_renders_the_same_twice() -> Result<()> {
    let (shell, command) = (Shell::new()?, format!("{TEMPLATE} {POLICIES} {ALL}"));
    assert_eq!(shell.run(&command).await?, shell.run(&command).await?);
    Ok(())
}

#[tokio::test]
async fn routing_takes_the_newest_version_that_the_cluster_has() -> Result<()> {
    let (shell, command) = (Shell::new()?, format!("{TEMPLATE} {ALL}"));
    let refusal = shell.attempt(&command).await?;
    refusal.said(1, "--feature-gates=MutatingAdmissionPolicy=true")?;

    let beta = POLICIES.replace("/v1/", "/v1beta1/");
    for (served, version) in [(format!("{POLICIES} {beta}"), "v1"), (beta, "v1beta1")] {
        let rendered = shell.attempt(&format!("{command} {served}")).await?;
        rendered.said(0, &format!("/{version}\nkind: MutatingAdmissionPolicy\n"))?;
    }
    Ok(())
}

#[tokio::test]
async fn any_key_may_be_blank() -> Result<()> {
    let shell = Shell::new()?;
    let render = async |values: &Value| {
        shell.dir.write("values.json", values.to_string())?;
        let command = format!("{TEMPLATE} {POLICIES} {ALL} --values values.json");
        shell.run(&command).await
    };
    let expected = render(&json!({})).await?;

    let mut defaults = source::documents(&source::read("deploy/chart/values.yaml")?)?.remove(0);
    // Within these two, null removes what the chart sets, so take the keys that it doesn't set.
    let schema: Value = serde_json::from_str(&source::read("config/schema.json")?)?;
    let unset = schema["properties"].entries().map(|(key, _)| key);
    let unset = unset.filter(|key| defaults["config"].get(key).is_none());
    defaults["config"] = unset.map(|key| (key.clone(), Value::Null)).collect();
    defaults["resources"] = json!({"claims": null});
    defaults["podLabels"] = json!({"team": null});

    for depth in 1..=3 {
        let values = blank(&defaults, depth);
        assert_eq!(render(&values).await?, expected, "{values}");
    }

    let entry = json!({"name": "pods", "namespaces": null, "indexes": null});
    let values = json!({"config": {"resources": [entry]}, "resources": {"limits": null}});
    let rendered = render(&values).await?;
    assert!(!rendered.contains("null"), "{rendered}");
    assert_eq!(rendered.matches("memory: 512Mi").count(), 1);
    Ok(())
}

/// With null for each key at this depth, and for each one above it that has no keys of its own.
fn blank(values: &Value, depth: usize) -> Value {
    match values.as_object().filter(|it| depth > 0 && !it.is_empty()) {
        Some(map) => (map
            .iter()
            .map(|(key, it)| (key.clone(), blank(it, depth - 1))))
        .collect(),
        None => Value::Null,
    }
}

#[tokio::test]
async fn it_works_as_a_dependency() -> Result<()> {
    let shell = Shell::new()?;
    let dependency = json!({"name": "informerd", "version": "*", "condition": "informerd.enabled"});
    let parent = json!({"apiVersion": "v2", "name": "app", "version": "1.0.0", "dependencies": [dependency]});
    shell.dir.write("Chart.yaml", parent.to_string())?;
    let own = json!({"enabled": true, "podLabels": null, "service": {"annotations": null}});
    let values = json!({"global": {"team": "a", "blank": null}, "informerd": own});
    shell.dir.write("values.yaml", values.to_string())?;
    let copy = "mkdir -p app/charts; mv Chart.yaml values.yaml app
                cp -r deploy/chart app/charts/informerd";
    shell.run(copy).await?;

    let alone = shell.run("helm template shop deploy/chart").await?;
    let within = shell.run("helm template shop app").await?;
    assert_eq!(source::documents(&within)?, source::documents(&alone)?);
    let off = "helm template shop app --set informerd.enabled=false";
    assert_eq!(shell.run(off).await?.trim(), "");
    Ok(())
}

#[tokio::test]
async fn a_name_stays_text() -> Result<()> {
    let names = "serviceAccount.name=12,tls.clientCAConfigMap=12,clientNamespaces={12},\
                 rbac.impersonate.users={12},config.namespaces={12},priorityClassName=12,\
                 cacheClaim.storageClassName=12,fullnameOverride=true";
    for certificate in ["tls.secretName=12", "tls.certManager.issuerRef.name=12"] {
        let command = format!(
            "{TEMPLATE} --namespace 12 {POLICIES} {ALL} \
             --set-string '{names},{certificate},tls.ca=BEGIN CERTIFICATE'"
        );
        let objects = source::documents(&Shell::new()?.run(&command).await?)?;
        objects.iter().for_each(|it| has_names_in_text("", it));
    }
    Ok(())
}

fn has_names_in_text(key: &str, value: &Value) {
    let is_name = key.to_lowercase().ends_with("name");
    assert!(
        *value != 12 && (!is_name || value.is_string()),
        "{key}: {value}"
    );
    (value.items().iter()).for_each(|it| has_names_in_text(key, it));
    (value.entries()).for_each(|(key, it)| has_names_in_text(key, it));
}

#[tokio::test]
async fn a_digest_decides_on_every_image() -> Result<()> {
    let digest = format!("sha256:{}", "0".repeat(64));
    let command = format!("{TEMPLATE} {POLICIES} {ALL} --set image.digest={digest}");
    let rendered = Shell::new()?.run(&command).await?;
    assert_eq!(rendered.matches(" image: ").count(), 4);
    assert_eq!(rendered.matches(&format!("@{digest}\"")).count(), 4);
    Ok(())
}

/// `helm upgrade --reuse-values` takes the defaults of the old chart, and none of the new one.
#[tokio::test]
async fn the_values_that_the_first_release_lacked_may_be_missing() -> Result<()> {
    let later = "routing jobs cacheClaim rbac.statusReaders autoscaling fullnameOverride commonLabels image.digest imagePullSecrets cacheVolume \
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
