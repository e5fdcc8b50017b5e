//! An object as the files of `--cache-dir` hold it: with all that was read from its bytes, so that
//! loading it takes no parsing.

use crate::{
    MemoryPool, Object, ObjectId, Reservation, TypeInfo, key,
    object::{FIRST_FIELD, Summary},
    payload::Payload,
    strings::Strings,
};
use informerd_wire::{
    ResourceVersion,
    table::{Row, StoredRow},
};
use serde::{Deserialize, Serialize};
use std::sync::{Arc, OnceLock};

/// Its fields are part of the files' format.
#[derive(Serialize, Deserialize)]
pub struct StoredObject<'a> {
    namespace: &'a str,
    name: &'a str,
    uid: &'a str,
    version: u64,
    fields: Vec<&'a str>,
    indexed: Vec<[&'a str; 2]>,
    labels: Vec<[&'a str; 2]>,
    #[serde(borrow)]
    row: Option<StoredRow<'a>>,
    metadata: (usize, usize),
    #[serde(with = "serde_bytes")]
    payload: &'a [u8],
}

impl Object {
    pub fn stored<T>(&self, take: impl FnOnce(StoredObject<'_>) -> T) -> T {
        let fields = 0..self.summary.first_indexed - FIRST_FIELD;
        self.payload.read(|payload| {
            take(StoredObject {
                namespace: self.namespace(),
                name: self.name(),
                uid: self.uid(),
                version: self.version.0,
                fields: fields.map(|index| self.field(index)).collect(),
                indexed: self.indexed().map(Into::into).collect(),
                labels: self.labels().map(Into::into).collect(),
                row: self.row().map(Row::stored),
                metadata: (self.metadata.start, self.metadata.end),
                payload,
            })
        })
    }

    /// Returns `None` if `stored` can't be an object of this type.
    pub fn from_stored(
        type_info: &TypeInfo,
        stored: StoredObject<'_>,
        pool: &MemoryPool,
    ) -> Option<Self> {
        let metadata = stored.metadata.0..stored.metadata.1;
        if stored.payload.get(metadata.clone()).is_none()
            || stored.fields.len() != type_info.fields.len()
        {
            return None;
        }
        let key = key(Some(stored.namespace), stored.name);
        let first_indexed = FIRST_FIELD + stored.fields.len();
        let first_label = first_indexed + 2 * stored.indexed.len();
        let pairs = stored.indexed.into_iter().chain(stored.labels).flatten();
        let strings = [stored.uid].into_iter().chain(stored.fields).chain(pairs);
        let mut object = Self {
            id: ObjectId::next(),
            version: ResourceVersion(stored.version),
            name_at: (key.len() - stored.name.len()) as u32,
            key: key.into(),
            summary: Arc::new(Summary {
                strings: Strings::new(strings),
                first_indexed,
                first_label,
                row: match stored.row {
                    Some(row) => Some(Row::from_stored(row)?),
                    None => None,
                },
            }),
            encoding: type_info.encoding,
            payload: Payload::new(stored.payload),
            metadata,
            transcoded: OnceLock::new(),
            original: None,
            reservation: Reservation::default(),
        };
        object.reservation = pool.reserve(object.size());
        Some(object)
    }
}
