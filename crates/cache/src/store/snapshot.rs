use super::{
    Term, key,
    object::end_of,
    query::Lead,
    sorted::{Keys, SPARSE, Sorted},
    term::Fact,
};
use crate::{Object, Query, TypeInfo};
use imbl::OrdMap;
use informerd_task::yield_now;
use informerd_wire::ResourceVersion;
use itertools::Itertools;
use std::{iter, sync::Arc};

/// Holding this many objects against one requirement takes half a millisecond if none is in the
/// CPU's cache.
const CHECKS_PER_TURN: usize = 2000;

/// The objects of one type at one version, in the apiserver's order.
///
/// A clone costs a few reference counts and never changes, so readers need no lock.
#[derive(Clone, Debug)]
pub struct Snapshot {
    schema: Arc<TypeInfo>,
    objects: Sorted,
    /// A search of this compares hashes, where one of `objects` would fetch each key on its way.
    by_key: OrdMap<Term, Arc<Object>>,
    index: OrdMap<Term, Sorted>,
    pub(crate) version: ResourceVersion,
    /// The earliest version at which the objects were the same.
    pub(crate) unchanged_since: ResourceVersion,
    /// How many changes the cache had applied since it was listed.
    pub(crate) sequence: u64,
    size: usize,
}

impl Snapshot {
    pub(crate) fn new(schema: Arc<TypeInfo>) -> Self {
        Self {
            schema,
            objects: Sorted::default(),
            by_key: OrdMap::new(),
            index: OrdMap::new(),
            version: ResourceVersion::default(),
            unchanged_since: ResourceVersion::default(),
            sequence: 0,
            size: 0,
        }
    }

    pub fn schema(&self) -> &Arc<TypeInfo> {
        &self.schema
    }

    pub fn version(&self) -> ResourceVersion {
        self.version
    }

    pub(crate) fn len(&self) -> usize {
        self.objects.len()
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// Whether both come from the same list, with an unbroken watch in between.
    pub(crate) fn continues(&self, schema: &Arc<TypeInfo>) -> bool {
        Arc::ptr_eq(&self.schema, schema)
    }

    /// This state under another of its versions.
    pub(crate) fn at(&self, version: ResourceVersion) -> Option<Self> {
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
        self.by_key.get(&Term::from(Fact::Key(key)))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.range(0..self.len())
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
        self.candidates(query, from)
            .filter(|object| query.confirms(object))
    }

    /// Up to `limit` of what [`Self::select`] gives. It lets other tasks run on the way.
    pub async fn collect(&self, query: &Query, from: &str, limit: usize) -> Vec<Arc<Object>> {
        let (mut found, turn) = (
            Vec::new(),
            CHECKS_PER_TURN.div_ceil(query.requirements().max(1)),
        );
        for (object, seen) in self.candidates(query, from).zip(1..) {
            if found.len() == limit {
                break;
            }
            if query.confirms(object) {
                found.push(object.clone());
            }
            if seen % turn == 0 {
                yield_now().await;
            }
        }
        found
    }

    /// Those in the query's range of keys to which its narrowest lead points.
    pub(super) fn candidates(
        &self,
        query: &Query,
        from: &str,
    ) -> Box<dyn Iterator<Item = &Arc<Object>> + Send + '_> {
        let (first, below) = query.keys(self.schema.namespaced);
        let keys = Keys {
            from: from.max(&first),
            below: below.as_deref(),
        };
        let leads = query.leads.iter().map(|lead| (self.cost(lead), lead));
        match leads.min_by_key(|(cost, _)| *cost) {
            None => Box::new(self.objects.range(self.objects.ranks(keys))),
            Some((0, _)) => Box::new(iter::empty()),
            Some((_, Lead::Any(terms))) => {
                let each = self.filed_under(terms).map(|it| it.range(it.ranks(keys)));
                Box::new(each.kmerge_by(|a, b| a.key() < b.key()))
            }
            Some((_, Lead::None(terms))) => {
                let excluded = self.filed_under(terms).collect();
                let parts = self.objects.outside(excluded, self.objects.ranks(keys));
                Box::new(parts.flat_map(|part| self.objects.range(part)))
            }
        }
    }

    /// How many objects have this key or a later one. It looks at none of them, since each page of a
    /// list asks this.
    pub(super) fn count_from(&self, from: &str, namespace: Option<&str>) -> usize {
        let below = namespace.map(end_of);
        let below = below.as_deref();
        self.objects.ranks(Keys { from, below }).len()
    }

    /// At most how many objects it points to. None has two terms of one lead.
    fn cost(&self, lead: &Lead) -> usize {
        let (Lead::Any(terms) | Lead::None(terms)) = lead;
        let filed = self.filed_under(terms).map(Sorted::len).sum();
        match lead {
            Lead::Any(_) => filed,
            Lead::None(_) => self
                .len()
                .saturating_sub(filed)
                .saturating_mul(SPARSE)
                .min(self.len()),
        }
    }

    fn filed_under(&self, terms: &[Term]) -> impl Iterator<Item = &Sorted> {
        terms.iter().filter_map(|term| self.index.get(term))
    }

    /// Returns the object that it replaces.
    pub(crate) fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        let terms = Term::indexed(&self.schema, &object).sorted_unstable();
        let key = Fact::Key(object.key()).into();
        let before = self.by_key.insert(key, object.clone());
        if let Some(before) = &before {
            self.unfile(before, terms.as_slice());
        }
        for term in terms {
            self.index.entry(term).or_default().insert(object.clone());
        }
        self.size += object.size();
        self.objects.insert(object);
        before
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<Arc<Object>> {
        let object = self.by_key.remove(&Term::from(Fact::Key(key)))?;
        self.objects.remove(key);
        self.unfile(&object, &[]);
        Some(object)
    }

    /// Under the `kept` terms, which are sorted, its successor is about to take its place.
    fn unfile(&mut self, object: &Object, kept: &[Term]) {
        for term in Term::indexed(&self.schema, object) {
            if kept.binary_search(&term).is_err()
                && let Some(filed) = self.index.get_mut(&term)
            {
                filed.remove(object.key());
                if filed.len() == 0 {
                    self.index.remove(&term);
                }
            }
        }
        self.size -= object.size();
    }
}
