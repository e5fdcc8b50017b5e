//! The true history of one type.

use super::record::{Change, Effect, Object, Scope, Write};
use crate::faults::{Item, Message, Verb};
use std::{
    collections::{BTreeMap, VecDeque},
    time::Instant,
};

#[derive(Default)]
pub(super) struct History {
    by_key: BTreeMap<String, VecDeque<Entry>>,
    /// Every change up to this version is known.
    pub(super) latest: u64,
    /// States before this version have been forgotten.
    pub(super) horizon: u64,
}

pub(super) struct Entry {
    pub(super) change: Change,
    before: Option<Object>,
    /// When the write that made it returned through informerd.
    pub(super) acknowledged: Option<Instant>,
}

impl Entry {
    /// The event that a watch of `scope` gets for this change.
    pub(super) fn event(&self, scope: &Scope) -> Option<Message> {
        let before = self.before.as_ref().filter(|object| scope.holds(object));
        let after = self
            .change
            .after
            .as_ref()
            .filter(|object| scope.holds(object));
        let (verb, object) = match (before, after) {
            (None, None) => return None,
            (None, Some(after)) => (Verb::Added, after),
            (Some(_), Some(after)) => (Verb::Modified, after),
            (Some(before), None) => (Verb::Deleted, before),
        };
        let version = self.change.version;
        Some(Message::Change(
            verb,
            Item {
                version,
                ..object.item.clone()
            },
        ))
    }
}

impl History {
    pub(super) fn push(&mut self, change: Change) {
        self.latest = change.version;
        let entries = self.by_key.entry(change.key.clone()).or_default();
        entries.push_back(Entry {
            before: entries.back().and_then(|entry| entry.change.after.clone()),
            change,
            acknowledged: None,
        });
    }

    pub(super) fn acknowledge(&mut self, write: &Write) {
        let made = |entry: &&mut Entry| {
            let (before, after) = (entry.before.as_ref(), entry.change.after.as_ref());
            let stamped =
                |object: Option<&Object>, stamp| object.is_some_and(|o| &o.stamp == stamp);
            match &write.effect {
                Effect::Version(version) => entry.change.version == *version,
                Effect::Removal(uid) => {
                    after.is_none() && before.is_some_and(|o| &o.item.uid == uid)
                }
                // One that took effect only after its failure is owed nothing.
                Effect::Perhaps(stamp) => {
                    stamped(after, stamp)
                        && !stamped(before, stamp)
                        && entry.change.seen < write.returned
                }
            }
        };
        let entries = self.by_key.get_mut(&write.key).into_iter().flatten();
        if let Some(entry) = entries.rev().find(made) {
            entry.acknowledged.get_or_insert(write.returned);
        }
    }

    /// The objects of `scope` at `version`, in key order.
    pub(super) fn state(&self, scope: &Scope, version: u64) -> Vec<Item> {
        let objects = self.by_key.values().filter_map(|entries| {
            let last = first_after(entries, version).checked_sub(1)?;
            entries[last].change.after.as_ref()
        });
        let objects = objects.filter(|object| scope.holds(object));
        objects.map(|object| object.item.clone()).collect()
    }

    /// The changes to `scope` after `version`, oldest first.
    pub(super) fn changes(&self, scope: &Scope, version: u64) -> Vec<&Entry> {
        let all = self.by_key.values();
        let later = all.flat_map(|entries| entries.range(first_after(entries, version)..));
        let mut changes: Vec<_> = later.filter(|entry| entry.event(scope).is_some()).collect();
        changes.sort_by_key(|entry| entry.change.version);
        changes
    }

    /// The last version up to `ceiling` at which `scope` was empty, or else the oldest known.
    pub(super) fn last_empty(&self, scope: &Scope, ceiling: u64) -> u64 {
        let mut version = ceiling;
        while let Some(newest) = self
            .state(scope, version)
            .iter()
            .map(|item| item.version)
            .max()
        {
            if newest <= self.horizon {
                break;
            }
            version = newest - 1;
        }
        version
    }

    pub(super) fn forget_before(&mut self, time: Instant) {
        for entries in self.by_key.values_mut() {
            while let Some(next) = entries.get(1).filter(|next| next.change.seen < time) {
                self.horizon = self.horizon.max(next.change.version);
                entries.pop_front();
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        self.by_key.values().map(VecDeque::len).sum()
    }
}

fn first_after(entries: &VecDeque<Entry>, version: u64) -> usize {
    entries.partition_point(|entry| entry.change.version <= version)
}
