//! The apiserver authorizes a watch once. Here it is reviewed for as long as it is open.

use super::{Auth, Verdict, decisions::PAUSE};
use crate::call::Call;
use std::time::{Duration, SystemTime};
use tokio::time::sleep;

const MOST_FAILURES: usize = 2;

/// The apiserver takes a token for a while after it has expired. Its holder must not spin.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

impl Auth {
    /// Returns once the watch that `call` opened has to end.
    pub(crate) async fn revocation(&self, call: &Call<'_>) {
        let Some(caller) = &call.caller else { return };
        let mut failures = 0;
        while failures < MOST_FAILURES {
            // At random, so that watches which began together aren't reviewed together.
            let round = self
                .settings
                .reauthorize_watches
                .mul_f64(1.0 - fastrand::f64() / 4.0);
            // Any sooner, the same failure would be counted again.
            let round = if failures > 0 {
                round.max(PAUSE)
            } else {
                round
            };
            let left = |expires: SystemTime| {
                expires
                    .duration_since(SystemTime::now())
                    .unwrap_or(SHORTEST_WATCH)
            };
            sleep(caller.identity.expires.map_or(round, left).min(round)).await;

            // The certificate may no longer be good, which makes its holder someone else.
            let now = self
                .identify(&call.peer.credentials, &call.head.headers)
                .await;
            if !now.is_ok_and(|now| now.identity.digest == caller.identity.digest) {
                break;
            }
            match Box::pin(self.authorize(caller, call)).await {
                Verdict::Allowed(_) => failures = 0,
                Verdict::Denied => break,
                Verdict::Failed | Verdict::Crowded => failures += 1,
            }
        }
        tracing::debug!(
            path = call.head.uri.path(),
            "ending a watch that is no longer authorized"
        );
    }
}
