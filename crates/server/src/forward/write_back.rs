//! Under `--service-topology` a client sees only some endpoints, and would erase the others if it
//! wrote back what it has read.

use crate::{
    auth::{Authorization, Authorizer, Caller},
    request::{ApiError, RequestInfo},
};
use http::Method;
use informerd_cacher::Miss;
use informerd_topology::{Topology, filters, spares_endpoints};
use informerd_wire::path::ResourcePath;
use std::sync::Arc;

pub(super) async fn check(
    topology: &Topology,
    request: &RequestInfo,
    reviewed: Option<(&Arc<Authorizer>, &Caller)>,
    body: &[u8],
) -> Result<(), ApiError> {
    if !matches!(request.head.method, Method::PUT | Method::PATCH) {
        return Ok(());
    }
    // A gateway may resolve `..` where the apiserver wouldn't.
    let path = ResourcePath::parse_resolved(request.head.uri.path());
    let Some(path) = path.filter(|path| filters(&path.resource)) else {
        return Ok(());
    };
    if request.head.method == Method::PATCH && spares_endpoints(body) {
        return Ok(());
    }
    // The refusal below tells that the object exists, which a stranger must not learn.
    if let Some((authorizer, caller)) = reviewed {
        match authorizer.authorize(caller, request).await {
            Authorization::Allowed(_) => {}
            Authorization::Rejected => return Err(ApiError::unauthorized()),
            Authorization::Denied => {
                return Err(ApiError::forbidden(
                    "the apiserver says that you may not make this write",
                ));
            }
            Authorization::Failed | Authorization::Throttled => {
                return Err(ApiError::too_many_requests(
                    "the apiserver has not said what you may do",
                ));
            }
        }
    }
    match topology.hides_endpoints_of(&path).await {
        Ok(false) | Err(Miss::NotCached | Miss::OutsideScope) => Ok(()),
        Ok(true) => Err(ApiError::forbidden(
            "--service-topology hides some endpoints of this object, and this write would erase them; patch only its metadata, or read and write it at the apiserver",
        )),
        Err(_) => Err(ApiError::too_many_requests(
            "the cache can't tell yet whether --service-topology hides endpoints of this object",
        )),
    }
}
