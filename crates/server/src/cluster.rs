//! What the server is given to serve.

use crate::lazy::Start;
use informerd_cacher::Registry;
use informerd_topology::Topology;
use informerd_upstream::{KubeContext, Upstream};
use std::sync::Arc;

/// A cluster that has been started, and its caches.
#[derive(Clone)]
pub struct Cluster {
    pub upstream: Upstream,
    pub registry: Arc<Registry>,
    pub topology: Option<Arc<Topology>>,
}

pub struct ServedContext {
    pub context: KubeContext,
    /// The context is served at the root.
    pub is_current: bool,
    /// The context is served under `/clusters/NAME/`.
    pub has_prefix: bool,
    /// The context doesn't wait for its first request.
    pub starts_at_once: bool,
    /// Called until it has succeeded once. Its error is a message for the operator.
    pub start: Start<Cluster>,
}
