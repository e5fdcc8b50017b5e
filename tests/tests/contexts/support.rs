//! Two clusters that have the same names in them, so that any mix-up shows.

use anyhow::Result;
use informerd_tests::{
    Client, ControlPlane, Credentials, Informerd, InformerdBuilder, Kubeconfig, Response, Scratch,
    TcpFaultProxy, eventually, samples, unique,
};
use serde_json::{Value, json};
use std::path::PathBuf;
use tokio::sync::OnceCell;

/// The second context has the name that EKS would give it.
pub(crate) const ARN: &str = "arn:aws:eks:eu-west-1:123456789012:cluster/prod";

pub(crate) const DEV: &str = "/clusters/dev";
pub(crate) const PROD: &str =
    "/clusters/arn%3Aaws%3Aeks%3Aeu-west-1%3A123456789012%3Acluster%2Fprod";

/// The control planes that the tests share. Each starts when a test first needs it.
pub(crate) async fn control_plane(index: usize) -> Result<&'static ControlPlane> {
    static ALL: [OnceCell<ControlPlane>; 3] = [const { OnceCell::const_new() }; 3];
    let start = || ControlPlane::builder().start();
    ALL[index].get_or_try_init(start).await
}

/// One context of the test's kubeconfig.
pub(crate) struct Context {
    pub(crate) name: String,
    pub(crate) control_plane: &'static ControlPlane,
    pub(crate) kubeconfig: Kubeconfig,
}

/// The contexts `dev`, which is current, and [`ARN`]. Both have the namespace, and in it a ConfigMap
/// `origin` whose label `cluster` is `dev` or `prod`.
pub(crate) struct Clusters {
    pub(crate) contexts: Vec<Context>,
    pub(crate) namespace: String,
    /// informerd's name in each cluster.
    pub(crate) user: String,
    pub(crate) dir: Scratch,
}

impl Clusters {
    pub(crate) async fn new() -> Result<Self> {
        let mut clusters = Self {
            contexts: Vec::new(),
            namespace: unique("shop"),
            user: unique("person"),
            dir: Scratch::new()?,
        };
        tokio::try_join!(control_plane(0), control_plane(1))?;
        clusters.add("dev", "dev").await?;
        clusters.add(ARN, "prod").await?;
        Ok(clusters)
    }

    /// Adds a context for the next control plane.
    pub(crate) async fn add(&mut self, name: &str, label: &str) -> Result<()> {
        let control_plane = control_plane(self.contexts.len()).await?;
        let admin = control_plane.admin();
        samples::named_namespace(&admin, &self.namespace).await?;
        let origin = samples::config_map("origin", json!({"cluster": label}));
        admin.create(&self.config_maps(), &origin).await?;
        let identity = control_plane
            .authority()
            .client(&self.user, "system:masters")?;
        self.contexts.push(Context {
            name: name.into(),
            control_plane,
            kubeconfig: control_plane.kubeconfig(Credentials::Certificate(identity)),
        });
        Ok(())
    }

    /// Leads a context through a link that the test can break.
    pub(crate) async fn link(&mut self, index: usize) -> Result<TcpFaultProxy> {
        let context = &mut self.contexts[index];
        let link = TcpFaultProxy::start(context.control_plane.port()).await?;
        context.kubeconfig.server = link.url();
        Ok(link)
    }

    pub(crate) fn config_maps(&self) -> String {
        format!("/api/v1/namespaces/{}/configmaps", self.namespace)
    }

    pub(crate) fn to_json(&self) -> Value {
        let entries = |kind: &str| -> Vec<Value> {
            let entry = |Context {
                             name, kubeconfig, ..
                         }: &Context| {
                let contents = match kind {
                    "context" => {
                        json!({"cluster": name, "user": name, "namespace": self.namespace})
                    }
                    _ => kubeconfig.to_json()[format!("{kind}s")][0][kind].take(),
                };
                json!({"name": name, kind: contents})
            };
            self.contexts.iter().map(entry).collect()
        };
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "dev",
            "contexts": entries("context"),
            "clusters": entries("cluster"),
            "users": entries("user"),
        })
    }

    pub(crate) fn write(&self, kubeconfig: &Value) -> Result<PathBuf> {
        self.dir.write("config", kubeconfig.to_string())
    }

    /// informerd with the kubeconfig of all contexts, and no other flag.
    pub(crate) fn informerd_with(&self, kubeconfig: &Value) -> Result<InformerdBuilder> {
        let builder = Informerd::builder(self.contexts[0].control_plane).without_kubeconfig();
        Ok(builder.env("KUBECONFIG", self.write(kubeconfig)?))
    }

    pub(crate) fn informerd(&self) -> Result<InformerdBuilder> {
        Ok(self
            .informerd_with(&self.to_json())?
            .args(["--contexts", "*"]))
    }

    /// Waits for a hit under `prefix`, and returns which cluster it is from.
    pub(crate) async fn cached_origin(&self, client: &Client, prefix: &str) -> Result<Value> {
        let path = format!("{prefix}{}", self.config_maps());
        origin(&eventually("a hit", || async { client.get(&path).await?.hit() }).await?)
    }
}

/// The cluster that a list of the ConfigMaps is from.
pub(crate) fn origin(list: &Response) -> Result<Value> {
    let mut list = list.json()?;
    let mut items = list["items"].as_array_mut().into_iter().flatten();
    let origin = items.find(|it| it["metadata"]["name"] == "origin");
    Ok(origin.map_or(Value::Null, |it| it["metadata"]["labels"]["cluster"].take()))
}

/// Whether each context has started.
pub(crate) async fn started(client: &Client) -> Result<Vec<bool>> {
    let page = client.read("/informerd/contexts").await?;
    let contexts = informerd_tests::array(&page["contexts"])?.iter();
    Ok(contexts.map(|it| it["started"] == true).collect())
}
