//! `PartialObjectMetadata`, made from the JSON of an object's `metadata`.

use crate::{
    TypeOrigin,
    json::{Node, put, write_each},
    list::write_type_header,
    protobuf::{write_bytes, write_integer, write_message},
};
use jiff::Timestamp;
use memchr::memmem;
use std::ops::Range;

pub const API_VERSION: &str = "meta.k8s.io/v1";
pub const KIND: &str = "PartialObjectMetadata";
pub const LIST_KIND: &str = "PartialObjectMetadataList";

/// An `Accept` header that asks for metadata only, and takes whole objects if the server has no
/// such form. It suits a GET and a watch.
pub const ACCEPT: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

pub const ACCEPT_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// A field of a Go struct: its JSON key, protobuf number and type.
type Field = (&'static str, u32, Type);

enum Type {
    Text,
    Integer,
    Time,
    OptionalInteger,
    OptionalBool,
    OptionalTime,
    TextMap,
    TextList,
    /// Raw JSON, which protobuf carries as bytes.
    Raw,
    Structs(&'static [Field]),
}

/// The fields of Go's `ObjectMeta`, in the order of the struct and so of its JSON.
const OBJECT_META: &[Field] = &[
    ("name", 1, Type::Text),
    ("generateName", 2, Type::Text),
    ("namespace", 3, Type::Text),
    ("selfLink", 4, Type::Text),
    ("uid", 5, Type::Text),
    ("resourceVersion", 6, Type::Text),
    ("generation", 7, Type::Integer),
    ("creationTimestamp", 8, Type::Time),
    ("deletionTimestamp", 9, Type::OptionalTime),
    ("deletionGracePeriodSeconds", 10, Type::OptionalInteger),
    ("labels", 11, Type::TextMap),
    ("annotations", 12, Type::TextMap),
    ("ownerReferences", 13, Type::Structs(OWNER_REFERENCE)),
    ("finalizers", 14, Type::TextList),
    ("managedFields", 17, Type::Structs(MANAGED_FIELDS)),
];

const OWNER_REFERENCE: &[Field] = &[
    ("apiVersion", 5, Type::Text),
    ("kind", 1, Type::Text),
    ("name", 3, Type::Text),
    ("uid", 4, Type::Text),
    ("controller", 6, Type::OptionalBool),
    ("blockOwnerDeletion", 7, Type::OptionalBool),
];

const MANAGED_FIELDS: &[Field] = &[
    ("manager", 1, Type::Text),
    ("operation", 2, Type::Text),
    ("apiVersion", 3, Type::Text),
    ("time", 4, Type::OptionalTime),
    ("fieldsType", 6, Type::Text),
    ("fieldsV1", 7, Type::Raw),
    ("subresource", 8, Type::Text),
];

pub fn write_json(origin: TypeOrigin, metadata: &[u8], out: &mut Vec<u8>) {
    write_type_header(out, API_VERSION, KIND);
    put(out, &[r#""metadata":"#]);
    // A custom resource's keys are sorted, but this form of it comes from the struct.
    match (origin == TypeOrigin::Custom)
        .then(|| Node::from_bytes(metadata))
        .flatten()
    {
        Some(metadata) => write_in_struct_order(out, &metadata, OBJECT_META),
        None => out.extend_from_slice(metadata),
    }
    out.push(b'}');
}

/// Writes the name, and all that `decorateTable` reads in cli-runtime's `pkg/printers/tableprinter.go`.
pub fn write_printed<'a>(
    name: &str,
    namespace: &str,
    labels: impl Iterator<Item = (&'a str, &'a str)>,
    out: &mut Vec<u8>,
) {
    let write_member = |out: &mut Vec<u8>, (key, value): (&str, &str)| {
        serde_json::to_writer(&mut *out, key).expect("a Vec takes every write");
        out.push(b':');
        serde_json::to_writer(out, value).expect("a Vec takes every write");
    };
    write_type_header(out, API_VERSION, KIND);
    put(out, &[r#""metadata":{"#]);
    write_member(out, ("name", name));
    if !namespace.is_empty() {
        out.push(b',');
        write_member(out, ("namespace", namespace));
    }
    let mut labels = labels.peekable();
    if labels.peek().is_some() {
        put(out, &[r#","labels":{"#]);
        write_each(out, labels, write_member);
        out.push(b'}');
    }
    put(out, &["}}"]);
}

fn write_in_struct_order(out: &mut Vec<u8>, object: &Node<'_>, fields: &[Field]) {
    let present = fields.iter().filter_map(|(key, _, of)| {
        let value = object.get(key)?;
        let omitted = matches!(value.raw(), "{}" | "[]") && !matches!(of, Type::Raw);
        (!omitted).then_some((key, of, value))
    });
    out.push(b'{');
    write_each(out, present, |out, (key, of, value)| {
        put(out, &["\"", key, "\":"]);
        if let Type::Structs(fields) = of {
            out.push(b'[');
            write_each(out, value.items(), |out, it| {
                write_in_struct_order(out, it, fields)
            });
            out.push(b']');
        } else {
            put(out, &[value.raw()]);
        }
    });
    out.push(b'}');
}

/// A message of [`to_protobuf`]'s that is cheap to keep. Most of it is `fieldsV1`, which stays
/// JSON, and so is taken from the metadata again each time.
#[derive(Clone, Debug)]
pub struct Transcoded {
    rest: Box<[u8]>,
    /// The ranges of the metadata that were left out, each with its offset in the message that
    /// remains.
    parts: Box<[(usize, Range<usize>)]>,
}

impl Transcoded {
    pub fn new(mut message: &[u8], metadata: &[u8]) -> Self {
        let metadata_node = Node::from_bytes(metadata).unwrap_or(Node::new(""));
        let (mut rest, mut parts) = (Vec::new(), Vec::new());
        for part in metadata_node
            .each("managedFields")
            .filter_map(|it| it.get("fieldsV1"))
        {
            let span = metadata_node.span_of(part);
            if let Some(at) = memmem::find(message, &metadata[span.clone()]) {
                rest.extend_from_slice(&message[..at]);
                message = &message[at + span.len()..];
                parts.push((rest.len(), span));
            }
        }
        Self {
            rest: [&rest, message].concat().into(),
            parts: parts.into(),
        }
    }

    pub fn length(&self) -> usize {
        self.rest.len() + self.parts.iter().map(|(_, span)| span.len()).sum::<usize>()
    }

    /// The bytes of memory that the message takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.rest.len() + size_of_val(&*self.parts)
    }

    /// Writes the whole message again. `metadata` must be the JSON that it was made from.
    pub fn put(&self, metadata: &[u8], out: &mut Vec<u8>) {
        let mut copied = 0;
        for (at, span) in &self.parts {
            out.extend_from_slice(&self.rest[copied..*at]);
            out.extend_from_slice(&metadata[span.clone()]);
            copied = *at;
        }
        out.extend_from_slice(&self.rest[copied..]);
    }
}

/// The message, without an envelope.
pub fn to_protobuf(metadata: &[u8]) -> Vec<u8> {
    let metadata = Node::from_bytes(metadata).unwrap_or(Node::new(""));
    let mut out = Vec::new();
    write_message(&mut out, 1, |out| write_fields(out, &metadata, OBJECT_META));
    out
}

fn write_fields(out: &mut Vec<u8>, object: &Node<'_>, fields: &[Field]) {
    let mut fields: Vec<_> = fields.iter().collect();
    fields.sort_by_key(|(_, number, _)| number);
    let text = |value: &Node<'_>| value.string().unwrap_or_default().into_owned();
    for &(key, number, ref of) in fields {
        match (of, object.get(key)) {
            (Type::Text, value) => write_bytes(out, number, value.map(text).unwrap_or_default()),
            (Type::Integer, _) | (Type::OptionalInteger, Some(_)) => {
                write_integer(out, number, object.integer(key).unwrap_or(0));
            }
            (Type::Time, _) | (Type::OptionalTime, Some(_)) => write_message(out, number, |out| {
                if let Some(time) = object.text(key).and_then(|it| it.parse::<Timestamp>().ok()) {
                    write_integer(out, 1, time.as_second());
                    write_integer(out, 2, 0);
                }
            }),
            (_, None) => {}
            (Type::OptionalBool, Some(value)) => {
                write_integer(out, number, (value.raw() == "true").into());
            }
            (Type::TextMap, Some(map)) => {
                for (key, value) in map.members() {
                    write_message(out, number, |entry| {
                        write_bytes(entry, 1, key.as_bytes());
                        write_bytes(entry, 2, text(value));
                    });
                }
            }
            (Type::TextList, Some(list)) => {
                list.items()
                    .for_each(|item| write_bytes(out, number, text(item)));
            }
            (Type::Raw, Some(value)) => {
                write_message(out, number, |it| write_bytes(it, 1, value.raw()))
            }
            (Type::Structs(fields), Some(list)) => {
                for item in list.items() {
                    write_message(out, number, |out| write_fields(out, item, fields));
                }
            }
        }
    }
}
