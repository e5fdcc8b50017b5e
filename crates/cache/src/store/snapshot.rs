use super::{Term, key, term::Fact};
use crate::{Object, Query, Schema};
use equivalent::{Comparable, Equivalent};
use imbl::OrdMap;
use informerd_wire::Version;
use itertools::{Either, Itertools};
use std::{cmp::Ordering, ops::Bound, ptr, sync::Arc};

/// The objects of one type at one version, in the apiserver's order.
///
/// A clone costs a few reference counts and never changes, so readers need no lock.
#[derive(Clone, Debug)]
pub struct Snapshot {
    schema: Arc<Schema>,
    objects: Tree<()>,
    index: Tree<Term>,
    pub(crate) version: Version,
    /// The earliest version at which the objects were the same.
    pub(crate) unchanged_since: Version,
    /// How many changes the cache had applied since it was listed.
    pub(crate) sequence: u64,
    size: usize,
}

/// Objects filed under a `T`, ordered by that and then by key. Inner nodes keep copies of keys
/// that are long gone, so a key must not hold its object.
type Tree<T> = OrdMap<(T, Arc<str>), Arc<Object>>;

/// A place in a [`Tree`].
struct Position<'a, T>(T, &'a str);

impl Snapshot {
    pub(crate) fn new(schema: Arc<Schema>) -> Self {
        Self {
            schema,
            objects: Tree::new(),
            index: Tree::new(),
            version: Version::default(),
            unchanged_since: Version::default(),
            sequence: 0,
            size: 0,
        }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub(crate) fn len(&self) -> usize {
        self.objects.len()
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// Whether both come from the same list, with an unbroken watch in between.
    pub(crate) fn continues(&self, schema: &Arc<Schema>) -> bool {
        Arc::ptr_eq(&self.schema, schema)
    }

    /// This state under another of its versions.
    pub(crate) fn at(&self, version: Version) -> Option<Self> {
        let same = (self.unchanged_since..=self.version).contains(&version);
        same.then(|| Self {
            version,
            ..self.clone()
        })
    }

    pub fn get(&self, namespace: Option<&str>, name: &str) -> Option<&Arc<Object>> {
        self.by_key(&key(namespace, name))
    }

    pub(crate) fn by_key(&self, key: &str) -> Option<&Arc<Object>> {
        // The index compares hashes on the way down, where the other tree would fetch each key.
        self.index.get(&Position(Fact::Key(key).into(), key))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values()
    }

    /// Whether both are known to hold the same objects.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.continues(&other.schema) && self.sequence == other.sequence
    }

    /// The matches of `query` whose keys aren't below `from`.
    pub fn select<'a>(
        &'a self,
        query: &'a Query,
        from: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let (mut prefix, namespace) = (query.prefix(), query.namespace.is_some());
        let name = query
            .name
            .as_ref()
            .filter(|_| namespace || !self.schema.namespaced);
        prefix.extend(name.map(String::as_str));
        let from = from.max(&prefix);
        let candidates = match self
            .best_lead(query, &prefix, from)
            .filter(|_| name.is_none())
        {
            Some(lead) => Either::Left(self.filed_under(lead, from)),
            None => Either::Right(range(&self.objects, (), from)),
        };
        candidates
            .take(if name.is_some() { 1 } else { usize::MAX })
            .take_while(move |object| object.key().starts_with(&prefix))
            .filter(|object| query.matches(object))
    }

    /// How many objects have this key or a later one. It looks at none of them, since each page of a
    /// list asks this.
    pub(super) fn count_from(&self, key: &str, namespace: Option<&str>) -> usize {
        // This character follows the slash.
        let end = namespace.map(|it| format!("{it}0"));
        let end = end
            .as_deref()
            .map_or(Bound::Unbounded, |it| Bound::Excluded(Position((), it)));
        self.objects
            .range((Bound::Included(Position((), key)), end))
            .count()
    }

    /// Steps through all leads together, so finding the shortest costs no more than reading it.
    fn best_lead<'q>(&self, query: &'q Query, prefix: &str, from: &str) -> Option<&'q [Term]> {
        if query.leads.len() < 2 {
            return query.leads.first().map(Vec::as_slice);
        }
        let mut racers = query
            .leads
            .iter()
            .map(|lead| self.filed_under(lead, from))
            .collect_vec();
        loop {
            let mut next = racers.iter_mut().map(Iterator::next);
            if let Some(first) =
                next.position(|it| it.is_none_or(|it| !it.key().starts_with(prefix)))
            {
                return Some(&query.leads[first]);
            }
        }
    }

    fn filed_under<'a>(
        &'a self,
        terms: &[Term],
        from: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let runs = terms.iter().map(|&term| range(&self.index, term, from));
        runs.kmerge_by(in_key_order as fn(&&Arc<Object>, &&Arc<Object>) -> bool)
            .dedup_by(|a, b| ptr::eq(&***a, &***b))
    }

    /// Returns the object that it replaces.
    pub(crate) fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        let before = self.remove(object.key());
        for term in Term::indexed(&self.schema, &object) {
            self.index
                .insert((term, object.shared_key()), object.clone());
        }
        self.size += object.size();
        self.objects.insert(((), object.shared_key()), object);
        before
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<Arc<Object>> {
        let object = self.objects.remove(&Position((), key))?;
        for term in Term::indexed(&self.schema, &object) {
            self.index.remove(&Position(term, key));
        }
        self.size -= object.size();
        Some(object)
    }
}

fn in_key_order(a: &&Arc<Object>, b: &&Arc<Object>) -> bool {
    a.key() < b.key()
}

fn range<'a, T: Ord + Copy>(
    tree: &'a Tree<T>,
    under: T,
    from: &str,
) -> impl Iterator<Item = &'a Arc<Object>> + use<'a, T> {
    let entries = tree.range(Position(under, from)..);
    entries.map_while(move |((filed, _), object)| (*filed == under).then_some(object))
}

impl<T: Ord + Copy> Comparable<(T, Arc<str>)> for Position<'_, T> {
    fn compare(&self, (under, key): &(T, Arc<str>)) -> Ordering {
        (self.0, self.1).cmp(&(*under, key))
    }
}

impl<T: Ord + Copy> Equivalent<(T, Arc<str>)> for Position<'_, T> {
    fn equivalent(&self, key: &(T, Arc<str>)) -> bool {
        self.compare(key).is_eq()
    }
}
