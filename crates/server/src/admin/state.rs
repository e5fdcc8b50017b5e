use crate::{auth::Authorizer, stats::RequestStats, transport::Connections, tunables::ReadOnly};
use informerd_cacher::{Memory, Readiness, Registry};
use informerd_upstream::{KubeContext, Upstream};
use parking_lot::Mutex;
use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

/// The parts that informerd's own pages report on. The pages only read them.
pub(crate) struct AdminState {
    pub(crate) upstream: Upstream,
    pub(crate) registry: Arc<Registry>,
    pub(crate) stats: Arc<RequestStats>,
    pub(crate) process: Arc<ProcessState>,
    /// `None` in shared mode.
    pub(crate) authorizer: Option<Arc<Authorizer>>,
    pub(crate) has_protobuf: bool,
    pub(crate) read_only: ReadOnly,
    /// Only the root's pages tell of the other clusters.
    pub(crate) contexts: Option<Arc<ContextList>>,
}

/// The parts that all clusters share.
pub(crate) struct ProcessState {
    pub(crate) started: Instant,
    /// What is wrong with the configuration file.
    pub(crate) config_notes: Arc<Mutex<Vec<String>>>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) connections: Arc<Connections>,
    pub(crate) dropped_log_lines: Arc<dyn Fn() -> usize + Send + Sync>,
}

/// All the contexts that the process serves.
pub(crate) struct ContextList {
    pub(crate) entries: Vec<ContextEntry>,
    /// `--contexts` was given.
    pub(crate) has_prefixes: bool,
    pub(crate) process: Arc<ProcessState>,
}

pub(crate) struct ContextEntry {
    pub(crate) context: Arc<KubeContext>,
    pub(crate) is_current: bool,
    pub(crate) starts_at_once: bool,
    pub(crate) read_only: ReadOnly,
    /// Set when the cluster has started.
    pub(crate) state: OnceLock<Arc<AdminState>>,
    /// Why the last attempt to start it has failed.
    pub(crate) start_failure: Mutex<Option<String>>,
}

impl ContextEntry {
    /// The kubeconfig is read again when a context starts, and may then name another server.
    pub(super) fn current(&self) -> KubeContext {
        let started = self.state.get().map(|state| state.upstream.kube_context());
        started.unwrap_or_else(|| KubeContext::clone(&self.context))
    }
}

impl ContextList {
    /// What tells a context apart in the metrics and the access log, under `--contexts`.
    pub(crate) fn label<'a>(&self, entry: &'a ContextEntry) -> Option<&'a str> {
        self.has_prefixes.then_some(&entry.context.name)
    }

    pub(super) fn root(&self) -> Option<&ContextEntry> {
        self.entries.iter().find(|entry| entry.is_current)
    }
}

impl AdminState {
    /// Without `shows_caches`, the notes say nothing about which types are cached.
    pub(super) async fn readiness(&self, shows_caches: bool) -> Readiness {
        let mut readiness = match shows_caches {
            true => self.registry.readiness(),
            false => self.registry.unnamed_readiness(),
        };
        if shows_caches {
            readiness
                .notes
                .extend(self.process.config_notes.lock().clone());
        }
        if let Some(authorizer) = &self.authorizer
            && let Err(cause) = authorizer.upstream_checks_callers().await
        {
            readiness.ready = false;
            readiness.notes.push(cause.to_string());
        }
        readiness
    }
}
