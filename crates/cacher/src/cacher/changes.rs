//! History by the wall clock, for those who ask what has changed.

use super::{Cacher, ReadResult, inherited::Inherited};
use crate::sync_error::SyncError;
use foldhash::HashMap;
use informerd_store::{Change, Object, Selection, Snapshot};
use informerd_wire::{ResourceVersion, options::Selectors};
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
        let namespace = narrow.id.namespace.clone()?;
        // One that is behind would leave a hole between the two histories.
        if narrow.versions_at(&namespace, base)? != self.versions_at(&namespace, base)? {
            return None;
        }
        let part = {
            let state = narrow.state.lock();
            let history = state.history().filter(|_| state.phase().is_following())?;
            Inherited::part_of(history, base)?
        };
        let inherited = &mut self.state.lock().generation;
        inherited.as_mut()?.inherited.add(namespace, part);
        Some(())
    }

    /// The version of each object in `namespace`, without the changes after `base`.
    fn versions_at(
        &self,
        namespace: &str,
        base: ResourceVersion,
    ) -> Option<HashMap<String, ResourceVersion>> {
        let snapshot = self.snapshot()?;
        let scope = Selection::within(snapshot.type_info(), Some(namespace), &Selectors::default());
        let (scope, entry) = (scope.ok()?, |it: &Arc<Object>| {
            (it.key().into(), it.version())
        });
        let mut versions = HashMap::from_iter(snapshot.select(&scope, "").map(entry));
        let later = self
            .changes_before(&snapshot)
            .take_while(|it| it.version > base);
        for change in later.filter(|it| it.objects().any(|it| scope.matches(it))) {
            if let Some(after) = &change.after {
                versions.remove(after.key());
            }
            versions.extend(change.before.as_ref().map(entry));
        }
        Some(versions)
    }
}
