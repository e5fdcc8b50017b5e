//! The chart, installed in a namespace of its own.

use anyhow::{Result, ensure};
use informerd_tests::{
    Client, ClientBuilder, Ran, User,
    node::{Node, Pod},
    shell::Shell,
    source::Json,
};
use serde_json::{Value, json};

/// Selects the instances' pods, and not the Jobs'.
pub(crate) const INSTANCES: &str = "app.kubernetes.io/name=informerd";

/// In the log of `kubectl -v=8`.
pub(crate) const HIT: &str = "Cache-Status: informerd; hit";

pub(crate) struct Release {
    pub(crate) node: &'static Node,
    pub(crate) namespace: String,
    pub(crate) shell: Shell,
}

impl Release {
    pub(crate) async fn new() -> Result<Self> {
        let node = Node::shared().await?;
        Ok(Self {
            node,
            namespace: node.namespace("restricted").await?,
            shell: node.shell()?,
        })
    }

    /// Creates a Secret of this name, and returns the PEM of the certificate's authority.
    pub(crate) async fn create_certificate(&self, name: &str) -> Result<String> {
        let authority = self.node.control_plane.authority();
        let serving = authority.server_also_called(&[&self.host()])?;
        let data = json!({"tls.crt": serving.cert, "tls.key": serving.key});
        let secret = json!({"metadata": {"name": name}, "stringData": data});
        let secrets = format!("/api/v1/namespaces/{}/secrets", self.namespace);
        self.node.admin().create(&secrets, &secret).await?;
        Ok(authority.pem())
    }

    pub(crate) fn host(&self) -> String {
        format!("informerd.{}.svc", self.namespace)
    }

    /// Runs a script in which helm and kubectl have the release's namespace.
    pub(crate) async fn attempt(&self, script: &str) -> Result<Ran> {
        let namespace = &self.namespace;
        let enter = format!("kubectl config set-context --current --namespace {namespace}");
        self.shell
            .attempt(&format!("{enter} >/dev/null\n{script}"))
            .await
    }

    pub(crate) async fn run(&self, script: &str) -> Result<String> {
        Ok(self.attempt(script).await?.said(0, "")?.output)
    }

    /// Runs `helm install` or `helm upgrade`, for one replica unless the values say otherwise.
    pub(crate) async fn attempt_helm(&self, verb: &str, mut values: Value) -> Result<Ran> {
        if values["replicas"].is_null() {
            values["replicas"] = 1.into();
        }
        self.shell.dir.write("values.json", values.to_string())?;
        self.attempt(&format!(
            "helm {verb} informerd deploy/chart -f values.json"
        ))
        .await
    }

    pub(crate) async fn helm(&self, verb: &str, values: Value) -> Result<()> {
        self.attempt_helm(verb, values).await?.said(0, "").map(drop)
    }

    /// Returns its one pod, once that is ready.
    pub(crate) async fn install(&self, values: Value) -> Result<Pod<'static>> {
        self.helm("install", values).await?;
        self.ready_pod().await
    }

    pub(crate) async fn ready_pod(&self) -> Result<Pod<'static>> {
        let pod = self.node.only_pod(&self.namespace, INSTANCES).await?;
        pod.ready().await?;
        Ok(pod)
    }

    /// Reads `object`, such as `services/informerd`, under the path of an API version.
    pub(crate) async fn read(&self, api: &str, object: &str) -> Result<Value> {
        let path = format!("{api}/namespaces/{}/{object}", self.namespace);
        self.node.admin().read(&path).await
    }

    /// A client that trusts only the authority which the chart publishes.
    pub(crate) async fn client(&self, pod: &Pod<'_>) -> Result<ClientBuilder> {
        let published = self.read("/api/v1", "configmaps/informerd-client").await?;
        let url = format!(
            "https://{}:8443",
            pod.read().await?["status"]["podIP"].text()
        );
        let client = Client::builder(&url).server_name(self.host());
        Ok(client.trust(published["data"]["ca.crt"].text().into()))
    }

    pub(crate) async fn admin_client(&self, pod: &Pod<'_>) -> Result<Client> {
        let token = self.node.control_plane.token(User::Admin);
        Ok(self.client(pod).await?.build()?.with_token(&token))
    }

    pub(crate) async fn remove(self) -> Result<()> {
        self.run("helm uninstall informerd").await?;
        self.node.remove(&self.namespace).await
    }
}

/// Without so much as a warning.
pub(crate) async fn passes_the_check(pod: &Pod<'_>) -> Result<()> {
    let checked = pod.exec("informerd", "informerd check").await?;
    let output = checked.said(0, "rights")?.output;
    ensure!(!output.lines().any(|it| it.starts_with("warn")), "{output}");
    Ok(())
}

pub(crate) fn selects(selector: &Value, object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    selector.entries().count() > 0 && selector.entries().all(|(key, value)| labels[key] == *value)
}
