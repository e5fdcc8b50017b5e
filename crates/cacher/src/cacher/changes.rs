//! History by the wall clock, for those who ask what has changed.

use super::Cacher;
use informerd_store::{Change, History, Snapshot};
use std::{iter, sync::Arc, time::SystemTime};

/// The most changes that are copied from history under the lock.
const BATCH: u64 = 1024;

impl Cacher {
    /// The changes that led to `snapshot`, the latest first, for as long as history has them.
    pub fn changes_before<'a>(
        &'a self,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = Arc<Change>> + 'a {
        let mut end = snapshot.sequence;
        let batches = iter::from_fn(move || {
            let state = self.state.lock();
            let history = &state.current(snapshot.generation())?.history;
            let start = end.saturating_sub(BATCH).max(history.first());
            if start >= end {
                return None;
            }
            let batch = history.from(start)?.take((end - start) as usize);
            end = start;
            Some(batch.cloned().collect::<Vec<_>>())
        });
        batches.flat_map(|batch| batch.into_iter().rev())
    }

    /// The time after which history has every change. It only moves forward, so it also holds for
    /// what [`Self::changes_before`] has given before this call.
    pub fn history_since(&self) -> SystemTime {
        let since = self.state.lock().history().and_then(History::since);
        since.unwrap_or_else(SystemTime::now)
    }
}
