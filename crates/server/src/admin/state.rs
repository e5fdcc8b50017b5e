use crate::{auth::Authorizer, stats::RequestStats, transport::Connections};
use informerd_cacher::{Readiness, Registry};
use informerd_upstream::Upstream;
use std::sync::Arc;

/// The parts that informerd's own pages report on. The pages only read them.
pub(crate) struct AdminState {
    pub(crate) upstream: Upstream,
    pub(crate) registry: Arc<Registry>,
    pub(crate) stats: Arc<RequestStats>,
    pub(crate) connections: Arc<Connections>,
    /// `None` in shared mode.
    pub(crate) authorizer: Option<Arc<Authorizer>>,
    pub(crate) has_protobuf: bool,
    pub(crate) dropped_log_lines: Arc<dyn Fn() -> usize + Send + Sync>,
}

impl AdminState {
    /// Without `shows_caches`, the notes say nothing about which types are cached.
    pub(super) async fn readiness(&self, shows_caches: bool) -> Readiness {
        let mut readiness = self.registry.readiness();
        if !shows_caches {
            readiness.notes.clear();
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
