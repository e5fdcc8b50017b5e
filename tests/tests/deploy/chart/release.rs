//! The chart, installed in a namespace of its own.

use crate::{cluster::Cluster, pod::Pod, shell::Shell, source::Json};
use anyhow::{Result, ensure};
use informerd_tests::{Client, ClientBuilder, User};
use serde_json::{Value, json};

pub(crate) struct Release {
    pub(crate) cluster: &'static Cluster,
    pub(crate) namespace: String,
    pub(crate) shell: Shell,
}

impl Release {
    pub(crate) async fn new() -> Result<Self> {
        let cluster = Cluster::shared().await?;
        Ok(Self {
            cluster,
            namespace: cluster.namespace().await?,
            shell: cluster.shell()?,
        })
    }

    /// Creates a Secret of this name, and returns the PEM of the certificate's authority.
    pub(crate) async fn create_certificate(&self, name: &str) -> Result<String> {
        let authority = self.cluster.control_plane.authority();
        let serving = authority.server()?;
        let data = json!({"tls.crt": serving.cert, "tls.key": serving.key});
        let secret = json!({"metadata": {"name": name}, "stringData": data});
        let secrets = format!("/api/v1/namespaces/{}/secrets", self.namespace);
        self.cluster.admin().create(&secrets, &secret).await?;
        Ok(authority.pem())
    }

    /// Runs `helm install` or `helm upgrade`.
    pub(crate) async fn helm(&self, verb: &str, values: Value) -> Result<()> {
        let namespace = &self.namespace;
        self.shell.dir.write("values.json", values.to_string())?;
        let command = format!("helm {verb} informerd deploy/chart -n {namespace} -f values.json");
        self.shell.run(&command).await.map(drop)
    }

    /// Returns a ready pod, whose owner is of this kind.
    pub(crate) async fn install(&self, values: Value, owner: &str) -> Result<Pod> {
        self.helm("install", values).await?;
        let mut pod = Pod::schedule(&self.namespace, owner).await?;
        pod.run().await?;
        Ok(pod)
    }

    /// Reads `object`, such as `services/informerd`, under the path of an API version.
    pub(crate) async fn read(&self, api: &str, object: &str) -> Result<Value> {
        let path = format!("{api}/namespaces/{}/{object}", self.namespace);
        self.cluster.admin().read(&path).await
    }

    /// A client that trusts only the authority which the chart publishes.
    pub(crate) async fn client(&self, pod: &Pod) -> Result<ClientBuilder> {
        let published = self.read("/api/v1", "configmaps/informerd-client").await?;
        let url = format!("https://127.0.0.1:{}", pod.port("https")?);
        Ok(Client::builder(&url).trust(published["data"]["ca.crt"].text().into()))
    }

    pub(crate) async fn admin_client(&self, pod: &Pod) -> Result<Client> {
        let token = self.cluster.control_plane.token(User::Admin);
        Ok(self.client(pod).await?.build()?.with_token(&token))
    }
}

/// Without so much as a warning.
pub(crate) async fn passes_the_check(pod: &Pod) -> Result<()> {
    let checked = pod.exec("informerd", "informerd check").await?;
    let output = checked.said(0, "rights")?.output;
    ensure!(!output.lines().any(|it| it.starts_with("warn")), "{output}");
    Ok(())
}
