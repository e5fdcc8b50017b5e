//! What the kustomize components change. The program `node` runs the results.

use crate::{
    shell::Shell,
    source::{self, Json},
};
use anyhow::{Result, ensure};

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
