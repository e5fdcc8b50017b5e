//! Hands a cache's proofs on to another instance, in the watch that fills that one's cache.

use bytes::Bytes;
use informerd_cacher::CacheWatcher;
use informerd_task::Instant;
use informerd_wire::{Encoding, proof};
use std::{future::pending, time::Duration};
use tokio::sync::watch;

pub(super) struct HandOver {
    /// When the watch's request arrived.
    arrived: Instant,
    /// The time of the last proof that was handed on.
    last: Option<Instant>,
    proofs: watch::Receiver<Instant>,
}

impl HandOver {
    pub(super) fn new(arrived: Instant, proofs: watch::Receiver<Instant>) -> Self {
        Self {
            arrived,
            last: None,
            proofs,
        }
    }

    /// Resolves when the cache has a new proof.
    pub(super) async fn changed(this: Option<&mut Self>) {
        match this {
            Some(this) => _ = this.proofs.changed().await,
            None => pending().await,
        }
    }

    /// The event for a new proof, once `watcher` has given out all that the proof covers.
    pub(super) fn event(&mut self, watcher: &CacheWatcher, encoding: Encoding) -> Option<Bytes> {
        let (proved, revision) = watcher.proved().filter(|it| Some(it.0) > self.last)?;
        self.last = Some(proved);
        let milliseconds = |duration: Duration| duration.as_millis() as i64;
        // One of the two is zero. Rounding must not make the proof any later.
        let offset = milliseconds(proved - self.arrived) - milliseconds(self.arrived - proved) - 1;
        Some(proof::encode(encoding, offset, revision).into())
    }
}
