//! Reads kubeconfigs as kubectl does.
//!
//! `kube` refuses files that kubectl takes, and reads some others differently. So this module picks
//! the one context, cluster and user that are in use, tidies them, and gives `kube` only those.

mod user_entry;
mod yaml;

pub(crate) use self::{user_entry::UserEntry, yaml::documents};

use crate::ConfigError;
use base64::{Engine, engine::general_purpose::STANDARD};
use http::uri::Scheme;
use kube::{
    Config,
    config::{AuthInfo, Kubeconfig},
};
use serde_json::{Map, Value, json};
use std::{
    env,
    fmt::Display,
    fs,
    path::{self, Component, Path, PathBuf},
};

/// Where to look for the cluster: in this file, else `KUBECONFIG`, `~/.kube/config`, or the pod.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// A [`Source`] with its files and context fixed, so that a reload can't wander to another cluster.
#[derive(Clone)]
pub(crate) enum ConfigSource {
    Kubeconfig {
        files: Vec<PathBuf>,
        context: String,
        user: Option<String>,
    },
    Pod,
    /// A program that uses the library brought its own configuration.
    Given,
}

/// The settings of one context.
pub(crate) struct Loaded {
    pub(crate) config: Config,
    /// `None` unless the user is from a kubeconfig.
    pub(crate) user: Option<UserEntry>,
}

/// The documents of all files, in order. The first to define something wins.
pub(crate) struct Merged(Vec<(PathBuf, Value)>);

impl Source {
    /// The documents in the `contents` of a kubeconfig, with each name as kubectl reads it.
    pub fn parse(contents: Vec<u8>) -> Result<Vec<Value>, String> {
        documents(contents)
    }

    /// The files that are merged, as far as they exist now.
    pub fn files(&self) -> Vec<PathBuf> {
        match &self.kubeconfig {
            Some(file) => vec![file.clone()],
            None => default_files(),
        }
    }

    pub(crate) fn named_context(&self) -> Option<String> {
        self.context.clone().filter(|name| !name.is_empty())
    }
}

impl Loaded {
    /// Applies kubectl's rules on TLS, wherever `config` is from.
    pub(crate) fn new(mut config: Config, user: Option<UserEntry>) -> Result<Self, ConfigError> {
        let has_authority = config.root_cert.is_some() || config.root_cert_file.is_some();
        if config.cluster_url.scheme() != Some(&Scheme::HTTPS) {
            // `DirectClientConfig.ClientConfig` in client-go's `tools/clientcmd/client_config.go`.
            config.auth_info = impersonation(&config.auth_info);
        } else if has_authority && config.accept_invalid_certs {
            // `TLSConfigFor` in client-go's `transport/transport.go`.
            return Err(ConfigError::UnusedAuthority);
        }
        Ok(Self { config, user })
    }
}

/// `user` without any credential.
pub(crate) fn impersonation(user: &AuthInfo) -> AuthInfo {
    AuthInfo {
        impersonate: user.impersonate.clone(),
        impersonate_uid: user.impersonate_uid.clone(),
        impersonate_groups: user.impersonate_groups.clone(),
        impersonate_user_extra: user.impersonate_user_extra.clone(),
        ..AuthInfo::default()
    }
}

impl ConfigSource {
    pub(crate) fn find(source: &Source) -> Result<(Self, Loaded), ConfigError> {
        let files = source.files();
        let merged = Merged::read(&files)?;
        let Some(context) = source.named_context().or_else(|| merged.current_context()) else {
            return match source.kubeconfig.is_none() && merged.entries("contexts").count() == 0 {
                true => Ok((Self::Pod, in_cluster()?)),
                false => Err(ConfigError::NoContext),
            };
        };
        let config = merged.config(&context)?;
        let entry = merged.entry("contexts", Some(&context));
        let user = entry.and_then(|(_, entry)| Some(entry["user"].as_str()?.to_owned()));
        Ok((
            Self::Kubeconfig {
                files,
                context,
                user,
            },
            config,
        ))
    }

    /// Reads the configuration again, unless it was given.
    pub(crate) fn reload(&self) -> Result<Option<Loaded>, ConfigError> {
        match self {
            Self::Kubeconfig { files, context, .. } => {
                Merged::read(files)?.config(context).map(Some)
            }
            Self::Pod => in_cluster().map(Some),
            Self::Given => Ok(None),
        }
    }

    pub(crate) fn context(&self) -> Option<&str> {
        match self {
            Self::Kubeconfig { context, .. } => Some(context),
            Self::Pod | Self::Given => None,
        }
    }

    pub(crate) fn user(&self) -> Option<&str> {
        match self {
            Self::Kubeconfig { user, .. } => user.as_deref(),
            Self::Pod | Self::Given => None,
        }
    }
}

fn in_cluster() -> Result<Loaded, ConfigError> {
    Loaded::new(Config::incluster().map_err(ConfigError::NoCluster)?, None)
}

/// The files of `KUBECONFIG`, or else `~/.kube/config`. An absent one is no error.
fn default_files() -> Vec<PathBuf> {
    let mut files = match env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()) {
        Some(paths) => env::split_paths(&paths).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    files.retain(|file| !matches!(file.try_exists(), Ok(false)));
    files
}

impl Merged {
    pub(crate) fn read(files: &[PathBuf]) -> Result<Self, ConfigError> {
        let mut merged = Vec::new();
        for file in files {
            let bytes = fs::read(file).map_err(|error| unusable(file, error))?;
            for mut document in documents(bytes).map_err(|cause| unusable(file, cause))? {
                tidy(&mut document);
                merged.push((file.clone(), document));
            }
        }
        Ok(Self(merged))
    }

