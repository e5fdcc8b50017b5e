mod edit;

use super::{compressor::Dictionary, payload::Payload, strings::Strings};
use crate::{
    TypeInfo,
    memory::{MemoryPool, Reservation},
};
use bytes::Bytes;
use informerd_wire::{
    Document, Encoding, Malformed, ResourceVersion, TypeOrigin, list::write_type_header,
    partial::Transcoded, protobuf, table::Row,
};
use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, OnceLock},
};

/// One version of one object: upstream's bytes, and what queries ask of them.
#[derive(Debug)]
pub struct Object {
    version: ResourceVersion,
    key: Arc<str>,
    /// Where the name begins in the key.
    name_at: u32,
    summary: Arc<Summary>,
    encoding: Encoding,
    /// In JSON, what follows the opening brace and, in a built-in, `kind` and `apiVersion`. In
    /// protobuf, the message without its envelope.
    payload: Payload,
    /// Where that lies in the payload.
    metadata: Range<usize>,
    /// Made when a client first asks for the metadata alone in protobuf.
    transcoded: OnceLock<Box<Transcoded>>,
    /// What upstream sent, if this is what a filter made of it.
    original: Option<Arc<Self>>,
    reservation: Reservation,
}

/// What is asked of an object apart from its bytes. Most changes leave it as it was.
#[derive(Debug, PartialEq)]
struct Summary {
    /// The uid, each selectable field, each index's name and value, then each label's key and value.
    strings: Strings,
    first_indexed: usize,
    first_label: usize,
    row: Option<Row>,
}

const UID: usize = 0;
const FIRST_FIELD: usize = 1;

/// The allocator's headers, and its entries in the store.
const OVERHEAD: usize = 192;
/// Two entries in the index: less for a label that many have, and more for one that is unique.
const OVERHEAD_PER_LABEL: usize = 96;

/// The string by which the apiserver orders a list.
pub(crate) fn key(namespace: Option<&str>, name: &str) -> String {
    match namespace {
        None | Some("") => name.to_owned(),
        Some(namespace) => [namespace, "/", name].concat(),
    }
}

/// The first string after the keys of a namespace.
pub(super) fn end_of(namespace: &str) -> String {
    // This character follows the slash.
    [namespace, "0"].concat()
}

impl Object {
    pub(crate) fn new(
        type_info: &TypeInfo,
        document: &Document<'_>,
        row: Option<Row>,
        pool: &MemoryPool,
    ) -> Result<Self, Malformed> {
        let metadata = document.metadata()?;
        let key = key(Some(&metadata.namespace), &metadata.name);
        let fields: Vec<_> = type_info
            .fields
            .iter()
            .map(|field| field.read(document))
            .collect();
        let mut indexed = Vec::new();
        if let Document::Json(object) = document {
            for index in &type_info.indexes {
                let values = index.values(object).into_iter();
                indexed.extend(values.flat_map(|value| [Cow::from(&index.name), value]));
            }
        }
        let labels = metadata.labels.iter().flat_map(|(key, value)| [key, value]);
        let strings = fields
            .iter()
            .chain(&indexed)
            .chain(labels)
            .map(|text| &**text);
        let (payload, within) = split(type_info, document)?;
        let mut object = Self {
            version: metadata.required_version()?,
            name_at: (key.len() - metadata.name.len()) as u32,
            key: key.into(),
            summary: Arc::new(Summary {
                strings: Strings::new([&*metadata.uid].into_iter().chain(strings)),
                first_indexed: FIRST_FIELD + fields.len(),
                first_label: FIRST_FIELD + fields.len() + indexed.len(),
                row,
            }),
            encoding: type_info.encoding,
            payload: Payload::new(payload),
            metadata: within,
            transcoded: OnceLock::new(),
            original: None,
            reservation: Reservation::default(),
        };
        if type_info.options.drop_managed_fields {
            object = object.without_managed_fields();
        }
        let reservation = pool.reserve(object.size());
        Ok(Self {
            reservation,
            ..object
        })
    }

