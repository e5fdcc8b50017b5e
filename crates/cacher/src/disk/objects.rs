//! Objects as a file holds them: only what upstream sent.
//!
//! Labels, fields, index values and the origins of ages are read anew at each load, by the code
//! that reads them from a list. So a fix to that code also reaches the objects in older files.

use super::{
    file::{Block, FileError, Format},
    format_1, records,
};
use informerd_store::{MemoryPool, Object, TypeInfo};
use informerd_wire::Document;

/// The levels of an object that are read for each one: its sections, and their fields.
const OBJECT_LEVELS: usize = 2;

pub(super) fn append(
    object: &Object,
    type_info: &TypeInfo,
    out: Vec<u8>,
) -> postcard::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    object.write(type_info, &mut bytes);
    let row = object.row().map(|row| records::Row {
        text: row.without_ages(),
        ages: row.age_count(),
    });
    postcard::to_extend(&records::Object { bytes: &bytes, row }, out)
}

/// This takes a few milliseconds, and can run on any thread.
pub(crate) fn decode_block(
    block: &Block,
    type_info: &TypeInfo,
    pool: &MemoryPool,
) -> Result<Vec<Object>, FileError> {
    decode(block.format, &block.content()?, type_info, pool)
}

pub(super) fn decode(
    format: Format,
    mut rest: &[u8],
    type_info: &TypeInfo,
    pool: &MemoryPool,
) -> Result<Vec<Object>, FileError> {
    let (mut objects, mut buffer) = (Vec::new(), Vec::new());
    while !rest.is_empty() {
        let (document, row) = match format {
            Format::V1 => {
                let saved: format_1::Object<'_>;
                (saved, rest) = postcard::take_from_bytes(rest)?;
                (saved.document(type_info, &mut buffer)?, saved.row())
            }
            Format::V2 => {
                let saved: records::Object<'_>;
                (saved, rest) = postcard::take_from_bytes(rest)?;
                (Document::parse(type_info.encoding, saved.bytes)?, saved.row)
            }
        };
        objects.push(derive(&document, row, type_info, pool)?);
    }
    Ok(objects)
}

fn derive(
    document: &Document<'_>,
    saved_row: Option<records::Row<'_>>,
    type_info: &TypeInfo,
    pool: &MemoryPool,
) -> Result<Object, FileError> {
    document.read_ahead(OBJECT_LEVELS);
    let row = match (&type_info.table, saved_row, document) {
        (Some(layout), Some(saved), Document::Json(object)) => {
            let row = layout.row_again(saved.text, object)?;
            if row.age_count() < saved.ages {
                return Err(FileError::LostCell);
            }
            Some(row)
        }
        _ => None,
    };
    Ok(Object::new(type_info, document, row, pool)?)
}
