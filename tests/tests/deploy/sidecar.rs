//! The kustomize components, and docs/sidecar.md.

use crate::{
    cluster::Cluster,
    pod::Pod,
    shell::Shell,
    source::{self, Json},
};
use anyhow::{Context, Result, ensure};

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
        let listed = || async { app.log().find(name).context("it is not listed") };
        app.until("the app to list its own pod", listed).await?;
        let traced = pod.exec("app", "kubectl get pods -v=8").await?;
        traced.said(0, "Cache-Status: informerd; hit")?;
        let checked = pod.exec("informerd", "informerd check").await?;
        checked.said(0, "pods")?;

        // Here all containers have one user, so the kubeconfig's mode proves nothing.
        for container in ["informerd", "app"] {
            assert!(pod.spec(container)?["securityContext"]["runAsUser"].is_null());
        }
        assert!(pod.object["spec"]["securityContext"]["runAsUser"].is_u64());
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
    let config = format!("{{resources: [configmaps], namespaces: [{namespace}]}}");
    shell.dir.write("config.yaml", config)?;
    shell.dir.write("job.yaml", JOB)?;
    let kustomization = format!(
        "namespace: {namespace}\nresources: [job.yaml]\ncomponents: [deploy/sidecar]\n\
         configMapGenerator: [{{name: informerd, files: [config.yaml]}}]"
    );
    shell.dir.write("kustomization.yaml", kustomization)?;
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

    let grant = format!(
        "informerd rbac --config config.yaml --name {namespace} \
         --service-account {namespace}:report | kubectl apply --filename -"
    );
    shell.run(&grant).await?;
    pod.passes("informerd", "startupProbe").await?;
    let ran = pod.container("app")?.run(&pod.dir).await?;
    ran.said(0, "Cache-Status: informerd; hit")?;
    Ok(())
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