    /// Shares what it has in common with the version before it.
    pub(crate) fn share_with_previous(mut self, before: &Self) -> Self {
        self.key = before.key.clone();
        if self.summary == before.summary {
            self.summary = before.summary.clone();
        }
        self
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub(crate) fn shared_key(&self) -> Arc<str> {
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

    /// Each value that it is filed under, with the name of the index.
    pub(crate) fn indexed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.summary
            .strings
            .pairs(self.summary.first_indexed..self.summary.first_label)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels()
            .find_map(|label| (label.0 == key).then_some(label.1))
    }

    /// The value of the schema's field at `index`.
    pub(crate) fn field(&self, index: usize) -> &str {
        self.summary.strings.get(FIRST_FIELD + index)
    }

    /// Present if the schema has a Table layout.
    pub fn row(&self) -> Option<&Row> {
        self.summary.row.as_ref()
    }

    /// Reads the bytes of `metadata`, in the cache's encoding.
    pub fn metadata<T>(&self, take: impl FnOnce(&[u8]) -> T) -> T {
        self.payload
            .read(|bytes| take(&bytes[self.metadata.clone()]))
    }

    /// `transcode` gets the JSON of `metadata`, and must give the same each time. What it gives is
    /// kept only while memory is plentiful, since nothing would free it.
    pub fn transcoded(&self, transcode: impl FnOnce(&[u8]) -> Transcoded) -> Cow<'_, Transcoded> {
        if self.transcoded.get().is_none()
            && (self.payload.plain().is_none() || !self.reservation.has_room_to_spare())
        {
            return Cow::Owned(self.metadata(transcode));
        }
        Cow::Borrowed(self.transcoded.get_or_init(|| {
            let transcoded = self.metadata(transcode);
            self.reservation.add(transcoded.size());
            transcoded.into()
        }))
    }

    /// Writes it as a GET or a watch event has it.
    pub fn write(&self, type_info: &TypeInfo, out: &mut Vec<u8>) {
        let TypeInfo {
            api_version, kind, ..
        } = type_info;
        self.payload.read(|bytes| {
            match (self.encoding, type_info.origin) {
                (Encoding::Protobuf, _) => {
                    return protobuf::write_envelope(out, api_version, kind, bytes);
                }
                (_, TypeOrigin::BuiltIn) => write_type_header(out, api_version, kind),
                (_, TypeOrigin::Custom) => out.push(b'{'),
            }
            out.extend_from_slice(bytes);
        });
    }

    /// Writes it as a list has it.
    pub fn write_item(&self, out: &mut Vec<u8>) {
        self.begin_item(out);
        self.payload.read(|bytes| out.extend_from_slice(bytes));
    }

    /// Like [`Self::write_item`], but returns most of it instead of making a copy, unless it is
    /// compressed.
    pub fn lend_item(self: Arc<Self>, out: &mut Vec<u8>) -> Option<Bytes> {
        let Some(bytes) = self.payload.plain() else {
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

    /// About the memory that it takes in a store, uncompressed.
    pub(crate) fn size(&self) -> usize {
        let labels = (self.summary.strings.len() - self.summary.first_indexed) / 2;
        size_of::<(Self, Summary)>()
            + self.item_length()
            + self.key.len()
            + self.summary.strings.heap_size()
            + self.summary.row.as_ref().map_or(0, Row::heap_size)
            + OVERHEAD
            + OVERHEAD_PER_LABEL * labels
    }

    pub(super) fn payload(&self) -> &Payload {
        &self.payload
    }

    pub(super) fn set_compressed(&self, bytes: &[u8], dictionary: Arc<Dictionary>) {
        self.payload.set_compressed(bytes, dictionary);
        self.reservation.release(self.payload.len() - bytes.len());
    }

    pub(crate) fn original(&self) -> Option<Arc<Self>> {
        self.original.clone()
    }

    pub(crate) fn with_original(mut self, original: Arc<Self>) -> Self {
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

/// The payload within a document, and where its metadata lies in that.
fn split<'a>(
    type_info: &TypeInfo,
    document: &Document<'a>,
) -> Result<(&'a [u8], Range<usize>), Malformed> {
    let object = match (document, type_info.encoding) {
        (Document::Json(object), Encoding::Json) => object,
        (Document::Protobuf { message, .. }, Encoding::Protobuf) => {
            return Ok((message.0, message.span_of(1)));
        }
        _ => {
            return Err(Malformed(
                "an object in another encoding than was asked for",
            ));
        }
    };
    let mut opening = Vec::new();
    if type_info.origin == TypeOrigin::BuiltIn && object.get("kind").is_some() {
        write_type_header(&mut opening, &type_info.api_version, &type_info.kind);
    } else {
        opening.push(b'{');
    }
    let members = object.raw().as_bytes().strip_prefix(&*opening);
    let (members, metadata) = members
        .zip(object.get("metadata"))
        .ok_or(Malformed("an object of another type"))?;
    let Range { start, end } = object.span_of(metadata);
    Ok((members, start - opening.len()..end - opening.len()))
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
