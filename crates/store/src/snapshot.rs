use crate::{
    IndexHash, Object, Selection, TypeInfo,
    index_key::IndexKey,
    key,
    object::end_of,
    ranked_set::{Keys, RankedSet, SPARSE},
    selection::IndexScan,
};
use imbl::OrdMap;
use informerd_wire::ResourceVersion;
use itertools::Itertools;
use std::{
    iter,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// About the bytes of the nodes that one change copies in one tree, if a snapshot shares them.
const PATH_SIZE: usize = 3 << 10;
/// The most that one object takes in one tree.
const ENTRY_SIZE: usize = 112;

/// Identifies one list, together with all the states that an unbroken watch has made from it.
///
/// No two lists of a process share one, and a later list has a greater one. With a snapshot's
/// `sequence` it names a state exactly, which a version can't do once etcd has been restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GenerationId(u64);

impl GenerationId {
    fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// The objects of one type at one version, in the apiserver's order.
///
/// A clone costs a few reference counts and never changes, so readers need no lock.
#[derive(Clone, Debug)]
pub struct Snapshot {
    generation: GenerationId,
    type_info: Arc<TypeInfo>,
    objects: RankedSet,
    /// The objects by hash. A lookup here compares hashes, where one in `objects` would fetch each
    /// key on its way.
    by_key: OrdMap<IndexHash, Arc<Object>>,
    index: OrdMap<IndexHash, RankedSet>,
    pub version: ResourceVersion,
    /// The earliest version at which the objects were the same.
    pub unchanged_since: ResourceVersion,
    /// How many changes the cache had applied since it was listed.
    pub sequence: u64,
    size: usize,
    /// How many times the objects are in `index`, in total.
    index_entries: usize,
    largest: usize,
}

impl Snapshot {
    /// Begins a new generation, with no objects.
    pub fn new(type_info: Arc<TypeInfo>) -> Self {
        Self {
            generation: GenerationId::next(),
            type_info,
            objects: RankedSet::default(),
            by_key: OrdMap::new(),
            index: OrdMap::new(),
            version: ResourceVersion::default(),
            unchanged_since: ResourceVersion::default(),
            sequence: 0,
            size: 0,
            index_entries: 0,
            largest: 0,
        }
    }

    pub fn type_info(&self) -> &Arc<TypeInfo> {
        &self.type_info
    }

    pub fn version(&self) -> ResourceVersion {
        self.version
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About the memory that the objects would take uncompressed.
    pub fn size(&self) -> usize {
        self.size
    }

    /// About the memory that the objects do take, which is less if they are compressed.
    pub fn resident_size(&self) -> usize {
        let (mut counted, mut plain) = (0, 0);
        for object in self.sample(64) {
            counted += object.reservation.bytes().min(object.size());
            plain += object.size();
        }
        (self.size as f64 * counted as f64 / plain.max(1) as f64) as usize
    }

    /// About the memory of the tree nodes that this snapshot no longer shares with the cache's own
    /// after that many changes.
    pub fn unshared_size(&self, changes: u64) -> usize {
        let entries = 2 * self.len() + self.index_entries;
        let per_change = entries.div_ceil(self.len().max(1)) * PATH_SIZE;
        (changes as usize)
            .saturating_mul(per_change)
            .min(entries * ENTRY_SIZE)
    }

    /// The length of the largest object that the cache has held since it was listed.
    pub fn largest(&self) -> usize {
        self.largest
    }

    pub fn generation(&self) -> GenerationId {
        self.generation
    }

    /// The same objects at `version`, or `None` if they are not known to have been the same then.
    pub fn at(&self, version: ResourceVersion) -> Option<Self> {
        let same = (self.unchanged_since..=self.version).contains(&version);
        same.then(|| Self {
            version,
            ..self.clone()
        })
    }

    pub fn get(&self, namespace: Option<&str>, name: &str) -> Option<&Arc<Object>> {
        self.by_key(&key(namespace, name))
    }

    pub fn by_key(&self, key: &str) -> Option<&Arc<Object>> {
        self.by_key.get(&IndexHash::from(IndexKey::Key(key)))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.range(0..self.len())
    }

    /// Whether any object has a value in the index `name`. If none has, this looks at them all.
    pub fn has_values_in(&self, name: &str) -> bool {
        self.iter()
            .any(|object| object.indexed().any(|(index, _)| index == name))
    }

    /// At most `count` objects, spread evenly over the keys.
    pub(crate) fn sample(&self, count: usize) -> impl Iterator<Item = &Arc<Object>> {
        let count = count.min(self.len());
        let ranks = (0..count).map(move |step| step * self.len() / count);
        ranks.flat_map(|rank| self.objects.range(rank..rank + 1))
    }

    /// Whether both are known to hold the same objects.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.generation == other.generation && self.sequence == other.sequence
    }

    /// The matches of `query` whose keys aren't below `from`.
    pub fn select<'a, 'q>(
        &'a self,
        query: &'q Selection,
        from: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a, 'q> {
        self.candidates(query, from)
            .filter(|object| query.confirms(object))
    }

    /// The objects in the query's range of keys that its narrowest index scan yields.
    pub(crate) fn candidates(
        &self,
        query: &Selection,
        from: &str,
    ) -> Box<dyn Iterator<Item = &Arc<Object>> + Send + '_> {
        let (first, below) = query.keys(self.type_info.namespaced);
        let keys = Keys {
            from: from.max(&first),
            below: below.as_deref(),
        };
        let index_scans = query
            .index_scans
            .iter()
            .map(|index_scan| (self.cost(index_scan), index_scan));
        match index_scans.min_by_key(|(cost, _)| *cost) {
            None => Box::new(self.objects.range(self.objects.ranks(keys))),
            Some((0, _)) => Box::new(iter::empty()),
            Some((_, IndexScan::Any(hashes))) => {
                let each = self
                    .indexed_under(hashes)
                    .map(|it| it.range(it.ranks(keys)));
                Box::new(each.kmerge_by(|a, b| a.key() < b.key()))
            }
            Some((_, IndexScan::None(hashes))) => {
                let excluded = self.indexed_under(hashes).collect();
                let parts = self.objects.outside(excluded, self.objects.ranks(keys));
                Box::new(parts.flat_map(|part| self.objects.range(part)))
            }
        }
    }

    /// How many objects have this key or a later one. It looks at none of them, since each page of a
    /// list asks this.
    pub(crate) fn count_from(&self, from: &str, namespace: Option<&str>) -> usize {
        let below = namespace.map(end_of);
        let below = below.as_deref();
        self.objects.ranks(Keys { from, below }).len()
    }

    /// At most how many objects an index scan yields. No object is in two of its entries.
    pub(crate) fn cost(&self, index_scan: &IndexScan) -> usize {
        let (IndexScan::Any(hashes) | IndexScan::None(hashes)) = index_scan;
        let indexed = self.indexed_under(hashes).map(RankedSet::len).sum();
        match index_scan {
            IndexScan::Any(_) => indexed,
            IndexScan::None(_) => self
                .len()
                .saturating_sub(indexed)
                .saturating_mul(SPARSE)
                .min(self.len()),
        }
    }

    fn indexed_under(&self, hashes: &[IndexHash]) -> impl Iterator<Item = &RankedSet> {
        hashes.iter().filter_map(|hash| self.index.get(hash))
    }

    /// Returns the object that it replaces.
    pub fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        let hashes = IndexHash::indexed(&self.type_info, &object).sorted_unstable();
        let key = IndexKey::Key(object.key()).into();
        let before = self.by_key.insert(key, object.clone());
        if let Some(before) = &before {
            self.unindex(before, hashes.as_slice());
        }
        self.index_entries += hashes.len();
        self.largest = self.largest.max(object.item_length());
        for hash in hashes {
            self.index.entry(hash).or_default().insert(object.clone());
        }
        self.size += object.size();
        self.objects.insert(object);
        before
    }

    pub fn remove(&mut self, key: &str) -> Option<Arc<Object>> {
        let object = self.by_key.remove(&IndexHash::from(IndexKey::Key(key)))?;
        self.objects.remove(key);
        self.unindex(&object, &[]);
        Some(object)
    }

    /// Takes `object` out of the index. `kept` has the sorted hashes to skip, under which its
    /// successor is about to replace it.
    fn unindex(&mut self, object: &Object, kept: &[IndexHash]) {
        for hash in IndexHash::indexed(&self.type_info, object) {
            self.index_entries -= 1;
            if kept.binary_search(&hash).is_err()
                && let Some(indexed) = self.index.get_mut(&hash)
            {
                indexed.remove(object.key());
                if indexed.len() == 0 {
                    self.index.remove(&hash);
                }
            }
        }
        self.size -= object.size();
    }
}
