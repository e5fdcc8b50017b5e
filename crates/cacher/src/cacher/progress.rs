//! The methods for the task that proves a cache current.

use super::{
    Cacher, SyncState,
    lag::{Probe, Proof},
    state::State,
};
use informerd_task::Instant;
use informerd_wire::ResourceVersion;
use std::{mem, ops::ControlFlow, time::Duration};

impl Cacher {
    /// Waits until the cache is watching, and is being read.
    pub(crate) async fn wants_proofs(&self) {
        while !self.is_being_read() {
            self.woken.notified().await;
        }
        let is_live = |state: &mut State| match state.sync_state {
            SyncState::Live(_) => ControlFlow::Break(true),
            _ => ControlFlow::Continue(false),
        };
        while !self.wait(Duration::from_secs(3600), is_live).await {}
    }

    pub(crate) fn is_being_read(&self) -> bool {
        self.state.lock().lag.read_since(Instant::now()).is_some()
    }

    /// Whether reads are waiting for a proof: the first since the cache was idle, or a newer one.
    pub(crate) fn has_waiting_reads(&self) -> bool {
        let state = self.state.lock();
        state.proof() == Proof::Lapsed || state.lag.is_wanted(Instant::now())
    }

    /// Waits until a read wants a proof before the next one is due.
    pub(crate) async fn proof_wanted(&self) {
        while !self.state.lock().lag.is_wanted(Instant::now()) {
            self.woken.notified().await;
        }
    }

    /// The revision that the cache must be shown to have, if a read has probed for that.
    pub(crate) fn wanted_revision(&self) -> Option<ResourceVersion> {
        self.state.lock().lag.wanted_revision(Instant::now())
    }

    /// The latest probe whose revision the cache is known to have.
    pub(crate) fn proved(&self) -> Probe {
        self.state.lock().lag.proved()
    }

    /// Logs it if the proof has become overdue since the last call, or no longer is.
    pub(crate) fn log_lag(&self) {
        let mut state = self.state.lock();
        let is_overdue = matches!(state.proof(), Proof::Overdue(_));
        match (mem::replace(&mut state.was_overdue, is_overdue), is_overdue) {
            (false, true) => {
                tracing::warn!("{} can't be proved current, so it counts as stale", self.id)
            }
            (true, false) if state.proof() == Proof::Recent => {
                tracing::info!("proved current again")
            }
            _ => {}
        }
    }

    /// Notes that a probe which was sent at `sent` has returned `revision`.
    pub(crate) fn note_probe(&self, sent: Instant, revision: ResourceVersion) {
        self.update(|state| {
            if let Some(snapshot) = &state.snapshot {
                state.lag.add(Probe { sent, revision });
                state.lag.advance(snapshot.version);
            }
        });
    }

    /// Notes that the cache lacks no change up to `revision`, though its version may be lower.
    pub(crate) fn note_complete(&self, revision: ResourceVersion) {
        self.update(|state| state.lag.advance(revision));
    }
}
