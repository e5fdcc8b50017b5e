//! A cluster of one real node: containerd, the kubelet and kube-proxy, and a whole control plane.
//!
//! It lives in namespaces and cgroups of its own, changes nothing of the host, and has no route
//! out. It needs root.
//!
//! A test that gets a [`Node`] has its thread moved into the node's network. From then on its
//! clients and its [`Shell`]s reach the apiserver, pods and Services by their addresses, and nothing
//! else. So it must call [`tool`] first for any program that may yet have to be fetched.
//!
//! These images are loaded, and any other fails to pull:
//!
//! - `informerd:VERSION` and `registry.example.com/informerd:VERSION`, from scripts/image,
//! - `registry.k8s.io/kubectl:v1.34.3`, which has no shell,
//! - [`BUSYBOX`] and [`TOOLBOX`].

pub mod broken;
mod dns;
mod machine;
mod pod;

pub use self::pod::Pod;

use self::{dns::Dns, machine::Machine};
use crate::{
    Client, ControlPlane, ControlPlaneBuilder, Credentials, OrWait, Process, image, samples,
    shell::Shell, source::Json, tool, unique, wait_for,
};
use anyhow::{Result, anyhow};
use serde_json::json;
use std::{
    path::{Path, PathBuf},
    process::Command,
};
use tokio::sync::OnceCell;

pub const NAME: &str = "node-1";
/// Of the node, the apiserver and the DNS. kubelet.yaml has it too.
pub const ADDRESS: &str = "192.0.2.1";

pub const BUSYBOX: &str = "busybox:1.35";
/// busybox and kubectl together.
pub const TOOLBOX: &str = "toolbox:1";

/// Dropping it ends and removes everything, and so does the end of this process.
pub struct Node {
    pub control_plane: ControlPlane,
    _controllers: [Process; 2],
    _dns: Dns,
    machine: Machine,
}

