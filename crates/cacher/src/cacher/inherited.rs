//! The histories of the caches of single namespaces that a cache of them all has replaced.

use informerd_store::{Change, History};
use informerd_wire::ResourceVersion;
use itertools::Itertools;
use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

/// Each namespace's changes up to where the heir's own history begins. No watch reads them.
#[derive(Default)]
pub(super) struct Inherited(Vec<(String, History)>);

impl Inherited {
    /// A copy of the part of `history` that an heir whose own begins after `base` lacks.
    pub(super) fn part_of(history: &History, base: ResourceVersion) -> Option<History> {
        let mut part = History::new(history.base()).begun_at(history.since()?);
        let changes = history.from(history.first())?;
        for change in changes.take_while(|it| it.version <= base) {
            part.push(change.clone());
        }
        Some(part)
    }

    pub(super) fn add(&mut self, namespace: String, history: History) {
        self.0.retain(|(known, _)| *known != namespace);
        self.0.push((namespace, history));
    }

    /// These changes are older than all of the heir's `own`, so they give way first.
    pub(super) fn trim(&mut self, own: &History, now: Instant, age: Duration, budget: usize) {
        if own.first() > 0 {
            self.0.clear();
        }
        let share = budget.saturating_sub(own.size()) / self.0.len().max(1);
        for (_, history) in &mut self.0 {
            history.trim(now, age, share, own.base());
        }
    }

    pub(super) fn size(&self) -> usize {
        self.0.iter().map(|(_, history)| history.size()).sum()
    }

    pub(super) fn since(&self, namespace: &str) -> Option<SystemTime> {
        self.0.iter().find(|(it, _)| it == namespace)?.1.since()
    }

    /// The latest first.
    pub(super) fn changes(&self) -> Vec<Arc<Change>> {
        let each = self.0.iter().filter_map(|(_, it)| it.from(it.first()));
        let all = each.kmerge_by(|a, b| a.arrival.time < b.arrival.time);
        let mut all = Vec::from_iter(all.cloned());
        all.reverse();
        all
    }
}
