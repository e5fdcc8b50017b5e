use crate::{
    admission::Admission,
    auth::Authorizer,
    cluster::{Cluster, Clusters},
    lazy::{Lazy, Stop},
    stats::RequestStats,
    switch::Switch,
    transport::Connections,
    tunables::ReadOnly,
    visits::Visits,
};
use informerd_cacher::{Memory, Readiness, Registry, past::Record};
use informerd_upstream::{KubeContext, Upstream};
use parking_lot::Mutex;
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// The parts that informerd's own pages report on. The pages only read them.
pub(crate) struct AdminState {
    pub(crate) upstream: Upstream,
    pub(crate) registry: Arc<Registry>,
    pub(crate) stats: Arc<RequestStats>,
    pub(crate) admission: Admission,
    pub(crate) process: Arc<ProcessState>,
    /// `None` in shared mode.
    pub(crate) authorizer: Option<Arc<Authorizer>>,
    pub(crate) has_protobuf: bool,
    pub(crate) read_only: ReadOnly,
    pub(crate) switch: Arc<Switch>,
    pub(crate) record: Option<Arc<dyn Record>>,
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
    pub(crate) served: watch::Sender<Arc<Served>>,
    /// `--contexts` was given.
    pub(crate) has_prefixes: bool,
    pub(crate) process: Arc<ProcessState>,
}

/// The contexts that are served at one time.
#[derive(Default)]
pub(crate) struct Served {
    /// Under `--contexts` a kubeconfig need not have a current context.
    pub(crate) root: Option<Arc<ServedContext>>,
    /// These are served under their names.
    pub(crate) named: Vec<Arc<ServedContext>>,
}

/// One context, for as long as it has the same server and user.
pub(crate) struct ServedContext {
    pub(crate) name: String,
    /// What the kubeconfig said when it was last read.
    pub(crate) in_kubeconfig: Mutex<KubeContext>,
    pub(crate) is_current: bool,
    pub(crate) always_runs: AtomicBool,
    pub(crate) read_only: ReadOnly,
    pub(crate) cluster: Arc<Lazy<Running>>,
}

/// A context's cluster, between its start and its stop.
pub(crate) struct Running {
    pub(crate) cluster: Cluster,
    pub(crate) clusters: Arc<dyn Clusters>,
    pub(crate) state: Arc<AdminState>,
    pub(crate) visits: Visits,
    pub(crate) _memory_task: AbortOnDropHandle<()>,
}

impl Stop for Running {
    async fn stop(&self) {
        self.visits.end().await;
        self.clusters.clone().stop(self.cluster.clone()).await;
    }
}

impl ServedContext {
    /// `None` unless the cluster is running.
    pub(super) fn state(&self) -> Option<Arc<AdminState>> {
        Some(self.cluster.running()?.state.clone())
    }

    pub(crate) fn always_runs(&self) -> bool {
        self.always_runs.load(Relaxed)
    }

    /// The kubeconfig is read again when a context starts, and may then name another server.
    pub(crate) fn current(&self) -> KubeContext {
        let started = self.state().map(|state| state.upstream.kube_context());
        started.unwrap_or_else(|| self.in_kubeconfig.lock().clone())
    }
}

impl Served {
    /// Each context, once.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<ServedContext>> {
        let is_named = self.named.iter().any(|it| it.is_current);
        self.named
            .iter()
            .chain(self.root.iter().filter(move |_| !is_named))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.named.iter().map(|it| &*it.name)
    }
}

impl ContextList {
    pub(crate) fn served(&self) -> Arc<Served> {
        self.served.borrow().clone()
    }

    /// What tells a context apart in the metrics and the access log, under `--contexts`.
    pub(crate) fn label<'a>(&self, name: &'a str) -> Option<&'a str> {
        self.has_prefixes.then_some(name)
    }

    pub(super) fn root(&self) -> Option<Arc<ServedContext>> {
        self.served.borrow().root.clone()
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
