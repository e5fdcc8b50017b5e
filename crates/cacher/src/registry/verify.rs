//! Compares all caches with upstream, when asked or at an interval.

use super::Registry;
use crate::{Verification, sync_error::SyncError};
use std::time::Duration;
use tokio::time::sleep;

impl Registry {
    /// Verifies one cache after the other, in the order of their names. Calls take turns, so
    /// upstream never serves more than one of these lists at a time.
    pub async fn verify(&self) -> Vec<(String, Verification)> {
        let _verifying = self.verifying.lock().await;
        let mut cachers = self.caches.all();
        cachers.sort_by_cached_key(|cacher| cacher.id.to_string());
        let mut verifications = Vec::new();
        for cacher in cachers {
            // A cache that has given its type up, or was never allowed to list it, answers nothing.
            let is_forwarded = |error: SyncError| {
                error.is_permanent()
                    || (matches!(error, SyncError::Forbidden(_)) && !cacher.has_synced())
            };
            if !cacher.sync_error().is_some_and(is_forwarded) {
                verifications.push((cacher.id.to_string(), cacher.verify().await));
            }
        }
        verifications
    }

    pub(super) async fn verify_every(&self, interval: Duration) {
        loop {
            sleep(interval).await;
            self.verify().await;
        }
    }
}
