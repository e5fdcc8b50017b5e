//! A user's own workload, to which a component adds the sidecar.

use anyhow::Result;
use informerd_tests::{
    node::{Node, Pod, TOOLBOX},
    shell::Shell,
};
use serde_json::{Value, json};

/// It prints the answer's headers.
pub(super) const READ: &str = "kubectl get configmaps -v=8";
pub(super) const HIT: &str = "Cache-Status: informerd; hit";

/// Its sidecar caches the ConfigMaps of its namespace. Every object of it is called `report`.
pub(super) struct App {
    pub(super) node: &'static Node,
    pub(super) namespace: String,
    pub(super) shell: Shell,
}

impl App {
    /// In a new namespace with this level of pod security.
    pub(super) async fn new(level: &str) -> Result<Self> {
        let node = Node::shared().await?;
        let app = Self {
            namespace: node.namespace(level).await?,
            shell: node.shell()?,
            node,
        };
        app.configure("configmaps")?;
        let account = format!("kubectl create serviceaccount report -n {}", app.namespace);
        app.shell.run(&account).await?;
        Ok(app)
    }

    /// Writes config.yaml.
    pub(super) fn configure(&self, resources: &str) -> Result<()> {
        let config = json!({
            "resources": Vec::from_iter(resources.split(',')),
            "namespaces": [self.namespace],
            // On a busy machine, a proof of freshness may take longer than the default allows.
            "maxStaleness": "1m",
        });
        self.shell.dir.write("config.yaml", config.to_string())?;
        Ok(())
    }

    /// Gives the account the role for config.yaml.
    pub(super) async fn grant(&self) -> Result<()> {
        let namespace = &self.namespace;
        let script = format!(
            "informerd rbac --config config.yaml --name {namespace} \
             --service-account {namespace}:report | kubectl apply --filename -"
        );
        self.shell.run(&script).await.map(drop)
    }

    /// Applies these workloads with a component.
    pub(super) async fn apply(&self, component: &str, workloads: &[Value]) -> Result<()> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": workloads});
        self.shell.dir.write("workloads.yaml", list.to_string())?;
        let kustomization = json!({
            "namespace": self.namespace,
            "resources": ["workloads.yaml"],
            "components": [format!("deploy/{component}")],
            "images": [{"name": "informerd", "newTag": env!("CARGO_PKG_VERSION")}],
            "configMapGenerator": [{"name": "informerd", "files": ["config.yaml"]}],
            "generatorOptions": {"disableNameSuffixHash": true},
        });
        self.shell
            .dir
            .write("kustomization.yaml", kustomization.to_string())?;
        self.shell
            .run("kubectl apply --kustomize .")
            .await
            .map(drop)
    }

    /// Grants the role, and returns a ready Pod with this spec and the plain sidecar.
    pub(super) async fn start(&self, spec: Value) -> Result<Pod<'static>> {
        self.grant().await?;
        self.apply("sidecar", &[pod(spec)]).await?;
        let pod = self.node.pod(&self.namespace, "report");
        pod.ready().await?;
        Ok(pod)
    }

    pub(super) async fn pod_of_job(&self, job: &str) -> Result<Pod<'static>> {
        let label = format!("job-name={job}");
        self.node.only_pod(&self.namespace, &label).await
    }

    pub(super) async fn remove(self) -> Result<()> {
        self.node.remove(&self.namespace).await
    }
}

/// Of a `restricted` pod whose container `app` runs a script.
pub(super) fn spec(script: &str) -> Value {
    json!({
        "serviceAccountName": "report",
        "restartPolicy": "Never",
        "securityContext": {"runAsUser": 7, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container("app", script)],
    })
}

pub(super) fn container(name: &str, script: &str) -> Value {
    json!({
        "name": name,
        "image": TOOLBOX,
        "command": ["sh", "-euc", script],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    })
}

pub(super) fn pod(spec: Value) -> Value {
    workload("v1", "Pod", spec)
}

pub(super) fn job(spec: Value) -> Value {
    workload("batch/v1", "Job", json!({"template": {"spec": spec}}))
}

/// A suspended one.
pub(super) fn cron_job(spec: Value) -> Value {
    let template = json!({"spec": job(spec)["spec"]});
    let spec = json!({"schedule": "@daily", "suspend": true, "jobTemplate": template});
    workload("batch/v1", "CronJob", spec)
}

fn workload(api_version: &str, kind: &str, spec: Value) -> Value {
    let metadata = json!({"name": "report", "labels": {"informerd": "sidecar"}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}
