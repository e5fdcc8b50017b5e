//! The apiserver authorizes a watch once. informerd reviews it for as long as it is open.

use super::{Authorization, Authorizer, Caller, decisions::PAUSE};
use crate::request::RequestInfo;
use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};
use tokio::time::sleep;

const MAX_FAILURES: usize = 2;

/// The apiserver accepts a token for a while after it has expired, so a watch lasts at least this
/// long. Otherwise the token's holder would reconnect in a tight loop.
const MIN_WATCH_DURATION: Duration = Duration::from_secs(1);

/// Returns once `caller` may no longer have the watch that `request` opened.
pub(crate) async fn revocation(
    authorizer: Arc<Authorizer>,
    caller: Caller,
    request: Arc<RequestInfo>,
) {
    let mut failures = 0;
    while failures < MAX_FAILURES {
        // The jitter keeps watches that began together from being reviewed together.
        let mut interval = authorizer
            .settings
            .reauthorize_watches
            .mul_f64(1.0 - fastrand::f64() / 4.0);
        if failures > 0 {
            // An earlier retry would count the same failure again.
            interval = interval.max(PAUSE);
        }
        if let Some(expires) = caller.identity.expires {
            let left = expires.duration_since(SystemTime::now());
            interval = interval.min(left.unwrap_or(MIN_WATCH_DURATION));
        }
        sleep(interval).await;

        if !caller.is_unchanged(&request.head.headers) {
            break;
        }
        match Box::pin(authorizer.authorize(&caller, &request)).await {
            Authorization::Allowed(_) => failures = 0,
            Authorization::Denied | Authorization::Rejected => break,
            Authorization::Failed | Authorization::Throttled => failures += 1,
        }
    }
    tracing::debug!(
        path = request.head.uri.path(),
        "ending a watch that is no longer authorized"
    );
}
