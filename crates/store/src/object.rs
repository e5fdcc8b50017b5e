mod edit;

use crate::{Reservation, dictionary::Dictionary, payload::Payload, strings::Strings};
use bytes::Bytes;
use informerd_wire::{Encoding, ResourceVersion, partial::Transcoded, protobuf, table::Row};
use std::{
    borrow::Cow,
    ops::Range,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// One version of one object: upstream's bytes, and what queries ask of them.
#[derive(Debug)]
pub struct Object {
    pub(crate) id: ObjectId,
    pub(crate) version: ResourceVersion,
    pub(crate) key: Arc<str>,
    /// The offset of the name in the key.
    pub(crate) name_at: u32,
    pub(crate) summary: Arc<Summary>,
    pub(crate) encoding: Encoding,
    /// Upstream's bytes. In JSON they begin after the opening brace, and in a built-in after `kind`
    /// and `apiVersion`. In protobuf they are the message without its envelope.
    pub(crate) payload: Payload,
    /// The byte range of `metadata` in the payload.
    pub(crate) metadata: Range<usize>,
    /// The metadata in protobuf, made when a client first asks for that form.
    pub(crate) transcoded: OnceLock<Box<Transcoded>>,
    /// The object as upstream sent it, if a transform rewrote it into this one.
    pub(crate) original: Option<Arc<Self>>,
    pub(crate) reservation: Reservation,
}

/// Identifies an [`Object`] within this process. A version or an address could be used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId(u64);

impl ObjectId {
    pub(crate) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// The values that selectors and Tables read. Most changes leave them as they were.
#[derive(Debug, PartialEq)]
pub(crate) struct Summary {
    /// The uid, each selectable field, each index's name and value, then each label's key and value.
    pub(crate) strings: Strings,
    pub(crate) first_indexed: usize,
    pub(crate) first_label: usize,
    pub(crate) row: Option<Row>,
}

const UID: usize = 0;
pub(crate) const FIRST_FIELD: usize = 1;

/// The rounding of an object's small allocations, and its entries in the store.
const OVERHEAD: usize = 192;
/// The bytes of a label's two index entries. This is an average: a common label takes less, and a
/// unique one more.
const OVERHEAD_PER_LABEL: usize = 112;

/// The string by which the apiserver orders a list.
pub fn key(namespace: Option<&str>, name: &str) -> String {
    match namespace {
        None | Some("") => name.to_owned(),
        Some(namespace) => [namespace, "/", name].concat(),
    }
}

/// The first string after the keys of a namespace.
pub(crate) fn end_of(namespace: &str) -> String {
    // `0` is the character after `/` in ASCII.
    [namespace, "0"].concat()
}

impl Object {
    /// Shares what it has in common with the version before it.
    pub fn share_with_previous(mut self, before: &Self) -> Self {
        self.key = before.key.clone();
        if self.summary == before.summary {
            self.summary = before.summary.clone();
        }
        self
    }

    pub fn id(&self) -> ObjectId {
        self.id
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn shared_key(&self) -> Arc<str> {
        self.key.clone()
    }

    pub fn name(&self) -> &str {
        &self.key()[self.name_at as usize..]
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        &self.key()[..(self.name_at as usize).saturating_sub(1)]
    }

    pub fn uid(&self) -> &str {
        self.summary.strings.get(UID)
    }

    pub fn version(&self) -> ResourceVersion {
        self.version
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.summary
            .strings
            .pairs(self.summary.first_label..self.summary.strings.len())
    }

    /// Each value that the object is indexed under, with the name of the index.
    pub(crate) fn indexed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.summary
            .strings
            .pairs(self.summary.first_indexed..self.summary.first_label)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels()
            .find_map(|label| (label.0 == key).then_some(label.1))
    }

    /// The value of the type's field at `index`.
    pub(crate) fn field(&self, index: usize) -> &str {
        self.summary.strings.get(FIRST_FIELD + index)
    }

    /// The object's Table row, if its type has a Table layout.
    pub fn row(&self) -> Option<&Row> {
        self.summary.row.as_ref()
    }

    /// Reads the bytes of `metadata`, in the cache's encoding.
    pub fn metadata<T>(&self, take: impl FnOnce(&[u8]) -> T) -> T {
        self.payload
            .pieces(|pieces| take(&pieces.get(self.metadata.clone())))
    }

    /// `transcode` gets the JSON of `metadata`, and must give the same each time. What it gives is
    /// kept only while memory is plentiful, since nothing would free it.
    pub fn transcoded(&self, transcode: impl FnOnce(&[u8]) -> Transcoded) -> Cow<'_, Transcoded> {
        if self.transcoded.get().is_none()
            && (self.payload.is_compressed() || !self.reservation.has_room_to_spare())
        {
            return Cow::Owned(self.metadata(transcode));
        }
        Cow::Borrowed(self.transcoded.get_or_init(|| {
            let transcoded = self.metadata(transcode);
            self.reservation.add(transcoded.size());
            transcoded.into()
        }))
    }

    /// Writes the object as a list has it.
    pub fn write_item(&self, out: &mut Vec<u8>) {
        self.begin_item(out);
        self.payload.append_to(out);
    }

    /// Like [`Self::write_item`], but returns most of it instead of making a copy, if it is
    /// plain and in one piece, as a large object is.
    pub fn lend_item(self: Arc<Self>, out: &mut Vec<u8>) -> Option<Bytes> {
        let Some(bytes) = self.payload.whole() else {
            self.write_item(out);
            return None;
        };
        self.begin_item(out);
        Some(Bytes::from_owner(Lent {
            bytes,
            _counted: self,
        }))
    }

    fn begin_item(&self, out: &mut Vec<u8>) {
        match self.encoding {
            Encoding::Json => out.push(b'{'),
            Encoding::Protobuf => protobuf::write_length(out, 2, self.payload.len()),
        }
    }

    /// How much [`Self::write_item`] writes.
    pub fn item_length(&self) -> usize {
        match self.encoding {
            Encoding::Json => 1 + self.payload.len(),
            Encoding::Protobuf => protobuf::field_length(self.payload.len()),
        }
    }

    /// Estimates the memory that the object takes in a store when it is not compressed.
    pub fn size(&self) -> usize {
        let labels = (self.summary.strings.len() - self.summary.first_indexed) / 2;
        size_of::<(Self, Summary)>()
            + self.payload.plain_size()
            + self.key.len()
            + self.summary.strings.heap_size()
            + self.summary.row.as_ref().map_or(0, Row::heap_size)
            + OVERHEAD
            + OVERHEAD_PER_LABEL * labels
    }

    pub(crate) fn payload(&self) -> &Payload {
        &self.payload
    }

    pub(crate) fn compress(&self, dictionary: &Arc<Dictionary>) {
        self.reservation.release(self.payload.compress(dictionary));
    }

    pub(crate) fn expand(&self) {
        self.reservation.add(self.payload.expand());
    }

    pub fn original(&self) -> Option<Arc<Self>> {
        self.original.clone()
    }

    pub fn with_original(mut self, original: Arc<Self>) -> Self {
        self.original = Some(original);
        self
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        (&self.summary, &self.payload, &self.original)
            == (&other.summary, &other.payload, &other.original)
    }
}

struct Lent {
    bytes: Arc<[u8]>,
    _counted: Arc<Object>,
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
