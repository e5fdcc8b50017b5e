//! `--write-kubeconfig`.

use crate::config::Auth;
use anyhow::{Context, Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use std::{fs, io, io::Write, path::Path};
use tempfile::NamedTempFile;

/// The name of the cluster, the user and the context.
const NAME: &str = "informerd";

/// For shared mode: without any credential, kubectl would ask for a password.
const PLACEHOLDER_TOKEN: &str = "informerd-needs-no-token";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Kubeconfig {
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

/// Replaces `file` in one step. `trusted` is the PEM of the certificates that clients are to trust.
pub(crate) fn write(
    file: &Path,
    url: &str,
    trusted: Option<&str>,
    auth: Auth,
    namespace: String,
) -> Result<()> {
    let kubeconfig = Kubeconfig {
        api_version: "v1".into(),
        kind: "Config".into(),
        clusters: vec![NamedCluster {
            name: NAME.into(),
            cluster: Cluster {
                server: url.into(),
                certificate_authority_data: trusted.map(|pem| STANDARD.encode(pem)),
                insecure_skip_tls_verify: url.starts_with("http://"),
            },
        }],
        users: vec![NamedUser {
            name: NAME.into(),
            user: User {
                token: (auth == Auth::Shared).then(|| PLACEHOLDER_TOKEN.into()),
            },
        }],
        contexts: vec![NamedContext {
            name: NAME.into(),
            context: ContextEntry {
                cluster: NAME.into(),
                user: NAME.into(),
                namespace,
            },
        }],
        current_context: NAME.into(),
    };
    replace(file, &kubeconfig)
        .with_context(|| format!("can't write the kubeconfig {}", file.display()))
}

fn replace(file: &Path, kubeconfig: &Kubeconfig) -> Result<()> {
    match fs::read(file) {
        Ok(existing) if is_ours(&existing) => {}
        Ok(_) => bail!("it holds something that informerd didn't write; choose another path"),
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
    temporary.write_all(serde_saphyr::to_string(kubeconfig)?.as_bytes())?;
    temporary.persist(file)?;
    Ok(())
}

/// Judged by content, since `kubectl config` rewrites a file without its comments. A file to which
/// someone has added a cluster or a credential is no longer ours.
fn is_ours(contents: &[u8]) -> bool {
    // Reading YAML straight into a type takes far more code, and a sidecar is mostly code.
    let read = serde_saphyr::from_slice(contents).ok();
    contents.is_empty()
        || read.and_then(|it| serde_json::from_value(it).ok()).is_some_and(|it: Kubeconfig| {
            let is_placeholder = |token: &str| token == PLACEHOLDER_TOKEN;
            matches!(&it.users[..], [only] if only.name == NAME && only.user.token.as_deref().is_none_or(is_placeholder))
                && matches!(&it.clusters[..], [only] if only.name == NAME)
                && it.contexts.len() == 1
        })
}
