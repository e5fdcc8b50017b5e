use crate::{Object, TypeInfo};
use std::{
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

/// The hash of an `IndexKey`, under which objects and watchers are indexed. It has 128
/// bits and a secret key, so that no two keys share one, by chance or by design.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IndexHash(u64, u64);

#[derive(Hash)]
pub(crate) enum IndexKey<'a> {
    Exists,
    Key(&'a str),
    Namespace(&'a str),
    Name(&'a str),
    HasLabel(&'a str),
    Label(&'a str, &'a str),
    Field(usize, &'a str),
    Indexed(&'a str, &'a str),
}

impl From<IndexKey<'_>> for IndexHash {
    fn from(index_key: IndexKey<'_>) -> Self {
        static HASHERS: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);
        Self(
            HASHERS[0].hash_one(&index_key),
            HASHERS[1].hash_one(&index_key),
        )
    }
}

impl IndexHash {
    /// The hashes under which a store indexes `object`. The store's order covers the namespace.
    pub(crate) fn indexed(type_info: &TypeInfo, object: &Object) -> impl Iterator<Item = Self> {
        let labels = object.labels();
        let labels =
            labels.flat_map(|(key, value)| [IndexKey::HasLabel(key), IndexKey::Label(key, value)]);
        let fields = type_info
            .indexed_fields()
            .map(|index| IndexKey::Field(index, object.field(index)));
        let indexed = object
            .indexed()
            .map(|(name, value)| IndexKey::Indexed(name, value));
        labels.chain(fields).chain(indexed).map(Self::from)
    }

    /// The hashes under which a watcher of `object` may be waiting.
    pub fn all(type_info: &TypeInfo, object: &Object) -> impl Iterator<Item = Self> {
        let identity = [
            IndexKey::Exists,
            IndexKey::Namespace(object.namespace()),
            IndexKey::Name(object.name()),
        ];
        // The fields without an index count too. Those with one come twice.
        let fields =
            (0..type_info.fields.len()).map(|index| IndexKey::Field(index, object.field(index)));
        identity
            .into_iter()
            .chain(fields)
            .map(Self::from)
            .chain(Self::indexed(type_info, object))
    }
}
