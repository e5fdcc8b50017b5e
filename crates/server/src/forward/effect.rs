//! Which requests the caches must hear of as writes.

use crate::request::{RequestInfo, dry_run_of};
use http::Method;
use informerd_cacher::Effect;

/// Returns `None` for a request that can't change an object.
pub(super) fn of(request: &RequestInfo, body: &[u8]) -> Option<Effect> {
    let method = &request.head.method;
    let effect = Effect::of(method, request.path.as_ref()?)?;
    let dry_run = match *method {
        Method::DELETE => dry_run_of(request, body).is_some(),
        // Unlike the guard of a read-only instance, this trusts a subresource with the option.
        _ => request.query.get("dryRun") == Some("All"),
    };
    (!dry_run).then_some(effect)
}
