//! The records in which format 1 differs from the present format. They are only read, and never
//! change. A field that begins with an underscore was derived from the object's bytes.

use super::records::{self, Header, Type};
use informerd_store::TypeInfo;
use informerd_wire::{Document, Encoding, Malformed, protobuf::Message};
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Object<'a> {
    _namespace_name_uid: [&'a str; 3],
    _version: u64,
    _fields: Vec<&'a str>,
    _indexed: Vec<[&'a str; 2]>,
    _labels: Vec<[&'a str; 2]>,
    #[serde(borrow)]
    row: Option<Row<'a>>,
    _metadata: (usize, usize),
    /// In JSON, what follows the opening brace and, in a built-in, `kind` and `apiVersion`. In
    /// protobuf, the message without its envelope.
    payload: &'a [u8],
}

#[derive(Deserialize)]
struct Row<'a> {
    text: &'a str,
    ages: Vec<(usize, i128)>,
    _rank: i64,
}

#[derive(Deserialize)]
struct Description {
    release: String,
    kind: String,
    list_kind: String,
    omits_empty_items: bool,
    namespaced: bool,
    is_custom: bool,
    warnings: Vec<Vec<u8>>,
    crd: Option<(String, i64)>,
    crd_version: Option<String>,
    table: Option<(String, String)>,
    fields: Vec<String>,
}

/// Returns the header, and the description that was within it.
pub(super) fn header(block: &[u8]) -> postcard::Result<(Header, Type)> {
    let (id, settings, saved, progress, unchanged_since, objects, blocks, bookmarks) =
        postcard::from_bytes::<(_, _, Description, _, _, _, _, _)>(block)?;
    let header = Header {
        id,
        settings,
        progress,
        unchanged_since,
        objects,
        blocks,
        bookmarks,
    };
    let description = Type {
        release: saved.release,
        kind: saved.kind,
        list_kind: saved.list_kind,
        omits_empty_items: saved.omits_empty_items,
        namespaced: saved.namespaced,
        is_custom: saved.is_custom,
        warnings: saved.warnings,
        crd: saved.crd,
        crd_version: saved.crd_version,
        table: saved.table,
        fields: saved.fields,
    };
    Ok((header, description))
}

impl<'a> Object<'a> {
    /// The object as a list has it.
    pub(super) fn document<'b>(
        &self,
        type_info: &'b TypeInfo,
        buffer: &'b mut Vec<u8>,
    ) -> Result<Document<'b>, Malformed>
    where
        'a: 'b,
    {
        if type_info.encoding == Encoding::Protobuf {
            return Ok(Document::Protobuf {
                kind: &type_info.kind,
                message: Message(self.payload),
            });
        }
        buffer.clear();
        buffer.push(b'{');
        buffer.extend_from_slice(self.payload);
        Document::parse(Encoding::Json, buffer)
    }

    pub(super) fn row(&self) -> Option<records::Row<'a>> {
        self.row.as_ref().map(|row| records::Row {
            text: row.text,
            ages: row.ages.len(),
        })
    }
}
