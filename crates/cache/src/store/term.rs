use crate::{Object, Schema};
use foldhash::quality::RandomState;
use std::{hash::BuildHasher, sync::LazyLock};

/// The hash of a fact about an object, under which objects and watchers are indexed. An index only
/// proposes candidates, so a collision costs time and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Term(u64);

#[derive(Hash)]
pub(crate) enum Fact<'a> {
    Exists,
    Key(&'a str),
    Namespace(&'a str),
    Name(&'a str),
    HasLabel(&'a str),
    Label(&'a str, &'a str),
    Field(usize, &'a str),
    Indexed(&'a str, &'a str),
}

impl From<Fact<'_>> for Term {
    fn from(fact: Fact<'_>) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        Self(HASHER.hash_one(fact))
    }
}

impl Term {
    /// Those under which a store indexes `object`. Its order already covers the namespace.
    pub(crate) fn indexed(schema: &Schema, object: &Object) -> impl Iterator<Item = Self> {
        let labels = object.labels();
        let labels = labels.flat_map(|(key, value)| [Fact::HasLabel(key), Fact::Label(key, value)]);
        let fields = schema
            .indexed_fields()
            .map(|index| Fact::Field(index, object.field(index)));
        let indexed = object
            .indexed()
            .map(|(name, value)| Fact::Indexed(name, value));
        let facts = [Fact::Key(object.key())].into_iter().chain(labels);
        facts.chain(fields).chain(indexed).map(Self::from)
    }

    /// Those under which a watcher of `object` may be waiting.
    pub(crate) fn all(schema: &Schema, object: &Object) -> impl Iterator<Item = Self> {
        let identity = [
            Fact::Exists,
            Fact::Namespace(object.namespace()),
            Fact::Name(object.name()),
        ];
        identity
            .into_iter()
            .map(Self::from)
            .chain(Self::indexed(schema, object))
    }
}