    pub(crate) fn current_context(&self) -> Option<String> {
        let mut documents = self.0.iter();
        documents.find_map(|(_, document)| Some(document["current-context"].as_str()?.to_owned()))
    }

    /// The name, file and contents of each of the `clusters`, `contexts` or `users`.
    pub(crate) fn entries(&self, list: &str) -> impl Iterator<Item = (&str, &Path, &Value)> {
        self.0.iter().flat_map(move |(file, document)| {
            let entries = document[list].as_array().into_iter().flatten();
            entries.map(move |entry| {
                let name = entry["name"].as_str().unwrap_or_default();
                (name, &**file, &entry[list.trim_end_matches('s')])
            })
        })
    }

    /// One entry, with its paths made relative to its file.
    pub(crate) fn entry(&self, list: &str, name: Option<&str>) -> Option<(&Path, Value)> {
        let name = name.unwrap_or_default();
        let (_, file, entry) = self.entries(list).find(|entry| entry.0 == name)?;
        let mut entry = Value::Object(entry.as_object().cloned().unwrap_or_default());
        resolve_paths(&mut entry, file);
        Some((file, entry))
    }

    fn config(&self, name: &str) -> Result<Loaded, ConfigError> {
        let (file, context) = self.entry("contexts", Some(name)).ok_or_else(|| {
            let known: Vec<_> = self.entries("contexts").map(|entry| entry.0).collect();
            ConfigError::UnknownContext {
                name: name.to_owned(),
                hint: informerd_wire::did_you_mean(name, known),
            }
        })?;
        let (file, mut cluster) = self
            .entry("clusters", context["cluster"].as_str())
            .ok_or_else(|| unusable(file, format!("the context {name:?} has no cluster")))?;
        let user = self.entry("users", context["user"].as_str());
        let entry = user.as_ref().map(|(file, _)| UserEntry {
            file: file.into(),
            name: context["user"].as_str().unwrap_or_default().into(),
        });
        let user = user.map(|(_, user)| user).unwrap_or_default();
        add_scheme(&mut cluster);
        let has_proxy = cluster["proxy-url"].is_string();
        let kubeconfig = json!({
            "current-context": name,
            "contexts": [{
                "name": name,
                "context": {"cluster": name, "user": name, "namespace": context["namespace"]},
            }],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
        });
        // serde's message would quote the value, which may be a secret.
        let kubeconfig: Kubeconfig = serde_json::from_value(kubeconfig).map_err(|_| {
            let cause = format!(
                "the cluster or user of the context {name:?} has a field of the wrong type"
            );
            unusable(file, cause)
        })?;
        let mut config = Config::try_from(kubeconfig).map_err(|error| unusable(file, error))?;
        // The connector reads the environment's proxy itself, with NO_PROXY.
        config.proxy_url.take_if(|_| !has_proxy);
        // `kube` ends the authority with a line break, and kubectl gives a plugin the bytes as they are.
        let plugin = config.auth_info.exec.as_mut();
        if let Some(info) = plugin.and_then(|it| it.cluster.as_mut()) {
            info.certificate_authority_data = authority(&cluster);
        }
        Loaded::new(config, entry)
    }
}

fn authority(cluster: &Value) -> Option<Vec<u8>> {
    match cluster["certificate-authority-data"].as_str() {
        Some(data) => STANDARD.decode(data).ok(),
        None => fs::read(cluster["certificate-authority"].as_str()?).ok(),
    }
}

/// Go's `filepath.Abs`, which follows no link.
pub(crate) fn clean_path(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in path::absolute(path).as_deref().unwrap_or(path).components() {
        match component {
            Component::ParentDir => _ = clean.pop(),
            component => clean.push(component),
        }
    }
    clean
}

/// Drops what Go reads as unset, and the line breaks that Go allows in base64.
fn tidy(value: &mut Value) {
    match value {
        Value::Object(members) => tidy_members(members),
        Value::Array(items) => items.iter_mut().for_each(tidy),
        // Every scalar of a kubeconfig is a string or a boolean.
        Value::Number(number) => *value = number.to_string().into(),
        _ => {}
    }
}

fn tidy_members(members: &mut Map<String, Value>) {
    members.retain(|_, value| !value.is_null() && value != "");
    for (key, value) in members {
        match value {
            // An extension belongs to a plugin, which gets it unchanged.
            _ if key == "extension" => {}
            Value::Array(extensions) if key == "extensions" => {
                extensions.retain(|it| it["name"].is_string() && !it["extension"].is_null());
            }
            Value::String(base64) if key.ends_with("-data") => {
                base64.retain(|c| !"\r\n".contains(c))
            }
            _ => tidy(value),
        }
    }
}

fn resolve_paths(entry: &mut Value, file: &Path) {
    const COMMAND: &str = "/exec/command";
    let folder = file.parent().unwrap_or(file);
    for pointer in [
        "/certificate-authority",
        "/client-certificate",
        "/client-key",
        "/tokenFile",
        COMMAND,
    ] {
        // A command without a slash is looked up in PATH.
        if let Some(Value::String(path)) = entry.pointer_mut(pointer)
            && (pointer != COMMAND || path.contains('/'))
        {
            *path = folder.join(&path).to_string_lossy().into_owned();
        }
    }
}

/// A server that is only `HOST:PORT` is plain HTTP.
fn add_scheme(cluster: &mut Value) {
    if let Some(server) = cluster["server"].as_str().filter(|it| !it.contains("://")) {
        cluster["server"] = format!("http://{server}").into();
    }
}

fn unusable(file: &Path, cause: impl Display) -> ConfigError {
    ConfigError::Kubeconfig {
        file: file.display().to_string(),
        cause: cause.to_string(),
    }
}
