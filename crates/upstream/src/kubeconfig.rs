//! Reads kubeconfigs as kubectl does.
//!
//! `kube` refuses files that kubectl takes, and reads some others differently. So this module picks
//! the one context, cluster and user that are in use, tidies them, and gives `kube` only those.

use crate::ConfigError;
use kube::{Config, config::Kubeconfig};
use serde_json::{Map, Value, json};
use serde_saphyr::{DuplicateKeyPolicy, options};
use std::{
    env,
    fmt::Display,
    fs, io,
    path::{Path, PathBuf},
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

/// The documents of all files, in order. The first to define something wins.
pub(crate) struct Merged(Vec<(PathBuf, Value)>);

impl Source {
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        match &self.kubeconfig {
            Some(file) => vec![file.clone()],
            None => default_files(),
        }
    }

    pub(crate) fn named_context(&self) -> Option<String> {
        self.context.clone().filter(|name| !name.is_empty())
    }
}

impl ConfigSource {
    pub(crate) fn find(source: &Source) -> Result<(Self, Config), ConfigError> {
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
    pub(crate) fn reload(&self) -> Result<Option<Config>, ConfigError> {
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

    pub(crate) fn files(&self) -> &[PathBuf] {
        match self {
            Self::Kubeconfig { files, .. } => files,
            Self::Pod | Self::Given => &[],
        }
    }
}

fn in_cluster() -> Result<Config, ConfigError> {
    Config::incluster().map_err(ConfigError::NoCluster)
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
        let mut documents = Vec::new();
        for file in files {
            let bytes = fs::read(file).map_err(|error| unusable(file, error))?;
            let options = options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
            for document in serde_saphyr::read_with_options(&mut io::Cursor::new(bytes), options) {
                let mut document: Value = document.map_err(|error| unusable(file, error))?;
                if !document.is_object() {
                    return Err(unusable(file, "it is no YAML mapping"));
                }
                tidy(&mut document);
                documents.push((file.clone(), document));
            }
        }
        Ok(Self(documents))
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

    fn config(&self, name: &str) -> Result<Config, ConfigError> {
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
        let mut user = user.map(|(_, user)| user).unwrap_or_default();
        add_scheme(&mut cluster, &mut user);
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
        Ok(config)
    }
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

/// A server that is only `HOST:PORT` is plain HTTP, to which kubectl sends no credentials.
fn add_scheme(cluster: &mut Value, user: &mut Value) {
    if let Some(server) = cluster["server"].as_str().filter(|it| !it.contains("://")) {
        cluster["server"] = format!("http://{server}").into();
        if let Some(user) = user.as_object_mut() {
            user.retain(|key, _| key == "as" || key.starts_with("as-"));
        }
    }
}

fn unusable(file: &Path, cause: impl Display) -> ConfigError {
    let cause = cause.to_string();
    ConfigError::Kubeconfig {
        file: file.display().to_string(),
        // Further lines are an excerpt of the file.
        cause: cause.lines().next().unwrap_or_default().to_owned(),
    }
}
