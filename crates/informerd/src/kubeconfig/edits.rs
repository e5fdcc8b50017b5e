//! Recognizes a kubeconfig that informerd has written, and keeps what the user has changed in it.
//!
//! The servers, their authority and the token are informerd's to set. All else is the user's.

use super::{Kubeconfig, NAME, NamedCluster, NamedContext, NamedUser, PLACEHOLDER_TOKEN};
use informerd_server::cluster_prefixes;
use informerd_upstream::{KubeContext, Source};
use serde_json::{Value, json};
use std::mem;

/// The extension by which a later start tells whether the user's edits were meant for its cluster.
pub(super) fn origin(context: &KubeContext) -> Value {
    let origin = json!({"context": marked(&context.name), "namespace": marked(&context.namespace)});
    json!({"name": NAME, "extension": origin})
}

/// Keeps a name from being read back as a number or a boolean.
fn marked(name: &str) -> String {
    format!("name/{name}")
}

impl Kubeconfig {
    pub(super) fn parse(contents: &[u8]) -> Option<Self> {
        let [document] = Source::parse(contents.into()).ok()?.try_into().ok()?;
        serde_json::from_value(document).ok()
    }

    /// Judged by content, since `kubectl config` rewrites a file without its comments. A file to
    /// which someone has added a cluster or a credential is no longer ours.
    pub(super) fn is_ours(&self) -> bool {
        let is_our_cluster = |it: &NamedCluster| it.name == NAME || it.has_prefix();
        let has_our_mark = !self.clusters.is_empty()
            || self.users.iter().any(|it| it.name == NAME)
            || self.origin().is_some();
        has_our_mark
            && self.clusters.iter().all(is_our_cluster)
            && !self.users.iter().any(NamedUser::has_credential)
    }

    /// What the one context stands for, without `--contexts`.
    fn origin(&self) -> Option<&Value> {
        let ours = self.extensions.iter().find(|it| it["name"] == NAME);
        ours.map(|it| &it["extension"])
    }

    /// Whether the names in `old` stand for the same clusters as here. If not, a context that the
    /// user has called `dev` could lead to production.
    fn has_meaning_of(&self, old: &Self) -> bool {
        match (self.origin(), old.origin()) {
            (Some(new), Some(old)) => new["context"] == old["context"],
            (Some(_), None) => !old.clusters.iter().any(NamedCluster::has_prefix),
            (None, Some(_)) => false,
            (None, None) => old.clusters.iter().all(NamedCluster::has_prefix),
        }
    }

    pub(super) fn keep_edits(&mut self, mut old: Self) {
        if !self.has_meaning_of(&old) {
            return;
        }
        self.keep_contexts(&mut old);
        for user in mem::take(&mut old.users) {
            match self.users.iter_mut().find(|it| it.name == user.name) {
                Some(new) => new.user.others = user.user.others,
                None if old.is_our_user(&user.name) => {}
                None => self.users.push(user),
            }
        }
        for NamedCluster { name, mut cluster } in old.clusters {
            if let Some(new) = self.clusters.iter_mut().find(|it| it.name == name) {
                cluster.others.remove("certificate-authority");
                new.cluster.others = cluster.others;
            }
        }
        let extensions = old.extensions.into_iter();
        self.extensions
            .extend(extensions.filter(|it| it["name"] != NAME));
        self.others = old.others;
    }

    /// The names of informerd's own users change with `--auth`.
    fn is_our_user(&self, name: &str) -> bool {
        name == NAME || self.clusters.iter().any(|it| it.name == name)
    }

    /// Keeps the current context, each context's settings, and contexts that were renamed or added.
    fn keep_contexts(&mut self, old: &mut Self) {
        let had_current = old.has_context(&old.current_context);
        let written = |cluster: &str| self.contexts.iter().find(|it| it.name == cluster);
        let mut kept = Vec::new();
        for NamedContext { name, mut context } in mem::take(&mut old.contexts) {
            // The name of a served context never leads to another cluster.
            if name != context.cluster && written(&name).is_some() {
                continue;
            }
            if let Some(NamedContext { context: new, .. }) = written(&context.cluster) {
                if old.is_our_user(&context.user) {
                    context.user.clone_from(&new.user);
                }
                if old
                    .origin()
                    .is_some_and(|it| it["namespace"] == marked(&context.namespace))
                {
                    context.namespace.clone_from(&new.namespace);
                }
            } else if !context.cluster.is_empty() {
                continue;
            }
            kept.push(NamedContext { name, context });
        }
        self.current_context = mem::take(&mut old.current_context);
        // The next command, which was meant for one cluster, must not go to another.
        if had_current && kept.iter().all(|it| it.name != self.current_context) {
            let gone = mem::take(&mut self.current_context);
            tracing::warn!(
                "the context {gone:?} is no longer served; choose one with `kubectl config use-context`"
            );
        }
        self.contexts
            .retain(|new| kept.iter().all(|it| it.context.cluster != new.name));
        self.contexts.extend(kept);
        // `kubectl config delete-context` leaves the name behind. No other context takes its place.
        if !self.has_context(&self.current_context) {
            self.current_context.clear();
        }
    }
}

impl NamedCluster {
    fn has_prefix(&self) -> bool {
        let prefixes = cluster_prefixes(&self.name);
        prefixes.iter().any(|it| self.cluster.server.ends_with(it))
    }
}

impl NamedUser {
    fn has_credential(&self) -> bool {
        let is_harmless =
            |key: &String| key == "as" || key.starts_with("as-") || key == "extensions";
        self.user
            .token
            .as_ref()
            .is_some_and(|it| it != PLACEHOLDER_TOKEN)
            || !self.user.others.keys().all(is_harmless)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Endpoint, *};

    fn serving_dev() -> Kubeconfig {
        let endpoint = Endpoint {
            url: "http://127.0.0.1:1".into(),
            trusted: None,
            token: None,
        };
        let mut kubeconfig = Kubeconfig::new("dev");
        kubeconfig.add(&endpoint, "dev", NAME, "default", "/clusters/dev");
        kubeconfig
    }

    /// A current context that the file lacks is reported as one that `--contexts` leaves out.
    #[test]
    fn a_deleted_context_stays_current_only_if_it_is_written_again() {
        for (current, expected) in [("dev", "dev"), ("renamed", "")] {
            let (mut old, mut new) = (serving_dev(), serving_dev());
            old.contexts.clear();
            old.current_context = current.into();
            new.keep_edits(old);
            assert_eq!(new.current_context, expected);
            assert!(new.has_context("dev"));
        }
    }
}
