//! kube-scheduler and kube-controller-manager, with no other way to the cluster than the target.

use crate::{
    hit_rate::HitRate,
    target::{EVERYTHING, Target},
};
use anyhow::{Context, Result};
use informerd_tests::{Client, ControlPlane, Informerd, Process, samples, wait_for};
use serde_json::{Value, json};

const PROGRAMS: [&str; 2] = ["kube-scheduler", "kube-controller-manager"];
const NODES: [&str; 3] = ["a", "b", "c"];

#[tokio::test]
async fn a_deployment_is_scheduled_and_collected() -> Result<()> {
    let control_plane = ControlPlane::builder().start().await?;
    let admin = control_plane.admin();
    for name in NODES {
        admin.create("/api/v1/nodes", &node(name)).await?;
    }
    let direct = Target::direct(&control_plane)?.isolated().await?;
    let controllers = Controllers::start(&direct, &admin)?;
    let expected = controllers.schedule_and_collect().await?;
    drop(controllers);

    for protobuf in [false, true] {
        let (cached, mode) = if protobuf {
            (protobuf_target(&control_plane).await?, "with")
        } else {
            (Target::live(&control_plane).await?, "without")
        };
        let cached = cached.isolated().await?;
        let controllers = Controllers::start(&cached, &admin)?;
        assert_eq!(controllers.schedule_and_collect().await?, expected);
        for program in PROGRAMS {
            HitRate::count(&control_plane, program, &direct, &cached)
                .await?
                .require(&format!("{program}, {mode} protobuf"))?;
        }
        controllers.delete_namespace().await?;
        controllers.never_fell_back()?;
    }
    Ok(())
}

/// In caller mode and at the default consistency, so that one of the runs has those.
async fn protobuf_target(control_plane: &ControlPlane) -> Result<Target> {
    let informerd = Informerd::builder(control_plane).args(EVERYTHING);
    let target = Target::caller(control_plane, informerd).await?;
    target.warm().await?;
    target
        .warm_as("application/vnd.kubernetes.protobuf")
        .await?;
    Ok(target)
}

/// Both programs. The test itself goes straight to the apiserver, so they learn of its changes
/// only through their watches.
struct Controllers<'a> {
    processes: [Process; 2],
    target: &'a Target,
    admin: &'a Client,
}

impl<'a> Controllers<'a> {
    fn start(target: &'a Target, admin: &'a Client) -> Result<Self> {
        let start = |program: &str, flags: &[&str]| {
            let mut command = target.command(program)?;
            command.arg("--kubeconfig").arg(target.kubeconfig());
            command.args(flags).args([
                "--secure-port=0",
                // A lease of its own, which a busy machine can't make it lose.
                &format!(
                    "--leader-elect-resource-name={program}-{}",
                    target.namespace
                ),
                "--leader-elect-lease-duration=10m",
                "--leader-elect-renew-deadline=5m",
            ]);
            Process::spawn(&mut command, target.dir.join(program))
        };
        let plugins = target.dir.join("plugins");
        let manager_flags = [
            &format!("--flex-volume-plugin-dir={}", plugins.display()),
            // No kubelet reports on the nodes.
            "--node-monitor-grace-period=1h",
            "--kube-api-qps=500",
        ];
        Ok(Self {
            processes: [
                start(PROGRAMS[0], &[])?,
                start(PROGRAMS[1], &manager_flags)?,
            ],
            target,
            admin,
        })
    }

    /// Returns what became of the Deployment before it was deleted.
    async fn schedule_and_collect(&self) -> Result<Value> {
        let (target, admin) = (self.target, self.admin);
        let (web, pods) = (target.apps("deployments/web"), target.core("pods"));
        admin
            .create(&target.apps("deployments"), &deployment())
            .await?;
        let bound = |list: &Value| {
            let mut nodes: Vec<_> = items(list)
                .map(|pod| pod["spec"]["nodeName"].as_str())
                .collect();
            nodes.sort();
            nodes == NODES.map(Some)
        };
        let bound = self.until("a pod on each node", &pods, bound).await?;

        let ready = json!({"status": {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True"}],
        }});
        for pod in items(&bound) {
            let name = pod["metadata"]["name"].as_str().context("no name")?;
            admin
                .patch(&format!("{pods}/{name}/status"), &ready)
                .await?;
        }
        let available = |web: &Value| web["status"]["availableReplicas"] == NODES.len();
        let rolled_out = self.until("the rollout", &web, available).await?;
        let sets = admin.get(&target.apps("replicasets")).await?.names()?;

        admin.delete(&web).await?;
        for path in [target.apps("replicasets"), pods] {
            let empty = |list: &Value| items(list).next().is_none();
            self.until("garbage collection", &path, empty).await?;
        }

        let mut status = rolled_out["status"].clone();
        for condition in status["conditions"]
            .as_array_mut()
            .context("no conditions")?
        {
            condition["lastUpdateTime"].take();
            condition["lastTransitionTime"].take();
        }
        Ok(json!({"replicaSets": sets, "status": status}))
    }

    /// The namespace controller deletes each type's objects and lists them to see that it has.
    async fn delete_namespace(&self) -> Result<()> {
        let (target, admin) = (self.target, self.admin);
        let leftover = samples::config_map("leftover", json!({}));
        admin.create(&target.core("configmaps"), &leftover).await?;
        admin
            .delete(&format!("/api/v1/namespaces/{}", target.namespace))
            .await?;
        let gone =
            |list: &Value| items(list).all(|item| item["metadata"]["name"] != *target.namespace);
        self.until("the namespace to go", "/api/v1/namespaces", gone)
            .await?;
        admin
            .get(&target.core("configmaps/leftover"))
            .await?
            .code(404)?;
        Ok(())
    }

    /// client-go hides a bad answer by listing again, but logs it.
    fn never_fell_back(&self) -> Result<()> {
        let signs = [
            "Failed to watch",
            "watch ended with error",
            "nable to decode",
            "watchlist",
        ];
        for log in self.processes.iter().map(Process::log) {
            let found = log
                .lines()
                .find(|line| signs.iter().any(|sign| line.contains(sign)));
            assert_eq!(found, None);
        }
        Ok(())
    }

    async fn until(&self, what: &str, path: &str, done: impl Fn(&Value) -> bool) -> Result<Value> {
        let attempt = || async {
            let found = self.admin.read(path).await?;
            wait_for!(done(&found), "{path} is {found}");
            Ok(found)
        };
        let [scheduler, manager] = &self.processes;
        manager
            .until(what, attempt)
            .await
            .with_context(|| scheduler.log())
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list["items"].as_array().into_iter().flatten()
}

/// A node with room for one pod, so that there is only one right placement.
fn node(name: &str) -> Value {
    json!({
        "metadata": {"name": name},
        "status": {
            "capacity": {"cpu": "1", "memory": "1Gi", "pods": "1"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

fn deployment() -> Value {
    let mut deployment = samples::deployment("web");
    deployment["spec"]["replicas"] = NODES.len().into();
    // No kubelet is there to finish a graceful deletion.
    deployment["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 0.into();
    deployment
}
