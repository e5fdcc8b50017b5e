//! An informer's typed objects, their indexes, and who is told of changes. All change together.

use super::{Event, Key, events::Queue};
use informerd_store::Object;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Weak},
};

pub(super) type Objects<K> = BTreeMap<Key, Entry<K>>;
type Keys<K> = Box<dyn Fn(&K) -> Vec<String> + Send + Sync>;

pub(super) struct Entry<K> {
    pub(super) raw: Arc<Object>,
    pub(super) typed: Arc<K>,
}

pub(super) struct Indexer<K> {
    pub(super) objects: Objects<K>,
    pub(super) indexes: HashMap<String, Index<K>>,
    queues: Vec<Weak<Queue<K>>>,
    synced: bool,
}

pub(super) struct Index<K> {
    keys: Keys<K>,
    entries: BTreeSet<(String, Key)>,
}

impl<K> Default for Indexer<K> {
    fn default() -> Self {
        Self {
            objects: Objects::new(),
            indexes: HashMap::new(),
            queues: Vec::new(),
            synced: false,
        }
    }
}

impl<K> Indexer<K> {
    /// The entry of `object`, if that is unchanged. A relist then decodes only what changed.
    pub(super) fn unchanged(&self, object: &Arc<Object>) -> Option<Entry<K>> {
        let entry = self
            .objects
            .get(object.key())
            .filter(|it| it.raw == *object)?;
        Some(Entry {
            raw: object.clone(),
            typed: entry.typed.clone(),
        })
    }

    /// Takes a list, and tells of how it differs.
    pub(super) fn replace(&mut self, listed: Objects<K>) {
        let gone = self.objects.keys().filter(|key| !listed.contains_key(*key));
        for key in gone.cloned().collect::<Vec<_>>() {
            self.change(key, None, Event::Tombstone);
        }
        for (key, entry) in listed {
            self.apply(key, Some(entry));
        }
    }

    pub(super) fn apply(&mut self, key: Key, after: Option<Entry<K>>) {
        self.change(key, after, Event::Deleted);
    }

    fn change(&mut self, key: Key, after: Option<Entry<K>>, removal: fn(Arc<K>) -> Event<K>) {
        let new = after.as_ref().map(|it| it.typed.clone());
        let old = self.objects.get(&key).map(|it| it.typed.clone());
        if let Some(event) = Event::between(old.clone(), new.clone(), removal) {
            // An index's function may panic, so all of them run before anything changes.
            let moves = Vec::from_iter(self.indexes.values_mut().map(|index| {
                let values = [&old, &new].map(|it| it.as_deref().map(&index.keys));
                (index, values.map(Option::unwrap_or_default))
            }));
            for (index, [from, to]) in moves {
                index.reindex(&key, from, to);
            }
            self.notify(&key, &event);
        }
        match after {
            Some(entry) => self.objects.insert(key, entry),
            None => self.objects.remove(&key),
        };
    }

    /// Only the first call counts.
    pub(super) fn announce_sync(&mut self) {
        if !std::mem::replace(&mut self.synced, true) {
            self.notify(&Key::default(), &Event::Synced);
        }
    }

    fn notify(&mut self, key: &Key, event: &Event<K>) {
        self.queues.retain(|queue| {
            let queue = queue.upgrade();
            queue.inspect(|it| it.push(key, event.clone())).is_some()
        });
    }

    pub(super) fn subscribe(&mut self, queue: Queue<K>) -> Arc<Queue<K>> {
        let queue = Arc::new(queue);
        self.repeat(&queue, Event::Added);
        if self.synced {
            queue.push(&Key::default(), Event::Synced);
        }
        self.queues.push(Arc::downgrade(&queue));
        queue
    }

    pub(super) fn repeat(&self, queue: &Queue<K>, event: fn(Arc<K>) -> Event<K>) {
        for (key, entry) in &self.objects {
            queue.push(key, event(entry.typed.clone()));
        }
    }

    pub(super) fn add_index(&mut self, name: &str, keys: Keys<K>) {
        let entries = BTreeSet::new();
        let mut index = Index { keys, entries };
        for (key, entry) in &self.objects {
            index.reindex(key, Vec::new(), (index.keys)(&entry.typed));
        }
        self.indexes.insert(name.to_owned(), index);
    }
}

impl<K> Index<K> {
    pub(super) fn keys_with(&self, value: &str) -> impl Iterator<Item = &Key> {
        let entries = self.entries.range((value.to_owned(), Key::default())..);
        entries.map_while(move |(indexed, key)| (indexed == value).then_some(key))
    }

    fn reindex(&mut self, key: &Key, from: Vec<String>, to: Vec<String>) {
        for value in from {
            self.entries.remove(&(value, key.clone()));
        }
        self.entries
            .extend(to.into_iter().map(|value| (value, key.clone())));
    }
}
