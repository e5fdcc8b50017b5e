//! Proofs for reads that must miss no change at all.

use super::{Cacher, lag::WANTED_FOR, read::EVENT_TIMEOUT, state::State};
use crate::Miss;
use informerd_task::Instant;
use std::{ops::ControlFlow, sync::Arc, time::Duration};
use tokio::time::timeout;

impl Cacher {
    /// Waits until the cache is known to have every change before `time`. All who wait share one
    /// probe, and one second watch.
    pub async fn prove(self: &Arc<Self>, time: Instant) -> Result<(), Miss> {
        let proof = async {
            // The probe alone is a proof if the cluster is quiet, or if the type is busy.
            self.revision().await?;
            if !self.is_proved_within(EVENT_TIMEOUT, time).await {
                self.start_proving(time);
            }
            self.is_proved_within(WANTED_FOR, time).await.then_some(())
        };
        let proved = timeout(WANTED_FOR, proof).await;
        proved.ok().flatten().ok_or(Miss::Unproven)
    }

    /// Brings the next proof forward, unless the last one covers `time`.
    pub fn start_proving(&self, time: Instant) {
        self.state.lock().lag.want(time, Instant::now());
        self.woken.notify_one();
    }

    async fn is_proved_within(&self, limit: Duration, time: Instant) -> bool {
        let look = |state: &mut State| match state.lag.proved().sent >= time {
            true => ControlFlow::Break(true),
            false => ControlFlow::Continue(false),
        };
        self.wait(limit, look).await
    }
}
