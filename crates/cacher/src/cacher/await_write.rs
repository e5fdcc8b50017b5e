//! Read-your-writes for the library, whose writer waits because its readers can't.

use super::{Cacher, Effect, Phase, state::State};
use crate::sync_error::SyncError;
use informerd_store::Snapshot;
use std::{ops::ControlFlow, sync::Arc, time::Duration};

/// How long a watch may take to show a write. Some types get no bookmarks, and so never would
/// show one that has no event in this cache.
const RELIST_AFTER: Duration = Duration::from_secs(10);

impl Cacher {
    /// Waits for a state that has the write, also through an outage. Returns `None` if the write
    /// doesn't concern this cache, or if there are no objects that could lack it.
    pub async fn await_write(self: &Arc<Self>, effect: &Effect) -> Option<Snapshot> {
        let barrier = effect.barrier.as_ref();
        let barrier = barrier.filter(|it| self.may_hold(&effect.resource, &it.key_filter))?;
        self.add_barrier(barrier.clone());
        let (objects, arrival) = (&barrier.key_filter, self.state.lock().barriers.now());
        let look = |state: &mut State| match (state.phase(), state.snapshot()) {
            (Phase::Stopped | Phase::Failed(SyncError::Absent), _) => {
                ControlFlow::Break(Some(None))
            }
            (phase, None) if phase.has_failed() && state.is_empty() => {
                ControlFlow::Break(Some(None))
            }
            (_, Some(held)) if !state.barriers.blocks_read(arrival, objects, held.version) => {
                ControlFlow::Break(Some(Some(held.clone())))
            }
            _ => ControlFlow::Continue(None),
        };
        loop {
            self.resolve_barriers(objects);
            if let Some(outcome) = self.wait(RELIST_AFTER, look).await {
                return outcome;
            }
            if self.state.lock().phase().is_following() {
                self.invalidated.notify_one();
            }
        }
    }
}
