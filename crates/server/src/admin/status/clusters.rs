use crate::admin::state::{AdminState, ServedContext};
use futures_util::FutureExt;
use informerd_upstream::KubeContext;
use serde::{Deserialize, Serialize};

/// A cluster, and who informerd is there.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    pub server: String,
    /// `None` for a pod's own cluster.
    pub context: Option<String>,
    /// What upstream calls informerd, if it has said so.
    pub user: Option<String>,
    /// The name of the context's entry in the kubeconfig's `users`.
    pub kubeconfig_user: Option<String>,
    /// The context is in `--read-only-contexts`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
}

/// One of the contexts of `--contexts`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Context {
    #[serde(flatten)]
    pub cluster: Cluster,
    /// The context is served at the root.
    pub current: bool,
    pub started: bool,
    pub ready: bool,
    /// A line for each thing that is wrong.
    pub notes: Vec<String>,
}

impl Cluster {
    pub(super) fn of(state: &AdminState) -> Self {
        let upstream = &state.upstream;
        // The answer is for the next status, since this one must not wait for upstream.
        upstream.review_self();
        Self {
            user: upstream.user_name(),
            ..Self::new(&upstream.kube_context(), state.read_only.get())
        }
    }

    pub(super) fn before_start(entry: &ServedContext) -> Self {
        Self::new(&entry.in_kubeconfig.lock(), entry.read_only.get())
    }

    /// The user, in words that don't pass a kubeconfig's label off as upstream's name.
    pub(in crate::admin) fn identity(&self) -> Option<String> {
        let label = || {
            Some(format!(
                "the kubeconfig's user {}",
                self.kubeconfig_user.as_ref()?
            ))
        };
        self.user.clone().or_else(label)
    }

    fn new(context: &KubeContext, read_only: bool) -> Self {
        Self {
            server: context.server.trim_end_matches('/').to_owned(),
            context: Some(context.name.clone()).filter(|name| !name.is_empty()),
            user: None,
            kubeconfig_user: context.user.clone(),
            read_only,
        }
    }
}

impl Context {
    /// Under `--auth caller`, a right in the root's cluster says nothing about the others.
    pub(super) fn of(entry: &ServedContext, has_callers: bool) -> Self {
        let mut context = Self {
            cluster: Cluster::before_start(entry),
            current: entry.is_current,
            started: false,
            ready: false,
            notes: Vec::from_iter(entry.cluster.failure()),
        };
        if let Some(state) = entry.state().as_deref() {
            context.cluster = Cluster::of(state);
            context.started = true;
            // Only a cluster that has yet to answer for the first time would make this wait.
            if let Some(readiness) = state.readiness(true).now_or_never() {
                (context.ready, context.notes) = (readiness.ready, readiness.notes);
            }
        }
        if has_callers && !entry.is_current {
            (context.cluster.user, context.cluster.kubeconfig_user) = (None, None);
            context.notes.clear();
        }
        context
    }
}
