//! Holds the values of all memos, and counts their memory.

use foldhash::HashMap;
use informerd_store::{GenerationId, MemoryPool, ObjectId, Reservation};
use itertools::Itertools;
use parking_lot::Mutex;
use std::{
    any::{Any, TypeId},
    collections::HashSet,
    fmt,
    hash::Hash,
    mem,
    sync::Arc,
    time::Duration,
};
use tokio::time::Instant;

/// Clients choose the names, so their number needs a bound.
const MAX_TABLES: usize = 1024;
/// About the memory of an empty table and its entry, without the name.
const TABLE_BYTES: usize = 512;
/// The counts of a value's `Arc`, and the rounding of its allocations.
const VALUE_OVERHEAD: usize = 48;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct MemoKey {
    pub(super) generation: GenerationId,
    pub(super) is_for_scans: bool,
    pub(super) value_type: TypeId,
    pub(super) name: Arc<str>,
}

#[derive(Debug, Default)]
pub(super) struct MemoTables {
    entries: Mutex<HashMap<MemoKey, Entry>>,
    /// The tables' bytes count here, and in the pool of the caches too.
    own_pool: MemoryPool,
}

#[derive(Debug)]
struct Entry {
    table: Arc<dyn AnyTable>,
    opened: Instant,
}

trait AnyTable: Any + fmt::Debug + Send + Sync {
    fn clear(&self);
}

impl MemoTables {
    pub(super) fn bytes(&self) -> usize {
        self.own_pool.total()
    }

    /// Returns `None` if the table is new, and there is no room for it.
    pub(super) fn open<V: Send + Sync + 'static>(
        &self,
        key: MemoKey,
        pool: &MemoryPool,
        has_room: impl FnOnce(usize) -> bool,
    ) -> Option<Arc<Table<V>>> {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get_mut(&key) {
            entry.opened = Instant::now();
            return <Arc<dyn Any + Send + Sync>>::downcast(entry.table.clone()).ok();
        }
        let when_empty = TABLE_BYTES + key.name.len();
        if !has_room(when_empty) {
            return None;
        }
        if entries.len() >= MAX_TABLES {
            take_oldest_unused(&mut entries)?;
        }
        let table = Arc::new(Table(Mutex::new(Counted {
            values: Values::default(),
            when_empty,
            reservations: [pool, &self.own_pool].map(|it| it.reserve(when_empty)),
        })));
        let entry = Entry {
            table: table.clone(),
            opened: Instant::now(),
        };
        entries.insert(key, entry);
        Some(table)
    }

    pub(super) fn trim_unused_to(&self, bytes: usize) {
        self.drop_unused_until(|| self.bytes() <= bytes);
    }

    pub(super) fn drop_unused_for(&self, idle: Duration) {
        let is_idle = |_: &MemoKey, it: &mut Entry| it.is_unused() && it.opened.elapsed() >= idle;
        let _freed_after_the_lock = self.entries.lock().extract_if(is_idle).collect_vec();
    }

    /// Forgets values until `fits`, and returns whether it does. Those in use go last.
    pub(super) fn shed_until(&self, fits: impl Fn() -> bool) -> bool {
        if self.drop_unused_until(&fits) {
            return true;
        }
        let in_use = Vec::from_iter(self.entries.lock().values().map(|it| it.table.clone()));
        in_use.iter().any(|table| {
            table.clear();
            fits()
        })
    }

    fn drop_unused_until(&self, is_enough: impl Fn() -> bool) -> bool {
        while !is_enough() {
            let oldest = take_oldest_unused(&mut self.entries.lock());
            if oldest.is_none() {
                return false;
            }
        }
        true
    }
}

impl Entry {
    fn is_unused(&self) -> bool {
        Arc::strong_count(&self.table) == 1
    }
}

fn take_oldest_unused(entries: &mut HashMap<MemoKey, Entry>) -> Option<Entry> {
    let unused = entries.iter().filter(|(_, entry)| entry.is_unused());
    let oldest = unused.min_by_key(|(_, entry)| entry.opened)?.0.clone();
    entries.remove(&oldest)
}

/// The values of one memo. Its lock is never held while an object is read.
pub(super) struct Table<V>(Mutex<Counted<V>>);

struct Counted<V> {
    values: Values<V>,
    when_empty: usize,
    reservations: [Reservation; 2],
}

struct Values<V> {
    by_object: HashMap<ObjectId, Arc<V>>,
    /// Those who write the objects choose these, so they get the hasher that withstands that.
    distinct: HashSet<Arc<V>>,
    distinct_bytes: usize,
}

impl<V> Table<V> {
    pub(super) fn get(&self, object: ObjectId) -> Option<Arc<V>> {
        self.0.lock().values.by_object.get(&object).cloned()
    }

    /// Starts afresh if it has that many entries, which is how those of replaced objects go. Reading
    /// the others again costs no more than the changes since the last time have.
    pub(super) fn clear_at(&self, entries: usize) {
        let mut counted = self.0.lock();
        if counted.values.by_object.len() >= entries {
            let forgotten = mem::take(&mut counted.values);
            counted.recount();
            drop(counted);
            drop(forgotten);
        }
    }

    /// Returns the value, whether there was room to remember it or not.
    pub(super) fn insert(
        &self,
        object: ObjectId,
        value: V,
        heap_size: usize,
        has_room: impl FnOnce(usize) -> bool,
    ) -> Arc<V>
    where
        V: Eq + Hash,
    {
        let mut counted = self.0.lock();
        let values = &mut counted.values;
        let (value, new_bytes) = match values.distinct.get(&value) {
            Some(known) => (known.clone(), 0),
            None => (value.into(), size_of::<V>() + heap_size + VALUE_OVERHEAD),
        };
        if has_room(new_bytes + values.next_growth()) {
            if new_bytes > 0 {
                values.distinct.insert(value.clone());
                values.distinct_bytes += new_bytes;
            }
            values.by_object.insert(object, value.clone());
            counted.recount();
        }
        value
    }
}

impl<V: Send + Sync + 'static> AnyTable for Table<V> {
    fn clear(&self) {
        self.clear_at(0);
    }
}

impl<V> fmt::Debug for Table<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").finish_non_exhaustive()
    }
}

impl<V> Counted<V> {
    fn recount(&mut self) {
        let bytes = self.when_empty + self.values.hash_table_bytes() + self.values.distinct_bytes;
        self.reservations.iter_mut().for_each(|it| it.resize(bytes));
    }
}

impl<V> Values<V> {
    /// A hash table has a byte beside each entry, and leaves an eighth of them empty.
    fn hash_table_bytes(&self) -> usize {
        let by_object = self.by_object.capacity() * (size_of::<(ObjectId, Arc<V>)>() + 1);
        let distinct = self.distinct.capacity() * (size_of::<Arc<V>>() + 1);
        (by_object + distinct) * 8 / 7
    }

    /// At most how much the hash tables allocate for one more entry.
    fn next_growth(&self) -> usize {
        let is_full = self.by_object.len() == self.by_object.capacity()
            || self.distinct.len() == self.distinct.capacity();
        usize::from(is_full) * 2 * self.hash_table_bytes()
    }
}

impl<V> Default for Values<V> {
    fn default() -> Self {
        Self {
            by_object: HashMap::default(),
            distinct: HashSet::new(),
            distinct_bytes: 0,
        }
    }
}
