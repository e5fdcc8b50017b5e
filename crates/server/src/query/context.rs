use crate::{
    auth::{Authorizer, Caller},
    request::RequestInfo,
    scalings::Scalings,
    settings::Consistency,
};
use informerd_cacher::Registry;
use std::sync::Arc;

/// What the queries of one cluster share.
pub(crate) struct QueryState {
    pub(crate) registry: Arc<Registry>,
    /// `None` in shared mode.
    pub(crate) authorizer: Option<Arc<Authorizer>>,
    pub(crate) scalings: Arc<Scalings>,
    pub(crate) consistency: Consistency,
}

#[derive(Clone)]
pub(crate) struct QueryRequest {
    pub(crate) info: Arc<RequestInfo>,
    /// `None` in shared mode.
    pub(crate) caller: Option<Caller>,
}

/// One query, and the cluster that it is about.
pub(super) struct Context {
    pub(super) state: Arc<QueryState>,
    pub(super) request: QueryRequest,
}
