use crate::{
    Schema,
    memory::{Charge, Meter},
};
use bytes::Bytes;
use informerd_wire::{
    Dialect, Document, Encoding, Malformed, Version, annotations,
    json::Node,
    list::put_type_header,
    protobuf::{self, Message},
    table::Row,
};
use std::{borrow::Cow, ops::Range, sync::Arc};

/// One version of one object: upstream's bytes, and what queries ask of them.
#[derive(Debug, PartialEq)]
pub struct Object {
    version: Version,
    key: Arc<str>,
    /// The uid, each selectable field, each index's name and value, then each label's key and value.
    strings: Strings,
    /// Where the name begins in the key.
    name_at: usize,
    first_indexed: usize,
    first_label: usize,
    payload: Payload,
    row: Option<Row>,
    /// What upstream sent, if this is what a filter made of it.
    original: Option<Arc<Self>>,
    charge: Charge,
}

/// Allocated exactly, since a slice of the response would keep all of it alive.
#[derive(Debug, PartialEq)]
enum Payload {
    /// What follows the opening brace and, in a built-in, `kind` and `apiVersion`.
    Json {
        members: Box<[u8]>,
        metadata: Range<usize>,
    },
    /// The message, without its envelope.
    Protobuf(Box<[u8]>),
}

/// Short strings in one allocation.
#[derive(Clone, Debug, PartialEq)]
struct Strings {
    text: Box<str>,
    ends: Box<[u32]>,
}

const UID: usize = 0;
const FIRST_FIELD: usize = 1;

/// The allocator's headers, and an entry in the store's tree.
const OVERHEAD: usize = 192;
/// Two entries in the index, whose nodes are about two thirds full.
const OVERHEAD_PER_LABEL: usize = 96;

/// The string by which the apiserver orders a list.
pub(crate) fn key(namespace: Option<&str>, name: &str) -> String {
    match namespace {
        None | Some("") => name.to_owned(),
        Some(namespace) => [namespace, "/", name].concat(),
    }
}

