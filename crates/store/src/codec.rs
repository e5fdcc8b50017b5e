//! Reads an object from upstream's bytes and writes it back, both of which depend on its type.

use crate::{
    MemoryPool, Object, Reservation, TypeInfo, key,
    object::{FIRST_FIELD, ObjectId, Summary},
    payload::Payload,
    strings::Strings,
};
use informerd_wire::{
    Document, Encoding, Malformed, TypeOrigin, list::write_type_header, protobuf, table::Row,
};
use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, OnceLock},
};

impl Object {
    pub fn new(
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
            id: ObjectId::next(),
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
        if type_info.drop_managed_fields {
            object = object.without_managed_fields();
        }
        let reservation = pool.reserve(object.size());
        Ok(Self {
            reservation,
            ..object
        })
    }

    /// Writes the object as a GET or a watch event has it.
    pub fn write(&self, type_info: &TypeInfo, out: &mut Vec<u8>) {
        let TypeInfo {
            api_version, kind, ..
        } = type_info;
        match (self.encoding, type_info.origin) {
            (Encoding::Protobuf, _) => {
                let write = |bytes: &[u8]| protobuf::write_envelope(out, api_version, kind, bytes);
                return self.payload.read(write);
            }
            (_, TypeOrigin::BuiltIn) => write_type_header(out, api_version, kind),
            (_, TypeOrigin::Custom) => out.push(b'{'),
        }
        self.payload.append_to(out);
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
