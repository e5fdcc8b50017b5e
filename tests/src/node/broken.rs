//! A namespace with one of each common fault, beside workloads that are well.

use super::{BUSYBOX, Node};
use crate::{Client, eventually, source::Json, wait_for};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

/// An object that `problems` must name, the reasons between which it goes to and fro, and a part
/// of its message.
pub type Fault = (&'static str, &'static [&'static str], &'static str);

#[rustfmt::skip]
pub const FAULTS: [Fault; 15] = [
    ("Deployment/bad-image", &["ErrImagePull", "ImagePullBackOff"], "registry.invalid/app:2"),
    ("Deployment/crashing", &["CrashLoopBackOff"], "container app exited with 3"),
    ("Deployment/greedy", &["OOMKilled"], "at its limit of 32Mi"),
    ("Deployment/no-env", &["CreateContainerConfigError"], r#"configmap "lost-env" not found"#),
    ("Deployment/no-volume", &["FailedMount"], r#"configmap "lost-files" not found"#),
    ("DaemonSet/no-secret", &["CreateContainerConfigError"], r#"secret "lost-keys" not found"#),
    ("StatefulSet/no-disk", &["ProvisioningFailed"], r#"claim data-no-disk-0: storageclass.storage.k8s.io "lost-class" not found"#),
    ("Deployment/too-big", &["Unschedulable"], "Insufficient cpu"),
    ("Deployment/unready", &["ProbeFailed"], "Readiness probe failed"),
    ("Deployment/hanging", &["CrashLoopBackOff"], "Liveness probe failed"),
    ("Service/misspelt", &["NoMatchingPods"], "app=helthy"),
    ("Job/failing", &["BackoffLimitExceeded"], "container app exited with 4"),
    ("Deployment/over-quota", &["FailedCreate"], "exceeded quota"),
    ("Job/over-quota", &["FailedCreate"], "exceeded quota"),
    ("Deployment/bad-init", &["CrashLoopBackOff"], "container migrate exited with 5"),
];

/// A pod's spec with one container, which has these fields and otherwise sleeps.
pub fn pod(fields: Value) -> Value {
    let mut container = json!({"name": "app", "image": BUSYBOX, "command": ["sleep", "3600"]});
    for (key, value) in fields.entries() {
        container[key] = value.clone();
    }
    json!({"containers": [container], "terminationGracePeriodSeconds": 1})
}

pub fn running(script: &str) -> Value {
    pod(json!({"command": ["sh", "-c", script]}))
}

/// A workload of the group `apps`, or a Job, whose pods have the label `app=NAME`.
pub fn workload(kind: &str, name: &str, pod: Value) -> Value {
    let labels = json!({"app": name});
    let mut object = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}});
    object["spec"] = json!({"template": {"metadata": {"labels": labels}, "spec": pod}});
    if kind == "Job" {
        object["apiVersion"] = json!("batch/v1");
        object["spec"]["backoffLimit"] = json!(0);
        object["spec"]["template"]["spec"]["restartPolicy"] = json!("Never");
    } else {
        object["spec"]["selector"] = json!({"matchLabels": labels});
    }
    object
}

pub fn service(name: &str, app: &str) -> Value {
    let spec = json!({"selector": {"app": app}, "ports": [{"port": 80}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
}

fn with(mut object: Value, pointer: &str, key: &str, value: Value) -> Value {
    object.pointer_mut(pointer).expect("it has that part")[key] = value;
    object
}

#[rustfmt::skip]
fn objects() -> Vec<Value> {
    let deployment = |name, pod| workload("Deployment", name, pod);
    let replicas = |count: u8, it| with(it, "/spec", "replicas", json!(count));
    let sleeping = |key, value| with(pod(json!({})), "", key, value);
    let probe = |command| json!({"exec": {"command": [command]}, "periodSeconds": 1, "failureThreshold": 2, "timeoutSeconds": 60});
    let refused = json!({"tcpSocket": {"port": 80}, "periodSeconds": 2, "failureThreshold": 1});
    let greedy = json!({"command": ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M"], "resources": {"limits": {"memory": "32Mi"}}});
    let disk = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "lost-class", "resources": {"requests": {"storage": "1Gi"}}});
    let disks = json!([{"metadata": {"name": "data"}, "spec": disk}]);
    let files = json!([{"name": "files", "configMap": {"name": "lost-files"}}]);
    let mounting = pod(json!({"volumeMounts": [{"name": "files", "mountPath": "/files"}]}));
    let migrate = json!([{"name": "migrate", "image": BUSYBOX, "command": ["sh", "-c", "exit 5"]}]);
    let limited = sleeping("activeDeadlineSeconds", json!(3600));
    let affinity = json!({"labelSelector": {}, "namespaces": ["default"], "topologyKey": "zone"});
    let sociable = sleeping("affinity", json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [affinity]}}));
    vec![
        replicas(2, deployment("bad-image", pod(json!({"image": "registry.invalid/app:2"})))),
        replicas(2, deployment("crashing", running("exit 3"))),
        deployment("greedy", pod(greedy)),
        deployment("no-env", pod(json!({"envFrom": [{"configMapRef": {"name": "lost-env"}}]}))),
        deployment("no-volume", with(mounting, "", "volumes", files)),
        workload("DaemonSet", "no-secret", pod(json!({"envFrom": [{"secretRef": {"name": "lost-keys"}}]}))),
        with(workload("StatefulSet", "no-disk", pod(json!({}))), "/spec", "volumeClaimTemplates", disks),
        replicas(3, deployment("too-big", pod(json!({"resources": {"requests": {"cpu": "9999"}}})))),
        deployment("unready", pod(json!({"readinessProbe": refused}))),
        deployment("hanging", pod(json!({"livenessProbe": probe("false")}))),
        service("misspelt", "helthy"),
        workload("Job", "failing", running("exit 4")),
        deployment("over-quota", sociable),
        workload("Job", "over-quota", limited),
        deployment("bad-init", sleeping("initContainers", migrate)),
        replicas(2, deployment("healthy", pod(json!({"readinessProbe": with(probe("true"), "", "failureThreshold", json!(90))})))),
        service("healthy", "healthy"),
        workload("Job", "finished", running("true")),
        replicas(0, deployment("resting", pod(json!({})))),
        service("resting", "resting"),
    ]
}

/// Creates objects of any of the kinds here.
pub async fn create(admin: &Client, namespace: &str, objects: &[Value]) -> Result<()> {
    for object in objects {
        let version = object["apiVersion"].text();
        let root = if version == "v1" { "api" } else { "apis" };
        let kind = object["kind"].text().to_lowercase();
        admin
            .create(
                &format!("/{root}/{version}/namespaces/{namespace}/{kind}s"),
                object,
            )
            .await?;
    }
    Ok(())
}

impl Node {
    /// Stages the [`FAULTS`] in a new namespace, and returns its name.
    pub async fn break_namespace(&self) -> Result<String> {
        let (admin, namespace) = (self.admin(), self.namespace("baseline").await?);
        // A scope keeps each quota to one workload.
        let quotas = format!("/api/v1/namespaces/{namespace}/resourcequotas");
        for scope in ["Terminating", "CrossNamespacePodAffinity"] {
            let (name, spec) = (
                scope.to_lowercase(),
                json!({"hard": {"pods": "0"}, "scopes": [scope]}),
            );
            admin
                .create(&quotas, &json!({"metadata": {"name": name}, "spec": spec}))
                .await?;
            let counted = || async {
                let quota = admin.read(&format!("{quotas}/{name}")).await?;
                wait_for!(quota["status"]["used"].is_object());
                Ok(())
            };
            eventually("the quota to hold", counted).await?;
        }
        create(&admin, &namespace, &objects()).await?;
        Ok(namespace)
    }
}

/// Fails if an answer of `problems` has a row that is no fault's, or two of one. Otherwise it says
/// "not yet" until it names each fault with its cause.
pub fn check(answer: &Value) -> Result<()> {
    let rows = answer["items"].items();
    let name = |row: &Value| format!("{}/{}", row["kind"].text(), row["name"].text());
    let mut expected = Vec::from(FAULTS.map(|it| it.0));
    for row in rows {
        wait_for!(
            row["kind"] != "PersistentVolumeClaim",
            "no pod waits for {row:#}"
        );
        let before = expected.len();
        expected.retain(|it| *it != name(row));
        ensure!(expected.len() < before, "this is no fault: {row:#}");
    }
    for (object, reasons, cause) in FAULTS {
        let row = rows
            .iter()
            .find(|it| name(it) == object)
            .unwrap_or(&Value::Null);
        let is_right =
            reasons.contains(&row["reason"].text()) && row["message"].text().contains(cause);
        wait_for!(is_right, "{object}: {row:#}");
    }
    Ok(())
}
