//! The kubeconfig that leads clients to this instance.

mod edits;

use anyhow::{Context, Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use informerd_server::cluster_prefix;
use informerd_upstream::KubeContext;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::{
    fs::{self, Permissions},
    io::{self, Write},
    mem,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};
use tempfile::NamedTempFile;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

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

/// The fields that only the user sets.
type Others = Map<String, Value>;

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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    extensions: Vec<Value>,
    #[serde(flatten)]
    others: Others,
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
    #[serde(flatten)]
    others: Others,
}

#[derive(Serialize, Deserialize)]
struct NamedUser {
    name: String,
    #[serde(default)]
    user: User,
}

#[derive(Default, Serialize, Deserialize)]
struct User {
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Serialize, Deserialize)]
struct NamedContext {
    name: String,
    #[serde(default)]
    context: ContextEntry,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct ContextEntry {
    cluster: String,
    user: String,
    namespace: String,
    #[serde(flatten)]
    others: Others,
}

impl Kubeconfig {
    /// One context called `name`, for the cluster at the root, which is that of `origin`.
    pub(crate) fn of_root(endpoint: &Endpoint, name: &str, origin: &KubeContext) -> Self {
        let mut kubeconfig = Self::new(name);
        kubeconfig.add(endpoint, name, NAME, &origin.namespace, "");
        kubeconfig.extensions.push(edits::origin(origin));
        kubeconfig
    }

    /// If `current` is none of `contexts`, clients say so, and go to no other cluster.
    pub(crate) fn of_contexts(
        endpoint: &Endpoint,
        contexts: &[KubeContext],
        current: Option<&str>,
    ) -> Self {
        let mut kubeconfig = Self::new(current.unwrap_or_default());
        for KubeContext {
            name, namespace, ..
        } in contexts
        {
            // A caller brings a token for each user, and one cluster must not be sent another's.
            let user = if endpoint.token.is_some() { NAME } else { name };
            let prefix = cluster_prefix(name, contexts.iter().map(|it| &*it.name));
            kubeconfig.add(endpoint, name, user, namespace, &prefix);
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
                    others: Others::new(),
                },
            });
        }
        self.clusters.push(NamedCluster {
            name: name.into(),
            cluster: Cluster {
                server: format!("{}{prefix}", endpoint.url),
                certificate_authority_data: endpoint.trusted.as_ref().map(|it| STANDARD.encode(it)),
                insecure_skip_tls_verify: endpoint.url.starts_with("http://"),
                others: Others::new(),
            },
        });
        self.contexts.push(NamedContext {
            name: name.into(),
            context: ContextEntry {
                cluster: name.into(),
                user: user.into(),
                namespace: namespace.into(),
                others: Others::new(),
            },
        });
    }

    /// Writes `file`, and keeps the user's edits if informerd has written it before. It fails if
    /// the file holds another cluster or a credential.
    pub(crate) fn rewrite(mut self, file: &Path, is_world_readable: bool) -> Result<()> {
        self.merge(file).with_context(|| unwritable(file))?;
        if !self.current_context.is_empty() && !self.has_context(&self.current_context) {
            let name = mem::take(&mut self.current_context);
            tracing::warn!(
                "--contexts leaves out the current context {name:?}; choose one with `kubectl config use-context`"
            );
        }
        self.write(file, is_world_readable)
    }

    fn merge(&mut self, file: &Path) -> Result<()> {
        match fs::read(file) {
            Ok(contents) if contents.is_empty() => {}
            Ok(contents) => match Self::parse(&contents).filter(Self::is_ours) {
                Some(old) => self.keep_edits(old),
                None => {
                    bail!("it holds something that informerd didn't write; choose another path")
                }
            },
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn has_context(&self, name: &str) -> bool {
        self.contexts.iter().any(|it| it.name == name)
    }

    /// Replaces `file` in one step, or the file that it links to.
    pub(crate) fn write(&self, file: &Path, is_world_readable: bool) -> Result<()> {
        let write = || {
            let file = link_target(file)?;
            let folder = file.parent().context("it is a folder")?;
            fs::create_dir_all(folder)?;
            // A temporary file has mode 0600 from the start.
            let mut temporary = NamedTempFile::new_in(folder)?;
            temporary.write_all(serde_saphyr::to_string(self)?.as_bytes())?;
            if is_world_readable {
                fs::set_permissions(&temporary, Permissions::from_mode(0o644))?;
            }
            temporary.persist(file)?;
            anyhow::Ok(())
        };
        write().with_context(|| unwritable(file))
    }
}

fn unwritable(file: &Path) -> String {
    format!("can't write the kubeconfig {}", file.display())
}

/// Unlike `fs::canonicalize`, this takes a link whose target doesn't exist yet.
fn link_target(file: &Path) -> Result<PathBuf> {
    let mut file = path::absolute(file)?;
    for _ in 0..MAX_LINKS {
        match fs::read_link(&file) {
            Ok(target) => file.set_file_name(target),
            Err(_) => return Ok(file),
        }
    }
    bail!("its links form a loop")
}
