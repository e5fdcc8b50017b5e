//! The contexts that a kubeconfig offers.

use crate::{ConfigError, Source, kubeconfig::Merged};
use itertools::Itertools;

/// What a kubeconfig says about one context. It has no credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KubeContext {
    /// Empty for a pod's own cluster.
    pub name: String,
    pub server: String,
    /// The name of its entry in `users`, which need not be what the cluster calls that user.
    pub user: Option<String>,
    pub namespace: String,
}

#[derive(Clone, Debug)]
pub struct KubeContexts {
    pub all: Vec<KubeContext>,
    /// The name of the context that [`Source`] names, or else of the kubeconfig's current one.
    pub current: Option<String>,
}

impl KubeContexts {
    /// Runs no plugin and reads no certificate, so one broken context doesn't hide the others.
    pub fn read(source: &Source) -> Result<Self, ConfigError> {
        let merged = Merged::read(&source.files())?;
        let entries = merged.entries("contexts").unique_by(|(name, ..)| *name);
        // An empty name stands for the current context, so an entry without one can't be chosen.
        let entries = entries.filter(|(name, ..)| !name.is_empty());
        let all = entries.map(|(name, _, context)| {
            let cluster = merged.entry("clusters", context["cluster"].as_str());
            let server = cluster.as_ref().and_then(|(_, it)| it["server"].as_str());
            KubeContext {
                name: name.to_owned(),
                server: server.map(without_userinfo).unwrap_or_default(),
                user: context["user"].as_str().map(str::to_owned),
                namespace: context["namespace"]
                    .as_str()
                    .unwrap_or("default")
                    .to_owned(),
            }
        });
        Ok(Self {
            all: all.collect(),
            current: source.named_context().or_else(|| merged.current_context()),
        })
    }

    pub fn get(&self, name: &str) -> Result<&KubeContext, ConfigError> {
        let known = self.all.iter().map(|context| &*context.name);
        let found = self.all.iter().find(|context| context.name == name);
        found.ok_or_else(|| ConfigError::UnknownContext {
            name: name.to_owned(),
            hint: informerd_wire::did_you_mean(name, known),
        })
    }
}

/// A URL may have a password before its host.
pub(crate) fn without_userinfo(url: &str) -> String {
    let uri = url.parse::<http::Uri>().ok();
    let userinfo = uri
        .as_ref()
        .and_then(|uri| uri.authority()?.as_str().rsplit_once('@'));
    match userinfo {
        Some((userinfo, _)) => url.replacen(&format!("{userinfo}@"), "", 1),
        None => url.to_owned(),
    }
}
