//! The kustomize components, and docs/sidecar.md.

use crate::{
    cluster::Cluster,
    pod::Pod,
    shell::Shell,
    source::{self, Json},
};
use anyhow::{Result, bail, ensure};
use informerd_tests::{OrWait, other_user::OtherUser};
use serde_json::json;
use std::{fs, os::unix::fs::MetadataExt};

const GUIDE: &str = "docs/sidecar.md";

#[tokio::test]
async fn the_guide_gives_both_kinds_of_app_hits() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let shell = cluster.shell()?;

    for heading in ["With a kubeconfig", "With in-cluster configuration"] {
        shell.follow(GUIDE, heading).await?;
        let mut pod = Pod::schedule("shop", "ReplicaSet").await?;
        pod.run().await?;

        let (app, name) = (pod.process("app")?, pod.object["metadata"]["name"].text());
        let listed = || async { app.log().find(name).or_wait() };
        app.until("the app to list its own pod", listed).await?;
        let traced = pod.exec("app", "kubectl get pods -v=8").await?;
        traced.said(0, "Cache-Status: informerd; hit")?;
        let checked = pod.exec("informerd", "informerd check").await?;
        checked.said(0, "pods")?;

        // The app is to run as another user, but here one user owns every file.
        assert!(pod.spec("app")?["securityContext"]["runAsUser"].is_u64());
        if heading == "With a kubeconfig" {
            let kubeconfig = fs::metadata(pod.dir.join("informerd-kubeconfig/kubeconfig"))?;
            assert_eq!(kubeconfig.mode() & 0o777, 0o644);
        }
    }
    cluster.refuses_lax_pods("shop", "watcher").await
}

const JOB: &str = "
apiVersion: v1
kind: ServiceAccount
metadata: {name: report}
---
apiVersion: batch/v1
kind: Job
metadata: {name: report, labels: {informerd: sidecar}}
spec:
  template:
    spec:
      serviceAccountName: report
      restartPolicy: Never
      securityContext: {runAsUser: 7, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: app
          image: kubectl
          args: [get, configmaps, -v=8]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
";

#[tokio::test]
async fn the_app_is_held_back_until_the_cache_is_warm() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let (shell, namespace) = (cluster.shell()?, cluster.namespace().await?);
    prepare(&shell, &namespace, "sidecar", JOB)?;
    shell.run("kubectl apply --kustomize .").await?;

    // Without a role it can't get warm.
    let mut pod = Pod::schedule(&namespace, "Job").await?;
    let sidecar = &pod.object["spec"]["initContainers"][0];
    assert_eq!(sidecar["restartPolicy"], "Always");
    pod.start("informerd")?;
    pod.passes("informerd", "livenessProbe").await?;
    let checked = pod.exec("informerd", "informerd check").await?;
    checked.said(1, "list configmaps")?;
    pod.probe("informerd", "startupProbe").await?.code(503)?;

    shell.run(&grant(&namespace)).await?;
    pod.passes("informerd", "startupProbe").await?;
    let ran = pod.container("app")?.run(&pod.dir).await?;
    ran.said(0, "Cache-Status: informerd; hit")?;
    Ok(())
}

#[tokio::test]
async fn other_users_are_answered_in_a_pods_network_and_not_in_the_nodes() -> Result<()> {
    let Some(other) = OtherUser::find()? else {
        return Ok(());
    };
    let cluster = Cluster::shared().await?;
    for (is_on_host, code) in [(false, "200"), (true, "403")] {
        let (shell, namespace) = (cluster.shell()?, cluster.namespace().await?);
        let spec = format!("hostNetwork: {is_on_host}\n      restartPolicy:");
        prepare(
            &shell,
            &namespace,
            "sidecar",
            &JOB.replace("restartPolicy:", &spec),
        )?;
        let level = "pod-security.kubernetes.io/enforce=privileged";
        shell
            .run(&format!(
                "kubectl label --overwrite namespace {namespace} {level}"
            ))
            .await?;
        shell.run(&grant(&namespace)).await?;
        shell.run("kubectl apply --kustomize .").await?;
        let mut pod = Pod::schedule(&namespace, "Job").await?;
        pod.start("informerd")?;
        pod.passes("informerd", "startupProbe").await?;

        let ran = pod.container("app")?.run(&pod.dir).await?;
        ran.said(0, "Cache-Status: informerd; hit")?;
        let url = format!(
            "{}/api/v1/namespaces/{namespace}/configmaps",
            pod.address(8001)?
        );
        let answer = other.curl(&[&url])?;
        assert!(answer.ends_with(code), "{answer}");
    }
    Ok(())
}

