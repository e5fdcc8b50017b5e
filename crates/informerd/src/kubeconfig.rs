//! The kubeconfig that leads clients to this instance.

use anyhow::{Context, Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use informerd_server::cluster_prefix;
use informerd_upstream::KubeContext;
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, Permissions},
    io::{self, Write},
    mem,
    os::unix::fs::PermissionsExt,
    path::Path,
};
use tempfile::NamedTempFile;

/// The name of the user. Without `--contexts`, it is also that of the cluster and the context.
pub(crate) const NAME: &str = "informerd";

/// For shared mode: without any credential, kubectl would ask for a password.
pub(crate) const PLACEHOLDER_TOKEN: &str = "informerd-needs-no-token";

/// How to reach an instance.
pub(crate) struct Endpoint {
    pub(crate) url: String,
    /// The certificates that clients are to trust, in PEM.
    pub(crate) trusted: Option<String>,
    pub(crate) token: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Kubeconfig {
    #[serde(rename = "apiVersion")]
    api_version: String,
    kind: String,
    clusters: Vec<NamedCluster>,
    users: Vec<NamedUser>,
    contexts: Vec<NamedContext>,
    #[serde(rename = "current-context")]
    current_context: String,
}

#[derive(Serialize, Deserialize)]
struct NamedCluster {
    name: String,
    cluster: Cluster,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cluster {
    server: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    certificate_authority_data: Option<String>,
    /// Node's client refuses plain HTTP without this. There is no TLS for it to weaken.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    insecure_skip_tls_verify: bool,
}

#[derive(Serialize, Deserialize)]
struct NamedUser {
    name: String,
    user: User,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct User {
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct NamedContext {
    name: String,
    context: ContextEntry,
}

#[derive(Serialize, Deserialize)]
struct ContextEntry {
    cluster: String,
    user: String,
    #[serde(default)]
    namespace: String,
}

impl Kubeconfig {
    /// One context, for the cluster at the root.
    pub(crate) fn of_root(endpoint: &Endpoint, name: &str, namespace: &str) -> Self {
        let mut kubeconfig = Self::new(name);
        kubeconfig.add(endpoint, name, NAME, namespace, "");
        kubeconfig
    }

    pub(crate) fn of_contexts(
        endpoint: &Endpoint,
        contexts: &[KubeContext],
        current: Option<&KubeContext>,
    ) -> Self {
        let mut kubeconfig = Self::new(current.map_or("", |it| &it.name));
        for KubeContext {
            name, namespace, ..
        } in contexts
        {
            // A caller brings a token for each user, and one cluster must not be sent another's.
            let user = if endpoint.token.is_some() { NAME } else { name };
            kubeconfig.add(endpoint, name, user, namespace, &cluster_prefix(name));
        }
        kubeconfig
    }

    fn new(current_context: &str) -> Self {
        Self {
            api_version: "v1".into(),
            kind: "Config".into(),
            current_context: current_context.into(),
            ..Self::default()
        }
    }

    /// Two contexts of one cluster have different paths, so each gets a cluster of its own name.
    fn add(&mut self, endpoint: &Endpoint, name: &str, user: &str, namespace: &str, prefix: &str) {
        if self.users.iter().all(|it| it.name != user) {
            self.users.push(NamedUser {
                name: user.into(),
                user: User {
                    token: endpoint.token.clone(),
                },
            });
        }
        self.clusters.push(NamedCluster {
            name: name.into(),
            cluster: Cluster {
                server: format!("{}{prefix}", endpoint.url),
                certificate_authority_data: endpoint.trusted.as_ref().map(|it| STANDARD.encode(it)),
                insecure_skip_tls_verify: endpoint.url.starts_with("http://"),
            },
        });
        self.contexts.push(NamedContext {
            name: name.into(),
            context: ContextEntry {
                cluster: name.into(),
                user: user.into(),
                namespace: namespace.into(),
            },
        });
    }

    /// Replaces `file` in one step, unless it holds something that informerd didn't write.
    pub(crate) fn write(self, file: &Path, is_world_readable: bool) -> Result<()> {
        self.replace(file, is_world_readable)
            .with_context(|| format!("can't write the kubeconfig {}", file.display()))
    }

    fn replace(mut self, file: &Path, is_world_readable: bool) -> Result<()> {
        match fs::read(file) {
            Ok(contents) if contents.is_empty() => {}
            Ok(contents) => match Self::parse(&contents).filter(Self::is_ours) {
                Some(old) if old.has_prefixes() && self.has_prefixes() => self.keep_choices(old),
                Some(_) => {}
                None => {
                    bail!("it holds something that informerd didn't write; choose another path")
                }
            },
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        let folder = std::path::absolute(file)?
            .parent()
            .context("it is a folder")?
            .to_owned();
        fs::create_dir_all(&folder)?;
        // A temporary file has mode 0600 from the start.
        let mut temporary = NamedTempFile::new_in(folder)?;
        temporary.write_all(serde_saphyr::to_string(&self)?.as_bytes())?;
        if is_world_readable {
            fs::set_permissions(&temporary, Permissions::from_mode(0o644))?;
        }
        temporary.persist(file)?;
        Ok(())
    }

    fn parse(contents: &[u8]) -> Option<Self> {
        // Reading YAML straight into a type takes far more code, and a sidecar is mostly code.
        serde_json::from_value(serde_saphyr::from_slice(contents).ok()?).ok()
    }

    /// Judged by content, since `kubectl config` rewrites a file without its comments. A file to
    /// which someone has added a cluster or a credential is no longer ours.
    fn is_ours(&self) -> bool {
        let is_placeholder = |token: &str| token == PLACEHOLDER_TOKEN;
        let is_of_root =
            matches!(&self.clusters[..], [only] if only.name == NAME) && self.contexts.len() == 1;
        let is_our_user = |NamedUser { name, user }: &NamedUser| {
            (name == NAME || self.clusters.iter().any(|it| it.name == *name))
                && user.token.as_deref().is_none_or(is_placeholder)
        };
        !self.users.is_empty()
            && self.users.iter().all(is_our_user)
            && (is_of_root || self.has_prefixes())
    }

    fn has_prefixes(&self) -> bool {
        let is_prefixed =
            |it: &NamedCluster| it.cluster.server.ends_with(&cluster_prefix(&it.name));
        self.clusters.iter().all(is_prefixed)
    }

    /// Keeps what the user has done with `kubectl config`: the current context, each context's
    /// namespace, and contexts that were renamed or added.
    fn keep_choices(&mut self, old: Self) {
        let is_served = |name: &str| self.clusters.iter().any(|it| it.name == name);
        let mut kept = old.contexts;
        // The name of a served context never leads to another cluster.
        kept.retain(|NamedContext { name, context }| {
            is_served(&context.cluster) && (*name == context.cluster || !is_served(name))
        });
        // The users' names change with --auth.
        for NamedContext { context, .. } in &mut kept {
            let new = self.contexts.iter().find(|new| new.name == context.cluster);
            context.user = new.map(|new| new.context.user.clone()).unwrap_or_default();
        }
        let is_current = |it: &NamedContext| it.name == old.current_context;
        let keeps_current = kept.iter().any(is_current);
        self.contexts
            .retain(|new| kept.iter().all(|it| it.context.cluster != new.name));
        self.contexts.extend(kept);
        self.current_context = old.current_context;
        // The next command, which was meant for one cluster, must not go to another.
        if !keeps_current && !self.current_context.is_empty() {
            let gone = mem::take(&mut self.current_context);
            tracing::warn!(
                "the context {gone:?} is no longer served; choose one with `kubectl config use-context`"
            );
        }
    }
}
