//! What the server is given to serve.

use futures_util::future::BoxFuture;
use informerd_cacher::{Registry, past::Record};
use informerd_topology::Topology;
use informerd_upstream::{KubeContext, Upstream};
use std::{sync::Arc, time::Duration};

/// A cluster that has been started, and its caches.
#[derive(Clone)]
pub struct Cluster {
    pub upstream: Upstream,
    pub registry: Arc<Registry>,
    pub topology: Option<Arc<Topology>>,
    /// Present under `--record`.
    pub record: Option<Arc<dyn Record>>,
}

/// Starts and stops the cluster of each context.
pub trait Clusters: Send + Sync {
    /// The error is a message for the operator.
    fn start(self: Arc<Self>, context: &str) -> BoxFuture<'static, Result<Cluster, String>>;

    /// Saves what is worth saving, and frees the rest.
    fn stop(self: Arc<Self>, cluster: Cluster) -> BoxFuture<'static, ()>;
}

/// The contexts to serve.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContextSet {
    /// These are served under `/clusters/NAME/`. If there are none at the start, there never are.
    pub named: Vec<KubeContext>,
    /// This is served at the root, and keeps its name. It need not be one of `named`.
    pub current: Option<KubeContext>,
    /// The names of the contexts that don't wait for a request, and are never idle.
    pub always_running: Vec<String>,
    /// How long any other context outlives its last request.
    pub idle_timeout: Duration,
}