impl Object {
    pub(crate) fn new(
        schema: &Schema,
        document: &Document<'_>,
        row: Option<Row>,
        meter: &Meter,
    ) -> Result<Self, Malformed> {
        let metadata = document.metadata()?;
        let key = key(Some(&metadata.namespace), &metadata.name);
        let fields: Vec<_> = schema
            .fields
            .iter()
            .map(|field| field.read(document))
            .collect();
        let mut indexed = Vec::new();
        if let Document::Json(object) = document {
            for index in &schema.indexes {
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
        let mut object = Self {
            version: metadata.required_version()?,
            strings: Strings::new([&*metadata.uid].into_iter().chain(strings)),
            name_at: key.len() - metadata.name.len(),
            key: key.into(),
            first_indexed: FIRST_FIELD + fields.len(),
            first_label: FIRST_FIELD + fields.len() + indexed.len(),
            payload: Payload::new(schema, document)?,
            row,
            original: None,
            charge: Charge::default(),
        };
        if schema.tuning.drop_managed_fields {
            object = object.without_managed_fields();
        }
        let charge = meter.charge(object.size());
        Ok(Self { charge, ..object })
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub(crate) fn shared_key(&self) -> Arc<str> {
        self.key.clone()
    }

    pub fn name(&self) -> &str {
        &self.key()[self.name_at..]
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        &self.key()[..self.name_at.saturating_sub(1)]
    }

    pub fn uid(&self) -> &str {
        self.strings.get(UID)
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.strings
            .pairs(self.first_label..self.strings.ends.len())
    }

    /// Each value that it is filed under, with the name of the index.
    pub(crate) fn indexed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.strings.pairs(self.first_indexed..self.first_label)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels()
            .find_map(|label| (label.0 == key).then_some(label.1))
    }

    /// The value of the schema's field at `index`.
    pub(crate) fn field(&self, index: usize) -> &str {
        self.strings.get(FIRST_FIELD + index)
    }

    /// Present if the schema has a Table layout.
    pub fn row(&self) -> Option<&Row> {
        self.row.as_ref()
    }

    /// The bytes of `metadata`, in the cache's encoding.
    pub fn metadata(&self) -> &[u8] {
        match &self.payload {
            Payload::Json { members, metadata } => &members[metadata.clone()],
            Payload::Protobuf(message) => Message(message).get(1).map_or(&[], |it| it.0),
        }
    }

    /// Writes it as a GET or a watch event has it.
    pub fn put(&self, schema: &Schema, out: &mut Vec<u8>) {
        match &self.payload {
            Payload::Json { members, .. } if schema.dialect == Dialect::BuiltIn => {
                put_type_header(out, &schema.api_version, &schema.kind);
                out.extend_from_slice(members);
            }
            Payload::Json { .. } => self.put_item(out),
            Payload::Protobuf(message) => {
                protobuf::put_envelope(out, &schema.api_version, &schema.kind, message);
            }
        }
    }

    /// Writes it as a list has it.
    pub fn put_item(&self, out: &mut Vec<u8>) {
        self.begin_item(out);
        out.extend_from_slice(self.payload.bytes());
    }

    /// Like [`Self::put_item`], but returns most of it instead of making a copy.
    pub fn lend_item(self: Arc<Self>, out: &mut Vec<u8>) -> Bytes {
        self.begin_item(out);
        Bytes::from_owner(Lent(self))
    }

    fn begin_item(&self, out: &mut Vec<u8>) {
        match &self.payload {
            Payload::Json { .. } => out.push(b'{'),
            Payload::Protobuf(message) => protobuf::put_length(out, 2, message.len()),
        }
    }

    /// How much [`Self::put_item`] writes.
    pub fn item_length(&self) -> usize {
        match &self.payload {
            Payload::Json { members, .. } => 1 + members.len(),
            Payload::Protobuf(message) => protobuf::field_length(message.len()),
        }
    }

    /// About the memory that it takes in a store.
    pub(crate) fn size(&self) -> usize {
        let labels = (self.strings.ends.len() - self.first_indexed) / 2;
        size_of::<Self>()
            + self.item_length()
            + self.key.len()
            + self.strings.text.len()
            + size_of_val(&*self.strings.ends)
            + self.row.as_ref().map_or(0, Row::heap_size)
            + OVERHEAD
            + OVERHEAD_PER_LABEL * labels
    }

    /// The same state under another version, as in a DELETED event or a bookmark.
    pub fn restamped(&self, version: Version) -> Self {
        let metadata = match self.payload.encoding() {
            Encoding::Json => Node::from_bytes(self.metadata())
                .map(|it| it.with("resourceVersion", Some(&format!("\"{version}\""))))
                .unwrap_or_default(),
            Encoding::Protobuf => {
                Message(self.metadata()).with(6, Some(version.to_string().as_bytes()))
            }
        };
        Self {
            version,
            ..self.with_metadata(&metadata)
        }
    }

    pub(crate) fn without_annotations(&self, keys: &[&str]) -> Self {
        let encoding = self.payload.encoding();
        self.with_metadata(&annotations::without(encoding, self.metadata(), keys))
    }

    fn without_managed_fields(&self) -> Self {
        self.with_metadata(&match self.payload.encoding() {
            Encoding::Json => Node::from_bytes(self.metadata())
                .map(|it| it.with("managedFields", None))
                .unwrap_or_default(),
            Encoding::Protobuf => Message(self.metadata()).with(17, None),
        })
    }

    pub(crate) fn original(&self) -> Option<Arc<Self>> {
        self.original.clone()
    }

    pub(crate) fn standing_for(mut self, original: Arc<Self>) -> Self {
        self.original = Some(original);
        self
    }

    fn with_metadata(&self, new: &[u8]) -> Self {
        let payload = match &self.payload {
            Payload::Json { members, metadata } => Payload::Json {
                members: [&members[..metadata.start], new, &members[metadata.end..]]
                    .concat()
                    .into(),
                metadata: metadata.start..metadata.start + new.len(),
            },
            Payload::Protobuf(message) => {
                Payload::Protobuf(Message(message).with(1, Some(new)).into())
            }
        };
        Self {
            key: self.key.clone(),
            strings: self.strings.clone(),
            payload,
            row: self.row.clone(),
            original: None,
            charge: Charge::default(),
            ..*self
        }
    }
}

impl Payload {
    fn new(schema: &Schema, document: &Document<'_>) -> Result<Self, Malformed> {
        let object = match (document, schema.encoding) {
            (Document::Json(object), Encoding::Json) => object,
            (Document::Protobuf { message, .. }, Encoding::Protobuf) => {
                return Ok(Self::Protobuf(message.0.into()));
            }
            _ => {
                return Err(Malformed(
                    "an object in another encoding than was asked for",
                ));
            }
        };
        let mut opening = Vec::new();
        if schema.dialect == Dialect::BuiltIn && object.get("kind").is_some() {
            put_type_header(&mut opening, &schema.api_version, &schema.kind);
        } else {
            opening.push(b'{');
        }
        let members = object.raw().as_bytes().strip_prefix(&*opening);
        let (members, metadata) = members
            .zip(object.get("metadata"))
            .ok_or(Malformed("an object of another type"))?;
        let Range { start, end } = object.span_of(metadata);
        Ok(Self::Json {
            members: members.into(),
            metadata: start - opening.len()..end - opening.len(),
        })
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Json { members: bytes, .. } | Self::Protobuf(bytes) => bytes,
        }
    }

    fn encoding(&self) -> Encoding {
        match self {
            Self::Json { .. } => Encoding::Json,
            Self::Protobuf(_) => Encoding::Protobuf,
        }
    }
}

struct Lent(Arc<Object>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        self.0.payload.bytes()
    }
}

impl Strings {
    fn new<'a>(strings: impl Iterator<Item = &'a str>) -> Self {
        let (mut text, mut ends) = (String::new(), Vec::new());
        for string in strings {
            text += string;
            ends.push(text.len() as u32);
        }
        Self {
            text: text.as_str().into(),
            ends: ends.as_slice().into(),
        }
    }

    fn pairs(&self, range: Range<usize>) -> impl Iterator<Item = (&str, &str)> {
        range.step_by(2).map(|at| (self.get(at), self.get(at + 1)))
    }

    fn get(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..self.ends[index] as usize]
    }
}
