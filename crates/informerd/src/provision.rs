//! `informerd provision`: what the Helm chart can't render, since it must be made in the cluster.

mod self_signed;

use crate::{cluster::Cluster, terminal::say, values::key_and_value};
use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use clap::{ArgGroup, Args};
use k8s_openapi::{
    ByteString, NamespaceResourceScope,
    api::core::v1::{ConfigMap, Secret},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use std::{
    fmt::Debug,
    fs,
    path::{Path, PathBuf},
};

/// The chart's policy copies this annotation of `--bundle` to the pods that it routes.
const BUNDLE: &str = "informerd.io/ca-bundle";

#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true)))]
pub(crate) struct Provision {
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    objects: Objects,
}

#[derive(Args)]
struct Objects {
    /// Where the Secrets are
    #[arg(short, long, value_name = "NAME")]
    namespace: String,
    /// Keep an authority and a certificate in this Secret, and make them if it has none
    #[arg(long, group = "source", value_name = "SECRET", requires = "dns_names")]
    self_signed: Option<String>,
    /// A name for that certificate. Other names get a new one from the same authority
    #[arg(long = "dns-name", value_name = "NAME", requires = "self_signed")]
    dns_names: Vec<String>,
    /// The authority of a certificate that you have, in PEM
    #[arg(long, group = "source", value_name = "FILE")]
    authority: Option<PathBuf>,
    /// Write the authority, and a kubeconfig for pods, to this ConfigMap
    #[arg(long = "client", value_name = "NAMESPACE/NAME", value_parser = namespace_and_name, requires = "server")]
    clients: Vec<(String, String)>,
    /// The address in that kubeconfig
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// Annotate this Secret with the cluster's authority and informerd's together
    #[arg(long, value_name = "SECRET")]
    bundle: Option<String>,
    /// The cluster's authority, for that bundle
    #[arg(
        long,
        value_name = "FILE",
        default_value = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
    )]
    cluster_authority: PathBuf,
    /// Add a label to each object
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = key_and_value)]
    labels: Vec<(String, String)>,
    /// Add an annotation to each object
    #[arg(long = "annotation", value_name = "KEY=VALUE", value_parser = key_and_value)]
    annotations: Vec<(String, String)>,
}

impl Provision {
    pub(crate) fn run(self) -> Result<()> {
        self.cluster
            .run(async |upstream| self.objects.write(&upstream.client()).await)
    }
}

impl Objects {
    async fn write(&self, client: &Client) -> Result<()> {
        let authority = match (&self.self_signed, &self.authority) {
            (Some(secret), _) => self.keep_self_signed(client, secret).await?,
            (None, file) => read_certificates(file.as_ref().expect("one source is required"))?,
        };
        for (namespace, name) in &self.clients {
            let data = [
                ("kubeconfig".into(), self.kubeconfig(namespace, &authority)?),
                ("ca.crt".into(), authority.clone()),
            ];
            let config_map = ConfigMap {
                data: Some(data.into()),
                ..ConfigMap::default()
            };
            self.apply(client, namespace, name, config_map).await?;
        }
        if let Some(name) = &self.bundle {
            let cluster = read_certificates(&self.cluster_authority)?;
            // A later run takes the authority from here, where no right to ConfigMaps can change it.
            let mut secret = Secret {
                data: Some([("ca.crt".into(), ByteString(authority.clone().into()))].into()),
                ..Secret::default()
            };
            let bundle = format!("{}\n{}\n", cluster.trim(), authority.trim());
            secret.annotations_mut().insert(BUNDLE.into(), bundle);
            self.apply(client, &self.namespace, name, secret).await?;
        }
        Ok(())
    }

    /// Returns the authority's certificate.
    async fn keep_self_signed(&self, client: &Client, name: &str) -> Result<String> {
        let about = || format!("can't use the Secret {}/{name}", self.namespace);
        let secrets = Api::<Secret>::namespaced(client.clone(), &self.namespace);
        let existing = secrets.get_opt(name).await.with_context(about)?;
        let kept = self_signed::keep(existing, &self.dns_names).with_context(about)?;
        self.apply(client, &self.namespace, name, kept.secret)
            .await?;
        Ok(kept.authority)
    }

    fn kubeconfig(&self, namespace: &str, authority: &str) -> Result<String> {
        let cluster = json!({
            "server": self.server,
            "certificate-authority-data": STANDARD.encode(authority),
        });
        let context = json!({"cluster": "informerd", "user": "pod", "namespace": namespace});
        let user = json!({"tokenFile": "/var/run/secrets/kubernetes.io/serviceaccount/token"});
        Ok(serde_json::to_string_pretty(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "informerd",
            "contexts": [{"name": "informerd", "context": context}],
            "clusters": [{"name": "informerd", "cluster": cluster}],
            "users": [{"name": "pod", "user": user}],
        }))?)
    }

    /// Unlike a POST, an apply names the object in its path, so a role can allow just that one.
    async fn apply<K>(
        &self,
        client: &Client,
        namespace: &str,
        name: &str,
        mut object: K,
    ) -> Result<()>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + Debug + Serialize + DeserializeOwned,
    {
        object.meta_mut().name = Some(name.into());
        object.labels_mut().extend(self.labels.clone());
        object.annotations_mut().extend(self.annotations.clone());

        let about = format!("the {} {namespace}/{name}", K::kind(&()));
        let params = PatchParams::apply("informerd").force();
        Api::<K>::namespaced(client.clone(), namespace)
            .patch(name, &params, &Patch::Apply(&object))
            .await
            .with_context(|| format!("can't write {about}"))?;
        say(format_args!("{about} is up to date"));
        Ok(())
    }
}

/// What the file holds is published, so it must have no key.
fn read_certificates(file: &Path) -> Result<String> {
    let read = || {
        let text = fs::read_to_string(file)?;
        let blocks = pem::parse_many(&text)?;
        ensure!(
            !blocks.is_empty() && blocks.iter().all(|it| it.tag() == "CERTIFICATE"),
            "it must hold certificates in PEM, and nothing else"
        );
        Ok(text)
    };
    read().with_context(|| format!("can't use {}", file.display()))
}

fn namespace_and_name(text: &str) -> Result<(String, String), &'static str> {
    let (namespace, name) = text.split_once('/').ok_or("expected NAMESPACE/NAME")?;
    Ok((namespace.to_owned(), name.to_owned()))
}
