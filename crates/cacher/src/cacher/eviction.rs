//! How a cacher gives up memory.

use super::{Cacher, SyncState, state::MIN_HISTORY};
use crate::{memory::Evictable, sync_error::SyncError};
use tokio::time::Instant;

impl Evictable for Cacher {
    fn is_configured(&self) -> bool {
        self.configured
    }

    fn last_used(&self) -> Instant {
        let state = self.state.lock();
        if state.watchers.is_empty() {
            state.last_read
        } else {
            Instant::now()
        }
    }

    fn evict(&self) {
        self.update(|state| {
            if state.snapshot.is_some() || state.incoming.is_some() {
                state.set_sync_state(SyncState::Failed(SyncError::TooLarge));
                self.evicted.notify_waiters();
            }
        });
    }

    fn shrink(&self) -> bool {
        self.update(|state| {
            if state.incoming.is_some() && state.snapshot.is_some() {
                state.replace(None);
                return true;
            }
            let before = state.history.size();
            state.trim_to((before / 2).max(MIN_HISTORY));
            state.history.size() < before
        })
    }
}
