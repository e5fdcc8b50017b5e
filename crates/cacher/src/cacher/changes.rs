//! History by the wall clock, for those who ask what has changed.

use super::{Cacher, ReadResult, inherited::Inherited};
use crate::sync_error::SyncError;
use informerd_store::{Change, Snapshot};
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
        let inherited = iter::once_with(|| {
            let state = self.state.lock();
            Some(state.current(snapshot.generation())?.inherited.changes())
        });
        batches
            .flat_map(|batch| batch.into_iter().rev())
            .chain(inherited.flatten().flatten())
    }

    /// The time after which history has every change in `namespace`, or else in all. It only moves
    /// forward, so it also holds for what [`Self::changes_before`] has given before this call.
    pub fn history_since(&self, namespace: Option<&str>) -> SystemTime {
        let state = self.state.lock();
        let since = state.generation.as_ref().and_then(|generation| {
            let inherited = namespace.and_then(|it| generation.inherited.since(it));
            inherited
                .into_iter()
                .chain(generation.history.since())
                .min()
        });
        since.unwrap_or_else(SystemTime::now)
    }

    /// The objects as they were when upstream went out of reach, whatever `--serve-stale` says.
    pub fn read_in_outage(&self) -> Option<ReadResult> {
        let state = self.state.lock();
        let is_outage = state.phase().error().is_none_or(SyncError::is_outage);
        let snapshot = state
            .snapshot()
            .filter(|_| is_outage && state.fallback().is_none())?;
        Some(state.result(snapshot.clone(), Some(state.age())))
    }

    /// Takes over the history of `narrow`, a cache of one namespace that is about to stop.
    pub(crate) fn inherit(&self, narrow: &Self) -> Option<()> {
        let base = self.state.lock().history()?.base();
        let part = {
            let state = narrow.state.lock();
            // One that is behind would leave a hole between the two histories.
            let history = state.history().filter(|_| state.phase().is_following())?;
            Inherited::part_of(history, base)?
        };
        let inherited = &mut self.state.lock().generation;
        inherited
            .as_mut()?
            .inherited
            .add(narrow.id.namespace.clone()?, part);
        Some(())
    }
}
