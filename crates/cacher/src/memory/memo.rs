//! Remembers a value for each object, so that a query need not read an unchanged object again.

#[cfg(test)]
mod tests;

use super::{
    Memory,
    memo_tables::{MemoKey, Table},
};
use informerd_store::{Object, Snapshot};
use informerd_wire::json::Pace;
use std::{any::TypeId, hash::Hash, sync::Arc, time::Duration};

/// All memos together take at most the caches' budget divided by this.
const SHARE: usize = 4;
/// A larger value would be a second copy of much of its object.
const MAX_VALUE_BYTES: usize = 8 << 10;
/// How many objects a memo has room for beyond those of its cache. That covers a burst of changes.
const SPARE_ENTRIES: usize = 256;
const IDLE: Duration = Duration::from_secs(600);

/// One value for each object of a cache, shared by all who ask for it by the same name.
///
/// A value belongs to one [`Object`], which never changes: a write or a transform makes another.
/// So a value can't go stale, as long as it depends on nothing but its object, the cache's type and
/// the memo's name. It must not depend on the time or on the caller.
///
/// Equal values are held once. Any value may be forgotten at any time, and memos are the first to
/// give way at the memory limit. The default remembers nothing.
pub struct Memo<V>(Option<Open<V>>);

struct Open<V> {
    table: Arc<Table<V>>,
    memory: Arc<Memory>,
    heap_size: fn(&V) -> usize,
    /// With more than this, most are of objects that have been replaced.
    max_entries: usize,
}

/// The objects that a memo is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoSpan {
    /// All of a cache's, for scans.
    Cache,
    /// Those of its latest changes, for watchers.
    LatestChanges,
}

impl Memory {
    /// The memo with this name and type of value, for the cache that `snapshot` is from. A relist
    /// begins a new one, since the type may have changed.
    pub fn memo<V: Eq + Hash + Send + Sync + 'static>(
        self: &Arc<Self>,
        snapshot: &Snapshot,
        span: MemoSpan,
        name: &str,
        heap_size: fn(&V) -> usize,
    ) -> Memo<V> {
        let key = MemoKey {
            generation: snapshot.generation(),
            is_for_scans: span == MemoSpan::Cache,
            value_type: TypeId::of::<V>(),
            name: name.into(),
        };
        let max_entries = match span {
            MemoSpan::Cache => SPARE_ENTRIES + 2 * snapshot.len(),
            MemoSpan::LatestChanges => SPARE_ENTRIES,
        };
        let table = self
            .memos
            .open(key, &self.pool, |bytes| self.has_room_for_memo(bytes));
        // Those that no one is using leave half of the share to those that someone is.
        self.memos.trim_unused_to(self.budget() / SHARE / 2);
        Memo(table.map(|table| Open {
            table,
            memory: self.clone(),
            heap_size,
            max_entries,
        }))
    }

    pub fn forget_idle_memos(&self) {
        self.memos.drop_unused_for(IDLE);
    }

    /// Nothing gives way to a memo, so this takes no lock.
    fn has_room_for_memo(&self, bytes: usize) -> bool {
        self.memos.bytes() + bytes <= self.budget() / SHARE && self.total() + bytes <= self.budget()
    }
}

impl<V: Eq + Hash> Memo<V> {
    pub fn get(&self, object: &Object) -> Option<Arc<V>> {
        self.0.as_ref()?.table.get(object.id())
    }

    /// Takes the `pace` at which `value` was read. If that has said to stop, the value may be cut
    /// short, and so is not remembered.
    pub fn insert(&self, object: &Object, pace: Pace<'_>, value: V) -> Arc<V> {
        if let Some(open) = &self.0
            && let heap_size = (open.heap_size)(&value)
            && heap_size <= MAX_VALUE_BYTES
            && pace(0)
        {
            let has_room = |bytes| open.memory.has_room_for_memo(bytes);
            open.table.clear_at(open.max_entries);
            return open.table.insert(object.id(), value, heap_size, has_room);
        }
        value.into()
    }

    pub fn get_or_read(&self, object: &Object, pace: Pace<'_>, read: impl FnOnce() -> V) -> Arc<V> {
        self.get(object)
            .unwrap_or_else(|| self.insert(object, pace, read()))
    }
}

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self(None)
    }
}

impl<V> Clone for Memo<V> {
    fn clone(&self) -> Self {
        Self(self.0.as_ref().map(|open| Open {
            table: open.table.clone(),
            memory: open.memory.clone(),
            ..*open
        }))
    }
}