/// The pod of [`JOB`] as a CronJob's and as a Pod, both with the sidecar's label.
fn other_shapes() -> Result<String> {
    let [account, job] = &source::documents(JOB)?[..] else {
        bail!("expected an account and a Job");
    };
    let metadata = &job["metadata"];
    let schedule = json!({"schedule": "@daily", "jobTemplate": {"spec": job["spec"]}});
    let items = json!([
        account,
        {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": schedule},
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": job["spec"]["template"]["spec"]},
    ]);
    Ok(json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())
}

#[tokio::test]
async fn a_cron_job_and_a_pod_get_hits_with_either_component() -> Result<()> {
    let cluster = Cluster::shared().await?;
    for component in ["sidecar", "sidecar-in-cluster"] {
        let (shell, namespace) = (cluster.shell()?, cluster.namespace().await?);
        prepare(&shell, &namespace, component, &other_shapes()?)?;
        let authority = cluster.control_plane.authority();
        let serving = authority.server()?;
        let data =
            json!({"tls.crt": serving.cert, "tls.key": serving.key, "ca.crt": authority.pem()});
        let secret = json!({"metadata": {"name": "informerd-tls"}, "stringData": data});
        let secrets = format!("/api/v1/namespaces/{namespace}/secrets");
        cluster.admin().create(&secrets, &secret).await?;
        shell.run(&grant(&namespace)).await?;
        shell.run("kubectl apply --kustomize .").await?;
        let start = format!("kubectl create job now --from cronjob/report -n {namespace}");
        shell.run(&start).await?;

        for owner in ["", "Job"] {
            let mut pod = Pod::schedule(&namespace, owner).await?;
            pod.start("informerd")?;
            pod.passes("informerd", "startupProbe").await?;
            let ran = pod.container("app")?.run(&pod.dir).await?;
            ran.said(0, "Cache-Status: informerd; hit")?;
        }
    }
    Ok(())
}

/// Writes a kustomization that adds a sidecar with ConfigMaps in its cache to `workloads`.
fn prepare(shell: &Shell, namespace: &str, component: &str, workloads: &str) -> Result<()> {
    let config = format!("{{resources: [configmaps], namespaces: [{namespace}]}}");
    shell.dir.write("config.yaml", config)?;
    shell.dir.write("workloads.yaml", workloads)?;
    let kustomization = format!(
        "namespace: {namespace}\nresources: [workloads.yaml]\ncomponents: [deploy/{component}]\n\
         configMapGenerator: [{{name: informerd, files: [config.yaml]}}]"
    );
    shell.dir.write("kustomization.yaml", kustomization)?;
    Ok(())
}

/// The command that gives the account `report` its role.
fn grant(namespace: &str) -> String {
    format!(
        "informerd rbac --config config.yaml --name {namespace} \
         --service-account {namespace}:report | kubectl apply --filename -"
    )
}

const MIXED: &str = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: chosen, labels: {informerd: sidecar}}
spec:
  template:
    spec:
      initContainers: [{name: migrate}]
      containers:
        - name: bare
        - name: furnished
          env:
            - {name: KUBECONFIG_DIR, value: mine}
            - {name: KUBERNETES_SERVICE_PORT_HTTPS, value: mine}
          volumeMounts: [{name: data, mountPath: /data}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: unlabelled}
spec: {template: {spec: {containers: [{name: app}]}}}
---
apiVersion: v1
kind: Service
metadata: {name: labelled, labels: {informerd: sidecar}}
spec: {ports: [{port: 80}]}
";

#[tokio::test]
async fn a_component_reaches_each_chosen_container_and_nothing_else() -> Result<()> {
    let shell = Shell::new()?;
    shell.dir.write("mixed.yaml", MIXED)?;
    let before = source::documents(MIXED)?;

    for (component, variable) in [
        ("sidecar", "KUBECONFIG"),
        ("sidecar-in-cluster", "KUBERNETES_SERVICE_PORT"),
    ] {
        let kustomization = format!("resources: [mixed.yaml]\ncomponents: [deploy/{component}]");
        shell.dir.write("kustomization.yaml", kustomization)?;
        let mut after = source::documents(&shell.run("kubectl kustomize .").await?)?;
        after.retain(|it| !before.contains(it));
        ensure!(after.len() == 1, "{component} changed {after:?}");

        let pod = &after[0]["spec"]["template"]["spec"];
        assert_eq!(pod["initContainers"][0]["name"], "informerd");
        pod["initContainers"].named("migrate")?;
        for (name, mounts) in [("bare", 1), ("furnished", 2)] {
            let container = pod["containers"].named(name)?;
            container["env"].named(variable)?;
            assert_eq!(container["volumeMounts"].items().len(), mounts);
        }
        let env = pod["containers"][1]["env"].items();
        assert_eq!(env.iter().filter(|it| it["value"] == "mine").count(), 2);
    }
    Ok(())
}