impl Node {
    /// The one that this process's tests share, each in its own namespaces. It serves
    /// MutatingAdmissionPolicies.
    pub async fn shared() -> Result<&'static Self> {
        // A failure is kept too, so that not every test waits for its own.
        static SHARED: OnceCell<Result<Node>> = OnceCell::const_new();
        let start = || {
            let builder = ControlPlane::builder()
                .flag("--feature-gates=MutatingAdmissionPolicy=true")
                .flag("--runtime-config=admissionregistration.k8s.io/v1beta1=true");
            Self::start(builder)
        };
        let node = SHARED.get_or_init(start).await.as_ref();
        let node = node.map_err(|error| anyhow!("{error:#}"))?;
        node.machine.join_network()?;
        Ok(node)
    }

    /// Starts one for a test that can't share, and waits until it can run pods.
    pub async fn start(control_plane: ControlPlaneBuilder) -> Result<Self> {
        Self::start_behind(control_plane, async |_| Ok(None)).await
    }

    /// The same, but `proxy` may give the kubelet and kube-proxy another kubeconfig before they start.
    pub async fn start_behind(
        control_plane: ControlPlaneBuilder,
        proxy: impl AsyncFnOnce(&ControlPlane) -> Result<Option<String>>,
    ) -> Result<Self> {
        let image = image::built()?.dir.join("image.tar");
        Self::launch(control_plane, Some(&image), proxy).await
    }

    /// One that lacks informerd's image, and so needs no build.
    pub async fn start_without_image() -> Result<Self> {
        Self::launch(ControlPlane::builder(), None, async |_| Ok(None)).await
    }

    async fn launch(
        control_plane: ControlPlaneBuilder,
        image: Option<&Path>,
        proxy: impl AsyncFnOnce(&ControlPlane) -> Result<Option<String>>,
    ) -> Result<Self> {
        // Nothing can be fetched from within the node's network.
        Shell::new()?;
        for program in ["etcd", "kube-controller-manager", "kube-scheduler"] {
            tool(program)?;
        }
        control_plane.program()?;

        let machine = Machine::start(NAME, ADDRESS, image).await?;
        machine.join_network()?;
        let images = format!("bash /run/node/images.sh {}", env!("CARGO_PKG_VERSION"));
        let (control_plane, _) =
            tokio::try_join!(control_plane.on_node(ADDRESS).start(), machine.run(&images))?;

        let credentials = |program: &str, user: &str, group: &str| -> Result<PathBuf> {
            let identity = control_plane.authority().client(user, group)?;
            let path = machine.dir.join(format!("{program}.kubeconfig"));
            let kubeconfig = control_plane.kubeconfig(Credentials::Certificate(identity));
            kubeconfig.write(&path).map(|()| path)
        };
        credentials("kubelet", &format!("system:node:{NAME}"), "system:nodes")?;
        credentials("kube-proxy", "system:kube-proxy", "system:authenticated")?;
        if let Some(kubeconfig) = proxy(&control_plane).await? {
            machine.dir.write("kubelet.kubeconfig", &kubeconfig)?;
            machine.dir.write("kube-proxy.kubeconfig", &kubeconfig)?;
        }
        let ca = machine
            .dir
            .write("ca.crt", control_plane.authority().pem())?;
        machine.dir.write("has-control-plane", "")?;

        let controller = |program: &str, flags: &[String]| {
            let kubeconfig = credentials(program, &format!("system:{program}"), "system:masters")?;
            let mut command = Command::new(tool(program)?);
            command.args(["--secure-port=0", "--leader-elect=false"]);
            command.args(flags).arg("--kubeconfig").arg(kubeconfig);
            Process::spawn(&mut command, machine.dir.join(format!("{program}.log")))
        };
        let plugins = machine.dir.join("volume-plugins");
        let manager = [
            format!("--root-ca-file={}", ca.display()),
            format!("--flex-volume-plugin-dir={}", plugins.display()),
        ];
        let node = Self {
            _controllers: [
                controller("kube-controller-manager", &manager)?,
                controller("kube-scheduler", &[])?,
            ],
            _dns: Dns::start(ADDRESS, control_plane.admin())?,
            control_plane,
            machine,
        };
        node.ready().await?;
        Ok(node)
    }

    async fn ready(&self) -> Result<()> {
        let admin = self.admin();
        let service =
            Client::builder("https://10.96.0.1").trust(self.control_plane.authority().pem());
        let service = service.build()?;
        let attempt = || async {
            let node = admin.read(&format!("/api/v1/nodes/{NAME}")).await?;
            // The node is registered with a taint, which stays until it is ready.
            wait_for!(node["spec"]["taints"].items().is_empty(), "{node:#}");
            let account = "/api/v1/namespaces/default/serviceaccounts/default";
            admin.read(account).await?;
            service.get("/readyz").await.or_wait()?.success().map(drop)
        };
        self.machine.process.until("the node", attempt).await
    }

    pub fn admin(&self) -> Client {
        self.control_plane.admin()
    }

    /// An administrator's, with kubectl and helm.
    pub fn shell(&self) -> Result<Shell> {
        Shell::of_admin(&self.control_plane)
    }

    /// Runs a script on the node as its root, who has `ctr`, `runc` and `iptables`. The daemons'
    /// logs are in /run/node.
    pub async fn run(&self, script: &str) -> Result<String> {
        self.machine.run(script).await
    }

    /// Creates one that enforces this level of pod security, and returns its name once it can take
    /// pods.
    pub async fn namespace(&self, level: &str) -> Result<String> {
        let (admin, name) = (self.admin(), unique("ns"));
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        let namespace = json!({"metadata": {"name": name, "labels": labels}});
        admin.create("/api/v1/namespaces", &namespace).await?;
        let account = format!("/api/v1/namespaces/{name}/serviceaccounts/default");
        crate::eventually(&account, || admin.read(&account)).await?;
        Ok(name)
    }

    /// Begins to delete a namespace, so that its pods leave the node's room to other tests.
    pub async fn remove(&self, namespace: &str) -> Result<()> {
        let path = format!("/api/v1/namespaces/{namespace}");
        self.admin().delete(&path).await.map(drop)
    }

    /// Fails unless the namespace refuses a pod that is not `restricted`.
    pub async fn refuses_lax_pods(&self, namespace: &str) -> Result<()> {
        let pod = samples::pod("lax", json!({}));
        let (admin, pods) = (self.admin(), format!("/api/v1/namespaces/{namespace}/pods"));
        let refusal = admin.send(http::Method::POST, &pods, Some(&pod)).await?;
        let refusal = refusal.code(403)?;
        anyhow::ensure!(refusal.text().contains("violates PodSecurity"), "{refusal}");
        Ok(())
    }
}
