//! The apiserver authorizes a watch once. Here it is reviewed for as long as it is open.

use super::Verdict;
use crate::{Proxy, call::Call, transport::Peer};
use http::request::Parts;
use std::{sync::Arc, time::SystemTime};
use tokio::time::sleep;

const MOST_FAILURES: usize = 2;

/// Returns once the watch that `head` asked for has to end.
pub(crate) async fn revocation(proxy: Arc<Proxy>, head: Parts, peer: Arc<Peer>) -> Option<()> {
    let auth = proxy.auth.as_ref()?;
    let caller = peer.credentials.identify(&head.headers);
    let mut failures = 0;
    while failures < MOST_FAILURES {
        // At random, so that watches which began together aren't reviewed together.
        let round = auth
            .settings
            .reauthorize_watches
            .mul_f64(1.0 - fastrand::f64() / 4.0);
        let expires = caller.identity.expires;
        let left = expires.and_then(|it| it.duration_since(SystemTime::now()).ok());
        sleep(left.map_or(round, |left| left.min(round))).await;

        // The certificate may no longer be good, which makes its holder someone else.
        if peer.credentials.identify(&head.headers).identity.digest != caller.identity.digest {
            break;
        }
        let call = Call::new(&head, &peer).ok()?;
        match Box::pin(auth.authorize(&caller, &call)).await {
            Verdict::Allowed(_) => failures = 0,
            Verdict::Denied => break,
            Verdict::Failed | Verdict::Crowded => failures += 1,
        }
    }
    tracing::debug!(
        path = head.uri.path(),
        "ending a watch that is no longer authorized"
    );
    Some(())
}
