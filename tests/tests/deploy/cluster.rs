//! The cluster that these tests share: one node, and the controllers that make pods.

use crate::shell::Shell;
use anyhow::Result;
use informerd_tests::{Client, ControlPlane, OrWait, Process, User, samples, tool, unique};
use serde_json::json;
use std::{fs, process::Command};
use tokio::sync::OnceCell;

pub(crate) const NODE: &str = "node-1";

const CONTROLLERS: &str = "daemonset,deployment,job,replicaset,root-ca-cert-publisher";

pub(crate) struct Cluster {
    pub(crate) control_plane: ControlPlane,
    _apiserver: Process,
    _controllers: Process,
}

impl Cluster {
    pub(crate) async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Cluster> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await
    }

    async fn start() -> Result<Self> {
        let control_plane = ControlPlane::builder().without_audit().start().await?;
        let apiserver = with_every_admission_plugin(&control_plane).await?;
        let (admin, dir) = (control_plane.admin(), control_plane.scratch());

        let node = json!({"metadata": {"name": NODE}});
        admin.create("/api/v1/nodes", &node).await?;
        let ready = json!({"spec": {"taints": null}});
        admin
            .patch(&format!("/api/v1/nodes/{NODE}"), &ready)
            .await?;

        let mut command = Command::new(tool("kube-controller-manager")?);
        command
            .args(["--secure-port=0", "--leader-elect=false"])
            .arg(format!("--controllers={CONTROLLERS}"))
            .arg("--kubeconfig")
            .arg(control_plane.kubeconfig_file(User::Admin)?);
        Ok(Self {
            _controllers: Process::spawn(&mut command, dir.join("controllers.log"))?,
            _apiserver: apiserver,
            control_plane,
        })
    }

    pub(crate) fn admin(&self) -> Client {
        self.control_plane.admin()
    }

    /// An administrator's.
    pub(crate) fn shell(&self) -> Result<Shell> {
        let shell = Shell::new()?;
        let kubeconfig = self.control_plane.kubeconfig_file(User::Admin)?;
        fs::rename(kubeconfig, shell.dir.join("kubeconfig"))?;
        Ok(shell)
    }

    /// Creates one that enforces the `restricted` level, and returns its name.
    pub(crate) async fn namespace(&self) -> Result<String> {
        let name = unique("ns");
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let namespace = json!({"metadata": {"name": name, "labels": labels}});
        self.admin()
            .create("/api/v1/namespaces", &namespace)
            .await?;
        Ok(name)
    }

    /// Fails unless the namespace refuses a pod that is not `restricted`.
    pub(crate) async fn refuses_lax_pods(&self, namespace: &str, account: &str) -> Result<()> {
        let mut pod = samples::pod("lax", json!({}));
        pod["spec"]["serviceAccountName"] = account.into();
        let (admin, pods) = (self.admin(), format!("/api/v1/namespaces/{namespace}/pods"));
        let refusal = admin.send(http::Method::POST, &pods, Some(&pod)).await?;
        let refusal = refusal.code(403)?;
        assert!(refusal.text().contains("violates PodSecurity"), "{refusal}");
        Ok(())
    }
}

/// Replaces the test harness's apiserver, which has the plugin that mounts tokens turned off.
async fn with_every_admission_plugin(control_plane: &ControlPlane) -> Result<Process> {
    let usual = control_plane.apiserver_command();
    let flags = usual.get_args().filter(|it| {
        !it.to_string_lossy()
            .starts_with("--disable-admission-plugins")
    });
    control_plane.stop_apiserver();
    let log = control_plane.scratch().join("apiserver.log");
    let apiserver = Process::spawn(Command::new(usual.get_program()).args(flags), log)?;
    let admin = control_plane.admin();
    let ready = || async { admin.get("/readyz").await.or_wait()?.success().or_wait() };
    apiserver.until("kube-apiserver", ready).await?;
    Ok(apiserver)
}
